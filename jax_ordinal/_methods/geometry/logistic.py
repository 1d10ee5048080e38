"""The likelihood of single comparisons: a logistic function of the difference of two distances.

    P(near before far) = lapse / 2 + (1 - lapse) sigmoid(sharpness (far - near) / mean^power)

`mean` is that of the two distances: power 0 is additive noise, and power 1 is Weber's law. A lapse
is an answer given at random.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat, while_loop
from jax_ordinal._jax.platforms import by_platform
from jax_ordinal._jax.vectors import TINY, pick, totals
from jax_ordinal._methods.geometry.likelihood import Scores, Weighing, edge_scaled

Total = TypeVar("Total")
_Three = tuple[jax.Array, jax.Array, jax.Array]

# The comparisons are read this many at a time, so that padding costs nothing.
BLOCK = 2**12
# Laplace's approximation charges each degree of freedom half the logarithm of the sharpness.
_OCCAM = 0.5
_SHARPEST = 1e6
# The loss's weight beside the priors. At 1, they draw the rim of a hyperbolic disc inwards.
_OVER_PRIOR = 1.4


class Tuning(NamedTuple):
    """The noise."""

    log_sharpness: jax.Array
    power: jax.Array
    lapse: jax.Array
    log_typical: jax.Array  # of the distances that inform the fit, which are the unit of `mean`
    rounds: jax.Array


class Block(NamedTuple):
    """Comparisons, as indices into the upper triangle of a flattened matrix."""

    near: jax.Array
    far: jax.Array
    weights: jax.Array
    withheld: jax.Array  # whether a replicate of the fit goes without it


class _Odds(NamedTuple):
    """What a tuning makes of each comparison."""

    margin: jax.Array
    slope: jax.Array  # of the margin, in the difference
    mean: jax.Array
    level: jax.Array  # the logarithm of `mean`, less the typical one
    right: jax.Array  # the sigmoid of the margin
    chance: jax.Array  # of the answer
    pull: jax.Array  # the log likelihood's slope in the margin

    @classmethod
    def of(cls, block: Block, distances: jax.Array, tuning: Tuning) -> "_Odds":
        near, far = pick(distances, block.near), pick(distances, block.far)
        mean = jnp.abs(near + far) / 2 + 0.1 * jnp.exp(tuning.log_typical)
        level = jnp.log(mean) - tuning.log_typical
        slope = jnp.exp(tuning.log_sharpness - tuning.power * level)
        margin = slope * (far - near)
        right = 1 / (1 + jnp.exp(-jnp.clip(margin, -40, 40)))
        chance = tuning.lapse / 2 + (1 - tuning.lapse) * right
        pull = (1 - tuning.lapse) * right * (1 - right) / chance
        return cls(margin, slope, mean, level, right, chance, pull)

    def information(self) -> jax.Array:
        """About the margin. Clean answers leave few near the edge, so a tail smooths the sums."""
        return 0.8 * self.pull * self.right + 0.2 / (9 + self.margin**2)


class Logistic(NamedTuple):
    """Comparisons as a `Likelihood`."""

    blocks: Block  # each of shape (blocks, BLOCK)
    used: jax.Array  # how many of the blocks hold comparisons
    total: jax.Array  # of the weights
    partners: jax.Array  # each item's number of compared pairs
    withholds: jax.Array
    patience: jax.Array
    local: jax.Array  # whether they come from lists of neighbours

    @property
    def count(self) -> jax.Array:  # type: ignore[override]
        """Only comparisons near the edge inform the fit, and they may be a few for each item."""
        return jnp.minimum(self.total, 30 * jnp.sum(self.partners > 0, dtype=jnp.float32))

    def is_ample(self) -> jax.Array:
        """Whether there are so many comparisons that any fault of a model shows at once."""
        return self.patience < 1

    @property
    def shrinks_curvature(self) -> jax.Array:
        """Answers cannot resist that pull. Neighbours need it: a sphere fits in any curvature."""
        return self.local

    @property
    def extras(self) -> int:
        return 1

    def degree(self) -> jax.Array:
        """The number of each item's pairs that are compared."""
        return self.partners

    def untuned(self) -> Tuning:
        zero = jnp.float32(0)
        return Tuning(zero + 1, zero, zero, zero, jnp.int32(0))

    def retune(
        self, distances: jax.Array, freedom: jax.Array, variance: jax.Array, last: Tuning
    ) -> tuple[Tuning, Scores, Weighing]:
        free = jnp.sum(jnp.maximum(freedom, jnp.minimum(self.partners, 1)))
        # With too few answers, the full charge would blunt them all.
        flat, charge = distances.ravel(), jnp.minimum(_OCCAM * free, self.total / 20)

        def step(state: tuple[Tuning, jax.Array, jax.Array]) -> tuple[Tuning, jax.Array, jax.Array]:
            tuning = self._scored_once(flat, state[0], charge)
            return tuning, jnp.abs(tuning.log_sharpness - state[0].log_sharpness), state[2] + 1

        start = last, jnp.float32(1), jnp.int32(0)
        tuning = while_loop(lambda state: (state[1] > 0.1) & (state[2] < 8), step, start)[0]

        def add(sums: tuple[jax.Array, jax.Array], block: Block) -> tuple[jax.Array, jax.Array]:
            odds = _Odds.of(block, flat, tuning)
            each = block.weights * odds.information()
            terms = [-block.weights * jnp.log(odds.chance), block.weights]
            each *= odds.slope**2
            return _added(sums[0], block, each, each), sums[1] + jnp.stack(terms).sum(1)

        sums = jnp.zeros_like(flat), jnp.zeros(2, jnp.float32)
        information, (loss, total) = self._summed(add, sums)
        information = _mirrored(information, len(distances))
        # Akaike's estimate of an unseen answer's loss, as a share of a guess's. Its odds are about
        # proportional to the noise.
        share = (loss + free) / (total * jnp.log(jnp.float32(2)) + TINY)
        score = jnp.log(share) - jnp.log(jnp.maximum(1 - share, 0.1))
        moment = jnp.sum(information * distances) + TINY
        terms = _Terms(
            tuning,
            charge,
            lax.rsqrt(loss + free),
            moment,
            jnp.sum(information * distances**2),
        )
        # The degrees of freedom lag a round behind, so the first scores hide the gains.
        warming = jnp.where(self.is_ample(), 0, jnp.maximum(4 - last.rounds, 0)).astype(jnp.float32)
        scores = Scores(score, score + warming / 10, jnp.minimum(0.3 * share, 0.5))
        return tuning._replace(rounds=last.rounds + 1), scores, Weighing(information, terms)

    def _scored_once(self, distances: jax.Array, last: Tuning, charge: jax.Array) -> Tuning:
        """A step of Fisher's scoring for the sharpness and the power, and of EM for the lapses."""

        def add(sums: jax.Array, block: Block) -> jax.Array:
            odds = _Odds.of(block, distances, last)
            edge = odds.pull * odds.right
            rise, bend = odds.pull * odds.margin, edge * odds.margin**2
            # A margin this wrong is no accident of the noise.
            lapsed = jnp.maximum(last.lapse / 2 / odds.chance, odds.margin < -5)
            terms = [rise, bend, rise * odds.level, bend * odds.level**2, edge * odds.level, edge]
            return sums + jnp.sum(jnp.stack([*terms, lapsed]) * block.weights, axis=1)

        sums = self._summed(add, jnp.zeros(7, jnp.float32))
        rise, bend, tilt, tilt_bend, levels, edge, lapsed = sums
        shift = levels / (edge + 1)
        sharper = (rise - charge) / (bend + jnp.abs(rise - charge) / 2 + 1)
        # At the start, a wrong answer shows a misplaced item, and says nothing of the noise.
        settled = last.rounds > 1
        steeper = (shift * rise - tilt - 4 * last.power) / (tilt_bend + jnp.abs(tilt) + 4)
        return Tuning(
            jnp.clip(last.log_sharpness + sharper - last.power * shift, 0, jnp.log(_SHARPEST)),
            jnp.where(settled, jnp.clip(last.power + steeper, 0, 1), 0),
            jnp.where(settled, jnp.minimum(lapsed / (self.total + 1), 0.5), 0),
            last.log_typical + shift,
            last.rounds,
        )

    def misfit(
        self, weighing: Weighing, distances: jax.Array, extra: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        tuning, charge, unit, moment, stiffness = weighing.terms
        sharper, flat = unit * extra[0], distances.ravel()
        tuning = tuning._replace(log_sharpness=tuning.log_sharpness + sharper)

        def add(sums: _Three, block: Block) -> _Three:
            odds = _Odds.of(block, flat, tuning)
            pull = block.weights * odds.pull
            across, along = pull * odds.slope, pull * odds.margin * (tuning.power / 2) / odds.mean
            # Past the clip in `_Odds`, the loss goes on rising unless lapses explain the answer.
            beyond = pull * jnp.maximum(-40 - odds.margin, 0)
            return (
                _added(sums[0], block, along + across, along - across),
                sums[1] + jnp.sum(beyond - block.weights * jnp.log(odds.chance)),
                sums[2] + jnp.sum(pull * odds.margin),
            )

        zero = jnp.float32(0)
        pull, value, rise = self._summed(add, (jnp.zeros_like(flat), zero, zero))
        # Growing would do as well as sharpening, so a spring holds the scale.
        growth = jnp.sum(jnp.sum(weighing.information * distances, axis=1)) / moment - 1
        tension = stiffness * growth / 8
        pull = _mirrored(pull, len(distances)) + 2 * tension / moment * weighing.information
        value += charge * sharper + tension * growth / 2
        return _OVER_PRIOR * value, _OVER_PRIOR * pull, _OVER_PRIOR * unit * (charge - rise)[None]

    def unexplained(self, tuning: Tuning, distances: jax.Array) -> jax.Array:
        def add(sums: tuple[jax.Array, jax.Array], block: Block) -> tuple[jax.Array, jax.Array]:
            odds = _Odds.of(block, distances.ravel(), tuning)
            pull, variance = block.weights * odds.pull, block.weights * odds.information()
            return _added(sums[0], block, -pull, pull), _added(sums[1], block, variance, variance)

        nothing = jnp.zeros(distances.size, jnp.float32)
        pull, variance = (
            _mirrored(x, len(distances)) for x in self._summed(add, (nothing, nothing))
        )
        # One comparison at the edge has a variance of a quarter.
        return edge_scaled(
            pull * lax.rsqrt(variance + 0.25), jnp.sum(variance / (variance + 0.25), 1)
        )

    def training_part(self, withhold: jax.Array) -> "Logistic":
        return self._replace(withholds=withhold)

    def agreement(self, distances: jax.Array) -> jax.Array:
        def add(sums: jax.Array, block: Block) -> jax.Array:
            near, far = pick(distances.ravel(), block.near), pick(distances.ravel(), block.far)
            weights = jnp.where(block.withheld, block.weights, 0)
            return sums + jnp.stack([jnp.sum(weights * jnp.sign(far - near)), jnp.sum(weights)])

        lead, total = self._summed(add, jnp.zeros(2, jnp.float32))
        return (1 + lead / (total + TINY)) / 2

    def violations(self, distances: jax.Array) -> jax.Array:
        """For each pair, the rms change that its comparisons ask for; NaN if it has none."""

        def add(sums: tuple[jax.Array, jax.Array], block: Block) -> tuple[jax.Array, jax.Array]:
            near, far = pick(distances.ravel(), block.near), pick(distances.ravel(), block.far)
            squares, weights = block.weights * jnp.maximum(near - far, 0) ** 2, block.weights
            return _added(sums[0], block, squares, squares), _added(
                sums[1], block, weights, weights
            )

        nothing = jnp.zeros(distances.size, jnp.float32)
        squares, weights = (_mirrored(x, len(distances)) for x in self._summed(add, (nothing,) * 2))
        return jnp.where(weights > 0, jnp.sqrt(jnp.abs(squares) / (weights + TINY)), jnp.nan)

    def _summed(self, add: Callable[[Total, Block], Total], start: Total) -> Total:
        def add_block(k: jax.Array, total: Total) -> Total:
            block = Block(*(lax.dynamic_index_in_dim(x, k, keepdims=False) for x in self.blocks))
            hidden = self.withholds & block.withheld
            return add(total, block._replace(weights=jnp.where(hidden, 0, block.weights)))

        return repeat(self.used, add_block, start)


class _Terms(NamedTuple):
    tuning: Tuning
    charge: jax.Array  # for each unit of the sharpness's logarithm
    unit: jax.Array  # that logarithm's standard error
    moment: jax.Array  # the sum of information times distance
    stiffness: jax.Array  # and times its square


def _added(sums: jax.Array, block: Block, to_near: jax.Array, to_far: jax.Array) -> jax.Array:
    def in_place(sums: jax.Array, pairs: jax.Array, values: jax.Array) -> jax.Array:
        return sums.at[pairs].add(values, mode="promise_in_bounds", wrap_negative_indices=False)

    return by_platform(
        sums,
        jnp.concatenate([block.near, block.far]),
        jnp.concatenate([to_near, to_far]),
        cpu=in_place,
        accelerator=lambda sums, pairs, values: sums + totals(pairs, values, len(sums)),
    )


def _mirrored(upper: jax.Array, n: int) -> jax.Array:
    """The symmetric matrix of a flattened upper triangle."""
    # By itself a transpose runs in tiles; fused, it would stride through memory.
    return upper.reshape(n, n) + lax.optimization_barrier(upper.reshape(n, n).T)
