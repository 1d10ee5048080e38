"""Calibrating a model's distances by their own straight triples.

Many flat dimensions can mimic almost any order with the wrong link. The model then still removes
the noise from the order, and the triples of that smooth order give the link.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat, when
from jax_ordinal._jax.platforms import jit_with_wide_vectors
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import TINY, mean_where, pick
from jax_ordinal._methods.calibrated.candidate import Candidate, best_scale
from jax_ordinal._methods.calibrated.model import Model
from jax_ordinal._methods.geometry.ranks import Ranks, Tuning
from jax_ordinal._methods.link.consensus import consensus, offset
from jax_ordinal._methods.link.link import linked_ranks, regressed
from jax_ordinal._methods.link.triangles import eased, triangle_bounds
from jax_ordinal._methods.link.wild import Linked
from jax_ordinal._observations.order import Order
from jax_ordinal._observations.reordering import reranked
from jax_ordinal._observations.validity import real_pairs


def straightened(
    order: Order, kept: Order, linked: Linked, model: Model, plain: Candidate
) -> Candidate:
    """The best distances that depart from the order. `plain` are the model's."""
    straight = calibration(order, plain.distances)
    blend, geodesic = blended(kept, model, straight)

    def detailed(blend: Candidate) -> Candidate:
        values, are_observed = _with_detail(order, model.freedom, straight, linked)
        restored = straight._replace(distances=values)
        # The observed values have a sharper link of their own.
        restored = when(are_observed, lambda _: calibration(order, values), restored)
        return _if_supported(kept, model, straight, sharpened(kept, restored), blend)

    # An exact link needs these only as a guess for its missing pairs.
    return when(_needs_detail(geodesic, linked), detailed, blend)


@jax.jit
def _needs_detail(geodesic: jax.Array, linked: Linked) -> jax.Array:
    return geodesic & ~linked.is_exact()


def calibration(order: Order, distances: jax.Array) -> Linked:
    """The link fit to the order of smooth distances, for all pairs."""
    smooth = reranked(order, distances, real_pairs(order)).ordinal()
    return _unbiased(order, Linked.of(smooth, noisy=True))


@jax.jit
def _unbiased(order: Order, straight: Linked) -> Linked:
    distances = jnp.where(real_pairs(order), straight.distances, jnp.nan)
    shift = jnp.where(
        is_straight(straight), offset(distances, order.size, 3.5 * _blur(straight)), 0
    )
    return straight._replace(distances=distances - shift)


@jax.jit
def blended(kept: Order, model: Model, straight: Linked) -> tuple[Candidate, jax.Array]:
    """The model's link and the triples', as the evidence favours.

    In many dimensions no triple is straight, and a link that makes some so is wrong by about
    their slack. So the triples count only as far as they change more than that.

    Returns:
        The blend, and whether the sample is geodesic but not as the model has it.
    """
    real, diagnosis, holds = real_pairs(kept), straight.diagnosis, model.geometry.holds
    distances, error, _ = model.candidate
    scale = best_scale(straight.distances, distances, real)
    change = jnp.where(real, straight.distances * scale - distances, 0)
    # Items with offsets are dead ends, whose slack is no fault if enough others are straight.
    dead_ends = model.has_offsets() & is_straight(straight) & (kept.size > 150)
    slack = (jnp.where(dead_ends, _blur(straight), diagnosis.slack) * scale) ** 2
    size = mean_where(change**2, real) + TINY
    doubt = jnp.maximum(jnp.where(model.decisive, 2 * slack, slack), error**2 / 4)
    weight = jnp.where(holds, jnp.maximum(1 - doubt / size, 0), size / (size + slack))
    misfit = jnp.where(holds, 0, diagnosis.far_slack * scale)
    guessed = jnp.where(model.is_clean, 0, _guessed(kept, distances))
    error = jnp.sqrt(error**2 + weight * slack + misfit**2 + guessed**2)
    blend = Candidate(distances + weight * change, error, weight == 0)
    return blend, is_straight(straight) & ((weight > 0.25) | ~holds)


@jit_with_wide_vectors
def _with_detail(
    order: Order, freedom: jax.Array, straight: Linked, linked: Linked
) -> tuple[jax.Array, jax.Array]:
    """Put back the part of each residual that is not noise; also whether that is all of it.

    A smooth model blurs the creases where two geodesics meet, and a tree's twigs.
    """
    smooth, noise, blur = straight.distances, linked.diagnosis.far_slack, _blur(straight)
    residual, variance = _residuals(order, freedom, jnp.nan_to_num(smooth))
    # Wiener's rule, with a heavy tail for the pairs that are much nearer than they seem.
    variance = jnp.minimum(noise**2, variance)
    signal = blur**2 + jnp.where(residual < 0, jnp.maximum(residual**2 - 9 * variance, 0), 0)
    change = residual * signal / (signal + variance + TINY)
    # Fine detail fits within the triangles of the other pairs. Noise and wild values do not.
    extension, detour = triangle_bounds(smooth)
    least = jnp.minimum(jnp.maximum(extension, extension.T), smooth)
    within = jnp.clip(smooth + change, least, jnp.maximum(detour, smooth))

    is_faint = noise < 1.5 * blur
    observed = jnp.where(jnp.isnan(linked.distances), smooth, smooth + residual)
    return jnp.where(is_faint, observed, within), is_faint


def _residuals(order: Order, freedom: jax.Array, smooth: jax.Array) -> tuple[jax.Array, jax.Array]:
    """How far each observed rank lies from its smooth distance, and that gap's variance."""
    data, unit = Ranks.of(order), mean_where(smooth, real_pairs(order)) + TINY

    def retuned(_: jax.Array, last: Tuning) -> Tuning:
        return data.retune(smooth / unit, freedom, jnp.zeros_like(freedom), last)[0]

    tuning = repeat(3, retuned, data.untuned())
    shares = (order.starts.astype(jnp.float32) - 1) / jnp.maximum(data.count, 1)
    edges, ranks = tuning.distance_at(shares) * unit, jnp.maximum(order.ranks, 0)
    # A tied pair's value is anywhere within its tie.
    values = jnp.clip(smooth, pick(edges, ranks), pick(edges, ranks + 1))
    residual = jnp.where(jnp.isnan(data.shares), 0, values - smooth)
    return residual, residual**2 / (data.standardised(tuning, smooth / unit) ** 2 + TINY)


def _guessed(kept: Order, distances: jax.Array) -> jax.Array:
    """The error that an inexact model adds past the farthest pair that it was fitted to."""
    reach = jnp.max(jnp.where(kept.ranks > 0, distances, 0))
    return jnp.sqrt(mean_where(jnp.maximum(distances - reach, 0) ** 2, real_pairs(kept))) / 3


def is_straight(straight: Linked) -> jax.Array:
    """Whether the far pairs have detours straight enough for the sample to be geodesic."""
    return (straight.diagnosis.far_slack < 0.02) | (straight.diagnosis.slack < 0.015)


def _blur(straight: Linked) -> jax.Array:
    """About the error of smooth distances. A tree's twigs have slack that is no error."""
    return jnp.minimum(straight.diagnosis.slack, 1.5 * straight.diagnosis.far_slack)


@jit_with_wide_vectors
def sharpened(order: Order, straight: Linked) -> Candidate:
    """Move each distance to where the straight triples through it agree."""
    real, blur = real_pairs(order), _blur(straight)
    distances = jnp.where(real, straight.distances, jnp.nan)
    distances = repeat(2, lambda _, d: consensus(d, 4 * blur), distances)
    # The projection lifts every side of a broken triangle, so it should find few.
    distances = repeat(3, lambda _, d: eased(d), jnp.maximum(distances, blur / 4))
    error = jnp.hypot(
        0.7 * jnp.hypot(straight.diagnosis.far_slack, blur), _guessed(order, distances)
    )
    return Candidate(jnp.where(real, distances, 0), error, jnp.bool_(False))


@jax.jit
def _if_supported(
    kept: Order, model: Model, straight: Linked, sharp: Candidate, blend: Candidate
) -> Candidate:
    """`sharp`, unless it fits the observed order worse than the truth would.

    A model's residuals fall short of the truth's by its degrees of freedom.
    """
    seen = real_pairs(kept) & (kept.ranks >= 0)

    def misfit(distances: jax.Array) -> jax.Array:
        link = regressed(kept, distances, jnp.int32(24), 24)
        residuals = jnp.abs(linked_ranks(kept, link) - distances)
        return mean_where(residuals, seen) / mean_where(
            jnp.abs(distances - mean_where(distances, seen)), seen
        )

    before, after = lax.map(
        misfit, jnp.stack([jnp.nan_to_num(straight.distances), sharp.distances])
    )
    leverage = 2 * jnp.sum(model.freedom) / jnp.sum(seen.astype(jnp.float32))
    # The triples cannot see the noise that the model has absorbed, nor how it drifts.
    absorbed = jnp.hypot(
        jnp.minimum(model.scatter(), 3 * sharp.error) * jnp.sqrt(leverage), model.drift
    )
    # A curved model has straight triples of its own, so part of its doubt remains too.
    remains = jnp.minimum(model.candidate.error, model.scatter()) / 4
    sharp = sharp._replace(error=jnp.sqrt(sharp.error**2 + absorbed**2 + remains**2))
    return chosen(model.is_coarse | (after <= before * (1.02 + leverage / 2)), sharp, blend)
