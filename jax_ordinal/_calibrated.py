"""The default method: calibrate the order, and clean it if that proves it noisy."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._calibration import Fit, calibrate
from jax_ordinal._completion import complete, eased, outvoted, saturated
from jax_ordinal._diagnosis import Diagnosis, diagnose, verdict
from jax_ordinal._draft import Draft
from jax_ordinal._link import Link, cells_of_ranks, regressed, table
from jax_ordinal._loops import repeat, staged_while, when
from jax_ordinal._order import MISSING, Order
from jax_ordinal._smoothing import Screening, Smoothing, reranked, screen, smooth
from jax_ordinal._status import Doubt, Status, first_that_holds
from jax_ordinal._triples import looked_up
from jax_ordinal._validity import is_connected, real_pairs
from jax_ordinal._vectors import mean_where, pick

_FEWEST_TO_DENOISE = 12
# In errors: how far from its bounds a suspected pair, or from its twin a duplicate, may be.
_TOLERANCE = 4.0
_LEAST_WILD = 2e-3
_TAMING_ROUNDS = 3
_EASINGS = 2
DEBUG = {}


class _Trial(NamedTuple):
    """One candidate for the distances."""

    distances: jax.Array  # NaN for a pair that is missing or set aside
    linked: jax.Array
    link: Link
    diagnosis: Diagnosis
    denoised: jax.Array


def calibrated_draft(order: Order, denoise: bool | str) -> Draft:
    """Each stage compiles on its own, so that clean data never waits for the noisy ones."""
    kept = _unsaturated(order) if denoise else order
    trial, suspect, incomplete = _first_trial(kept, calibrate(kept, jnp.bool_(False)))
    if denoise and len(order.ranks) >= _FEWEST_TO_DENOISE:
        forced = denoise != "auto"
        cleaned = partial(_cleaned, kept, forced)
        trial, incomplete = when(suspect | forced, lambda state: cleaned(state[0]), (trial, incomplete))
    trial = when(incomplete, partial(_completed, order, kept), trial)
    return _draft(order, kept, trial)


@jax.jit
def _unsaturated(order: Order) -> Order:
    """The order with a saturated top tie counted as missing."""
    top = order.top - saturated(order).astype(jnp.int32)
    return replace(order, ranks=jnp.where(order.ranks > top, MISSING, order.ranks), top=top)


@jax.jit
def _first_trial(order: Order, fit: Fit) -> tuple[_Trial, jax.Array, jax.Array]:
    """The plain fit, whether it looks noisy, and whether pairs are missing."""
    linked = looked_up(table(fit.link, fit.cells), order.ranks)
    diagnosis = diagnose(order, fit)
    suspect = (diagnosis.loose | diagnosis.broken) & (order.size >= _FEWEST_TO_DENOISE)
    observed = order.starts[order.top + 1] - 1
    incomplete = observed < order.size * (order.size - 1) // 2
    trial = _Trial(linked, linked, fit.link, diagnosis, jnp.bool_(False))
    return trial, suspect & (order.status == 0), incomplete


def _cleaned(order: Order, forced: bool, trial: _Trial) -> tuple[_Trial, jax.Array]:
    """The best of the plain fit, a fit without the wild pairs, and smoothed distances."""
    screening = screen(order)

    def refit(taming: _Taming) -> _Taming:
        tame = reranked(order, order.ranks, taming.trusted)
        return _tamed(order, screening.wild, tame, calibrate(tame.ordinal(), jnp.bool_(False)), taming)

    def smoothed(trial: _Trial) -> _Trial:
        return _smoothed_trial(order, *smooth(order, screening, trial.distances), trial, forced)

    start = _untamed(order, screening.wild, trial)
    trial = staged_while(lambda taming: taming.rounds_left > 0, refit, start).trial
    trial = when(trial.diagnosis.loose | forced, smoothed, trial)
    return trial, _needs_completion(order, trial)


class _Taming(NamedTuple):
    """The state of refitting without the wild pairs, each fit showing better which they are."""

    trial: _Trial
    trusted: jax.Array
    rounds_left: jax.Array


@jax.jit
def _untamed(order: Order, wild: jax.Array, plain: _Trial) -> _Taming:
    trusted = (order.ranks >= 0) & ~wild
    worth_trying = (jnp.any(wild) | plain.diagnosis.broken) & is_connected(trusted, order.size)
    return _Taming(plain, trusted, jnp.where(worth_trying, jnp.int32(_TAMING_ROUNDS), 0))


@jax.jit
def _tamed(order: Order, wild: jax.Array, tame: Order, fit: Fit, last: _Taming) -> _Taming:
    """Take the fit of the trusted pairs if the others were what spoiled the last one."""
    link = Link(pick(tame.values, pick(tame.starts, fit.link.knots)), fit.link.levels)
    linked, diagnosis = _linked(order, link), diagnose(tame, fit)
    tolerance = _TOLERANCE * diagnosis.error + _LEAST_WILD
    trusted = (order.ranks >= 0) & ~(outvoted(linked, last.trusted, wild, tolerance) & real_pairs(order))
    trial = _Trial(jnp.where(trusted, linked, jnp.nan), linked, link, diagnosis, jnp.any(trusted != (order.ranks >= 0)))

    before = last.trial.diagnosis
    needed = jnp.where(before.broken | last.trial.denoised, 2, 0.5).astype(jnp.float32) * before.slack
    better = (diagnosis.slack < needed) & is_connected(trusted, order.size)
    again = better & jnp.any(trusted != last.trusted)
    return _Taming(_either(better, trial, last.trial), trusted, jnp.where(again, last.rounds_left - 1, 0))


@jax.jit
def _needs_completion(order: Order, trial: _Trial) -> jax.Array:
    has_duplicates = order.starts[1] > 1
    return jnp.any(jnp.isnan(trial.distances) & real_pairs(order)) | has_duplicates


@jax.jit
def _smoothed_trial(
    order: Order, smoothing: Smoothing, first: Order, fit: Fit, plain: _Trial, forced: jax.Array
) -> _Trial:
    """The smoothed distances, if they remove more error than they add."""
    link = regressed(order.ranks, smoothing.distances, order.top, len(plain.link.knots))
    diagnosis = diagnose(first, fit)
    error = jnp.hypot(smoothing.error, diagnosis.error * (1 - smoothing.path_share))
    diagnosis = diagnosis._replace(error=error, loose=jnp.bool_(True))
    trial = _Trial(smoothing.distances, _linked(order, link), link, diagnosis, jnp.bool_(True))
    gains = ((smoothing.noise > (0.4 + 30 / order.size.astype(jnp.float32)) * smoothing.slack) | (smoothing.path_share > 0)) & (plain.diagnosis.slack > 0.8 * smoothing.slack)
    if DEBUG: jax.debug.callback(lambda *a: DEBUG.update(zip(('sm','plain','pslack'),a)), smoothing, plain.distances, plain.diagnosis.slack)
    return _either(forced | gains, trial, plain)


def _linked(order: Order, link: Link) -> jax.Array:
    return looked_up(table(link, cells_of_ranks(link.knots, len(order.pairs))), order.ranks)


def _either(condition: jax.Array, one: _Trial, other: _Trial) -> _Trial:
    return jax.tree.map(partial(jnp.where, condition), one, other)


@jax.jit
def _completed(order: Order, kept: Order, trial: _Trial) -> _Trial:
    """Fill in the pairs that are missing, saturated or set aside as wild."""
    real = real_pairs(order)
    known = jnp.where(jnp.eye(len(real), dtype=bool), 0, trial.distances)
    unknown = real & jnp.isnan(known)
    # Beyond a single rank, every missing pair is far.
    far = unknown & ((order.ranks > kept.top) | (kept.top == 1))
    distances, guess_error = complete(known, far)
    distances = jnp.where(far, jnp.maximum(distances, trial.link.levels[-1]), distances)
    distances = repeat(_EASINGS, lambda _, d: jnp.where(unknown, eased(d), d), distances)
    share = mean_where(unknown.astype(jnp.float32), real)
    error = jnp.hypot(trial.diagnosis.error, guess_error * jnp.sqrt(share))
    return trial._replace(
        distances=_with_duplicates_merged(order, distances, 2 * error),
        diagnosis=trial.diagnosis._replace(error=error),
    )


def _with_duplicates_merged(order: Order, distances: jax.Array, tolerance: jax.Array) -> jax.Array:
    """Give a duplicate its first twin's row, unless the rows show that only noise made it one."""
    zero = order.ranks == 0
    twin = lax.argmax(zero, 1, jnp.int32)
    # Rounding to zero is not transitive, as duplication is.
    transitive = ~jnp.any((zero & (order.ranks[twin] > 0)) | (zero[twin] & (order.ranks > 0)), axis=1)
    apart = mean_where((distances - distances[twin]) ** 2, real_pairs(order), 1)
    twin = jnp.where(transitive & (apart <= tolerance**2), twin, lax.iota(jnp.int32, len(twin)))
    twin = twin[twin]
    return distances[twin][:, twin]


@jax.jit
def _draft(order: Order, kept: Order, trial: _Trial) -> Draft:
    connected = is_connected(order.ranks >= 0, order.size)
    status = first_that_holds((order.status != 0, order.status), (~connected, Status.DISCONNECTED))
    distances = jnp.where(real_pairs(order) & (status == 0), trial.distances, 0)
    doubt = trial.diagnosis.doubt
    # With a single rank left the paths count hops, which needs no straight triple.
    counts_hops = (kept.top == 1) & (jnp.max(distances) > 1)
    doubt = jnp.where(counts_hops & (doubt == int(Doubt.NO_GEODESICS)), 0, doubt)
    doubt, error = verdict(order, trial.diagnosis._replace(doubt=doubt), jnp.max(distances))

    knots, levels = trial.link
    at_top = jnp.maximum(mean_where(distances, order.ranks > kept.top), levels[-1])
    link = jnp.append(knots, order.top), jnp.append(levels, at_top)
    return Draft(distances, trial.linked, error, doubt, status, trial.denoised, *link)
