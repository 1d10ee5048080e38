"""Min-plus kernels on plain float matrices: no checks, no gradients.

XLA fuses a few unrolled rank-1 updates into one vector loop, but only if their operands are
already in memory. Each loop below therefore carries the next step's operands in its state.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.tiles import TILE_WIDTH, TileState, Tiling, padded, split, unrolled
from jax_ordinal._jax.vectors import lesser


def product(a: jax.Array, b: jax.Array, *, symmetric: bool = False) -> jax.Array:
    """min over k of a[i, k] + b[k, j]. If that is `symmetric`, only half of it is computed."""
    (rows, inner), columns, unroll = a.shape, b.shape[1], unrolled()
    steps = max(1, -(-inner // unroll))

    def panels(matrix: jax.Array, blocks: int, width: int) -> jax.Array:
        return padded(matrix, steps * unroll, blocks * width, jnp.inf).reshape(
            steps, unroll, blocks, width
        )

    if symmetric:
        tiling = Tiling.of(rows, symmetric)
        left, right = (panels(x, len(tiling.stored), tiling.width) for x in (a.T, b))
    else:
        left, right = panels(a.T, 1, rows), panels(b, *split(columns, 2 * TILE_WIDTH))

    def operands(k: jax.Array | int) -> tuple[jax.Array, jax.Array]:
        one, other = _take(left, k), _take(right, k)
        return (one[:, tiling.rows], other[:, tiling.columns]) if symmetric else (one, other)

    def step(k: jax.Array, state: TileState) -> TileState:
        return _relax(*state), *operands(k + 1)

    one, other = operands(0)
    nothing = jnp.full((other.shape[1], one.shape[2], other.shape[2]), jnp.inf, a.dtype)
    tiles = repeat(steps, step, (nothing, one, other))[0]
    if symmetric:
        return tiling.join(tiles)
    return tiles.transpose(1, 0, 2).reshape(rows, len(tiles) * tiles.shape[2])[:, :columns]


def closure(weights: jax.Array, *, symmetric: bool) -> jax.Array:
    """All-pairs shortest paths by blocked Floyd-Warshall; the diagonal of `weights` must be 0.

    With `symmetric`, only the tiles on and above the diagonal are stored and updated.
    """
    n, unroll = len(weights), unrolled()
    tiling = Tiling.of(n, symmetric)
    blocks, width = len(tiling.stored), tiling.width

    def operands(tiles: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The paths into and out of the pivots of `step`, for each tile."""
        first = step * unroll
        block, offset = jnp.minimum(first // width, blocks - 1), first % width
        across = lax.dynamic_slice_in_dim(tiles, offset, unroll, 1).transpose(1, 0, 2)
        down = lax.dynamic_slice_in_dim(tiles, offset, unroll, 2).transpose(2, 0, 1)
        in_row = _take(jnp.asarray(tiling.stored), block)
        outward = across[:, in_row]
        if symmetric:
            mirrored = jnp.arange(blocks, dtype=block.dtype) < block
            outward = jnp.where(mirrored[:, None], down[:, in_row], outward)
        outward = _through_pivots(outward.reshape(unroll, -1), first).reshape(outward.shape)
        inward = outward if symmetric else down[:, _take(jnp.asarray(tiling.stored.T), block)]
        return inward[:, tiling.rows], outward[:, tiling.columns]

    def step(k: jax.Array, state: TileState) -> TileState:
        tiles = _relax(*state)
        return tiles, *operands(tiles, k)

    # The first trip only loads operands, which saves compiling `operands` twice.
    nothing = jnp.full((unroll, len(tiling.rows), width), jnp.inf, weights.dtype)
    start = tiling.cut(weights, jnp.inf), nothing, nothing
    return tiling.join(repeat(-(-n // unroll) + 1, step, start)[0])


def _through_pivots(panel: jax.Array, first: jax.Array) -> jax.Array:
    """Floyd-Warshall on the pivots' own rows, which start at row `first` of the matrix."""

    def step(k: jax.Array, panel: jax.Array) -> jax.Array:
        return lesser(panel, lax.dynamic_slice_in_dim(panel, first + k, 1, 1) + _take(panel, k))

    return repeat(len(panel), step, panel)


def _relax(tiles: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    """min(tiles[t, i, j], min over k of left[k, t, i] + right[k, t, j])."""
    terms = [left[k, :, :, None] + right[k, :, None, :] for k in range(len(left))]
    # Taken last, the old value would make the store a masked one, which is slow on many CPUs.
    terms[0] = lesser(tiles, terms[0])
    while len(terms) > 1:
        terms = [lesser(*pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


def _take(stack: jax.Array, k: jax.Array | int) -> jax.Array:
    return lax.dynamic_index_in_dim(stack, k, keepdims=False, allow_negative_indices=False)
