"""How firmly the data hold each item, and the priors that follow from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, matmul, mean_where
from jax_ordinal._methods.geometry.space import Arcs, Configuration, Lift

# A pair much nearer than the root of this says no more about a new axis than one at that distance.
_NEAR = 0.05
# An item is more often far from everything than near to everything.
_SKEW = 3.0


class Stiffness(NamedTuple):
    """Each item's Gauss-Newton block, as `diag(sideways) + total * mean mean'`.

    The other items pull from a mean direction, and with some variance about it along each axis.
    """

    total: jax.Array  # (n, 1)
    mean: jax.Array  # (n, axes)
    along: jax.Array  # (n, axes): the block's own diagonal
    new_axis: jax.Array  # (n, 1): `along` for a new axis, for each unit of its variance

    @classmethod
    def of(cls, at: Configuration, arcs: Arcs, information: jax.Array) -> "Stiffness":
        lift = Lift.of(at.points, at.curvature)
        # The unit vector at i that points away from j is own[i, j] x_i - other[i, j] across_j.
        other = lax.rsqrt(arcs.sine() ** 2 + 1e-5)
        own = (lift.factor[None] - at.curvature / 4 * arcs.chord**2) * other

        def summed(terms: jax.Array) -> jax.Array:
            return jnp.sum(information * terms, axis=1, keepdims=True)

        total = jnp.sum(information, axis=1, keepdims=True) + 1e-6
        mean = summed(own) * at.points - matmul(information * other, lift.across)
        along = (
            summed(own**2) * at.points**2
            - 2 * at.points * matmul(information * own * other, lift.across)
            + matmul(information * other**2, lift.across**2)
        )
        new_axis = summed(0.5 / (arcs.sine() ** 2 + _NEAR)) + 1e-6
        return cls(total, mean / total, jnp.clip(along, 0, total), new_axis)

    def sideways(self) -> jax.Array:
        """The stiffness along each axis that the mean direction does not account for."""
        return jnp.maximum(self.along - self.total * self.mean**2, 0.02 * self.along)


def skewed(offsets: jax.Array) -> jax.Array:
    """Each offset's precision, relative to a positive one's."""
    return jnp.where(offsets < 0, jnp.float32(_SKEW), 1)


def centred(offsets: jax.Array, real: jax.Array) -> jax.Array:
    """The offsets, shifted as the prior likes best. The link absorbs any shift."""

    def shifted(_: jax.Array, offsets: jax.Array) -> jax.Array:
        weights = jnp.where(real, skewed(offsets), 0)
        return jnp.where(real, offsets - jnp.sum(weights * offsets) / jnp.sum(weights), 0)

    return repeat(3, shifted, offsets)


class Prior(NamedTuple):
    """Gaussian priors on the coordinates and the offsets, as precisions."""

    axes: jax.Array  # (n, axes)
    offsets: jax.Array

    def penalty(self, at: Configuration) -> jax.Array:
        """Minus the log density, up to a constant."""
        across = Lift.of(at.points, at.curvature).across
        return (
            jnp.sum(self.axes * across**2)
            + self.offsets * jnp.sum(skewed(at.offsets) * at.offsets**2)
        ) / 2


def axis_precision(stiffness: Stiffness, variances: jax.Array) -> jax.Array:
    """The prior that shrinks each axis as Gavish and Donoho shrink an eigenvalue.

    An eigenvalue l beyond the noise's edge e becomes sqrt(l^2 - e^2), and any other becomes zero.
    """
    squared_edge, kept = 4 * stiffness.new_axis, stiffness.new_axis * variances[None]
    return squared_edge / (jnp.sqrt(kept**2 + squared_edge) + kept) + 1e-3


def offset_hold(stiffness: Stiffness, axes: jax.Array) -> jax.Array:
    """The stiffness of each item's offset, when the item is free to move instead."""
    total = stiffness.total[:, 0]
    return total / (1 + total * jnp.sum(stiffness.mean**2 / (stiffness.sideways() + axes), axis=1))


def offset_precision(
    offsets: jax.Array, hold: jax.Array, last: jax.Array, real: jax.Array
) -> jax.Array:
    """One step of MacKay's rule, which maximises the evidence. New offsets get a loose prior."""
    typical, squares = mean_where(hold, real), jnp.sum(skewed(offsets) * offsets**2)
    precision = jnp.minimum(jnp.sum(hold / (hold + last)) / (squares + TINY), 100 * typical)
    return jnp.where(squares > 0, precision, typical / 10) + 1e-3


class Whitening(NamedTuple):
    """The inverse root of each item's block, its offset and its prior included."""

    scale: jax.Array  # (n, axes + 1)
    mean: jax.Array

    @classmethod
    def of(cls, stiffness: Stiffness, prior: Prior, free: jax.Array) -> "Whitening":
        ones = jnp.ones_like(stiffness.total)
        diagonal = jnp.hstack(
            [stiffness.sideways() + prior.axes, prior.offsets * _SKEW**0.5 * ones]
        )
        scale = jnp.where(free, lax.rsqrt(diagonal), 0)
        return cls(scale, scale * jnp.hstack([stiffness.mean, ones]) * jnp.sqrt(stiffness.total))

    def __call__(self, steps: jax.Array) -> jax.Array:
        root = jnp.sqrt(1 + jnp.sum(self.mean**2, axis=1, keepdims=True))
        shared = jnp.sum(self.mean * steps, axis=1, keepdims=True) / (root * (root + 1))
        return self.scale * (steps - self.mean * shared)
