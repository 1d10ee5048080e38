"""Fitting the link from rank to distance to nearly collinear triples.

In a geodesic space many triples satisfy link(short) + link(middle) = link(long). Each sweep finds
the straightest triples under the present link and refits the link to them. Coarse sweeps, on few
knots, find its shape; fine sweeps, on many, follow its random wander.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve

from jax_ordinal._link import (
    Link,
    cells_of_ranks,
    first_knots,
    monotone,
    next_knots,
    position,
    table,
)
from jax_ordinal._loops import repeat
from jax_ordinal._order import Order
from jax_ordinal._triples import sample_pairs, straightest_triples
from jax_ordinal._vectors import TINY, fraction, mean_where, pick, totals

_COARSE_KNOTS = 32
_COARSE_PAIRS = 512
_MAX_KNOTS = 768
_FEWEST_KNOTS = 6
_RANKS_A_KNOT = 32
_SMALL = 64
_RANKS_AN_EXTRA_KNOT = 14
_COARSE_SWEEPS = 5
_FINE_SWEEPS = 3
_PAIRS_A_KNOT = 4
_REWEIGHTINGS = 3
# Triples are compared within this many bands of pair length; short pairs have looser detours.
_BANDS = 8
# The share of coarse triples that may break the triangle inequality.
_QUANTILE = 0.1
# In typical slacks: where a positive slack is halved in weight, and a negative one counts as wild.
_LOOSE, _WILD = 0.7, 2.0
_LEAST_TRUST = 0.1
_TRUST = 1.5
_STIFFNESS = 0.3
_MARGIN = 1.0
_NOISY_MARGIN = 3.0
_NOISY_TRUST = 2.0
# Keeps the float32 factorisation positive.
_DAMPING = 1e-5
ROUND_OFF = 1e-7


class _Sizes(NamedTuple):
    """The buffers of a fit, which depend on n alone."""

    knots: int
    pairs: int

    @classmethod
    def of(cls, n: int) -> "_Sizes":
        knots = max(int(effort(n)), _COARSE_KNOTS)
        return cls(knots, -(-_PAIRS_A_KNOT * knots // _BANDS) * _BANDS)


class Fit(NamedTuple):
    """A link of top level 1, and the triples that it was last fitted to."""

    link: Link
    cells: jax.Array  # the link's cell for each rank
    triples: jax.Array  # ranks, shape (3, 2, pairs); zeros where none was found
    slack: jax.Array  # short + middle - long, shape (2, pairs)
    scale: jax.Array  # the typical size of the slack


def effort(n: Any) -> Any:
    """Enough knots to bring the link's wander down to the slack that n items allow."""
    clip = np.clip if isinstance(n, int) else jnp.clip
    ranks = clip(n, 0, _MAX_KNOTS) ** 2 // 2
    # Up to here, batches are common and speed counts for more than the last digit.
    knots = clip(ranks // _RANKS_A_KNOT + clip(ranks - _SMALL**2 // 2, 0, None) // _RANKS_AN_EXTRA_KNOT, _FEWEST_KNOTS, _MAX_KNOTS)
    return knots


@jax.jit
def calibrate(order: Order, noisy: jax.Array) -> Fit:
    """Fit the link of an order, starting from plain ranks.

    Noise scatters the slack of a straight triple to both sides. So a `noisy` fit runs through the
    middle of the straightest triples, not along their edge, and keeps to the coarse knots.
    """
    size = _Sizes.of(len(order.ranks))
    knots = first_knots(size.knots, _COARSE_KNOTS, order.top)
    mid_ranks = (pick(order.starts, knots) + pick(order.starts, knots + 1) - 1).astype(jnp.float32)
    start = Fit(
        Link(knots, jnp.where(knots > 0, mid_ranks / jnp.maximum(mid_ranks[-1], 1), 0)),
        cells_of_ranks(knots, len(order.pairs)),
        jnp.zeros((3, 2, size.pairs), jnp.int32),
        jnp.zeros((2, size.pairs), jnp.float32),
        jnp.float32(1 / _COARSE_KNOTS),
    )
    return repeat(_COARSE_SWEEPS + _FINE_SWEEPS, partial(_sweep, order, size, noisy), start)


def _sweep(order: Order, size: _Sizes, noisy: jax.Array, number: jax.Array, fit: Fit) -> Fit:
    early = number < _COARSE_SWEEPS
    coarse = early | noisy
    coarse_pairs = min(_COARSE_PAIRS, size.pairs)
    # Ties repeat each rank's equations, so then even a small sample can fix a knot for every rank.
    allowed = jnp.where(order.top < order.size, size.knots, effort(order.size) + _FEWEST_KNOTS)
    live = jnp.minimum(allowed, jnp.where(coarse, jnp.int32(_COARSE_KNOTS), size.knots))
    used = jnp.where(coarse, jnp.int32(coarse_pairs), size.pairs)

    distance = table(fit.link, fit.cells)
    knots = next_knots(fit.link, live, fraction(number))
    link, cells = Link(knots, pick(distance, knots)), cells_of_ranks(knots, len(distance))
    pairs = sample_pairs(order, link, used, lax.iota(jnp.int32, size.pairs) + number * size.pairs)
    margin = jnp.where(noisy, _NOISY_MARGIN, _MARGIN) * fit.scale
    triples = straightest_triples(order.ranks, distance, pairs, used, margin)
    equations, found = _equations(knots, cells, triples), triples[0] > 0

    def reweighted(_: jax.Array, levels: jax.Array) -> jax.Array:
        link, slack = Link(knots, levels), equations.slack(levels)
        scale = _typical(slack, found)
        weights = jnp.where(
            early, _envelope_weights(slack, scale), _core_weights(slack, found, scale, link, noisy)
        )
        problem = _Problem(equations, jnp.where(found, weights, 0), slack, _stiffness(link, scale))
        return levels + lax.cond(
            coarse,
            partial(_correction, _COARSE_KNOTS, coarse_pairs),
            partial(_correction, size.knots, size.pairs),
            problem,
        )

    levels = repeat(_REWEIGHTINGS, reweighted, link.levels)
    levels = jnp.where(knots < order.top, levels, levels[jnp.sum(knots < order.top)])
    levels = jnp.where(knots > 0, monotone(jnp.maximum(levels, 0)), 0)
    levels = jnp.where(
        jnp.isfinite(levels.sum()) & (levels[-1] > 0), levels / levels[-1], link.levels
    )
    slack = equations.slack(levels)
    return Fit(Link(knots, levels), cells, triples, slack, _typical(slack, found))


class _Equations(NamedTuple):
    """Each triple's slack as a sum of six weighted levels: two knots for each side."""

    knots: jax.Array  # shape (6, 2, pairs)
    coefficients: jax.Array

    def slack(self, levels: jax.Array) -> jax.Array:
        terms = self.coefficients * pick(levels, self.knots)
        return sum(terms[1:], terms[0])


class _Problem(NamedTuple):
    equations: _Equations
    weights: jax.Array
    slack: jax.Array
    stiffness: jax.Array


def _equations(knots: jax.Array, cells: jax.Array, triples: jax.Array) -> _Equations:
    cell = pick(cells, triples)
    along = position(knots, cell, triples)
    signs = np.array([1, 1, -1], np.float32)[:, None, None]
    at_start = jnp.where(cell > 0, signs * (1 - along), 0)  # knot 0 stays at distance zero
    return _Equations(jnp.concatenate([cell, cell + 1]), jnp.concatenate([at_start, signs * along]))


def _typical(slack: jax.Array, found: jax.Array, axis: int | None = None) -> jax.Array:
    """The geometric mean size: as robust as a median here, and needs no sort."""
    return jnp.exp(mean_where(jnp.log(jnp.abs(slack) + ROUND_OFF), found, axis))


def _envelope_weights(slack: jax.Array, scale: jax.Array) -> jax.Array:
    """Quantile regression. A positive slack may only mean a bent triple; a negative one is wrong."""
    return jnp.where(slack > 0, _QUANTILE, 1 - _QUANTILE) / jnp.maximum(
        2 * jnp.abs(slack) / scale, 1
    )


def _core_weights(slack: jax.Array, found: jax.Array, scale: jax.Array, link: Link, noisy: jax.Array) -> jax.Array:
    """Least squares on the straight triples, with the bent ones trimmed."""
    banded = (2, _BANDS, -1)
    local = jnp.maximum(_typical(slack.reshape(banded), found.reshape(banded), 2), scale)
    local = jnp.repeat(local, slack.shape[1] // _BANDS, axis=1)
    # Slack beyond the link's own wander comes from bends, which only ever add to it.
    trust = jnp.clip(_TRUST * jnp.sqrt(jnp.mean(link.wander())) / scale, _LEAST_TRUST, 1)
    bent = jnp.where(noisy, _NOISY_TRUST, trust) * scale**2 / (local**2 + (slack / _LOOSE) ** 2)
    return jnp.where(slack > 0, bent, 1 / jnp.maximum(-slack / (_WILD * scale), 1))


def _stiffness(link: Link, scale: jax.Array) -> jax.Array:
    """A cell's rise resists changes larger than itself, the more so the looser the triples."""
    return _STIFFNESS * scale**2 / (link.rises() ** 2 + (0.1 / len(link.knots)) ** 2)


def _correction(count: int, pairs: int, problem: _Problem) -> jax.Array:
    """The weighted least-squares change to the first `count` levels, from the first `pairs`.

    It holds the mean shortest side fixed. Holding the diameter or the mean distance would let one
    far item soak up the scale while every other distance collapses to zero.
    """
    knots, coefficients = (x[:, :, :pairs] for x in problem.equations)
    weighted = coefficients * problem.weights[:, :pairs]
    # The factorisation averages the two triangles, so half of the products suffice, doubled.
    row, column = np.tril_indices(len(knots))
    twice = np.where(row == column, 1, 2).astype(np.float32)[:, None, None]
    is_short = (np.arange(len(knots)) % 3 == 0).astype(np.float32)[:, None, None]
    sums = totals(
        jnp.concatenate(
            [knots[row] * count + knots[column], knots + count**2, knots + count**2 + count]
        ),
        jnp.concatenate(
            [
                twice * weighted[row] * coefficients[column],
                weighted * problem.slack[:, :pairs],
                is_short * coefficients,
            ]
        ),
        (count + 2) * count,
    ).reshape(count + 2, count)
    gram, sides = sums[:count], sums[count:]

    stiffness = jnp.pad(problem.stiffness[: count - 1], 1)
    index = lax.iota(jnp.int32, count)
    springs = stiffness[1:] + stiffness[:-1]
    diagonal = (springs + jnp.diagonal(gram)) * (1 + _DAMPING) + ROUND_OFF
    gram -= jnp.where((index[:, None] == index + 1) & (index > 0), 2 * stiffness[1:], 0)
    factor = lax.linalg.cholesky(jnp.where(index[:, None] == index, diagonal, gram))
    free, pull = cho_solve((factor, True), sides.T).T
    change = pull * jnp.sum(sides[1] * free) / (jnp.sum(sides[1] * pull) + TINY) - free
    return jnp.pad(change, (0, len(problem.stiffness) + 1 - count))
