"""The default method: calibrate the order, clean it if that proves it noisy, and fill its gaps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp

from jax_ordinal._jax.vectors import mean_where, pick
from jax_ordinal._methods.draft import Draft
from jax_ordinal._methods.link.cleaning import cleaned
from jax_ordinal._methods.link.completion import completed, saturated
from jax_ordinal._methods.link.diagnosis import diagnose, verdict
from jax_ordinal._methods.link.fit import Fit, calibrate, is_tied, usual_knots
from jax_ordinal._methods.link.trial import Trial, linked_ranks
from jax_ordinal._observations.order import MISSING, Order
from jax_ordinal._observations.validity import distinct_items, is_connected, real_pairs
from jax_ordinal._status import Doubt, Status, first_that_holds

_FEWEST_TO_DENOISE = 12
# Room for a knot at each rank of a tied order, round-off having split each tie into several.
_KNOTS_AN_ITEM, _MOST_KNOTS = 6, 1536


def calibrated_draft(order: Order, denoise: bool | str, when: Callable[..., Trial]) -> Draft:
    """The calibrated distances. Stages that clean data does not need go through `when`."""
    n = len(order.ranks)
    room = max(min(_KNOTS_AN_ITEM * n, _MOST_KNOTS), 32)
    kept, needs_room = _prepared(order, bool(denoise), room)
    trial = _plain_trial(kept, calibrate(kept, jnp.bool_(False)), room)

    def with_room(_: Trial) -> Trial:
        return _plain_trial(kept, calibrate(kept, jnp.bool_(False), room), room)

    trial = when(needs_room, with_room, trial)
    if denoise and n >= _FEWEST_TO_DENOISE:
        forced = denoise != "auto"
        trial = when(_looks_noisy(kept, trial, forced), partial(cleaned, kept, forced), trial)
    trial = when(_has_gaps(order, trial), partial(completed, order, kept), trial)
    return _draft(order, kept, trial)


@partial(jax.jit, static_argnums=(1, 2))
def _prepared(order: Order, denoise: bool, room: int) -> tuple[Order, jax.Array]:
    """The order with a saturated top tie as missing, and whether it needs more knots than usual."""
    top = order.top - (saturated(order) & denoise).astype(jnp.int32)
    kept = replace(order, ranks=jnp.where(order.ranks > top, MISSING, order.ranks), top=top)
    usual = int(usual_knots(len(order.ranks)))
    return kept, is_tied(kept, distinct_items(kept)) & (top >= usual) & (top < 4 * room) & (
        room > usual
    )


@partial(jax.jit, static_argnums=2)
def _plain_trial(order: Order, fit: Fit, room: int) -> Trial:
    linked = linked_ranks(order, fit.link)
    link = fit.link.grown(max(room, int(usual_knots(len(order.ranks)))))
    return Trial(linked, linked, link, diagnose(order, fit), jnp.bool_(False))


@jax.jit
def _looks_noisy(order: Order, trial: Trial, forced: jax.Array) -> jax.Array:
    suspect = trial.diagnosis.loose | trial.diagnosis.broken | forced
    return suspect & (order.size >= _FEWEST_TO_DENOISE) & (order.status == 0)


@jax.jit
def _has_gaps(order: Order, trial: Trial) -> jax.Array:
    """Whether pairs are unknown, or denoising may have parted duplicates."""
    parted = trial.denoised & (order.starts[1] > 1)
    return parted | jnp.any(jnp.isnan(trial.distances) & real_pairs(order))


@jax.jit
def _draft(order: Order, kept: Order, trial: Trial) -> Draft:
    connected = is_connected(order.ranks >= 0, order.size)
    status = first_that_holds((order.status != 0, order.status), (~connected, Status.DISCONNECTED))
    distances = jnp.where(real_pairs(order) & (status == 0), trial.distances, 0)
    diameter, doubt = jnp.max(distances), trial.diagnosis.doubt
    # With a single rank left the paths count hops, which needs no straight triple.
    counts_hops = (kept.top == 1) & (diameter > 1) & (doubt == int(Doubt.NO_GEODESICS))
    diagnosis = trial.diagnosis._replace(doubt=jnp.where(counts_hops, 0, doubt))
    doubt, error = verdict(order, diagnosis, distances)

    knots, levels = trial.link
    at_top = jnp.maximum(mean_where(distances, order.ranks > kept.top), levels[-1])
    link = pick(order.starts, jnp.append(knots, order.top)), jnp.append(levels, at_top)
    return Draft(distances, trial.linked, error, doubt, status, trial.denoised, order.size, *link)
