"""Min-plus kernels on plain float matrices: no checks, no gradients.

XLA fuses a few unrolled rank-1 updates into one vector loop, but only if their operands are
already in memory. Each loop below therefore carries the next step's operands in its state.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._loops import on_cpu, repeat
from jax_ordinal._vectors import lesser

# Columns of a tile. One step's operands for a tile then stay in the L1 cache.
_TILE_WIDTH = 128
_VECTOR_WIDTH = 16


def product(a: jax.Array, b: jax.Array, depth: jax.Array | None = None) -> jax.Array:
    """min over k of a[i, k] + b[k, j]. Terms from k = `depth` on may be left out."""
    (rows, inner), columns, unroll = a.shape, b.shape[1], _unroll()
    strips, width = _split(columns, 2 * _TILE_WIDTH)
    steps = max(1, -(-inner // unroll))
    left = _pad(a.T, steps * unroll, rows).reshape(steps, unroll, 1, rows)
    right = _pad(b, steps * unroll, strips * width).reshape(steps, unroll, strips, width)

    def step(k: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        return _relax(*state), _take(left, k + 1), _take(right, k + 1)

    start = jnp.full((strips, rows, width), jnp.inf, a.dtype), left[0], right[0]
    tiles = repeat(steps if depth is None else -(-depth // unroll), step, start)[0]
    return tiles.transpose(1, 0, 2).reshape(rows, strips * width)[:, :columns]


def closure(weights: jax.Array, *, symmetric: bool) -> jax.Array:
    """All-pairs shortest paths by blocked Floyd-Warshall; the diagonal of `weights` must be 0.

    With `symmetric`, only the tiles on and above the diagonal are stored and updated.
    """
    n, unroll = len(weights), _unroll()
    blocks, width = _split(n, _TILE_WIDTH)
    tiling = _tiling(blocks, symmetric)
    grid = _pad(weights, blocks * width, blocks * width).reshape(blocks, width, blocks, width)

    def operands(tiles: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The paths into and out of the pivots of `step`, for each tile."""
        first = step * unroll
        block, offset = jnp.minimum(first // width, blocks - 1), first % width
        across = lax.dynamic_slice_in_dim(tiles, offset, unroll, 1).transpose(1, 0, 2)
        down = lax.dynamic_slice_in_dim(tiles, offset, unroll, 2).transpose(2, 0, 1)
        in_row = _take(jnp.asarray(tiling.index), block)
        outward = across[:, in_row]
        if symmetric:
            mirrored = jnp.arange(blocks, dtype=block.dtype) < block
            outward = jnp.where(mirrored[:, None], down[:, in_row], outward)
        outward = _through_pivots(outward.reshape(unroll, -1), first).reshape(outward.shape)
        inward = outward if symmetric else down[:, _take(jnp.asarray(tiling.index.T), block)]
        return inward[:, tiling.rows], outward[:, tiling.columns]

    def step(k: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        tiles = _relax(*state)
        return tiles, *operands(tiles, k)

    # The first trip only loads operands, which saves compiling `operands` twice.
    nothing = jnp.full((unroll, len(tiling.rows), width), jnp.inf, weights.dtype)
    start = grid[tiling.rows, :, tiling.columns], nothing, nothing
    tiles = repeat(-(-n // unroll) + 1, step, start)[0]
    paths = tiles[tiling.index].transpose(0, 2, 1, 3).reshape(blocks * width, -1)[:n, :n]
    return jnp.where(jnp.tri(n, dtype=bool), paths.T, paths) if symmetric else paths


class _Tiling(NamedTuple):
    rows: np.ndarray  # the block row of each stored tile
    columns: np.ndarray
    index: np.ndarray  # the stored tile for each block, or for its mirror image


def _tiling(blocks: int, symmetric: bool) -> _Tiling:
    stored = np.ones((blocks, blocks), bool)
    rows, columns = np.nonzero(np.triu(stored) if symmetric else stored)
    index = np.empty((blocks, blocks), np.int32)
    index[columns, rows] = index[rows, columns] = np.arange(len(rows))
    return _Tiling(rows, columns, index)


def _through_pivots(panel: jax.Array, first: jax.Array) -> jax.Array:
    """Floyd-Warshall on the pivots' own rows, which start at row `first` of the matrix."""

    def step(k: jax.Array, panel: jax.Array) -> jax.Array:
        return lesser(panel, lax.dynamic_slice_in_dim(panel, first + k, 1, 1) + _take(panel, k))

    return repeat(len(panel), step, panel)


def _relax(tiles: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    """min(tiles[t, i, j], min over k of left[k, t, i] + right[k, t, j])."""
    terms = [left[k, :, :, None] + right[k, :, None, :] for k in range(len(left))]
    while len(terms) > 1:
        terms = [lesser(*pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
    return lesser(tiles, terms[0])


def _unroll() -> int:
    """Rank-1 updates a step: what fits a CPU's registers, or hides a GPU's memory traffic."""
    return 8 if on_cpu() else 32


def _split(length: int, widest: int) -> tuple[int, int]:
    """The count and the width of equal, vector-aligned blocks that cover `length`."""
    alignment = max(_VECTOR_WIDTH, _unroll())
    count = max(1, -(-length // widest))
    return count, max(1, -(-length // (count * alignment))) * alignment


def _pad(matrix: jax.Array, rows: int, columns: int) -> jax.Array:
    growth = (0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])
    return jnp.pad(matrix, growth, constant_values=jnp.inf)


def _take(stack: jax.Array, k: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(stack, k, keepdims=False, allow_negative_indices=False)
