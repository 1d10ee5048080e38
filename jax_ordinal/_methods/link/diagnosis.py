"""How wrong a calibrated fit is likely to be, and whether the order determines it at all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.vectors import ROUND_OFF, TINY, matmul, mean_where, pick
from jax_ordinal._methods.link.fit import Fit
from jax_ordinal._methods.link.link import Link
from jax_ordinal._methods.link.triples import sample_pairs
from jax_ordinal._observations.order import Order
from jax_ordinal._observations.validity import distinct_items, real_pairs
from jax_ordinal._status import Doubt, first_that_holds

_FEWEST_ITEMS = 6
# With fewer items, a link can bend to fit the straightest triples of any order.
_FEWEST_TO_CONFIRM = 32
_BRIDGES = 256
_PAIRS_PER_ONE_BELOW = 50
# More gaps than this are the levels of a hierarchy.
_FEW_GAPS = 3
# The error, as a share of the diameter, of a distance that the order leaves open.
_UNDETERMINED = 0.15
_LARGEST_RELIABLE_ERROR = 0.05
# Noise loosens the far pairs' detours as much as any triple. High dimension does so less.
_SLACK_TO_ERROR, _FAR_SLACK_TO_ERROR = 0.25, 0.5
_FEW_RANKS, _HEAVY_TIES = 2000, 8
_LOOSE = 3.0
# Divided by the number of items: clean data in three dimensions has nearly this much.
_NEGLIGIBLE_SLACK, _NEGLIGIBLE_FAR_SLACK = 1.0, 0.3
_BROKEN = 10.0
_TRANSITIVITY_ITEMS = 128
# In standard deviations of a random order.
_SIGNIFICANT = 3.0


class Diagnosis(NamedTuple):
    """What a fit's own triples say about it."""

    slack: jax.Array  # typical, of the straight triples
    error: jax.Array
    doubt: jax.Array
    loose: jax.Array  # whether the slack is more than the link's wander explains
    broken: jax.Array  # whether some triple is far from any triangle


def diagnose(order: Order, fit: Fit) -> Diagnosis:
    """Judge the fit of `order`."""
    up_to_knot = pick(order.starts, fit.link.knots + 1).astype(jnp.float32)
    pairs, ranks = jnp.maximum(up_to_knot[-1] - 1, 1), order.top.astype(jnp.float32)
    # Even with a knot for each rank, a sample fixes a distance only to about one rank's rise.
    items = distinct_items(order)
    resolution = ranks / jnp.clip((items * (items - 1) // 2).astype(jnp.float32), 1, pairs) ** 2
    wander = jnp.sqrt(jnp.sum(jnp.diff(up_to_knot) / pairs * fit.link.wander()) + resolution**2)
    found = jnp.any(fit.triples[0] > 0)
    # With few ranks or many ties the link can fit some triples exactly, whatever the data. Only a
    # geodesic sample has a straight detour for every far pair.
    overfits = (order.top < _FEW_RANKS) | (pairs > _HEAVY_TIES * ranks)
    detours = jnp.where(overfits, mean_where(jnp.abs(fit.slack[0]), fit.far_detours()), 0)
    slack = jnp.where(found, jnp.maximum(fit.scale, detours), 0)
    far_slack = jnp.where(jnp.any(fit.far_detours()), fit.far_slack(), 0)
    bias = jnp.maximum(_SLACK_TO_ERROR * slack, _FAR_SLACK_TO_ERROR * far_slack)
    error = jnp.hypot(wander, bias) + ROUND_OFF

    gaps = _gaps(order, fit.link)
    doubt = first_that_holds(
        (items <= 2, Doubt.NONE),
        (items < _FEWEST_ITEMS, Doubt.TOO_FEW),
        (~found | (gaps > _FEW_GAPS), Doubt.NO_GEODESICS),
        (gaps > 0, Doubt.GAP),
    )
    size = order.size.astype(jnp.float32)
    excess = jnp.maximum(slack - _NEGLIGIBLE_SLACK / size, far_slack - _NEGLIGIBLE_FAR_SLACK / size)
    loose = excess > _LOOSE * wander
    broken = jnp.any(-fit.slack > _BROKEN * (fit.scale + wander) + fit.leeway)
    return Diagnosis(slack, jnp.where(items <= 2, 0, error), doubt, loose, broken)


def _gaps(order: Order, link: Link) -> jax.Array:
    """How many cuts through the ranks no sampled pair bridges.

    A pair above a cut bridges it if some item's sides to both ends lie below it. With no bridge,
    adding a constant to every distance above the cut changes no triple's slack.
    """
    n, count = len(order.ranks), min(_BRIDGES, 3 * len(link.knots))
    index = lax.iota(jnp.int32, count)
    pairs = sample_pairs(order, link, jnp.int32(count), index)
    spans = pick(order.ranks.ravel(), pairs)
    sides = pick(
        order.ranks, jnp.stack([lax.div(pairs, jnp.int32(n)), lax.rem(pairs, jnp.int32(n))])
    )
    sides = jnp.where(sides < 0, order.top, sides)
    via = jnp.min(jnp.maximum(sides[0], sides[1]), axis=1)

    cuts = spans[:, None]  # just above each sampled pair
    bridged = jnp.any((via <= cuts) & (cuts < spans), axis=1)
    repeated = jnp.any((cuts == spans) & (index < index[:, None]), axis=1)
    below, total = pick(order.starts, spans + 1), order.starts[order.top + 1]
    # The very nearest pairs have no item between them in any sample.
    matters = (below > 3 * order.size + total // _PAIRS_PER_ONE_BELOW) & (
        total - below >= order.size - 1
    )
    return jnp.sum(matters & ~bridged & ~repeated & (spans < jnp.max(spans)))


def transitivity(order: Order) -> jax.Array:
    """How much more often than by chance two items near a third are near each other.

    It is the third moment of the doubly centred ranks over triangles, in standard deviations of a
    random order. Reversing the order reverses its sign.
    """
    count = min(len(order.ranks), _TRANSITIVITY_ITEMS)
    index = lax.iota(jnp.int32, count)
    items = jnp.where(order.size > count, index * order.size // count, index)
    ranks = order.ranks[items][:, items]
    seen = real_pairs(order)[items][:, items] & (ranks >= 0)
    place = pick(order.starts, jnp.maximum(ranks, 0)) + pick(order.starts, ranks + 1)
    farness = place.astype(jnp.float32) / order.starts[-1].astype(jnp.float32)
    of_item = mean_where(farness, seen, 1)
    nearness = jnp.where(seen, of_item + of_item[:, None] - farness - mean_where(farness, seen), 0)

    def over_triangles(matrix: jax.Array) -> jax.Array:
        return jnp.sum(matmul(matrix, matrix) * matrix)

    return over_triangles(nearness) / jnp.sqrt(6 * over_triangles(nearness**2) + TINY)


def _least_error(distances: jax.Array, diameter: jax.Array) -> jax.Array:
    """In a sparse sample no triple is straight, and a link that makes some so has overfitted."""
    nearest = jnp.min(jnp.where(distances > 0, distances, jnp.inf), axis=1)
    spacing = mean_where(nearest, jnp.isfinite(nearest)) / (diameter + TINY)
    return spacing**3 * diameter


def verdict(
    order: Order, diagnosis: Diagnosis, distances: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The final doubt and error. An order whose fit is confirmed by its triples is not reversed."""
    score, doubt, diameter = transitivity(order), diagnosis.doubt, jnp.max(distances)
    error = jnp.maximum(diagnosis.error, _least_error(distances, diameter))
    error = jnp.where(diagnosis.error > 0, error, 0)
    suspect = diagnosis.loose | diagnosis.broken | (doubt != 0)
    suspect = (
        (suspect | (order.size < _FEWEST_TO_CONFIRM))
        & (order.size >= _FEWEST_ITEMS)
        & (order.top > 1)
    )
    doubt = first_that_holds(
        (suspect & (score < -_SIGNIFICANT), Doubt.REVERSED),
        (suspect & (score < _SIGNIFICANT) & (order.top > order.size), Doubt.NO_STRUCTURE),
        (doubt != 0, doubt),
        (error > _LARGEST_RELIABLE_ERROR * diameter, Doubt.IMPRECISE),
    )
    is_open = (doubt != 0) & (doubt != int(Doubt.IMPRECISE))
    return doubt, jnp.maximum(error, jnp.where(is_open, _UNDETERMINED * diameter, 0))
