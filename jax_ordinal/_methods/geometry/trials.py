"""The models worth trying, in turn. Each starts afresh or from the best so far."""

from enum import IntEnum, auto
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import TINY
from jax_ordinal._methods.geometry.chart import mirrored, on_nearest_sphere
from jax_ordinal._methods.geometry.connectivity import Hinge
from jax_ordinal._methods.geometry.fit import Model, Shape
from jax_ordinal._methods.geometry.likelihood import Likelihood
from jax_ordinal._methods.geometry.space import Configuration, at_radii, bent, radii, translated
from jax_ordinal._methods.geometry.spectrum import Spectrum
from jax_ordinal._methods.geometry.start import Start

# Residuals have structure if an eigenvalue exceeds the edge of pure noise by this factor.
_STRUCTURE = 1.2
# More parameters must improve the score by this much, and fewer may worsen it by as much.
_MARGIN = 0.005


class Step(IntEnum):
    """The trials, in the order that they run."""

    LEAN = 0  # the dimension that the spectrum shows
    TRILATERATED = auto()  # the same from another start
    MIRRORED = auto()  # with a block flipped about the few items that it shares with the rest
    UNBENT = auto()  # the same, held flat: with few pairs an item, curvature can trap a fit
    OFFSETS = auto()
    RICH = auto()  # every axis, flat, with offsets; the priors shrink what is not needed
    CURVED = auto()
    WIDER = auto()  # new axes from the residuals
    ROUNDER = auto()  # a sphere of one dimension fewer
    NARROWER = auto()  # without the axes past a gap in their strengths
    NO_OFFSETS = auto()
    FLAT = auto()
    REPLICATE = auto()  # the best model again, from a distorted start and on part of the data


class Brief(NamedTuple):
    """What is known before the search."""

    real: jax.Array
    allowed: Shape  # its `axes` are the most
    spectral: Start
    trilaterated: Start
    sparse: jax.Array  # whether so many pairs are missing that the start matters
    exact_link: jax.Array  # whether straight triples have fixed the distances already
    hinge: Hinge


class Standing(NamedTuple):
    """Where the search has got to."""

    best: Model
    residuals: Spectrum  # of the best model
    step: jax.Array  # the first trial that may still run
    repeats: jax.Array

    def holds(self, data: Likelihood) -> jax.Array:
        """Whether the best model leaves no structure in the residuals.

        The residuals of an exact fit are the ranks' own wander, which is not quite white.
        """
        exact = self.best.scores.noise * data.count < 4
        return jnp.max(jnp.abs(self.residuals.values)) < jnp.where(exact, 2, 1) * _STRUCTURE

    def decisive(self, data: Likelihood, real: jax.Array) -> jax.Array:
        """Whether it holds, with so little noise or so many pairs that a fault would have shown."""
        degree = jnp.sum(data.degree()) / jnp.sum(real.astype(jnp.float32))
        return self.holds(data) & (
            self.best.scores.noise < 0.25 * lax.rsqrt(data.count + 1) + 1e-5 * degree**2
        )


class Trial(NamedTuple):
    """A model to fit. It is kept if its score is below the best one's plus `margin`."""

    wanted: jax.Array
    model: Model
    margin: jax.Array


def next_trial(data: Likelihood, brief: Brief, standing: Standing) -> tuple[jax.Array, Trial]:
    """The next step that is wanted, and its trial."""
    trials = _trials(data, brief, standing)
    listed = [Trial(jnp.bool_(w), m, jnp.float32(x)) for w, m, x in map(trials.get, Step)]  # type: ignore[misc]
    wanted = jnp.stack([trial.wanted for trial in listed])
    wanted &= lax.iota(jnp.int32, len(listed)) >= standing.step
    step = lax.argmax(wanted, 0, jnp.int32)
    trial = jax.tree.map(
        lambda *x: x[0] if all(y is x[0] for y in x) else jnp.stack(x)[step], *listed
    )
    return step, trial._replace(wanted=jnp.any(wanted))


def repeats(step: jax.Array, kept: jax.Array) -> jax.Array:
    """Whether a trial is worth running again."""
    return (kept & (step == int(Step.WIDER))) | (step == int(Step.NARROWER))


def first_model(data: Likelihood, brief: Brief, start: Start) -> Model:
    """An unfitted model on the start's own axes, as flat as it may be."""
    allowed = brief.allowed
    curvature = jnp.clip(jnp.float32(0), allowed.least_curvature, allowed.most_curvature)
    at = Configuration(start.points, jnp.zeros_like(start.points[:, 0]), curvature)
    axes = jnp.clip(start.axes, allowed.fewest_axes, allowed.axes)
    return Model.unfitted(data, at, allowed._replace(axes=axes, offsets=jnp.bool_(False)))


def _trials(data: Likelihood, brief: Brief, standing: Standing) -> dict[Step, tuple]:
    best, allowed, real = standing.best, brief.allowed, brief.real
    at, shape, holds = best.at, best.shape, standing.holds(data)
    unsure = ~standing.decisive(data, real)
    size = jnp.sum(real.astype(jnp.float32))
    lean = first_model(data, brief, brief.spectral)

    def changed(model: Model = best, /, **changes: jax.Array) -> Model:
        return model._replace(shape=model.shape._replace(**changes))

    def afresh(at: Configuration) -> Model:
        return lean._replace(at=at, shape=shape)

    flat = {"least_curvature": lean.at.curvature, "most_curvature": lean.at.curvature}
    may_be_flat = lean.at.curvature == 0
    curved = {"least_curvature": allowed.least_curvature, "most_curvature": allowed.most_curvature}
    rich = changed(
        lean, axes=allowed.axes, offsets=allowed.offsets, **chosen(may_be_flat, flat, curved)
    )

    # With the dimension given, a sphere needs one more axis than the lean start has.
    given = allowed.fewest_axes == allowed.axes
    room = jnp.where(given, allowed.axes + 1, shape.axes)
    roomy = jnp.where(lax.iota(jnp.int32, len(best.strengths)) < room, lean.at.points, 0)
    # A model that has bent until the items lie on its equator hides their sphere.
    source = chosen(
        given | (at.curvature > 2), Configuration(roomy, 0 * at.offsets, jnp.float32(0)), at
    )
    sphere, straying = on_nearest_sphere(source, real)
    rounder = lean._replace(
        at=sphere,
        shape=shape._replace(axes=jnp.maximum(shape.axes - 1, allowed.fewest_axes), **curved),
    )
    may_round = (sphere.curvature < allowed.most_curvature) & (straying < 0.3)

    places = lax.iota(jnp.int32, len(best.strengths) - 1) + 1
    gaps = (
        (best.strengths[:-1] > 4 * best.strengths[1:])
        & (places < shape.axes)
        & (places >= allowed.fewest_axes)
    )
    gap = gaps & (jnp.cumsum(gaps, dtype=jnp.int32) == standing.repeats + 1)

    # Against a link that is exact already, only a model that becomes exact is of any use.
    leap = jnp.where(brief.exact_link, 1, 10 * _MARGIN)
    rising, falling = standing.residuals.values[0], -standing.residuals.values[-1]
    lacks_axes = (rising > _STRUCTURE) & (~brief.exact_link | (rising > 1.5 * falling))
    lacks_axes |= brief.sparse & unsure & ~brief.exact_link  # few pairs hide what is missing
    complete = data.degree().sum() == size * (size - 1)
    extent = radii(at)
    # With many items, all pairs and no long tail, the items' own stiffness tells the error.
    plain = (
        complete
        & (size > 40)
        & (shape.axes > 1)
        & (jnp.max(extent) < 4)
        & ~shape.offsets
        & ~best.scores.coarse()
    )
    return {
        Step.LEAN: (True, lean, jnp.inf),
        Step.TRILATERATED: (brief.sparse, first_model(data, brief, brief.trilaterated), 0),
        Step.MIRRORED: (
            brief.hinge.is_within(shape.axes + 2),
            afresh(mirrored(at, brief.hinge, shape.axes)),
            0,
        ),
        Step.UNBENT: (
            ((brief.sparse & unsure) | data.local) & may_be_flat & allowed.bends(),
            changed(lean, **flat),
            0,
        ),
        Step.RICH: (unsure & ~brief.exact_link, rich, -_MARGIN),
        Step.CURVED: (unsure & allowed.bends() & ~shape.bends(), changed(**curved), -4 * _MARGIN),
        Step.OFFSETS: (
            ~holds & allowed.offsets & ~shape.offsets & ~brief.exact_link,
            changed(offsets=allowed.offsets),
            -0.5,  # with less gain than this, the rich model does better
        ),
        Step.WIDER: (
            lacks_axes & (shape.axes < allowed.axes),
            _widened(standing, allowed, size),
            -leap,
        ),
        Step.ROUNDER: (
            may_round & (given | (holds & (shape.axes > 1))),
            rounder,
            _MARGIN,
        ),
        Step.NARROWER: (
            (holds | ((best.scores.noise < 0.002) & ~brief.exact_link)) & jnp.any(gap),
            changed(axes=lax.argmax(gap, 0, jnp.int32) + 1),
            _MARGIN,
        ),
        Step.NO_OFFSETS: (holds & shape.offsets, changed(offsets=jnp.bool_(False)), _MARGIN),
        Step.FLAT: (
            may_be_flat & shape.bends() & (jnp.abs(at.curvature) < 1),
            changed(chosen(best.scores.coarse(), afresh(at), best), **flat)._replace(
                at=bent(at, lean.at.curvature)
            ),
            # Curvature must be significant, and large enough to matter beside the other errors.
            (6 + size / 8) / (data.count + 1)
            + 2 * best.drift
            + jnp.where(best.scores.coarse(), 30 * _MARGIN, 0),
        ),
        Step.REPLICATE: (
            ~plain | (unsure & ~brief.exact_link),
            afresh(at_radii(at, extent * (0.6 + 0.4 * extent / (jnp.max(extent) + TINY)))),
            jnp.inf,
        ),
    }


def _widened(standing: Standing, allowed: Shape, size: jax.Array) -> Model:
    """The best model with an axis for each of the strongest components of its residuals."""
    best, (values, vectors) = standing.best, standing.residuals
    strong = jnp.sum(values > jnp.maximum(0.8, 0.4 * values[0]), dtype=jnp.int32)
    axes = jnp.minimum(best.shape.axes + strong, allowed.axes)
    index = lax.iota(jnp.int32, len(values))
    seeds = jnp.roll(
        vectors * jnp.sqrt(size * jnp.maximum(values, 0) / best.edge), best.shape.axes, 1
    )
    seeds = jnp.where((index >= best.shape.axes) & (index < axes), jnp.clip(seeds, -0.5, 0.5), 0)
    at = best.at
    points = translated(at.points, seeds * lax.rsqrt(1 + jnp.abs(at.curvature)), at.curvature)
    return best._replace(at=at._replace(points=points), shape=best.shape._replace(axes=axes))
