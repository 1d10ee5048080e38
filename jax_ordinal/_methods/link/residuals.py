"""What the gap between observed and smoothed values says, band by band of distance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._jax.vectors import TINY, matmul, mean_where, pick, totals
from jax_ordinal._methods.link.triangles import triangle_bounds

_BANDS = 32
# Below this share of the mean distance, residuals hold the rounded-off crease at zero.
_NEAR = 0.4
# In standard deviations.
_WILD, _KIN, _SIGN_OF_KIN = 5.0, 3.5, 2.0
# Each further item is a further chance for two others to seem to share it as kin.
_DOUBT_AN_ITEM = 0.003
# The standard deviation of a normal variable over the geometric mean of its size.
_DEVIATIONS_A_TYPICAL_SIZE = 1.89


class Bands(NamedTuple):
    """The seen entries, in equal bands of their estimate."""

    band: jax.Array  # `_BANDS` where not seen
    counts: jax.Array

    @classmethod
    def of(cls, estimate: jax.Array, seen: jax.Array) -> "Bands":
        low = jnp.min(jnp.where(seen, estimate, jnp.inf))
        place = (estimate - low) / (jnp.max(jnp.where(seen, estimate, -jnp.inf)) - low + TINY)
        band = jnp.clip((place * _BANDS).astype(jnp.int32), 0, _BANDS - 1)
        index = jnp.where(seen, band, _BANDS)
        return cls(index, totals(index, jnp.ones_like(estimate), _BANDS + 1))

    def mean(self, values: jax.Array) -> jax.Array:
        """For each entry, the mean of `values` in its band."""
        sums = totals(self.band, jnp.where(self.band < _BANDS, values, 0), _BANDS + 1)
        return pick(sums / jnp.maximum(self.counts, 1), self.band)


def wild_entries(values: jax.Array, estimate: jax.Array, seen: jax.Array) -> jax.Array:
    """The entries far outside the spread of their band."""
    size = jnp.abs(values - estimate)
    typical = jnp.exp(Bands.of(estimate, seen).mean(jnp.log(size + TINY)))
    return seen & (size > _WILD * _DEVIATIONS_A_TYPICAL_SIZE * typical)


class Noise(NamedTuple):
    """A variance that is constant, proportional to the squared distance, or in between."""

    constant: jax.Array
    proportional: jax.Array

    @classmethod
    def fit(cls, squares: jax.Array, distances: jax.Array, seen: jax.Array) -> "Noise":
        """Least squares on the squared residuals of all but the nearest pairs."""
        counted = seen & (distances >= _NEAR * mean_where(distances, seen))
        mean, level = mean_where(distances**2, counted), mean_where(squares, counted)
        centred = distances**2 - mean
        slope = mean_where(centred * squares, counted) / (mean_where(centred**2, counted) + TINY)
        slope = jnp.clip(slope, 0, level / (mean + TINY))
        return cls(level - slope * mean, slope)

    def variance(self, distances: jax.Array) -> jax.Array:
        return jnp.maximum(self.constant + self.proportional * distances**2, 0)


def with_detail(
    estimate: jax.Array, values: jax.Array, seen: jax.Array, variance: jax.Array
) -> jax.Array:
    """Put back the part of each band's residual that noise of this variance cannot explain.

    Smoothing blurs the nearest pairs most, and they are what neighbourhoods are made of.
    """
    bands = Bands.of(estimate, seen)
    residual = values - estimate
    bias = bands.mean(residual)
    by_chance = 1 + 3 / jnp.sqrt(pick(bands.counts, bands.band) + 1)
    signal = 1 - by_chance * variance / (bands.mean((residual - bias) ** 2) + TINY)
    return estimate + jnp.where(seen, bias + jnp.maximum(signal, 0) * (residual - bias), 0)


def with_families(
    estimate: jax.Array, values: jax.Array, seen: jax.Array, variance: jax.Array
) -> jax.Array:
    """Believe a low value if other items are too near both its ends, as within a small subtree."""
    shortfall = jnp.where(seen, jnp.maximum(estimate - values, 0), 0)
    signs = jnp.maximum(shortfall / jnp.sqrt(variance + TINY) - _SIGN_OF_KIN, 0)
    shared = matmul(signs, signs)
    items = jnp.sum(jnp.any(seen, axis=1).astype(jnp.float32))
    by_chance = items * mean_where(signs, seen) ** 2 + jnp.sqrt(items) * mean_where(signs**2, seen)
    evidence = jnp.maximum((shared + shared.T) / 2 - by_chance, 0) ** 2
    return estimate - shortfall * evidence / (evidence + _DOUBT_AN_ITEM * items + TINY)


def with_close_kin(estimate: jax.Array, values: jax.Array, variance: jax.Array) -> jax.Array:
    """Put back the pairs that are much nearer than their estimate, and break no triangle by it.

    The twigs of a tree are too fine for a low rank. A wild value as low as theirs does break one.
    """
    extension = triangle_bounds(estimate)[0]
    residual, limit = values - estimate, _KIN**2 * variance
    breach = jnp.maximum(jnp.maximum(extension, extension.T) - values, 0)
    is_kin = (residual < 0) & (residual**2 > limit) & (breach**2 < _WILD**2 * variance)
    return jnp.where(is_kin, values - limit / residual, estimate)
