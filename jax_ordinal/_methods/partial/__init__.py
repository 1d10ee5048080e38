"""The method for partial orders: the geometry with a logistic loss, and what rescues it.

A geometry that holds in one or two dimensions gives the distances. Otherwise its distances may be
chords. Answers are then calibrated by straight triples, neighbours are joined by paths, and long
lists are equated into one order for the default method.
"""

from functools import partial

import jax
import jax.numpy as jnp

from jax_ordinal._jax.loops import When
from jax_ordinal._jax.sizes import pair_mask
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import ROUND_OFF, TINY, mean_where, pick
from jax_ordinal._methods.calibrated import calibrated_draft
from jax_ordinal._methods.calibrated.candidate import Candidate
from jax_ordinal._methods.calibrated.drafting import beside
from jax_ordinal._methods.calibrated.model import Model, modelled
from jax_ordinal._methods.calibrated.straightening import blended, calibration, sharpened
from jax_ordinal._methods.draft import Draft, agreement_given
from jax_ordinal._methods.geometry.logistic import Logistic
from jax_ordinal._methods.geometry.request import Request, briefed
from jax_ordinal._methods.geometry.search import searched
from jax_ordinal._methods.link.link import linked_ranks, regressed
from jax_ordinal._methods.partial.detail import detailed
from jax_ordinal._methods.partial.equating import equated, normal_scores, shares
from jax_ordinal._methods.partial.paths import along_neighbors, rough_paths, without_short_cuts
from jax_ordinal._methods.partial.sampling import likelihood
from jax_ordinal._observations.comparisons.joining import listings, pair_totals, validity
from jax_ordinal._observations.comparisons.lists import among_neighbors
from jax_ordinal._observations.comparisons.rankings import Comparisons
from jax_ordinal._observations.order import Order, padded_order
from jax_ordinal._status import Doubt

_KNOTS = 64


def partial_draft(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    """The distances, and the total order that stands for the comparisons in the verdict."""
    if x.local:
        return _from_neighbors(without_short_cuts(x), request, when)
    if any(lists.are_answers for lists in x.rankings):
        return _from_answers(x, request, when)
    return _from_long_lists(x, request, when)


def neighbors_draft(order: Order, k: int, request: Request, when: When) -> tuple[Draft, Order]:
    """`partial_draft` of each item's k nearest pairs, with the link of those pairs' values."""
    x, trusted = among_neighbors(order, k)
    draft, fitted_order = partial_draft(x, request, when)
    return _with_link(draft, order, trusted), fitted_order


@jax.jit
def _with_link(draft: Draft, order: Order, trusted: jax.Array) -> Draft:
    link = regressed(order, draft.distances, jnp.int32(_KNOTS), _KNOTS)
    return draft._replace(
        linked=jnp.where(trusted, linked_ranks(order, link), jnp.nan),
        doubt=jnp.int32(0),
        link_positions=pick(order.starts, link.knots),
        link_distances=link.levels,
    )


def _from_neighbors(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    model = _fitted(x, likelihood(x), rough_paths(x), request, when)
    best = when(~_is_settled(model), partial(_unrolled, x), model.candidate)
    return _drafted(x, model, best), _order_of(best.distances, x.size)


def _from_answers(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    data = likelihood(x)
    model = _fitted(x, data, _survey(x)[1], request, when)
    fine = detailed(data, model, pair_mask(x.n, x.size))
    order = _order_of(fine.candidate.distances, x.size)

    def calibrated(plain: Candidate) -> Candidate:
        straight = calibration(order, plain.distances)
        blend, geodesic = blended(order, fine, straight)
        return when(geodesic, lambda _: _with_error(sharpened(order, straight), plain), blend)

    best = when(~_is_settled(fine), calibrated, fine.candidate)
    return _drafted(x, model, best), order


def _with_error(sharp: Candidate, smooth: Candidate) -> Candidate:
    """The triples cannot see the error that the smooth distances bring with them."""
    return sharp._replace(error=jnp.hypot(sharp.error, smooth.error))


def _from_long_lists(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    compared, rough, same_pairs = _survey(x)
    unfitted = Model.unfitted(x.n)
    unfitted = unfitted._replace(geometry=unfitted.geometry.unfitted(x.n, request.width()))
    model = when(~same_pairs, lambda _: _fitted(x, likelihood(x), rough, request, when), unfitted)
    settled = _is_settled(model) & model.is_clean
    values = when(same_pairs, lambda _: normal_scores(x), model.candidate.distances)
    values = when(~settled, lambda guess: equated(x, guess, jnp.where(same_pairs, 1, 20)), values)
    order = _order_of(jnp.where(compared | settled, values, jnp.nan), x.size)
    draft = _drafted(x, model, model.candidate)

    def by_order(draft: Draft) -> Draft:
        return calibrated_draft(order, "auto", request, when)._replace(
            status=draft.status,
            link_positions=draft.link_positions,
            link_distances=draft.link_distances,
        )

    return when(~settled, by_order, draft), order


@jax.jit
def _survey(x: Comparisons) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The compared pairs, rough distances, and whether every list has all of those pairs."""
    often = listings(x)
    leaning = pair_totals(x, [(shares(lists) - 0.5) * lists.weights() for lists in x.rankings])
    if any(lists.are_answers for lists in x.rankings):
        # Most pairs have few answers or none. Classical scaling averages them if it is linear.
        rough = jnp.sqrt(0.5 + leaning / (often + mean_where(often, often > 0) + TINY))
    else:
        rough = jnp.where(often > 0, (0.5 + leaning / (often + TINY)) ** 0.7, jnp.nan)
    lengths = jnp.concatenate([lists.lengths() for lists in x.rankings])
    whole = 2 * lengths == jnp.sum(often > 0, dtype=jnp.int32)
    rough = jnp.where(jnp.eye(x.n, dtype=bool), 0, rough)
    return often > 0, rough, jnp.all(whole | (lengths == 0))


def _fitted(
    x: Comparisons, data: Logistic, rough: jax.Array, request: Request, when: When
) -> Model:
    rough = jnp.where(pair_mask(x.n, x.size) | jnp.eye(x.n, dtype=bool), rough, jnp.nan)
    brief = briefed(rough, x.size, request, jnp.bool_(False), when)
    return modelled(searched(data, brief), brief, data.count)


@jax.jit
def _is_settled(model: Model) -> jax.Array:
    """From three dimensions up, a curve or a surface can have the order of its chords."""
    return model.geometry.holds & (model.geometry.dim <= 2)


def _order_of(values: jax.Array, size: jax.Array) -> Order:
    return padded_order(_without_diagonal(values), False, None, size)[0].ordinal()


@jax.jit
def _without_diagonal(values: jax.Array) -> jax.Array:
    """The upper triangle, which ranking mirrors."""
    return jnp.where(jnp.tri(len(values), dtype=bool), jnp.nan, values)


@jax.jit
def _unrolled(x: Comparisons, plain: Candidate) -> Candidate:
    paths, are_chords = along_neighbors(x, plain)
    return chosen(are_chords, paths, plain)


@jax.jit
def _drafted(x: Comparisons, model: Model, best: Candidate) -> Draft:
    status = validity(x)
    real = pair_mask(x.n, x.size) & (status == 0)
    distances = jnp.maximum(jnp.nan_to_num(best.distances, posinf=0), 10 * ROUND_OFF)
    distances = jnp.where(real, distances, 0)
    are_answers = any(lists.are_answers for lists in x.rankings)
    return Draft(
        distances=distances,
        is_metric=best.is_model & model.decisive,
        linked=jnp.full_like(distances, jnp.nan),
        error=best.error,
        item_variances=model.item_variances,
        # The comparisons that are drawn from a long list are its hardest.
        agreement=model.agreement if are_answers else agreement_given(best.error, distances, real),
        geometry=beside(model, distances, real, best.is_model, jnp.bool_(False)),
        confirmed=best.is_model & model.decisive,
        bottleneck=model.bottleneck,
        doubt=jnp.where(
            best.error < 0.05 * jnp.max(distances), 0, jnp.int32(Doubt.FEW_COMPARISONS)
        ),
        status=status,
        denoised=~model.is_clean,
        size=x.size,
        link_positions=jnp.zeros(2, jnp.int32),
        link_distances=jnp.full(2, jnp.nan, jnp.float32),
    )
