"""Choosing among the models, and averaging those that the data cannot tell apart."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._jax.loops import varying_with, when, while_loop
from jax_ordinal._jax.platforms import jit_with_wide_vectors
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import TINY, mean_where
from jax_ordinal._methods.geometry.fit import Model, settled
from jax_ordinal._methods.geometry.likelihood import Likelihood
from jax_ordinal._methods.geometry.spectrum import Spectrum, outer_spectrum
from jax_ordinal._methods.geometry.trials import (
    Brief,
    Standing,
    Step,
    first_model,
    next_trial,
    repeats,
)


class Fitted(NamedTuple):
    """The outcome of the search, at the scale of its best model."""

    model: Model
    distances: jax.Array  # the best model's if it is decisive, else the average; zero diagonal
    holds: jax.Array
    decisive: jax.Array
    spread: jax.Array  # rms, among the averaged models
    instability: jax.Array  # rms, between the best model and its replicate
    agreement: jax.Array


class _Average(NamedTuple):
    """A running mean and variance of distances, weighted by exp(-cost)."""

    distances: jax.Array
    variance: jax.Array
    log_weight: jax.Array

    def including(self, distances: jax.Array, cost: jax.Array, pairs: jax.Array) -> "_Average":
        total = jnp.logaddexp(self.log_weight, -cost)
        share = jnp.exp(-cost - total)
        change = distances - self.distances
        variance = (1 - share) * (self.variance + share * mean_where(change**2, pairs))
        return _Average(self.distances + share * change, variance, total)


class _State(NamedTuple):
    standing: Standing
    average: _Average
    replicate: jax.Array  # its distances, or zeros
    excess: jax.Array  # of its score over the best
    going: jax.Array


@jit_with_wide_vectors
def searched(data: Likelihood, brief: Brief) -> Fitted:
    """Run the trials. One loop serves them all, so the fit is compiled once."""
    real = brief.real
    n, width = brief.spectral.points.shape
    pairs = real[:, None] & real & ~jnp.eye(n, dtype=bool)
    size = jnp.sum(real.astype(jnp.float32))

    def distances_of(model: Model) -> jax.Array:
        return jnp.where(pairs, model.at.distances(), 0)

    def run_trial(state: _State) -> _State:
        standing = state.standing
        step, trial = next_trial(data, brief, standing)
        is_replicate = step == int(Step.REPLICATE)

        def concluded(state: _State) -> _State:
            rival = standing.best.scores.score + trial.margin
            model = settled(
                data.training_part(is_replicate),
                real,
                trial.model,
                rival,
            )
            distances = distances_of(model)
            sound = jnp.isfinite(model.scores.score + jnp.sum(distances)) & ~is_replicate
            # Axes near the edge of the noise fit more of it than their parameters account for.
            added = jnp.sum(model.freedom - standing.best.freedom) / (data.count + 1)
            rival -= jnp.where(standing.holds(data), jnp.maximum(added, 0) / 4, 0)
            kept = sound & (model.scores.score < rival)

            def examined(_: Spectrum) -> Spectrum:
                return outer_spectrum(-data.unexplained(model.tuning, distances), width, 6)

            again = repeats(step, kept) & (standing.repeats < 3)
            after = Standing(
                chosen(kept, model, standing.best),
                when(kept, examined, standing.residuals),
                jnp.where(again, step, step + 1),
                jnp.where(again, standing.repeats + 1, 0),
            )
            # The scores are too rough for Akaike's own weights, which count every pair.
            cost = model.scores.score * jnp.minimum(size / 4, 20)
            average = state.average.including(
                distances / (mean_where(distances, pairs) + TINY), cost, pairs
            )
            replicate = jnp.where(is_replicate, distances, state.replicate)
            return _State(
                after,
                chosen(sound, average, state.average),
                replicate,
                model.scores.progress - standing.best.scores.progress,
                ~is_replicate,
            )

        return when(trial.wanted, concluded, state._replace(going=jnp.bool_(False)))

    nothing, zero = jnp.zeros((n, n), jnp.float32), jnp.int32(0)
    first = first_model(data, brief, brief.spectral)
    standing = Standing(first, Spectrum(first.strengths, first.at.points), zero, zero)
    start = _State(
        standing,
        _Average(nothing, jnp.float32(0), jnp.float32(-1e30)),
        nothing,
        jnp.float32(0),
        jnp.bool_(True),
    )
    with varying_with(data, brief):
        end = while_loop(lambda state: state.going, run_trial, start)
    standing, average, replicate, excess, _ = end

    best, decisive = standing.best, standing.decisive(data, real)
    distances = distances_of(best)
    unit, replicated = mean_where(distances, pairs), jnp.any(replicate != 0)
    agreement = data.agreement(jnp.where(replicated, replicate, distances))
    # A fit's own pairs flatter it by their leverage.
    leverage = jnp.minimum(jnp.sum(best.freedom) / (data.count + 1), 0.5)
    replicate *= jnp.sum(replicate * distances) / (jnp.sum(replicate**2) + TINY)
    change = jnp.sqrt(mean_where((replicate - distances) ** 2, pairs))
    # A replicate that has not converged strays in proportion to its residuals.
    change *= jnp.exp(-jnp.maximum(excess, 0))
    return Fitted(
        best,
        jnp.where(decisive, distances, average.distances * unit),
        standing.holds(data),
        decisive,
        jnp.sqrt(average.variance)
        * unit
        * jnp.where(decisive, jnp.minimum((30 / size) ** 4, 1), 1),
        jnp.where(replicated, jnp.nan_to_num(change, nan=1) / (1 - leverage), 0),
        jnp.where(replicated, agreement, 1 - (1 - agreement) / (1 - leverage)),
    )
