"""The inner steps of the min-plus kernels, in the shapes that suit a CPU and an accelerator.

A step takes tiles of shape (count, rows, columns), and a panel of operands for each side: `left`
of shape (depth, count, rows) and `right` of shape (depth, count, columns). `left` may have a
count of 1.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.tiles import TILE_WIDTH, VECTOR_WIDTH
from jax_ordinal._jax.vectors import lesser

# Rank-1 updates whose operands fit a CPU's registers.
_CPU_DEPTH = 8
# Rows and columns of the results that a GPU thread keeps in registers. More gain nothing on an
# H100, and past 40 XLA does not fuse the sums, which then take cubic memory.
_A_THREAD = 4, 3
# Rows and columns of the 128 threads that share a cache.
_THREADS = 16, 8
# The successive k that a GPU thread loads at once.
_RUN = 4
# XLA gives each thread a whole loop over k, as it should here, if the reduced axes lie apart.
_K_AXES = 0, 3
# With fewer items, results kept in registers would leave most of a GPU idle.
_LARGE = 1024
# (most items, depth). Deeper panels pass over the matrix less often, but are slower to close.
_DEPTHS = (_LARGE - 1, 64), (4096, 256), (np.inf, 512)

_NO_INDEX = np.iinfo(np.int32).max


class Form(NamedTuple):
    """How a platform cuts up a kernel's work."""

    depth: int  # the pivots of one step
    alignment: int  # of a tile's width
    widest: int  # of a square tile
    strip: int  # the widest run of columns in a product's step
    prefetch: bool  # whether a step fuses into one loop only if its operands are in memory
    # min(tiles, min over k of left[k] + right[k])
    relax: Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
    # min(tiles, offset + the first k for which left[k] + right[k] is at most `least`)
    first_attaining: Callable[[jax.Array, jax.Array, jax.Array, jax.Array, jax.Array], jax.Array]
    # Floyd-Warshall on the pivots' own rows, which start at row `first` of the matrix
    through_pivots: Callable[[jax.Array, jax.Array], jax.Array]


def cpu_form() -> Form:
    """Thin panels, unrolled into one vector loop over tiles whose operands stay in the cache."""
    return Form(
        depth=_CPU_DEPTH,
        alignment=VECTOR_WIDTH,
        widest=TILE_WIDTH,
        strip=2 * TILE_WIDTH,
        prefetch=True,
        relax=_unrolled,
        first_attaining=_first_unrolled,
        through_pivots=_pivot_by_pivot,
    )


def accelerator_form(rows: int, columns: int, symmetric: bool) -> Form:
    """Deep panels and few tiles for a result of that shape, so that each launch has much to do."""
    large = min(rows, columns) >= _LARGE
    depth = next(depth for most, depth in _DEPTHS if rows <= most)
    relax = _in_registers if large else _reduced
    return Form(
        depth=depth,
        alignment=depth,
        widest=2 * depth if symmetric and large else rows,
        strip=max(columns, 1),
        prefetch=False,
        relax=relax,
        first_attaining=_first_reduced,
        through_pivots=partial(_by_squaring, relax),
    )


def _unrolled(tiles: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    terms = _each_sum(left, right)
    # Taken last, the old value would make the store a masked one, which is slow on many CPUs.
    terms[0] = lesser(tiles, terms[0])
    while len(terms) > 1:
        terms = [lesser(*pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


def _first_unrolled(
    tiles: jax.Array, left: jax.Array, right: jax.Array, least: jax.Array, offset: jax.Array
) -> jax.Array:
    first = jnp.full_like(tiles, _NO_INDEX)
    for k, sums in reversed(list(enumerate(_each_sum(left, right)))):
        first = jnp.where(sums <= least, offset + k, first)
    return jnp.minimum(tiles, first)


def _each_sum(left: jax.Array, right: jax.Array) -> list[jax.Array]:
    return list(map(jnp.add, jnp.unstack(left[..., None]), jnp.unstack(right[:, :, None])))


def _reduced(tiles: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.minimum(tiles, jnp.min(_all_sums(left, right), axis=_K_AXES))


def _first_reduced(
    tiles: jax.Array, left: jax.Array, right: jax.Array, least: jax.Array, offset: jax.Array
) -> jax.Array:
    sums = _all_sums(left, right)
    run, place = (lax.broadcasted_iota(jnp.int32, sums.shape, axis) for axis in _K_AXES)
    attains = sums <= jnp.expand_dims(least, _K_AXES)
    indices = jnp.where(attains, offset + run * _RUN + place, _NO_INDEX)
    return jnp.minimum(tiles, jnp.min(indices, axis=_K_AXES))


def _all_sums(left: jax.Array, right: jax.Array) -> jax.Array:
    """The sums, with k spread over `_K_AXES`. XLA fuses them into the reduction that follows."""
    left, right = _in_runs(left).transpose(0, 2, 3, 1), _in_runs(right).transpose(0, 2, 1, 3)
    return left[..., None] + right[:, :, None]


def _in_registers(tiles: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    """`_reduced` with many results a thread, so that each load serves several.

    A reduction with many operands is one loop with many accumulators.
    """
    count, rows, columns = tiles.shape

    def strands(panel: jax.Array, a_thread: int, threads: int) -> jax.Array:
        runs = _in_runs(panel, a_thread * threads)
        return runs.reshape(*runs.shape[:3], -1, a_thread, threads)

    left, right = map(strands, (left, right), _A_THREAD, _THREADS)
    # Tile, block of rows, run of k, block of columns, thread's row, thread's column, place in run.
    shape = (count, left.shape[3], len(left), right.shape[3], *_THREADS, _RUN)

    def spread(strands: jax.Array, axes: tuple[int, ...]) -> list[jax.Array]:
        # Flat, and behind a barrier, so that XLA cannot pick a layout that scatters the loads.
        flat = lax.optimization_barrier(jnp.unstack(strands.reshape(len(strands), -1)))
        return [lax.broadcast_in_dim(x.reshape(strands.shape[1:]), shape, axes) for x in flat]

    lefts = spread(left.transpose(4, 2, 3, 0, 5, 1), (0, 1, 2, 4, 6))
    rights = spread(right.transpose(4, 2, 0, 3, 5, 1), (0, 2, 3, 5, 6))
    sums = [lax.add(a, b) for a in lefts for b in rights]
    nothing = [np.array(np.inf, tiles.dtype)] * len(sums)
    least = lax.reduce(sums, nothing, lambda a, b: list(map(lax.min, a, b)), (2, 6))
    grid = jnp.stack(least).reshape(*_A_THREAD, *least[0].shape).transpose(2, 3, 0, 5, 4, 1, 6)
    grid = grid.reshape(count, math.prod(grid.shape[1:4]), -1)
    return jnp.minimum(tiles, grid[:, :rows, :columns])


def _in_runs(panel: jax.Array, alignment: int = 1) -> jax.Array:
    """A panel with the shape (runs, place in the run, count, aligned width)."""
    growth = (0, -len(panel) % _RUN), (0, 0), (0, -panel.shape[2] % alignment)
    panel = jnp.pad(panel, growth, constant_values=jnp.inf)
    return panel.reshape(len(panel) // _RUN, _RUN, *panel.shape[1:])


def _pivot_by_pivot(panel: jax.Array, first: jax.Array) -> jax.Array:
    def step(k: jax.Array, panel: jax.Array) -> jax.Array:
        row = lax.dynamic_slice_in_dim(panel, k, 1, allow_negative_indices=False)
        column = lax.dynamic_slice_in_dim(panel, first + k, 1, 1, allow_negative_indices=False)
        return lesser(panel, column + row)

    return repeat(len(panel), step, panel)


def _by_squaring(relax: Callable, panel: jax.Array, first: jax.Array) -> jax.Array:
    """`_pivot_by_pivot` in a logarithmic number of steps."""

    def square(_: jax.Array, among: jax.Array) -> jax.Array:
        return _reduced(among[None], among.T[:, None], among[:, None])[0]

    among = lax.dynamic_slice_in_dim(panel, first, len(panel), 1, allow_negative_indices=False)
    among = repeat((len(panel) - 1).bit_length(), square, among)
    return relax(panel[None], among.T[:, None], panel[:, None])[0]
