"""Piecewise-linear functions on even knots of [0, 1], and their regression."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, mean_where, pick, totals
from jax_ordinal._methods.link.link import monotone

# Ties each level to the next with this share of one observation's weight, across empty cells.
_SPRING = 0.01


class Cells(NamedTuple):
    """Where some places fall among the knots."""

    cell: jax.Array
    along: jax.Array  # from 0 to 1, or beyond in the outer cells

    @classmethod
    def of(cls, places: jax.Array, count: jax.Array) -> "Cells":
        cell = jnp.floor(places * count)
        cell = jnp.where(cell > 0, jnp.where(cell < count, cell, count - 1), 0)  # also for NaN
        return cls(cell.astype(jnp.int32), places * count - cell)

    def rise(self, levels: jax.Array) -> jax.Array:
        """The change of level across each place's cell."""
        return pick(levels[1:] - levels[:-1], self.cell)

    def read(self, levels: jax.Array) -> jax.Array:
        """The function's value at each place."""
        return pick(levels, self.cell) + self.rise(levels) * self.along

    def spread(self, values: jax.Array, length: int) -> jax.Array:
        """The transpose of `read`."""
        whole, upper = (totals(self.cell, x, length) for x in (values, values * self.along))
        return whole - upper + jnp.roll(upper, 1)


def monotone_regression(
    cells: Cells, count: jax.Array, values: jax.Array, weights: jax.Array, length: int
) -> jax.Array:
    """The non-decreasing levels, from 0 to 1, that best fit `values`. `count` cells are in use."""
    weights /= mean_where(weights, weights > 0) + TINY
    knots = lax.iota(jnp.float32, length)
    springs = jnp.where(knots < count, jnp.float32(_SPRING), 0)
    above = totals(cells.cell, weights * cells.along * (1 - cells.along), length) - springs
    below = jnp.roll(above, 1)
    diagonal = jnp.where(knots <= count, cells.spread(weights, length) - above - below + 1e-9, 1)

    def refined(_: jax.Array, levels: jax.Array) -> jax.Array:
        tension = springs * (jnp.roll(levels, -1) - levels)
        force = cells.spread(weights * (values - cells.read(levels)), length)
        force += tension - jnp.roll(tension, 1)
        return levels + lax.linalg.tridiagonal_solve(below, diagonal, above, force[:, None])[:, 0]

    # The second pass wins back the digits that float32 sums lose.
    levels = repeat(2, refined, jnp.zeros(length, jnp.float32))
    levels = jnp.where(knots <= count, levels, levels[count.astype(jnp.int32)])
    return monotone(jnp.clip(levels, 0, 1))
