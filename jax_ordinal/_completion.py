"""Filling in missing and saturated pairs from the triangles that they close."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._loops import repeat
from jax_ordinal._order import Order
from jax_ordinal._tropical import closure, product
from jax_ordinal._validity import is_connected
from jax_ordinal._vectors import TINY, mean_where, pick, totals

# Bands of distance, each a factor of sqrt(2) wide, with their own blend of the two bounds.
_BANDS = 16
_AGREEMENT = 0.05
_BEYOND = 1.1
_PINNED = 2e-3


def saturated(order: Order) -> jax.Array:
    """Whether the top tie is wide enough to hide a range of distances, which paths can rebuild.

    A genuine tie loses nothing by it: in a geodesic sample the paths agree with it.
    """
    tied = order.starts[order.top + 1] - order.starts[order.top]
    before = order.starts[order.top] - order.starts[jnp.maximum(order.top - 1, 0)]
    stands_out = (tied > 2 * before) & (tied > 2) & (order.top > 1)
    return stands_out & is_connected((order.ranks >= 0) & (order.ranks < order.top), order.size)


def complete(known: jax.Array, far: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Fill the NaN entries of a symmetric matrix with a zero diagonal; also their rms error.

    Each pair lies between its shortest detour and its longest extension. The observed pairs, each
    left out in turn, show where between the two the truth tends to be. They are no guide to a
    pair that is missing for being `far`, which gets its shortest path.
    """
    diagonal = jnp.eye(len(known), dtype=bool)
    observed = ~jnp.isnan(known) & ~diagonal
    paths = closure(jnp.where(jnp.isnan(known), jnp.inf, known), symmetric=True)

    def tighten(_: jax.Array, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # A pair that its bounds pin down serves as observed in the next round.
        extension, upper = bounds
        pinned = upper - jnp.maximum(extension, extension.T) < _PINNED * upper
        sides = jnp.where(observed, known, jnp.where(pinned & ~diagonal, upper, jnp.nan))
        extension, detour = _triangle_bounds(sides)
        return extension, jnp.where(observed, detour, paths)

    extension, upper = repeat(2, tighten, (jnp.zeros_like(paths), paths))
    # At a dead end b, such as a leaf, the extension always falls short by the same amount.
    shortfall = jnp.min(jnp.where(observed, known - extension, jnp.inf), axis=0)
    shortfall = jnp.where(jnp.isfinite(shortfall), jnp.maximum(shortfall, 0), 0)
    mended = jnp.maximum(extension + shortfall, 0)
    checked = observed & jnp.isfinite(upper)
    room = jnp.where(jnp.isfinite(upper), jnp.maximum(upper - jnp.maximum(mended, mended.T), 0), 0)
    excess = jnp.where(checked, upper - known, 0)

    band = jnp.clip(-2 * jnp.log2(upper + TINY), 0, _BANDS - 1).astype(jnp.int32)
    ends_agree = jnp.abs(mended - mended.T) < _AGREEMENT * room
    kind = 2 * band + ends_agree.astype(jnp.int32)
    weight = totals(kind, jnp.where(checked, room**2, 0), 2 * _BANDS) + TINY
    drop = room * pick(jnp.clip(totals(kind, room * excess, 2 * _BANDS) / weight, 0, 1), kind)
    miss = mean_where((excess - drop) ** 2, checked)

    # Past the farthest observed pair, only paths reach. They bend a little at each hop.
    hops = jnp.where(jnp.isfinite(paths), paths / jnp.nanmax(known), 0)
    error = jnp.sqrt(miss * mean_where(jnp.maximum(hops, 1) ** 2, jnp.isnan(known) & (hops > 0)))
    guess = jnp.where(far | (hops > _BEYOND), upper, upper - drop)
    return jnp.where(jnp.isnan(known), guess, known), error


def _triangle_bounds(sides: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For (a, b): the most that d(a, z) exceeds d(b, z), and the least of their sums.

    `sides` has a row for each z that may serve, and NaN for an unknown side.
    """
    edges = jnp.where(jnp.isnan(sides), jnp.inf, sides)
    return -product(jnp.where(jnp.isnan(sides), jnp.inf, -sides).T, edges), product(edges.T, edges)


def _breaches(distances: jax.Array, sides: jax.Array) -> tuple[jax.Array, jax.Array]:
    """By how much each pair is too short, and too long, for its triangles."""
    extension, detour = _triangle_bounds(sides)
    too_short = jnp.maximum(extension, extension.T) - distances
    return jnp.maximum(too_short, 0), jnp.maximum(distances - detour, 0)


def eased(distances: jax.Array) -> jax.Array:
    """Move each pair that breaks a triangle half way to mending it. NaN stays NaN."""
    too_short, too_long = _breaches(distances, distances)
    return distances + (too_short - too_long) / 2


def outvoted(
    distances: jax.Array, trusted: jax.Array, suspected: jax.Array, tolerance: jax.Array
) -> jax.Array:
    """The pairs that break triangles whose other sides are `trusted`.

    A wrong pair breaks many triangles, while each of their other sides breaks just one. So a pair
    that is not already `suspected` must break one with an odd item and one with an even item.
    """
    n, sides = len(distances), jnp.where(trusted, distances, jnp.nan)
    halves = jnp.pad(sides, ((0, n % 2), (0, 0)), constant_values=jnp.nan).reshape(-1, 2, n)
    odd, even = jnp.maximum(*lax.map(partial(_breaches, distances), halves.transpose(1, 0, 2)))
    return jnp.where(suspected, jnp.maximum(odd, even), jnp.minimum(odd, even)) > tolerance
