"""Where a fit begins: flat coordinates for rough distances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, matmul, mean_where
from jax_ordinal._methods.geometry.spectrum import outer_spectrum

# An eigenvalue below this share of the first may only reflect an error in the rough distances.
_FAINT = 0.05
_LEAST_CORE = 8


class Start(NamedTuple):
    """Points on their principal axes, and how many axes stand out."""

    points: jax.Array
    axes: jax.Array


def classical_start(rough: jax.Array, items: jax.Array, width: int) -> Start:
    """Classical scaling of some items, with the dimension at the spectrum's widest gap."""
    pairs = items[:, None] & items[None]
    squares = jnp.where(pairs, rough**2, 0)
    means = mean_where(squares, pairs, 1)
    gram = (means[:, None] + means[None] - squares - mean_where(means, items)) / 2
    values, vectors = outer_spectrum(jnp.where(pairs, gram, 0), width, 4)
    values = jnp.maximum(values, 0)
    gaps = values[:-1] / (values[1:] + _FAINT * values[0] + TINY)
    # A few items fill few dimensions, whatever their order.
    gaps = jnp.where(
        2 * lax.iota(jnp.int32, width - 1) < jnp.sum(items, dtype=jnp.int32) - 1, gaps, 0
    )
    # A second axis that is not needed dies away, but a fit on a line cannot untangle itself.
    return Start(vectors * jnp.sqrt(values)[None], lax.argmax(gaps[1:], 0, jnp.int32) + 2)


class Queue(NamedTuple):
    """The items in an order where each has as many observed pairs with earlier ones as can be."""

    turns: jax.Array  # each item's place; n for padding
    core: jax.Array  # how many of the first items have nearly all their pairs observed

    @classmethod
    def of(cls, seen: jax.Array) -> "Queue":
        n, links = len(seen), seen.astype(jnp.float32)
        degree = jnp.sum(links, axis=1)
        size = jnp.sum(degree > 0, dtype=jnp.int32)

        def call_next(turn: jax.Array, state: tuple[Queue, jax.Array]) -> tuple[Queue, jax.Array]:
            (turns, core), to_earlier = state
            # Of equals the least connected goes first, so one block is finished before the next.
            merit = to_earlier - degree / (size + 1).astype(jnp.float32)
            item = lax.argmax(jnp.where((turns == n) & (degree > 0), merit, -1), 0, jnp.int32)
            sparse = (to_earlier[item] < 0.75 * turn.astype(jnp.float32)) & (turn >= _LEAST_CORE)
            core = jnp.where(sparse, jnp.minimum(core, turn), core)
            return cls(turns.at[item].set(turn), core), to_earlier + links[item]

        nobody = cls(jnp.full(n, n, jnp.int32), size)
        return repeat(size, call_next, (nobody, jnp.zeros(n, jnp.float32)))[0]

    def bottleneck(self, seen: jax.Array, dim: jax.Array) -> jax.Array:
        """The largest share of the pairs that lie across a hinge of at most `dim` shared items.

        The far side of such a hinge can be reflected or turned without changing an observed pair.
        """
        cuts = lax.iota(jnp.int32, len(seen))[:, None]
        last_partner = jnp.max(jnp.where(seen, self.turns, 0), axis=1)
        hinge = jnp.sum((self.turns < cuts) & (last_partner >= cuts), axis=1, dtype=jnp.int32)
        size = jnp.sum(last_partner + self.turns > 0, where=self.turns < len(seen), dtype=jnp.int32)
        across = jnp.where(hinge <= dim, (cuts[:, 0] - hinge) * (size - cuts[:, 0]), 0)
        return 2 * jnp.max(across).astype(jnp.float32) / jnp.maximum(size**2, 1).astype(jnp.float32)


def trilaterated_start(rough: jax.Array, seen: jax.Array, queue: Queue, width: int) -> Start:
    """Scale the core, then place the other items one by one from their observed pairs.

    Where pairs are missing by design, as in a band or in blocks, shortest paths are far too long,
    and classical scaling of them is folded.
    """
    points, axes = classical_start(rough, queue.turns < queue.core, width)
    points = jnp.where(lax.iota(jnp.int32, width) < axes, points, 0)

    def place(step: jax.Array, points: jax.Array) -> jax.Array:
        item = lax.argmax(queue.turns == queue.core + step, 0, jnp.int32)
        anchors = (seen[item] & (queue.turns < queue.core + step)).astype(jnp.float32)
        return points.at[item].set(trilaterated(points, rough[item], anchors))

    size = jnp.sum(queue.turns < len(seen), dtype=jnp.int32)
    return Start(repeat(size - queue.core, place, points), axes)


def trilaterated(points: jax.Array, lengths: jax.Array, weights: jax.Array) -> jax.Array:
    """The flat point at these lengths from `points`: a linear guess, refined by majorisation."""
    weights /= jnp.sum(weights) + TINY
    centre = matmul(weights, points)
    anchors = points - centre[None]
    gram = matmul(anchors.T * weights[None], anchors)
    gram += (1e-3 * jnp.trace(gram) + TINY) * jnp.eye(len(gram), dtype=gram.dtype)
    moments = matmul(weights * (jnp.sum(anchors**2, axis=1) - lengths**2), anchors) / 2

    def majorised(_: jax.Array, point: jax.Array) -> jax.Array:
        away = point[None] - anchors
        return matmul(weights * lengths * lax.rsqrt(jnp.sum(away**2, axis=1) + TINY), away)

    return centre + repeat(10, majorised, cho_solve((lax.linalg.cholesky(gram), True), moments))
