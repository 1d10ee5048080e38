"""From the chosen distances to a draft: their link, and what is reported beside them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import ROUND_OFF, TINY, mean_where, pick
from jax_ordinal._methods.calibrated.candidate import Candidate, best_scale
from jax_ordinal._methods.calibrated.model import Model
from jax_ordinal._methods.draft import Draft, agreement_given
from jax_ordinal._methods.geometry.result import Geometry
from jax_ordinal._methods.link.fit import knot_count, usual_knots
from jax_ordinal._methods.link.link import Link, linked_ranks, regressed
from jax_ordinal._methods.link.wild import Linked
from jax_ordinal._observations.order import Order
from jax_ordinal._observations.validity import is_connected, real_pairs
from jax_ordinal._status import Status, first_that_holds


class Outcome(NamedTuple):
    """The distances, and which route gave them if the geometry did not."""

    best: Candidate
    by_link: jax.Array
    by_steps: jax.Array


@partial(jax.jit, static_argnums=5)
def drafted(
    order: Order, kept: Order, linked: Linked, model: Model, outcome: Outcome, denoise: bool | str
) -> Draft:
    """The draft of `order`. `kept` is the order without a saturated tie."""
    (distances, error, is_model), by_link, by_steps = outcome
    connected = is_connected(order.ranks >= 0, order.size)
    status = first_that_holds((order.status != 0, order.status), (~connected, Status.DISCONNECTED))
    real = real_pairs(order) & (status == 0)
    # Only duplicates coincide.
    least = jnp.where(order.ranks > 0, 10 * ROUND_OFF, jnp.float32(0))
    distances = jnp.where(real, jnp.maximum(jnp.nan_to_num(distances, posinf=0), least), 0)

    link = chosen(
        by_link, linked.link, _link_through(kept, distances, jnp.where(by_steps, 0, model.noise))
    )
    values, seen = linked_ranks(kept, link), real & (kept.ranks >= 0)
    departures = jnp.where(seen, jnp.abs(values - distances), 0)
    if not denoise:
        error = jnp.hypot(error, jnp.sqrt(mean_where(departures**2, seen)))
        distances = jnp.where(seen, values, distances)
    noisy = ~model.is_clean | (jnp.max(departures) > 0.05) | (denoise is True)
    at_top = jnp.maximum(mean_where(distances, order.ranks > kept.top), link.levels[-1])
    is_exact = (
        by_steps | (by_link & linked.is_exact() & ~linked.has_wild) | (model.geometry.dim == 0)
    )
    return Draft(
        distances=distances,
        is_metric=by_steps | (is_model & model.is_metric & bool(denoise)),
        linked=values,
        error=error,
        item_variances=jnp.where(by_link | by_steps, 1, model.item_variances),
        agreement=jnp.where(is_exact, agreement_given(error, distances, real), model.agreement),
        geometry=beside(model, distances, real, is_model, by_steps | ~by_link),
        confirmed=by_steps | (is_model & model.decisive),
        bottleneck=jnp.where(by_steps, 0, model.bottleneck),
        doubt=jnp.int32(0),
        status=status,
        denoised=jnp.where(by_link, linked.has_wild, noisy) & ~by_steps & bool(denoise),
        size=order.size,
        link_positions=pick(order.starts, jnp.append(link.knots, order.top)),
        link_distances=jnp.append(link.levels, at_top),
    )


def beside(
    model: Model, distances: jax.Array, real: jax.Array, is_model: jax.Array, may_match: jax.Array
) -> Geometry:
    """The geometry at the scale of the final distances. It holds only if they are its own."""
    geometry, (own, error, _) = model.geometry, model.candidate
    scale = best_scale(own, distances, real)
    matches = may_match & (
        mean_where((own * scale - distances) ** 2, real) < (2 * error + 1e-3) ** 2
    )
    lengths = {name: getattr(geometry, name) * scale for name in ("points", "offsets", "diameter")}
    return replace(geometry, holds=geometry.holds & (is_model | matches), **lengths)


def _link_through(kept: Order, distances: jax.Array, noise: jax.Array) -> Link:
    """The regression of distance on rank, with as many knots as the noise allows."""
    most = usual_knots(kept.size)
    live = jnp.clip(0.5 / (noise + TINY), 8, jnp.float32(most)).astype(jnp.int32)
    return regressed(
        kept, distances, jnp.where(kept.top < most, most, live), knot_count(len(distances))
    )
