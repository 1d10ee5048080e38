"""Fitting one model. Each round retunes the likelihood and the priors, then moves the items."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import when, while_loop
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import mean_where
from jax_ordinal._methods.geometry.chart import on_nearest_sphere, on_principal_axes
from jax_ordinal._methods.geometry.descent import minimised
from jax_ordinal._methods.geometry.likelihood import Likelihood, Scores, Weighing
from jax_ordinal._methods.geometry.space import (
    Arcs,
    Configuration,
    Lift,
    bent,
    deepened,
    pull_back,
    squared_chords,
    translated,
)
from jax_ordinal._methods.geometry.stiffness import (
    Prior,
    Stiffness,
    Whitening,
    axis_precision,
    centred,
    offset_hold,
    offset_precision,
)

_MOST_ROUNDS, _STEPS_A_ROUND = 15, 40
# A round that improves the score by less than this is the last.
_LEAST_GAIN = 0.01


class Shape(NamedTuple):
    """Which parameters a model has."""

    axes: jax.Array
    fewest_axes: jax.Array
    offsets: jax.Array
    least_curvature: jax.Array
    most_curvature: jax.Array

    def bends(self) -> jax.Array:
        """Whether the curvature is a parameter."""
        return self.least_curvature < self.most_curvature


class Model(NamedTuple):
    """A configuration of mean distance near 1, and what the last round learnt about it."""

    at: Configuration
    shape: Shape
    tuning: Any
    scores: Scores
    drift: jax.Array  # the last change of the score
    freedom: jax.Array  # each item's effective number of parameters
    variance: jax.Array  # what each item's position adds to the variance of its distances
    offset_precision: jax.Array
    edge: jax.Array  # the inverse of the variance that noise alone could give an axis
    strengths: jax.Array  # each axis's variance over that

    @classmethod
    def unfitted(cls, data: Likelihood, at: Configuration, shape: Shape) -> "Model":
        zero, bad = jnp.float32(0), jnp.float32(1e3)
        each_item, each_axis = jnp.zeros_like(at.offsets), jnp.zeros_like(at.points[0])
        scores = Scores(bad, bad, bad)
        return cls(
            at, shape, data.untuned(), scores, zero, each_item, each_item, zero, bad, each_axis
        )


def settled(data: Likelihood, real: jax.Array, model: Model, rival: jax.Array) -> Model:
    """Run rounds until the score stops falling, or falls too slowly ever to reach `rival`."""

    def round_(state: tuple[Model, jax.Array, jax.Array]) -> tuple[Model, jax.Array, jax.Array]:
        last, rounds, _ = state
        model, weighing, prior, stiffness = _assessed(data, real, last)
        gain = last.scores.progress - model.scores.progress
        slow = gain < jnp.maximum(_LEAST_GAIN, (model.scores.score - rival - 0.25) / 4)
        going = ~(slow & (rounds >= 2)) & (rounds < _MOST_ROUNDS)

        def advanced(model: Model) -> Model:
            at = _descended(data, real, model, weighing, prior, stiffness)
            return _on_fewer_axes(data, real, model._replace(at=at), weighing)

        moved = when(going, advanced, model)
        # A step onto a sphere changes the link, so the score needs another round to recover.
        rounds = jnp.where(
            moved.shape.axes < model.shape.axes, jnp.minimum(rounds + 1, 1), rounds + 1
        )
        return moved, rounds, going

    return while_loop(lambda state: state[2], round_, (model, jnp.int32(0), jnp.bool_(True)))[0]


def _assessed(
    data: Likelihood, real: jax.Array, model: Model
) -> tuple[Model, Weighing, Prior, Stiffness]:
    """Bring the items to the standard chart and scale, and retune everything else to them."""
    at = on_principal_axes(model.at, real)
    at = at._replace(
        points=jnp.where(_live(model), at.points, 0),
        offsets=jnp.where(model.shape.offsets, centred(at.offsets, real), 0),
    )
    arcs = Arcs.between(at, at)
    # The mean root resists both duplicates and far outliers.
    unit = mean_where(jnp.sqrt(arcs.length), real[:, None] & real) ** 2
    factor = jnp.where(unit > 0, 1 / unit, 1)
    at, arcs = at.scaled(factor), Arcs(arcs.chord * factor, arcs.cosine, arcs.length * factor)
    tuning, scores, weighing = data.retune(
        at.delayed(arcs), model.freedom, model.variance, model.tuning
    )

    stiffness = Stiffness.of(at, arcs, weighing.information)
    variances = mean_where(
        Lift.of(at.points, at.curvature).across ** 2, real[:, None] & _live(model), 0
    )
    axes = axis_precision(stiffness, variances)
    hold = offset_hold(stiffness, axes)
    prior = Prior(axes, offset_precision(at.offsets, hold, model.offset_precision, real))
    # Stein's count for a shrunk eigenvalue, and the usual one for a ridge.
    freedom = jnp.sum(stiffness.along / (stiffness.along + axes / 2), axis=1)
    freedom += jnp.where(model.shape.offsets, hold / (hold + prior.offsets), 0)
    edge = jnp.sqrt(mean_where(stiffness.new_axis[:, 0], real))
    model = model._replace(
        at=at,
        tuning=tuning,
        scores=scores,
        drift=jnp.abs(scores.score - model.scores.score),
        freedom=freedom,
        variance=freedom / stiffness.total[:, 0],
        offset_precision=prior.offsets,
        edge=edge,
        strengths=variances * edge,
    )
    return model, weighing, prior, stiffness


def _descended(
    data: Likelihood,
    real: jax.Array,
    model: Model,
    weighing: Weighing,
    prior: Prior,
    stiffness: Stiffness,
) -> Configuration:
    """Move the items, the offsets, the curvature and the likelihood's extras together."""
    at, shape = model.at, model.shape
    n, width = at.points.shape
    whitened = Whitening.of(
        stiffness, prior, real[:, None] & jnp.append(_live(model), shape.offsets)
    )
    # Once the items have followed, a unit of curvature changes a distance by about 0.006.
    # On a closed loop it only sets the scale.
    is_loop = (shape.axes == 1) & (at.curvature > 1.5)
    bending = jnp.where(shape.bends() & ~is_loop, lax.rsqrt(2e-5 * jnp.sum(stiffness.total) + 1), 0)

    depth = jnp.where(at.curvature < -4, 0.2, 0)

    def unpacked(vector: jax.Array) -> tuple[Configuration, jax.Array, jax.Array]:
        moves, extra, bend = jnp.split(vector, [n * (width + 1), len(vector) - 2])
        moves = whitened(moves.reshape(n, width + 1))
        curvature = jnp.clip(
            at.curvature + bending * bend[0], shape.least_curvature, shape.most_curvature
        )
        points = translated(bent(at, curvature).points, moves[:, :-1], curvature)
        # A slice would be fused into the passes over all pairs, and stop them from vectorising.
        delays = jnp.sum(jnp.where(lax.iota(jnp.int32, width + 1) == width, moves, 0), axis=1)
        # A common delay would let the items shrink, which pleases the prior and means nothing.
        delays = jnp.where(real, delays - mean_where(delays, real), 0)
        moved = Configuration(points, at.offsets + delays, curvature)
        unbent = Configuration(
            translated(at.points, moves[:, :-1], at.curvature), moved.offsets, at.curvature
        )
        penalty = prior.penalty(chosen(jnp.bool_(data.shrinks_curvature), moved, unbent))
        return deepened(moved, depth * bending * bend[1]), extra, penalty

    def loss(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
        (moved, extra, penalty), repacked = jax.vjp(unpacked, vector)
        arcs = Arcs.between(moved, moved)
        value, pull, on_extra = data.misfit(weighing, moved.delayed(arcs), extra)
        gradients = pull_back(moved, arcs, pull), on_extra, jnp.ones_like(penalty)
        return value + penalty, repacked(gradients)[0]

    tolerance = 0.003 * jnp.sum(real.astype(jnp.float32)) / jnp.float32(data.patience) ** 4
    steps = jnp.int32(_STEPS_A_ROUND * data.patience)
    vector = minimised(loss, n * (width + 1) + data.extras + 2, steps, tolerance)
    return unpacked(vector)[0]


def _on_fewer_axes(data: Likelihood, real: jax.Array, model: Model, weighing: Weighing) -> Model:
    """Drop the axes that the prior has shrunk away, and step onto a sphere that holds the items."""
    at, shape = model.at, model.shape
    sphere = on_nearest_sphere(at, real)[0]
    squares = squared_chords(at, at)
    slopes = jnp.maximum(squares * (4 - at.curvature * squares), 0) + 1e-3
    cost = (
        jnp.sum(weighing.information * (squared_chords(sphere, sphere) - squares) ** 2 / slopes) / 2
    )
    # Noise alone would cost one for each item. Early on, much of the residual is not yet noise.
    allowed = 3 * jnp.sum(real.astype(jnp.float32)) + data.count / 10
    fits = (cost < allowed) & (sphere.curvature < shape.most_curvature)
    fits &= ~shape.offsets & (shape.axes > shape.fewest_axes)
    alive = jnp.sum(model.strengths > 0.05, dtype=jnp.int32)
    axes = jnp.clip(alive, shape.fewest_axes, shape.axes - fits.astype(jnp.int32))
    return model._replace(at=chosen(fits, sphere, at), shape=shape._replace(axes=axes))


def _live(model: Model) -> jax.Array:
    return lax.iota(jnp.int32, len(model.strengths)) < model.shape.axes
