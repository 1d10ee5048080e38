"""Straight triples as linear equations in the link's levels, and their least-squares solution."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve

from jax_ordinal._calibrated.link import position
from jax_ordinal._vectors import ROUND_OFF, TINY, pick, totals

# Keeps the float32 factorisation positive.
_DAMPING = 1e-5


class Equations(NamedTuple):
    """Each triple's slack as a sum of six weighted levels: two knots for each side."""

    knots: jax.Array  # shape (6, 2, pairs)
    coefficients: jax.Array

    @classmethod
    def of(cls, knots: jax.Array, cells: jax.Array, triples: jax.Array) -> "Equations":
        cell = pick(cells, triples)
        along = position(knots, cell, triples)
        signs = np.array([1, 1, -1], np.float32)[:, None, None]
        at_start = jnp.where(cell > 0, signs * (1 - along), 0)  # knot 0 stays at distance zero
        return cls(jnp.concatenate([cell, cell + 1]), jnp.concatenate([at_start, signs * along]))

    def slack(self, levels: jax.Array) -> jax.Array:
        """short + middle - long, for each triple."""
        terms = self.coefficients * pick(levels, self.knots)
        return sum(terms[1:], terms[0])


class Problem(NamedTuple):
    """Minimise the weighted squared slack, plus `stiffness` times each rise's squared change."""

    equations: Equations
    slack: jax.Array
    weights: jax.Array
    stiffness: jax.Array


def correction(count: int, pairs: int, problem: Problem) -> jax.Array:
    """The best change to the first `count` levels, from the triples of the first `pairs`.

    It holds the mean shortest side fixed. Holding the diameter or the mean distance would let one
    far item soak up the scale while every other distance collapses to zero.
    """
    knots, coefficients = (x[:, :, :pairs] for x in problem.equations)
    weighted = coefficients * problem.weights[:, :pairs]
    # The factorisation averages the two triangles, so half of the products suffice, doubled.
    row, column = np.tril_indices(len(knots))
    twice = np.where(row == column, 1, 2).astype(np.float32)[:, None, None]
    products = twice * weighted[row] * coefficients[column]
    gram = totals(knots[row] * count + knots[column], products, count**2).reshape(count, count)
    gradient = totals(knots, weighted * problem.slack[:, :pairs], count)
    held = totals(knots[::3], coefficients[::3], count)

    stiffness = jnp.pad(problem.stiffness[: count - 1], 1)
    index = lax.iota(jnp.int32, count)
    diagonal = (stiffness[1:] + stiffness[:-1] + jnp.diagonal(gram)) * (1 + _DAMPING) + ROUND_OFF
    gram -= jnp.where((index[:, None] == index + 1) & (index > 0), 2 * stiffness[1:], 0)
    factor = lax.linalg.cholesky(jnp.where(index[:, None] == index, diagonal, gram))
    free, pull = cho_solve((factor, True), jnp.stack([gradient, held], axis=1)).T
    change = pull * jnp.sum(held * free) / (jnp.sum(held * pull) + TINY) - free
    return jnp.pad(change, (0, len(problem.stiffness) + 1 - count))
