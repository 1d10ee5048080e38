"""The outcome of the geometry's search, as a candidate for the distances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._jax.loops import when
from jax_ordinal._jax.vectors import TINY, mean_where
from jax_ordinal._methods.calibrated.candidate import Candidate
from jax_ordinal._methods.draft import UNDETERMINED
from jax_ordinal._methods.geometry.result import Geometry
from jax_ordinal._methods.geometry.search import Fitted
from jax_ordinal._methods.geometry.trials import Brief
from jax_ordinal._metric.kernels import product

# Residuals that lean the same way make the true error this much more than the items' blocks say.
_OVER_LOCAL_ERROR = 1.33


class Model(NamedTuple):
    """The fitted distances, scaled to diameter 1, and what is known of them."""

    candidate: Candidate
    geometry: Geometry
    decisive: jax.Array  # whether the geometry holds beyond doubt
    noise: jax.Array  # as a share of the ranks
    is_clean: jax.Array  # whether that is no more than the ranks' own irregularity
    is_coarse: jax.Array  # whether ties hide more than the noise does
    is_metric: jax.Array
    freedom: jax.Array  # each item's
    item_variances: jax.Array
    agreement: jax.Array
    bottleneck: jax.Array
    drift: jax.Array  # the part of the error that comes from pairs far from any observed one

    def scatter(self) -> jax.Array:
        """Roughly the noise as a share of the diameter: the ranks cover about 0.6 of that."""
        return 0.6 * self.noise

    def has_offsets(self) -> jax.Array:
        """Whether any item has one."""
        return jnp.any(self.geometry.offsets != 0)

    @classmethod
    def unfitted(cls, n: int) -> "Model":
        """A model that loses to any other candidate."""
        no, one, ones = jnp.bool_(False), jnp.float32(1), jnp.ones(n, jnp.float32)
        candidate = Candidate(jnp.zeros((n, n), jnp.float32), one * jnp.inf, no)
        return cls(
            candidate, Geometry.unfitted(n), no, one, no, no, no, ones, ones, one, 0 * one, 0 * one
        )


@jax.jit
def modelled(fitted: Fitted, brief: Brief, count: jax.Array) -> Model:
    """Settle the offsets' level and the scale, and add up the error. `count` is of observations."""
    best, at, real = fitted.model, fitted.model.at, brief.real
    pairs = real[:, None] & real & ~jnp.eye(len(real), dtype=bool)
    # Even exact distances leave the ranks a Brownian wander about the link.
    is_clean = best.scores.noise < jnp.maximum(8 / (count + 1), 0.04 / jnp.sqrt(count + 1))
    # The link absorbs a shift of the offsets. In an exact model, the straightest triple is made
    # straight. Any other keeps the prior's centre, unless that would make a distance negative.
    nearest = jnp.min(jnp.where(pairs, fitted.distances, jnp.inf))
    straightens = best.shape.offsets & fitted.decisive & is_clean

    def worst_breach(_: jax.Array) -> jax.Array:
        sides = jnp.where(pairs, fitted.distances, jnp.inf)
        breach = fitted.distances - product(sides, sides, symmetric=True)
        return jnp.maximum(jnp.max(jnp.where(pairs, breach, -jnp.inf)), -nearest) / 2

    shift = when(straightens, worst_breach, jnp.maximum(-nearest / 2, 0))
    distances = jnp.where(pairs, fitted.distances + 2 * shift, 0)
    unit = jnp.where(jnp.max(distances) > 0, jnp.max(distances), 1)

    # Between the steps of a coarse order the loss is flat, and its curvature says nothing.
    coarse = best.scores.coarse()
    local = jnp.where(coarse, 0, _OVER_LOCAL_ERROR * jnp.sqrt(2 * mean_where(best.variance, real)))
    error = jnp.hypot(jnp.maximum(local, _OVER_LOCAL_ERROR * fitted.instability), fitted.spread)
    # An inexact model drifts as it is carried from neighbour to neighbour.
    drift = jnp.where(fitted.decisive, 0, UNDETERMINED * jnp.sqrt(brief.hinge.remote))
    # If even the widest axis barely stands out from the noise, the shape is open.
    faint = UNDETERMINED * jnp.minimum(3.3 / (jnp.max(best.strengths) + TINY), 1) ** 4
    typical = jnp.exp(mean_where(jnp.log(best.variance + TINY), real))
    offsets = jnp.where(real, at.offsets + shift, 0) / unit
    return Model(
        candidate=Candidate(
            distances / unit, jnp.sqrt((error / unit) ** 2 + drift**2 + faint**2), jnp.bool_(True)
        ),
        geometry=Geometry(
            fitted.holds,
            best.shape.axes,
            at.curvature * unit**2,
            offsets,
            jnp.float32(1),
            at.points / unit,
        ),
        decisive=fitted.decisive,
        noise=best.scores.noise,
        is_clean=is_clean,
        is_coarse=coarse,
        is_metric=fitted.decisive & (straightens | ~best.shape.offsets),
        freedom=best.freedom,
        item_variances=jnp.where(coarse, jnp.minimum(best.variance, 4 * typical), best.variance),
        agreement=fitted.agreement,
        bottleneck=brief.hinge.bottleneck(best.shape.axes),
        drift=drift,
    )
