"""A first, robust smoothing of the ranks, which shows the wild pairs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from jax_ordinal._jax.vectors import mean_where, pick
from jax_ordinal._methods.link.residuals import wild_entries
from jax_ordinal._methods.link.spectral import LowRank, shrink, unfitted
from jax_ordinal._observations.keys import Keys, absent, coincident, to_keys
from jax_ordinal._observations.order import Order, order_of
from jax_ordinal._observations.validity import real_pairs

_SCREENING_STEPS = 6
# Normal scores stop at this quantile, so that the extreme ranks do not look wild.
_TAIL = 0.01
# Smoothing blurs the pairs below this normal score so much that they cannot be judged wild.
_NEAR_SCORE = -1.0


class Screening(NamedTuple):
    """A first smoothing, of the ranks' normal scores."""

    shares: jax.Array  # of the observed pairs that are nearer than each
    low_rank: LowRank
    wild: jax.Array
    blurred: jax.Array  # near pairs, which may only seem wild
    noise: jax.Array  # as a share of the spread of the values


@jax.jit
def screen(order: Order) -> Screening:
    """Smooth the ranks robustly, and mark the pairs that stand out."""
    seen = real_pairs(order) & (order.ranks >= 0)
    ends = order.starts.astype(jnp.float32)
    middles = ((ends[:-1] + ends[1:]) / 2 - 1) / jnp.maximum(ends[order.top + 1] - 1, 1)
    shares = jnp.clip(pick(middles, jnp.maximum(order.ranks, 0)), 0, 1)
    scores = jnp.where(seen, ndtri(_TAIL + (1 - 2 * _TAIL) * shares), 0)
    low_rank = shrink(
        scores, seen, unfitted(jnp.zeros_like(scores), seen), _SCREENING_STEPS, _NEAR_SCORE
    )
    blurred = jnp.maximum(scores, low_rank.estimate) < _NEAR_SCORE
    variance = mean_where((scores - low_rank.estimate) ** 2, seen) / (1 - low_rank.freedom)
    wild = wild_entries(scores, low_rank.estimate, seen)
    return Screening(shares, low_rank, wild, blurred, jnp.sqrt(variance))


def reranked(order: Order, values: jax.Array, kept: jax.Array) -> Order:
    """The order of new symmetric `values` for the `kept` pairs."""
    return order_of(_keys(order, values, kept), values.dtype, False)


@jax.jit
def _keys(order: Order, values: jax.Array, kept: jax.Array) -> Keys:
    keys = to_keys(values, False)
    keys = jnp.where(kept & real_pairs(order), keys, absent(keys))
    zero = jnp.eye(len(keys), dtype=bool) | (kept & (order.ranks == 0) & (values == 0))
    return Keys(
        jnp.where(zero, coincident(keys), keys),
        jnp.int32(0),
        order.size,
        order.status,
        jnp.int32(0),
    )
