"""Placing new items among fixed ones, each by itself."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.platforms import jit_with_wide_vectors
from jax_ordinal._jax.vectors import ROUND_OFF, TINY, matmul, mean_where
from jax_ordinal._methods.geometry.space import Arcs, Configuration, Lift, lowered, translated


@partial(jit_with_wide_vectors, static_argnames="steps")
def placed(
    anchors: Configuration, lengths: jax.Array, weights: jax.Array, at_least: jax.Array, steps: int
) -> Configuration:
    """The items at the given distances from the anchors, by robust Gauss-Newton steps.

    Args:
        anchors: The fixed items. If any has an offset, the new ones get one too.
        lengths: Shape (new items, anchors), finite.
        weights: Their relative precisions; zero for a missing one.
        at_least: Which lengths are only lower bounds.
        steps: How many steps follow the linear guess.
    """
    lift, curvature = Lift.of(anchors.points, anchors.curvature), anchors.curvature
    has_offsets = jnp.any(anchors.offsets != 0).astype(jnp.float32)

    def step(_: jax.Array, at: Configuration) -> Configuration:
        arcs = Arcs.between(at, anchors)
        residuals = lengths - arcs.length - at.offsets[:, None] - anchors.offsets
        squares = jnp.where(at_least & (residuals < 0), 0, weights) * residuals**2
        typical = jnp.exp(mean_where(jnp.log(squares + TINY), squares > 0, 1))[:, None]
        # Student's weights. The geometric mean of normal squares is 0.28 of their variance.
        robust = jnp.where(squares > 0, weights, jnp.where(at_least, 0, weights)) / (
            1 + squares / (18 * typical)
        )
        own = lift.factor - curvature / 4 * arcs.chord**2
        away = (own[..., None] * at.points[:, None] - lift.across) / (
            arcs.sine()[..., None] + ROUND_OFF
        )
        design = jnp.concatenate([away, jnp.full_like(away[..., :1], has_offsets)], axis=-1)
        moves = jax.vmap(_least_squares)(design, robust, residuals)
        moves /= jnp.maximum(
            jnp.linalg.norm(moves, axis=1, keepdims=True) * (1 + jnp.sqrt(jnp.abs(curvature))), 1
        )
        return Configuration(
            translated(at.points, moves[:, :-1], curvature), at.offsets + moves[:, -1], curvature
        )

    # A squared chord is linear in the new item's lift.
    half_arcs = jnp.maximum(lengths - anchors.offsets, 0) / 2
    angle = half_arcs * jnp.sqrt(jnp.abs(curvature)) + ROUND_OFF
    chords = 2 * half_arcs * jnp.where(curvature > 0, jnp.sin(angle), jnp.sinh(angle)) / angle
    design = jnp.column_stack([-2 * lift.across, 2 * lift.factor - curvature * lift.height])
    exact = jnp.where(at_least, weights * 1e-6, weights)
    guess = jax.vmap(partial(_least_squares, design))(exact, chords**2 - 2 * lift.height)
    across, height = guess[:, :-1], guess[:, -1]
    # Only a sphere needs the height, to tell its halves apart.
    height = jnp.where(
        curvature > 0,
        height,
        2
        * jnp.sum(across**2, axis=1)
        / (2 + 2 * jnp.sqrt(1 + jnp.abs(curvature) * jnp.sum(across**2, axis=1))),
    )
    start = Configuration(lowered(across, height, curvature), jnp.zeros_like(height), curvature)
    return repeat(steps, step, start)


def _least_squares(design: jax.Array, weights: jax.Array, values: jax.Array) -> jax.Array:
    """With a faint ridge, for the axes that are not in use."""
    gram = matmul(design.T * weights, design)
    gram += jnp.diag(1e-5 * jnp.diagonal(gram) + 1e-9 * jnp.trace(gram) + TINY)
    return cho_solve((lax.linalg.cholesky(gram), True), matmul(weights * values, design))
