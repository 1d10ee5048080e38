"""The method for partial orders: the geometry with a logistic loss, and what rescues it.

A geometry that holds in one or two dimensions gives the distances. Otherwise its distances may be
chords. Answers are then calibrated by straight triples, neighbours are joined by paths, and long
lists are equated into one order for the default method.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._jax.loops import When, staged_while
from jax_ordinal._jax.sizes import pair_mask
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import ROUND_OFF, TINY, mean_where, pick
from jax_ordinal._methods.calibrated import calibrated_draft
from jax_ordinal._methods.calibrated.candidate import Candidate
from jax_ordinal._methods.calibrated.drafting import beside
from jax_ordinal._methods.calibrated.model import Model, modelled
from jax_ordinal._methods.calibrated.straightening import (
    blended,
    calibration,
    is_straight,
    sharpened,
)
from jax_ordinal._methods.draft import Draft, agreement_given
from jax_ordinal._methods.geometry.logistic import Logistic, Tuning
from jax_ordinal._methods.geometry.request import Request, briefed
from jax_ordinal._methods.geometry.result import Geometry
from jax_ordinal._methods.geometry.search import Fitted, searched
from jax_ordinal._methods.geometry.trials import Brief
from jax_ordinal._methods.link.wild import Linked
from jax_ordinal._methods.partial.detail import detailed
from jax_ordinal._methods.partial.equating import equated, normal_scores, shares
from jax_ordinal._methods.partial.paths import along_neighbors, rough_paths, without_short_cuts
from jax_ordinal._methods.partial.sampling import likelihood
from jax_ordinal._observations.comparisons.joining import listings, pair_totals, validity
from jax_ordinal._observations.comparisons.lists import among_neighbors
from jax_ordinal._observations.comparisons.rankings import Comparisons, Rankings
from jax_ordinal._observations.order import Order, padded_order
from jax_ordinal._status import Doubt

_KNOTS, _EQUATINGS = 64, 20
# Long lists are clean if fewer than this share of their hardest comparisons come out wrong.
_CLEAN = 0.02


def partial_draft(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    """The distances, and the total order that stands for the comparisons in the verdict."""
    if x.local:
        return _from_neighbors(without_short_cuts(x), request, when)
    if _has_answers(x):
        return _from_answers(x, request, when)
    return _from_long_lists(x, request, when)


def neighbors_draft(order: Order, k: int, request: Request, when: When) -> tuple[Draft, Order]:
    """`partial_draft` of each item's k nearest pairs, with the link of those pairs' values."""
    x = without_short_cuts(among_neighbors(order, k))
    draft, fitted_order = _from_neighbors(x, request, when)
    return _with_link(draft, order, x.rankings[1]), fitted_order


@jax.jit
def _with_link(draft: Draft, order: Order, trusted: Rankings) -> Draft:
    """The link matches the quantiles of the trusted values to those of their distances."""
    pairs, count = trusted.pairs(len(order.ranks))[0], trusted.lengths()[0]
    lengths = jnp.where(trusted.ahead[0] >= 0, pick(draft.distances.ravel(), pairs), jnp.inf)
    places = (jnp.linspace(0, 1, _KNOTS, dtype=jnp.float32) * jnp.float32(count - 1)).astype(
        jnp.int32
    )
    # The last knot repeats, since a last step would stand for a saturated tie.
    places = jnp.maximum(jnp.append(places, places[-1]), 0)
    ranks = pick(order.ranks.ravel(), pick(pairs, places))
    return draft._replace(
        doubt=jnp.int32(0),
        link_positions=jnp.pad(pick(order.starts, ranks), (1, 0)),
        link_distances=jnp.pad(jnp.nan_to_num(pick(jnp.sort(lengths), places), posinf=0), (1, 0)),
    )


def _from_neighbors(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    data = likelihood(x)
    model, _ = _fitted(x, data, _briefed(x, data, rough_paths(x), request, when))
    best = when(~_is_settled(model), partial(_unrolled, x), model.candidate)
    return _drafted(x, data, model, best), _order_of(best.distances, x.size)


class _Attempt(NamedTuple):
    """The best model so far, the same with its detail, and whether to try for a better."""

    model: Model
    fine: Model
    going: jax.Array


@jax.jit
def _narrowed(brief: Brief, last: _Attempt) -> Brief:
    """Many axes can mimic a torus. Half as many, with their detail, may then predict better."""
    axes = last.model.geometry.dim // 2
    narrow = brief.allowed._replace(axes=axes, fewest_axes=axes)
    return brief._replace(allowed=chosen(axes > 0, narrow, brief.allowed))


@jax.jit
def _better(last: _Attempt, model: Model, fine: Model, brief: Brief) -> _Attempt:
    is_first = last.model.geometry.dim == 0
    is_wide = model.geometry.dim > jnp.maximum(brief.allowed.fewest_axes, 4)
    wins = is_first | (~fine.candidate.is_model & (fine.agreement > last.fine.agreement))
    return _Attempt(*chosen(wins, (model, fine), last[:2]), is_first & is_wide)


def _from_answers(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    data = likelihood(x)
    brief = _briefed(x, data, _survey(x)[1], request, when)

    def attempt(last: _Attempt) -> _Attempt:
        model, noise = _fitted(x, data, _narrowed(brief, last))
        fine = when(_may_lack_detail(data, model), partial(detailed, data, noise, x.size), model)
        return _better(last, model, fine, brief)

    unfitted = _unfitted(x, request)
    first = _Attempt(unfitted, unfitted, jnp.bool_(True))
    model, fine, _ = staged_while(lambda last: last.going, attempt, first)
    order = _order_of(fine.candidate.distances, x.size)

    def calibrated(plain: Candidate) -> Candidate:
        straight = calibration(order, plain.distances)
        blend = blended(order, fine, straight)[0]
        return when(
            _wants_triples(fine, straight),
            lambda _: _with_error(sharpened(order, straight), plain),
            blend,
        )

    best = when(~_is_settled(fine), calibrated, fine.candidate)
    return _drafted(x, data, model._replace(agreement=fine.agreement), best), order


@jax.jit
def _may_lack_detail(data: Logistic, model: Model) -> jax.Array:
    return ~(data.is_ample() & model.decisive)


@jax.jit
def _wants_triples(model: Model, straight: Linked) -> jax.Array:
    """Whether a geodesic sample is not as a model has it. Offsets leave their own level open."""
    return is_straight(straight) & (~model.geometry.holds | jnp.any(model.geometry.offsets != 0))


def _with_error(sharp: Candidate, smooth: Candidate) -> Candidate:
    """The triples cannot see the error that the smooth distances bring with them."""
    return sharp._replace(error=jnp.hypot(sharp.error, smooth.error))


def _from_long_lists(x: Comparisons, request: Request, when: When) -> tuple[Draft, Order]:
    compared, rough, same_pairs = _survey(x)
    data = likelihood(x)

    def fitted(_: Model) -> Model:
        return _fitted(x, data, _briefed(x, data, rough, request, when))[0]

    model = when(~same_pairs, fitted, _unfitted(x, request))
    settled = _is_settled(model) & (model.noise < _CLEAN)
    values = when(same_pairs, lambda _: normal_scores(x), model.candidate.distances)
    values = when(~settled, partial(equated, x, jnp.where(same_pairs, 1, _EQUATINGS)), values)
    order = _order_of(jnp.where(compared | settled, values, jnp.nan), x.size)

    def by_order(plain: Draft) -> Draft:
        return _in_place_of(plain, model, calibrated_draft(order, "auto", request, when))

    return when(~settled, by_order, _drafted(x, data, model, model.candidate)), order


@jax.jit
def _in_place_of(plain: Draft, model: Model, draft: Draft) -> Draft:
    """Clean lists leave their order as near to the model that equated them as they can."""
    inherited = jnp.where(draft.geometry.holds & (model.noise < _CLEAN), plain.error, 0)
    return draft._replace(
        error=jnp.hypot(draft.error, inherited),
        status=plain.status,
        link_positions=plain.link_positions,
        link_distances=plain.link_distances,
    )


@jax.jit
def _survey(x: Comparisons) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The compared pairs, rough distances, and whether every list has all of those pairs."""
    often = listings(x)
    leaning = pair_totals(x, [(shares(lists) - 0.5) * lists.weights() for lists in x.rankings])
    if _has_answers(x):
        # Most pairs have few answers or none. Classical scaling averages them if it is linear.
        rough = jnp.sqrt(0.5 + leaning / (often + mean_where(often, often > 0) + TINY))
    else:
        rough = jnp.where(often > 0, (0.5 + leaning / (often + TINY)) ** 0.7, jnp.nan)
    lengths = jnp.concatenate([lists.lengths() for lists in x.rankings])
    whole = 2 * lengths == jnp.sum(often > 0, dtype=jnp.int32)
    return often > 0, rough, jnp.all(whole | (lengths == 0))


def _unfitted(x: Comparisons, request: Request) -> Model:
    return Model.unfitted(x.n)._replace(geometry=Geometry.unfitted(x.n, request.width()))


def _briefed(
    x: Comparisons, data: Logistic, rough: jax.Array, request: Request, when: When
) -> Brief:
    rough = _on_real_pairs(rough, x.size)
    return _affordable(briefed(rough, x.size, request, jnp.bool_(False), when), data)


def _fitted(x: Comparisons, data: Logistic, brief: Brief) -> tuple[Model, Tuning]:
    fitted = searched(data, brief)
    return _modelled(x, data, fitted, brief), fitted.model.tuning


@jax.jit
def _modelled(x: Comparisons, data: Logistic, fitted: Fitted, brief: Brief) -> Model:
    if not (x.local or _has_answers(x)):
        # Clean lists are held by their adjacent pairs, which the loss weighs too lightly.
        least = jnp.min(jnp.where(data.blocks.weights > 0, data.blocks.weights, 1))
        fitted = fitted._replace(
            model=fitted.model._replace(variance=least * fitted.model.variance)
        )
    # The search's average is weighted for an order's scores, and would take in far worse models.
    own = jnp.where(pair_mask(x.n, x.size), fitted.model.at.distances(), 0)
    return modelled(fitted._replace(distances=own, spread=fitted.spread / 2), brief, data.count)


def _has_answers(x: Comparisons) -> bool:
    return any(lists.are_answers for lists in x.rankings)


@jax.jit
def _on_real_pairs(rough: jax.Array, size: jax.Array) -> jax.Array:
    return jnp.where(
        pair_mask(len(rough), size),
        rough,
        jnp.where(jnp.eye(len(rough), dtype=bool), jnp.float32(0), jnp.nan),
    )


@jax.jit
def _affordable(brief: Brief, data: Logistic) -> Brief:
    """Start on no more axes than the answers can fix: the spectrum of a few is mostly noise."""
    most = data.total / (10 * jnp.sum(brief.real, dtype=jnp.float32))
    axes = jnp.minimum(brief.spectral.axes, jnp.clip(most, 2, 100).astype(jnp.int32))
    return brief._replace(spectral=brief.spectral._replace(axes=axes))


@jax.jit
def _is_settled(model: Model) -> jax.Array:
    """From three dimensions up, a curve or a surface can have the order of its chords."""
    geometry = model.geometry
    return geometry.holds & (geometry.dim <= 2) & jnp.all(geometry.offsets == 0)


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
def _drafted(x: Comparisons, data: Logistic, model: Model, best: Candidate) -> Draft:
    status = validity(x)
    real = pair_mask(x.n, x.size) & (status == 0)
    distances = jnp.maximum(jnp.nan_to_num(best.distances, posinf=0), 10 * ROUND_OFF)
    distances = jnp.where(real, distances, 0)
    return Draft(
        distances=distances,
        is_metric=best.is_model & model.is_metric,
        linked=distances + data.violations(distances),
        error=best.error,
        item_variances=model.item_variances,
        # The comparisons that are drawn from a long list are its hardest.
        agreement=model.agreement
        if _has_answers(x)
        else agreement_given(best.error, distances, real),
        geometry=beside(model, distances, real, best.is_model, jnp.bool_(not x.local)),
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
