"""Choosing between the plain fit, a fit without the wild pairs, and smoothed distances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._jax.loops import staged_while, when
from jax_ordinal._jax.vectors import pick
from jax_ordinal._methods.link.diagnosis import diagnose
from jax_ordinal._methods.link.fit import Fit, calibrate
from jax_ordinal._methods.link.link import Link, regressed
from jax_ordinal._methods.link.screening import Screening, reranked, screen
from jax_ordinal._methods.link.smoothing import Smoothing, smooth
from jax_ordinal._methods.link.trial import Trial, linked_ranks
from jax_ordinal._methods.link.triangles import outvoted
from jax_ordinal._observations.order import Order
from jax_ordinal._observations.validity import is_connected, real_pairs

_TAMING_ROUNDS = 3
# A wild pair breaks a triangle by this many errors, plus this share of the diameter.
_WILD_ERRORS, _LEAST_WILD = 4.0, 2e-3
# The noise that smoothing finds, as a multiple of the slack after it and before it.
_LEAST_NOISE, _MOST_NOISE = 0.33, 2.2
# Divided by the number of items, this adds to the least noise: few items hide fine structure.
_ITEMS_TO_RESOLVE = 25
# The slack before smoothing must be at least this share of the slack after it.
_TIGHTER = 0.8
# Slack beyond this many times the far pairs' comes from blurred twigs, which are restored later.
_MOST_OVER_FAR_SLACK = 3.0


class _Taming(NamedTuple):
    """The state of refitting without the wild pairs, each fit showing better which they are."""

    trial: Trial
    trusted: jax.Array
    rounds_left: jax.Array


def cleaned(order: Order, forced: bool, plain: Trial) -> Trial:
    """The best trial for an order whose plain fit looks noisy; smoothed if `forced`."""
    screening = screen(order)

    def refit(last: _Taming) -> _Taming:
        tame = reranked(order, order.ranks, last.trusted)
        fit = calibrate(tame.ordinal(), jnp.bool_(False))
        return _tamed(order, screening.wild, tame, fit, last)

    def smoothed(trial: Trial) -> Trial:
        first = reranked(order, screening.low_rank.estimate, order.ranks >= 0).ordinal()
        fit = calibrate(first, jnp.bool_(True))
        smoothing = smooth(order, screening, trial.distances, first, fit)
        return _smoothed(order, smoothing, first, fit, trial, forced)

    start = _untamed(order, screening, plain)
    trial = staged_while(lambda taming: taming.rounds_left > 0, refit, start).trial
    return when(trial.diagnosis.loose | forced, smoothed, trial)


@jax.jit
def _untamed(order: Order, screening: Screening, plain: Trial) -> _Taming:
    trusted = (order.ranks >= 0) & ~screening.wild
    has_wild = jnp.any(screening.wild & ~screening.blurred) | plain.diagnosis.broken
    worth_trying = has_wild & is_connected(trusted, order.size)
    return _Taming(plain, trusted, jnp.where(worth_trying, jnp.int32(_TAMING_ROUNDS), 0))


@jax.jit
def _tamed(order: Order, suspected: jax.Array, tame: Order, fit: Fit, last: _Taming) -> _Taming:
    """Take the fit of the trusted pairs if the others were what spoiled the last one."""
    link = Link(pick(tame.values, pick(tame.starts, fit.link.knots)), fit.link.levels)
    linked, diagnosis = linked_ranks(order, link), diagnose(tame, fit)
    tolerance = _WILD_ERRORS * diagnosis.error + _LEAST_WILD
    wild = outvoted(linked, last.trusted, suspected, tolerance) & real_pairs(order)
    trusted = (order.ranks >= 0) & ~wild
    trial = Trial(jnp.where(trusted, linked, jnp.nan), linked, link, diagnosis, jnp.any(wild))

    # A few wild pairs break triangles but leave the typical slack alone, so then it need not fall.
    before = last.trial.diagnosis
    needed = jnp.where(before.broken | last.trial.denoised, before.slack * 2, before.slack / 2)
    better = (diagnosis.slack < needed) & is_connected(trusted, order.size)
    again = better & jnp.any(trusted != last.trusted)
    return _Taming(
        last.trial.unless(better, trial), trusted, jnp.where(again, last.rounds_left - 1, 0)
    )


@jax.jit
def _smoothed(
    order: Order, smoothing: Smoothing, first: Order, fit: Fit, plain: Trial, forced: jax.Array
) -> Trial:
    """The smoothed distances, if they remove more error than they add."""
    link = regressed(order.ranks, smoothing.distances, order.top, len(fit.link.knots))
    before, after = plain.diagnosis, diagnose(first, fit)
    diagnosis = after._replace(
        error=jnp.hypot(smoothing.error, after.error * (1 - smoothing.path_share)),
        # Noise can hide a gap, and smoothing can blur one, but neither makes one up.
        doubt=jnp.where(before.doubt != 0, before.doubt, after.doubt),
        loose=jnp.bool_(True),
    )
    trial = Trial(smoothing.distances, linked_ranks(order, link), link, diagnosis, jnp.bool_(True))

    # What smoothing removes may be fine structure. It is noise if it loosened the plain fit, and
    # it matters if it is large beside the slack that is left.
    least = _LEAST_NOISE + _ITEMS_TO_RESOLVE / order.size.astype(jnp.float32)
    left = jnp.minimum(fit.scale, _MOST_OVER_FAR_SLACK * fit.far_slack())
    is_noisy = (least * left < smoothing.noise) & (_TIGHTER * left < before.slack)
    # Paths mend what smoothing cannot, so they need not tighten the triples.
    is_warped = (smoothing.path_share > 0.5) & (_TIGHTER / 2 * fit.scale < before.slack)
    gains = (is_noisy | is_warped) & (smoothing.noise < _MOST_NOISE * before.slack)
    return plain.unless(forced | gains, trial)
