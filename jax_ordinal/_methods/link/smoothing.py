"""Averaging noise out through the geometry, with no assumption of flatness or dimension."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import ndtri

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, fraction, mean_where, pair_fractions, pick
from jax_ordinal._methods.link.consensus import consensus, offset
from jax_ordinal._methods.link.fit import Fit
from jax_ordinal._methods.link.link import table
from jax_ordinal._methods.link.near_paths import with_near_paths
from jax_ordinal._methods.link.residuals import Noise, with_close_kin, with_detail, with_families
from jax_ordinal._methods.link.screening import Screening
from jax_ordinal._methods.link.spectral import LowRank, broad_part, shrink
from jax_ordinal._methods.link.triangles import eased
from jax_ordinal._methods.link.triples import looked_up
from jax_ordinal._observations.order import Order
from jax_ordinal._observations.validity import real_pairs

_REFINING_STEPS = 4
_HELD_OUT = 0.03
_QUANTILES = 8192
_CONSENSUS_STEPS = 2
# In estimated errors. A wider consensus smooths surfaces better, but blurs a tree's twigs.
_CONSENSUS_WINDOW, _OFFSET_WINDOW = 4.0, 2.5
# The projection lifts every side of a broken triangle, so it should find few.
_EASINGS = 3
_MOST_OVER_RANK_NOISE = 2.0


class Smoothing(NamedTuple):
    """Denoised distances; NaN where a pair is missing."""

    distances: jax.Array
    noise: jax.Array  # rms, of the observed values
    error: jax.Array  # rms, of what is left of it
    path_share: jax.Array


@jax.jit
def smooth(order: Order, screening: Screening, raw: jax.Array, first: Order, fit: Fit) -> Smoothing:
    """Put the observed values on the scale of distance, then smooth them there.

    Args:
        order: The observed order.
        screening: Its first smoothing.
        raw: The distances of the best fit without smoothing.
        first: The order of the first smoothing.
        fit: The fit of `first`.
    """
    observed = real_pairs(order) & (order.ranks >= 0)
    seen, low_rank = observed & (screening.blurred | ~screening.wild), screening.low_rank
    link = table(fit.link, len(first.pairs))[0]
    rough = jnp.where(observed, looked_up(link, first.ranks), 0)
    quantiles = _quantiles(first, link)

    residual = _at_share(quantiles, screening.shares) - rough
    noise = Noise.fit(residual**2 / (1 - low_rank.freedom), rough, seen)
    error = jnp.sqrt(low_rank.freedom * mean_where(noise.variance(rough), seen))
    shift = offset(jnp.where(observed, rough, jnp.nan), order.size, _OFFSET_WINDOW * error)
    # The observed values have the distribution of distance plus noise.
    normal = ndtri(jnp.clip(fraction(lax.iota(jnp.int32, len(quantiles))), 1e-4, 1 - 1e-4))
    scattered = jnp.sort(quantiles + jnp.sqrt(noise.variance(quantiles)) * normal)
    values = _at_share(scattered, screening.shares) - shift

    # A missing pair starts from the distance that its first smoothing would have had.
    guess = _carried_over(low_rank.estimate, rough - shift, observed)
    guess = jnp.where(real_pairs(order), guess, 0)
    low_rank, noise = _shrunk(values, seen, low_rank._replace(estimate=guess))
    estimate = low_rank.estimate
    variance = noise.variance(estimate)
    level = jnp.sqrt(mean_where(variance, seen))
    error = level * jnp.sqrt(low_rank.freedom)

    estimate = jnp.where(observed, with_detail(estimate, values, seen, variance), jnp.nan)
    estimate = with_close_kin(with_families(estimate, values, seen, variance), values, variance)

    def sharpened(_: jax.Array, distances: jax.Array) -> jax.Array:
        distances = consensus(distances, _CONSENSUS_WINDOW * error)
        # Bent triples vote too, so a consensus drifts. The observed values show how.
        drift = broad_part(jnp.where(seen, distances - values, 0), low_rank.basis, order.size)
        return distances - drift / 2

    estimate = repeat(_CONSENSUS_STEPS, sharpened, estimate)
    # Observed values that are the more precise, as near ones often are, have a say again.
    estimate = with_detail(estimate, values, seen & (variance < error**2), variance)
    far_level = jnp.sqrt(mean_where(variance, seen & (screening.shares > 0.5)))
    estimate, share, apart = with_near_paths(_positive(estimate, error / 4), raw, fit, far_level)
    estimate = repeat(_EASINGS, lambda _, d: eased(d), estimate)
    # A kink in the link adds to the residual, but is no noise. The ranks' residual has none.
    spread = jnp.sqrt(mean_where((values - mean_where(values, seen)) ** 2, seen))
    level = jnp.minimum(level, _MOST_OVER_RANK_NOISE * screening.noise * spread)
    return Smoothing(estimate, level, jnp.hypot(error, share * apart), share)


def _quantiles(order: Order, link: jax.Array) -> jax.Array:
    """The linked distances at evenly spaced shares of the observed pairs."""
    count = min(_QUANTILES, 4 * len(order.pairs))
    shares = (lax.iota(jnp.float32, count) + 0.5) / count
    pairs = (order.starts[order.top + 1] - 1).astype(jnp.float32)
    positions = jnp.minimum(1 + shares * pairs, pairs).astype(jnp.int32)
    return looked_up(link, pick(order.ranks.ravel(), pick(order.pairs, positions)))


def _at_share(quantiles: jax.Array, shares: jax.Array) -> jax.Array:
    place = shares * (len(quantiles) - 1)
    below = jnp.clip(place.astype(jnp.int32), 0, len(quantiles) - 2)
    along = place - below.astype(jnp.float32)
    return pick(quantiles, below) * (1 - along) + pick(quantiles, below + 1) * along


def _carried_over(scores: jax.Array, distances: jax.Array, observed: jax.Array) -> jax.Array:
    """`distances`, extended past the observed pairs by their regression on `scores`."""
    centred = scores - mean_where(scores, observed)
    slope = mean_where(centred * distances, observed) / (mean_where(centred**2, observed) + TINY)
    return jnp.where(observed, distances, mean_where(distances, observed) + slope * centred)


def _shrunk(values: jax.Array, seen: jax.Array, start: LowRank) -> tuple[LowRank, Noise]:
    """A blend of two low-rank estimates, and the noise.

    Trees are of low rank in the distances, and smooth surfaces in their squares. Held-out pairs
    choose the blend.
    """
    held_out = seen & (pair_fractions(len(values), 1) < _HELD_OUT)
    fitted = seen & ~held_out
    plain = shrink(values, fitted, start._replace(trusted=fitted), _REFINING_STEPS)
    residual = values - plain.estimate
    noise = Noise.fit(residual**2 / (1 - plain.freedom), plain.estimate, fitted)

    squares = values**2 - noise.variance(plain.estimate)
    squared = shrink(squares, fitted, plain._replace(estimate=plain.estimate**2), _REFINING_STEPS)
    change = jnp.sqrt(jnp.maximum(squared.estimate, 0)) - plain.estimate
    weight = mean_where(residual * change, held_out) / (mean_where(change**2, held_out) + TINY)
    return plain._replace(estimate=plain.estimate + jnp.clip(weight, 0, 1) * change), noise


def _positive(distances: jax.Array, floor: jax.Array) -> jax.Array:
    """Squeeze what lies below `floor` towards zero, keeping its order."""
    floor += 1e-6
    return jnp.where(distances < floor, floor**2 / (2 * floor - distances), distances)
