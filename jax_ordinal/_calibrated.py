"""The default method: calibrate the order, cleaning it first if it proves noisy."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._calibration import Fit, calibrate
from jax_ordinal._completion import complete, saturated
from jax_ordinal._diagnosis import diagnose, verdict
from jax_ordinal._draft import Draft
from jax_ordinal._link import table
from jax_ordinal._loops import when
from jax_ordinal._order import Order
from jax_ordinal._status import Status, first_that_holds
from jax_ordinal._triples import looked_up
from jax_ordinal._validity import is_connected, real_pairs
from jax_ordinal._vectors import mean_where


def calibrated_draft(order: Order, denoise: bool | str) -> Draft:
    draft, incomplete = _first_draft(order, calibrate(order))
    return when(incomplete, partial(_completed, order), draft)


@jax.jit
def _first_draft(order: Order, fit: Fit) -> tuple[Draft, jax.Array]:
    linked = looked_up(table(fit.link, fit.cells), order.ranks)
    diagnosis = diagnose(order, fit)
    status = first_that_holds(
        (order.status != 0, order.status),
        (~is_connected(order.ranks >= 0, order.size), Status.DISCONNECTED),
    )
    distances = jnp.where(real_pairs(order), linked, 0)
    doubt = verdict(order, diagnosis.error, diagnosis.doubt, fit.scale > 4 * diagnosis.wander)
    return Draft(
        distances, linked, diagnosis.error, doubt, status, jnp.bool_(False), *fit.link
    ), jnp.any(jnp.isnan(distances))


@jax.jit
def _completed(order: Order, draft: Draft) -> Draft:
    real = real_pairs(order)
    filled, error = complete(
        jnp.where(real | jnp.eye(len(real), dtype=bool), draft.distances, jnp.nan)
    )
    return draft._replace(distances=jnp.where(real & jnp.isfinite(filled), filled, 0))
