"""How wrong a calibrated fit is likely to be, and whether the order determines it at all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._calibration import ROUND_OFF, Fit
from jax_ordinal._order import Order
from jax_ordinal._status import Doubt, first_that_holds
from jax_ordinal._validity import real_pairs
from jax_ordinal._vectors import TINY, matmul, mean_where, pick, running_max

_FEWEST_ITEMS = 6
# A gap matters if it has this share of the pairs below it, and pairs for one item above it.
_SHARE_BELOW_A_GAP = 0.02
# More gaps than this are the levels of a hierarchy.
_FEW_GAPS = 3
# The error, as a share of the diameter, of a distance that the order leaves open.
_UNDETERMINED = 0.15
_LARGEST_RELIABLE_ERROR = 0.05
_SLACK_TO_ERROR = 0.6
_TRANSITIVITY_ITEMS = 128
# In standard deviations of a random order.
_SIGNIFICANT = 3.0


class Diagnosis(NamedTuple):
    """What a fit's own triples say about it."""

    error: jax.Array
    wander: jax.Array  # the part of the error that a finite number of knots explains
    doubt: jax.Array


def diagnose(order: Order, fit: Fit) -> Diagnosis:
    """Judge the fit of `order`."""
    up_to_knot = pick(order.starts, fit.link.knots + 1).astype(jnp.float32)
    pairs, ranks = jnp.maximum(up_to_knot[-1] - 1, 1), order.top.astype(jnp.float32)
    # Even with a knot for each rank, a sample fixes a distance only to about one rank's rise.
    resolution = ranks / pairs**2
    wander = jnp.sqrt(jnp.sum(jnp.diff(up_to_knot) / pairs * fit.link.wander()) + resolution**2)
    found = jnp.any(fit.triples[0] > 0)
    error = jnp.hypot(wander, _SLACK_TO_ERROR * jnp.where(found, fit.scale, 0)) + ROUND_OFF

    above = up_to_knot[-1] - up_to_knot[:-1]
    matters = (
        up_to_knot[:-1] > _SHARE_BELOW_A_GAP * pairs + order.size.astype(jnp.float32) / 2
    ) & (above >= (order.size - 1).astype(jnp.float32))
    gaps = jnp.sum(matters & ~_spanned_cells(fit))
    doubt = first_that_holds(
        ((order.size <= 2) | (order.top == 0), Doubt.NONE),
        (order.size < _FEWEST_ITEMS, Doubt.TOO_FEW),
        (~found | (gaps > _FEW_GAPS), Doubt.NO_GEODESICS),
        (gaps > 0, Doubt.GAP),
    )
    error = jnp.where(doubt > Doubt.TOO_FEW, jnp.maximum(error, _UNDETERMINED), error)
    return Diagnosis(jnp.where(order.size <= 2, 0, error), wander, doubt)


def _spanned_cells(fit: Fit) -> jax.Array:
    """For each cell of the link, whether some triple steps over it.

    If none has its middle side below a cell and its long side above, adding a constant to every
    distance past the cell changes no slack.
    """
    knots = fit.link.knots
    middle, long = fit.triples[1], fit.triples[2]
    reach = running_max(jnp.zeros_like(knots).at[pick(fit.cells, middle) + 1].max(long))
    return reach[:-1] >= knots[1:]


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


def verdict(order: Order, error: jax.Array, doubt: jax.Array, suspect: jax.Array) -> jax.Array:
    """The final doubt. Only a `suspect` fit, which its triples do not confirm, can be reversed."""
    score = transitivity(order)
    suspect &= order.size >= _FEWEST_ITEMS
    return first_that_holds(
        (suspect & (score < -_SIGNIFICANT), Doubt.REVERSED),
        (doubt != 0, doubt),
        (suspect & (score < _SIGNIFICANT), Doubt.NO_STRUCTURE),
        (error > _LARGEST_RELIABLE_ERROR, Doubt.IMPRECISE),
    )
