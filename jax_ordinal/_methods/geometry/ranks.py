"""The likelihood of an order: rank = link(distance) + noise.

Ranks are mid-ranks, as shares of the observed pairs. The link is a monotone spline. The noise is
Student's, and its variance is a function of the distance times the mean of a factor for each end.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import (
    ROUND_OFF,
    TINY,
    matmul,
    mean_where,
    pair_fractions,
    pick,
    running_sum,
)
from jax_ordinal._methods.geometry.likelihood import WITHHELD, Scores, Weighing, edge_scaled
from jax_ordinal._methods.geometry.spline import Cells, monotone_regression
from jax_ordinal._observations.order import MISSING, Order, mid_ranks
from jax_ordinal._observations.validity import real_pairs

_TAILS = 5.0  # Student's degrees of freedom
# The link and the variance are fitted to at most this many pairs, evenly spread through the order.
_MOST_SAMPLED = 2**16
_FEWEST_CELLS, _MOST_CELLS, _PAIRS_A_CELL = 6, 1500, 30
_MOST_BANDS = 20
_WARPS = 5


class Tuning(NamedTuple):
    """The link and the noise."""

    low: jax.Array
    span: jax.Array
    cells: jax.Array
    levels: jax.Array
    variances: jax.Array  # by band of distance
    item_noise: jax.Array
    kept: jax.Array  # for each item, the share of the noise's variance left in its residuals
    roughness: jax.Array  # the rms noise where it is least
    sample_weights: jax.Array
    sample_information: jax.Array
    rounds: jax.Array

    def place(self, distances: jax.Array) -> jax.Array:
        """Where distances lie between the link's ends."""
        return (_bounded(distances) - self.low) * (1 / self.span)

    def information_at(self, distances: jax.Array) -> jax.Array:
        """The link's squared slope, and zero beyond its ends."""
        place = self.place(distances)
        slope = Cells.of(place, self.cells).rise(self.levels) / (jnp.abs(distances) + 1) ** 2
        return jnp.where((place > 0) & (place < 1), slope**2, 0)

    def distance_at(self, shares: jax.Array) -> jax.Array:
        """The inverse of the link."""
        knots = lax.iota(jnp.float32, len(self.levels))
        bounded = self.low + self.span * jnp.minimum(knots / self.cells, 1)
        return jnp.interp(shares, self.levels, bounded / (1 - jnp.abs(bounded)))


class Ranks(NamedTuple):
    """An order as a `Likelihood`."""

    shares: jax.Array  # (n, n); NaN where not observed
    tie_widths: jax.Array  # (n, n): the share of the pairs that tie with each
    sample: jax.Array  # pairs, as in `Order.pairs`; then zeros
    count: jax.Array  # type: ignore[assignment]

    @classmethod
    def of(cls, order: Order) -> "Ranks":
        count = order.starts[order.top + 1] - 1
        stride = jnp.maximum((count - 1).astype(jnp.float32) / (_MOST_SAMPLED - 1), 1)
        steps = jnp.round(lax.iota(jnp.float32, min(len(order.pairs), _MOST_SAMPLED)) * stride)
        positions = 1 + steps.astype(jnp.int32)
        sample = pick(order.pairs, jnp.where(positions <= count, positions, 0))
        ranks = jnp.where(real_pairs(order), order.ranks, MISSING)
        return cls(*mid_ranks(order, ranks), sample, count.astype(jnp.float32))

    @classmethod
    def among_first(cls, order: Order, items: int) -> "Ranks":
        """The pairs of the first items, which keep their ranks in the whole, complete order."""
        ranks = jnp.where(jnp.eye(items, dtype=bool), MISSING, order.ranks[:items, :items])
        sample = np.ravel_multi_index(np.triu_indices(items, 1), (items, items))
        return cls(
            *mid_ranks(order, ranks), jnp.asarray(sample, jnp.int32), jnp.float32(len(sample))
        )

    @property
    def patience(self) -> int:
        return 1

    @property
    def local(self) -> bool:
        return False

    @property
    def shrinks_curvature(self) -> bool:
        return True

    @property
    def extras(self) -> int:
        return _WARPS

    def untuned(self) -> Tuning:
        def ones(*shape: int) -> jax.Array:
            return jnp.ones(shape, jnp.float32)

        n, one, sample = len(self.shares), ones(), ones(len(self.sample))
        levels = ones(min(max(n * n // (2 * _PAIRS_A_CELL), _FEWEST_CELLS), _MOST_CELLS) + 1)
        link = one, one, one, levels
        return Tuning(
            *link, ones(_MOST_BANDS + 1), ones(n), ones(n), one, sample, 0 * sample, jnp.int32(0)
        )

    def retune(
        self, distances: jax.Array, freedom: jax.Array, variance: jax.Array, last: Tuning
    ) -> tuple[Tuning, Scores, Weighing]:
        counted = self._counted()

        def sampled(matrix: jax.Array) -> jax.Array:
            return jnp.where(counted, pick(matrix.ravel(), self.sample), 0)

        shares, weights = sampled(self.shares), jnp.where(counted, last.sample_weights, 0)
        tuning = self._with_link(last, sampled(distances), shares, weights)
        place = jnp.where(counted, tuning.place(sampled(distances)), 0)
        cells = Cells.of(place, tuning.cells)
        fitted = cells.read(tuning.levels)

        leverage = last.sample_information * self._at_ends(variance) + tuning.cells / (
            self.count + 1
        )
        kept = jnp.maximum(1 - leverage, 0.1)
        squares = (shares - fitted) ** 2 / kept + ROUND_OFF**2
        rounding = sampled(self.tie_widths) ** 2 / 12
        # A link that resolved the steps between ties too finely would stop the items from moving.
        roughness = jnp.sum(weights * (squares + rounding / 10)) / (jnp.sum(weights) + TINY)
        bands, ends = self._bands(place, fitted), self._at_ends(last.item_noise) / 2
        variances = _variances(bands, squares / ends, rounding, counted, roughness + ROUND_OFF**2)

        def surprise(variance: jax.Array) -> jax.Array:
            terms = jnp.log(variance / kept) + (_TAILS + 1) * jnp.log1p(squares / variance / _TAILS)
            return mean_where(terms, counted) / 2

        local = bands.read(variances) * ends
        progress = surprise(local)
        scores = Scores(surprise(local + rounding), progress, jnp.exp(progress - 0.5))

        degree = self.degree()
        tuning = tuning._replace(
            variances=variances,
            roughness=jnp.sqrt(roughness) + ROUND_OFF,
            kept=jnp.maximum(1 - 2 * freedom / (degree + 1), 0.1),
            rounds=last.rounds + 1,
        )
        standardised, weights, slopes = self._weighed(tuning, distances)
        information = weights * slopes**2
        stiffness = sampled(weights) * (cells.rise(tuning.levels) * tuning.cells / tuning.span) ** 2
        stiffness *= jnp.maximum(self.count / len(self.sample), 1)
        mixtures = _orthonormal(jnp.stack(_warps(tuning, sampled(distances))), stiffness)
        shapes = _warps(tuning, distances)
        warps = [sum(map(jnp.multiply, mixture, shapes)) for mixture in mixtures]
        tuning = tuning._replace(
            item_noise=jnp.where(last.rounds > 0, _item_noise(last, standardised, degree), 1),
            sample_weights=sampled(weights),
            sample_information=sampled(information),
        )
        return tuning, scores, Weighing(information, (tuning, lax.rsqrt(weights), warps))

    def standardised(self, tuning: Tuning, distances: jax.Array) -> jax.Array:
        """Each pair's residual, in units of its noise."""
        return self._weighed(tuning, distances)[0]

    def _weighed(self, tuning: Tuning, distances: jax.Array) -> tuple[jax.Array, ...]:
        """The standardised residuals, their weights, and the link's slope."""
        place, seen = tuning.place(distances), ~jnp.isnan(self.shares)
        cells = Cells.of(place, tuning.cells)
        fitted = cells.read(tuning.levels)
        ends = (tuning.item_noise[:, None] + tuning.item_noise) / 2
        variance = self._bands(place, fitted).read(tuning.variances) * ends
        residuals = jnp.where(seen, self.shares - fitted, 0)
        standardised = residuals / jnp.sqrt(variance * (tuning.kept[:, None] + tuning.kept) / 2)
        weights = (_TAILS + 1) / ((_TAILS + standardised**2) * variance)
        # At the start, a large residual shows a misplaced item and not a wild value.
        weights = jnp.where(seen, jnp.where(tuning.rounds > 1, weights, tuning.roughness**-2), 0)
        slope = (
            cells.rise(tuning.levels) * tuning.cells / (tuning.span * (jnp.abs(distances) + 1) ** 2)
        )
        return standardised, weights, slope

    def misfit(
        self, weighing: Weighing, distances: jax.Array, extra: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        tuning, noise, warps = weighing.terms
        # Each step ends on a division, which XLA stores rather than repeats in every later step.
        stretch = jnp.abs(distances) + 1
        shift = sum(size * warp for size, warp in zip(extra, warps, strict=True)) - tuning.low
        cells = Cells.of((distances + shift * stretch) / (tuning.span * stretch), tuning.cells)
        residuals = (cells.read(tuning.levels) - jnp.where(noise < jnp.inf, self.shares, 0)) / noise
        pull = residuals * cells.rise(tuning.levels) * (tuning.cells / tuning.span) / noise
        value = jnp.sum(jnp.sum(residuals**2, axis=1)) / 4
        return value, pull / stretch**2, jnp.stack([jnp.sum(pull * warp) / 2 for warp in warps])

    def unexplained(self, tuning: Tuning, distances: jax.Array) -> jax.Array:
        fitted = Cells.of(tuning.place(distances), tuning.cells).read(tuning.levels)
        outside_its_tie = 2 * jnp.abs(self.shares - fitted) > self.tie_widths
        residuals = jnp.where(outside_its_tie, self.standardised(tuning, distances), 0)
        return edge_scaled(residuals, self.degree())

    def training_part(self, withhold: jax.Array) -> "Ranks":
        hidden = withhold & (pair_fractions(len(self.shares)) < WITHHELD)
        return self._replace(shares=jnp.where(hidden, jnp.nan, self.shares))

    def agreement(self, distances: jax.Array) -> jax.Array:
        """(1 + Kendall's tau-b) / 2, on about a thousand pairs."""
        hidden = self._counted() & ~self.training_part(jnp.bool_(True))._counted()
        turn, room = running_sum(hidden.astype(jnp.int32)), min(len(self.sample) // 4 + 1, 1024)
        slot = jnp.where(turn[-1] > room, (turn - 1) * room // jnp.maximum(turn[-1], 1), turn - 1)
        pairs = (
            jnp.zeros(room, jnp.int32)
            .at[jnp.where(hidden, slot, room)]
            .max(self.sample, mode="drop")
        )
        used = (pairs > 0) & (pairs > 0)[:, None]
        seen, found = (
            jnp.where(used, jnp.sign(x[:, None] - x), 0)
            for x in (pick(matrix.ravel(), pairs) for matrix in (self.shares, distances))
        )
        compared = jnp.sqrt(jnp.sum(seen**2) * jnp.sum(found**2))
        return jnp.where(compared > 0, (1 + jnp.sum(seen * found) / (compared + TINY)) / 2, 1)

    def degree(self) -> jax.Array:
        """Each item's number of observed pairs."""
        return jnp.sum((~jnp.isnan(self.shares)).astype(jnp.float32), axis=1)

    def _counted(self) -> jax.Array:
        return ~jnp.isnan(pick(self.shares.ravel(), self.sample))

    def _at_ends(self, values: jax.Array) -> jax.Array:
        n = jnp.int32(len(values))
        return pick(values, lax.div(self.sample, n)) + pick(values, lax.rem(self.sample, n))

    def _bands(self, place: jax.Array, fitted: jax.Array) -> Cells:
        count = jnp.floor(jnp.clip(self.count / (5 * _PAIRS_A_CELL), 1, _MOST_BANDS))
        return Cells.of(jnp.clip((place + fitted) / 2, 0, 1), count)

    def _with_link(
        self, last: Tuning, lengths: jax.Array, shares: jax.Array, weights: jax.Array
    ) -> Tuning:
        counted, bounded = self._counted(), _bounded(lengths)
        low = jnp.min(jnp.where(counted, bounded, 1))
        span = jnp.maximum(jnp.max(jnp.where(counted, bounded, -1)) - low, 1e-3)
        # A cell rises by about half the noise, if there are pairs enough.
        wanted = jnp.minimum(2 / last.roughness, self.count / _PAIRS_A_CELL)
        count = jnp.floor(jnp.clip(wanted, _FEWEST_CELLS, _MOST_CELLS))
        cells = Cells.of(jnp.where(counted, (bounded - low) / span, 0), count)
        levels = monotone_regression(cells, count, shares, weights, len(last.levels))
        return last._replace(low=low, span=span, cells=count, levels=levels)


def _bounded(distances: jax.Array) -> jax.Array:
    """Tames a long tail, so that even knots serve."""
    return distances / (jnp.abs(distances) + 1)


def _variances(
    bands: Cells, squares: jax.Array, rounding: jax.Array, counted: jax.Array, start: jax.Array
) -> jax.Array:
    """The scale of Student's distribution in each band, by expectation and maximisation."""
    counts = bands.spread(counted.astype(jnp.float32), _MOST_BANDS + 1)

    def step(_: jax.Array, variances: jax.Array) -> jax.Array:
        tamed = squares * (_TAILS + 1) / (_TAILS + squares / bands.read(variances))
        sums = jnp.maximum(bands.spread(jnp.where(counted, tamed, 0), _MOST_BANDS + 1), 0)
        pooled = jnp.sum(sums) / (jnp.sum(counts) + TINY)
        return (sums + 2 * pooled) / (counts + 2) + pooled / 50 + ROUND_OFF**2

    # Within a tie, residuals vanish. They must not make the pairs at its edges look wild.
    least = jnp.abs(bands.spread(rounding, _MOST_BANDS + 1)) / (counts + 1) / 100
    return repeat(4, step, jnp.full(_MOST_BANDS + 1, start)) + least


def _item_noise(last: Tuning, standardised: jax.Array, degree: jax.Array) -> jax.Array:
    """One more step for each item's factor, which is shrunk towards 1 as if by 20 pairs."""
    squares = standardised**2
    excess = jnp.sum(squares * (_TAILS + 1) / (_TAILS + squares), axis=1)
    factors = (last.item_noise * excess + 20) / (degree + 20)
    return factors / jnp.exp(mean_where(jnp.log(factors), degree > 0))


def _warps(tuning: Tuning, distances: jax.Array) -> list[jax.Array]:
    """Smooth changes to the link, as changes to bounded distances. The first is one of scale."""
    centred, bounded = 2 * tuning.place(distances) - 1, _bounded(distances)
    powers = (centred**k for k in range(3, _WARPS + 1))
    return [bounded * (1 - jnp.abs(bounded)), jnp.ones_like(centred), centred, *powers]


def _orthonormal(warps: jax.Array, stiffness: jax.Array) -> jax.Array:
    """Mixtures of the warps that leave the scale alone, and are as stiff as any other parameter."""
    gram, identity = matmul(warps * stiffness, warps.T), jnp.eye(len(warps), dtype=jnp.float32)
    factor = lax.linalg.cholesky(gram + identity * (2e-5 * jnp.trace(gram) + 1))
    return 1.5 * lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)[1:]
