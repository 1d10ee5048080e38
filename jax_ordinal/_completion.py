"""Filling in missing and saturated pairs from the triangles that they close."""

import jax
import jax.numpy as jnp

from jax_ordinal._order import Order
from jax_ordinal._tropical import closure, product
from jax_ordinal._validity import is_connected
from jax_ordinal._vectors import TINY, mean_where, pick, totals

# Bands of distance, each a factor of sqrt(2) wide, with their own blend of the two bounds.
_BANDS = 16


def saturated(order: Order) -> jax.Array:
    """Whether the top tie is wide enough to hide a range of distances, which paths can rebuild.

    A genuine tie loses nothing by it: in a geodesic sample the paths agree with it.
    """
    tied = order.starts[order.top + 1] - order.starts[order.top]
    before = order.starts[order.top] - order.starts[jnp.maximum(order.top - 1, 0)]
    stands_out = (tied > 2 * before) & (tied > 2) & (order.top > 1)
    return stands_out & is_connected((order.ranks >= 0) & (order.ranks < order.top), order.size)


@jax.jit
def complete(known: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Fill in the NaN entries of a symmetric matrix. Also gives the rms error of the new ones.

    Each pair lies between its shortest detour and its longest extension. The observed pairs, each
    left out in turn, show where between the two the truth tends to be.
    """
    diagonal = jnp.eye(len(known), dtype=bool)
    observed = ~jnp.isnan(known) & ~diagonal
    edges = jnp.where(observed, known, jnp.inf)
    detour = product(edges, edges)
    paths = closure(jnp.where(diagonal, 0, edges), symmetric=True)
    upper = jnp.where(observed, detour, paths)

    # extension[a, b] is the most that d(a, z) exceeds d(b, z). At a dead end b, such as a leaf,
    # it always falls short by the same amount.
    extension = -product(jnp.where(observed, -known, jnp.inf), edges)
    shortfall = jnp.min(jnp.where(observed, known - extension, jnp.inf), axis=0)
    extension += jnp.where(jnp.isfinite(shortfall), jnp.maximum(shortfall, 0), 0)
    lower = jnp.clip(jnp.maximum(extension, extension.T), 0, upper)

    checked = observed & jnp.isfinite(upper)
    room = jnp.where(jnp.isfinite(upper), upper - lower, 0)
    excess = jnp.where(checked, upper - known, 0)
    band = jnp.clip(-2 * jnp.log2(upper + TINY), 0, _BANDS - 1).astype(jnp.int32)
    weight = totals(band, jnp.where(checked, room**2, 0), _BANDS)
    drop = pick(jnp.clip(totals(band, room * excess, _BANDS) / (weight + TINY), 0, 1), band) * room

    miss = mean_where((excess - drop) ** 2, checked)
    # A path of many hops bends at each, which no observed pair can show.
    hops = jnp.where(jnp.isfinite(paths), jnp.maximum(paths / jnp.nanmax(known), 1), 0)
    error = jnp.sqrt(miss * mean_where(hops**2, jnp.isnan(known)))
    return jnp.where(jnp.isnan(known), upper - drop, known), error
