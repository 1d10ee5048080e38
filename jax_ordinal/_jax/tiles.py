"""Cutting a square matrix into tiles that suit a processor's cache and vectors."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# One step's operands for a tile of this width stay in the L1 cache.
TILE_WIDTH = 128
VECTOR_WIDTH = 16

# The tiles, and the left and right operands of their next update.
TileState = tuple[jax.Array, jax.Array, jax.Array]


class Tiling(NamedTuple):
    """The tiles of an (n, n) matrix: all of them, or those on and above the diagonal."""

    n: int
    width: int
    symmetric: bool
    rows: np.ndarray  # the block row of each stored tile
    columns: np.ndarray
    stored: np.ndarray  # the tile of each block, or of its mirror image

    @classmethod
    def of(
        cls, n: int, symmetric: bool, widest: int = TILE_WIDTH, alignment: int = VECTOR_WIDTH
    ) -> "Tiling":
        blocks, width = split(n, widest, alignment)
        every = np.ones((blocks, blocks), bool)
        rows, columns = np.nonzero(np.triu(every) if symmetric else every)
        stored = np.empty((blocks, blocks), np.int32)
        stored[columns, rows] = stored[rows, columns] = np.arange(len(rows))
        return cls(n, width, symmetric, rows, columns, stored)

    def cut(self, matrix: jax.Array, fill: Any) -> jax.Array:
        """The tiles, of shape (count, width, width)."""
        blocks = len(self.stored)
        grid = padded(matrix, blocks * self.width, blocks * self.width, fill)
        return grid.reshape(blocks, self.width, blocks, self.width)[self.rows, :, self.columns]

    def join(self, tiles: jax.Array) -> jax.Array:
        """The inverse of `cut`."""
        grid = tiles[self.stored].transpose(0, 2, 1, 3)
        matrix = grid.reshape(len(grid) * self.width, -1)[: self.n, : self.n]
        return (
            jnp.where(jnp.tri(self.n, dtype=bool), matrix.T, matrix) if self.symmetric else matrix
        )


def split(length: int, widest: int, alignment: int) -> tuple[int, int]:
    """The count and the width of equal, aligned blocks that cover `length`."""
    count = max(1, -(-length // widest))
    return count, max(1, -(-length // (count * alignment))) * alignment


def padded(matrix: jax.Array, rows: int, columns: int, fill: Any) -> jax.Array:
    """`matrix` grown to the given shape."""
    growth = (0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])
    return jnp.pad(matrix, growth, constant_values=fill)
