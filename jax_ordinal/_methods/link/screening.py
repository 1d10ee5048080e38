"""Finding the pairs that may be wild, as those that stand out from a low-rank fit to the ranks.

The geometry cannot serve: where it does not hold, its own misfit hides the smaller wild values.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import ndtri

from jax_ordinal._jax.linalg import orthonormal
from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, fraction, matmul, mean_where, pick, totals
from jax_ordinal._observations.order import Order, mid_ranks
from jax_ordinal._observations.validity import real_pairs

_MOST_RANK = 96
# In standard deviations of the residual.
_WILD = 5.0


class _LowRank(NamedTuple):
    estimate: jax.Array
    basis: jax.Array  # approximate eigenvectors, as columns
    absorbed: jax.Array  # the share of the noise's variance that the estimate holds
    trusted: jax.Array


@jax.jit
def suspects(order: Order) -> tuple[jax.Array, jax.Array]:
    """The pairs far outside the spread of their band, and whether any of them is not a near pair.

    A low rank blurs the near pairs so much that they may only seem wild.
    """
    seen = real_pairs(order) & (order.ranks >= 0)
    # The scores stop short of the tails, so that the extreme ranks do not look wild.
    scores = jnp.where(seen, ndtri(0.01 + 0.98 * mid_ranks(order, order.ranks)[0]), 0)
    estimate = _low_rank(scores, seen)
    sizes, bands = jnp.abs(scores - estimate), 32
    band = jnp.clip(((estimate / 5 + 0.5) * bands).astype(jnp.int32), 0, bands - 1)
    logs, counts = (
        totals(band, jnp.where(seen, x, 0), bands) for x in (jnp.log(sizes + TINY), jnp.float32(1))
    )
    # A normal variable's standard deviation is 1.89 times the geometric mean of its size.
    wild = seen & (sizes > _WILD * 1.89 * pick(jnp.exp(logs / jnp.maximum(counts, 1)), band))
    return wild, jnp.any(wild & ~_is_near(scores, estimate))


def _is_near(scores: jax.Array, estimate: jax.Array) -> jax.Array:
    return jnp.maximum(scores, estimate) < -1


def _low_rank(scores: jax.Array, seen: jax.Array) -> jax.Array:
    """Subspace iteration with shrunk eigenvalues. The last estimate fills what is not trusted."""
    n, items = len(scores), jnp.sum(jnp.any(seen, axis=1), dtype=jnp.int32)
    rank = jnp.clip(items // 3, 1, _MOST_RANK)

    def step(number: jax.Array, last: _LowRank) -> _LowRank:
        filled = jnp.where(last.trusted, scores, last.estimate)
        basis = orthonormal(matmul(filled, last.basis))
        values, rotation = jnp.linalg.eigh(matmul(basis.T, matmul(filled, basis)))
        # Noise has eigenvalues of both signs, and the mean accounts for one positive one.
        ceiling = 1.5 * jnp.maximum(values[-2], 0) ** 2
        by_size = jnp.argsort(-jnp.abs(values))
        values, basis = values[by_size], matmul(basis, rotation[:, by_size])

        # The noisier rows set the squared edge. What the last estimate absorbed is added back.
        by_row = jnp.sum((filled - last.estimate) ** 2, axis=1)
        edge = 4 * jnp.sum(by_row**2) / (jnp.sum(by_row) + TINY) / (1 - last.absorbed)
        edge = jnp.where(number > 0, jnp.minimum(edge, ceiling), values[rank // 4] ** 2)
        edge = jnp.maximum(edge, jnp.where(rank < _MOST_RANK, values[rank - 1] ** 2, 0))
        kept = jnp.sqrt(jnp.maximum(values**2 - edge, 0))
        estimate = matmul(basis * (jnp.sign(values) * kept), basis.T)
        absorbed = (
            4 * jnp.sum(kept * (jnp.abs(values) - kept)) / (items.astype(jnp.float32) * edge + TINY)
        )

        squares = (scores - estimate) ** 2
        typical = squares <= _WILD**2 * mean_where(squares, last.trusted)
        trusted = seen & (typical | _is_near(scores, estimate))
        return _LowRank(estimate, basis, jnp.minimum(absorbed, 0.7), trusted & trusted.T)

    columns = lax.iota(jnp.int32, max(2, min(n // 3, _MOST_RANK)))
    basis = fraction(lax.iota(jnp.int32, n)[:, None] * _MOST_RANK + columns) - 0.5
    estimate = repeat(
        6, step, _LowRank(jnp.zeros_like(scores), basis, jnp.float32(0), seen)
    ).estimate
    return (estimate + estimate.T) / 2
