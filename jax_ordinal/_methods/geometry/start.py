"""Where a fit begins: flat coordinates for rough distances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, matmul, mean_where
from jax_ordinal._methods.geometry.connectivity import Queue
from jax_ordinal._methods.geometry.spectrum import outer_spectrum

# An eigenvalue below this share of the first may only reflect an error in the rough distances.
_FAINT = 0.05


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
