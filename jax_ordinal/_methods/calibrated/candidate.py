"""One route's answer."""

from typing import NamedTuple

import jax

from jax_ordinal._jax.vectors import TINY, mean_where


class Candidate(NamedTuple):
    """Distances for all pairs, scaled so that the observed ones reach about 1."""

    distances: jax.Array
    error: jax.Array
    is_model: jax.Array  # whether they are the fitted geometry's own


def best_scale(distances: jax.Array, target: jax.Array, pairs: jax.Array) -> jax.Array:
    """The factor that brings `distances` nearest to `target` on some pairs."""
    return mean_where(distances * target, pairs) / (mean_where(distances**2, pairs) + TINY)
