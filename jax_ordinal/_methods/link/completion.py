"""Filling in missing and saturated pairs from the triangles that they close."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, mean_where, pick, totals
from jax_ordinal._methods.link.triangles import eased, triangle_bounds
from jax_ordinal._metric.kernels import closure
from jax_ordinal._observations.order import Order
from jax_ordinal._observations.validity import is_connected, real_pairs

# Bands of distance, each a factor of sqrt(2) wide, with their own blend of the two bounds.
_BANDS = 16
# As shares of the room between the bounds, and of the upper bound.
_AGREEMENT, _PINNED = 0.05, 2e-3


def saturated(order: Order) -> jax.Array:
    """Whether the top tie is wide enough to hide a range of distances, which paths can rebuild.

    A genuine tie loses nothing by it: in a geodesic sample the paths agree with it.
    """
    tied = order.starts[order.top + 1] - order.starts[order.top]
    before = order.starts[order.top] - order.starts[jnp.maximum(order.top - 1, 0)]
    stands_out = (tied > 2 * before) & (tied > 2) & (order.top > 1)
    return stands_out & is_connected((order.ranks >= 0) & (order.ranks < order.top), order.size)


def completed(
    known: jax.Array, real: jax.Array, far: jax.Array, guess: jax.Array, guess_error: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Fill in the NaN entries among the `real` pairs; also the rms error that this adds.

    Args:
        known: Distances, with NaN for the pairs that are missing or set aside.
        real: The entries that are neither diagonal nor padding.
        far: The pairs that are known to lie beyond all known ones.
        guess: Distances from elsewhere, which serve where the triangles leave much room.
        guess_error: Their rms error.
    """
    known = jnp.where(jnp.eye(len(real), dtype=bool), 0, known)
    unknown = real & jnp.isnan(known)
    filled, variance, beyond = _filled(known, far)
    # A guess that was fitted to near pairs says little of those beyond them, where paths do well.
    share = jnp.where(beyond, 0, variance / (variance + guess_error**2 + TINY))
    filled = jnp.where(unknown, filled + share * (guess - filled), known)
    filled = jnp.where(far, jnp.maximum(filled, jnp.nanmax(known)), filled)
    filled = repeat(2, lambda _, d: jnp.where(unknown, eased(d), d), filled)
    return filled, jnp.sqrt(mean_where(jnp.where(unknown, variance * (1 - share), 0), real))


def _filled(known: jax.Array, far: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A value for each NaN entry, its variance, and whether it is beyond all the known ones.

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
        extension, detour = triangle_bounds(sides)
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
    beyond = far | ((hops > 1.1) & _is_censored(known, hops))
    variance = jnp.maximum(miss * room**2 / (mean_where(room**2, checked) + TINY), room**2 / 100)
    variance = jnp.where(hops > 1.1, jnp.maximum(variance, (upper / 3) ** 2), variance)
    guess = jnp.where(beyond, upper, jnp.minimum(upper - drop, 1.1 * jnp.nanmax(known)))
    guess = jnp.where(jnp.isfinite(guess), guess, jnp.nan)  # padding has no path
    return guess, jnp.where(beyond, miss * hops**2, variance), beyond


def _is_censored(known: jax.Array, hops: jax.Array) -> jax.Array:
    """Whether pairs are missing for being far: the near ones are all there, or end abruptly."""
    near_missing = mean_where(jnp.isnan(known).astype(jnp.float32), (hops > 0) & (hops < 0.8))
    at_the_end = mean_where((known > 0.9 * jnp.nanmax(known)).astype(jnp.float32), known > 0)
    return (near_missing < 0.02) | (at_the_end > 0.14)


def with_duplicates_merged(order: Order, distances: jax.Array, tolerance: jax.Array) -> jax.Array:
    """Give a duplicate its first twin's row, unless the rows show that only noise made it one."""
    zero, apart = order.ranks == 0, order.ranks > 0
    twin = lax.argmax(zero, 1, jnp.int32)
    # Rounding to zero is not transitive, as duplication is.
    transitive = ~jnp.any((zero & apart[twin]) | (zero[twin] & apart), axis=1)
    difference = mean_where((distances - distances[twin]) ** 2, real_pairs(order), 1)
    other = order.ranks[twin]
    alike = jnp.all((order.ranks == other) | (order.ranks < 0) | (other < 0), axis=1)
    is_twin = alike | (transitive & (difference <= tolerance**2))
    twin = jnp.where(is_twin, twin, lax.iota(jnp.int32, len(twin)))
    return distances[twin[twin]][:, twin[twin]]
