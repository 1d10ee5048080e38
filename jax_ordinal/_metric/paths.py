"""The min-plus product and all-pairs shortest paths, with gradients in O(n^2) memory."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jax_ordinal._jax.loops import is_concrete, repeat
from jax_ordinal._jax.memory import require
from jax_ordinal._metric import kernels
from jax_ordinal._observations.input import Array, real_array, square_size

_COPIES = 6  # of the result's size, alive at once in a kernel
_OPERAND_COPIES = 2
_REMEDY = "Work on a part of the matrix."


def min_plus(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """The product `c[i, j] = min over k of a[i, k] + b[k, j]`.

    Args:
        a: Shape (n, k). `inf` means no edge. Integers are taken as floats.
        b: Shape (k, m).

    Raises:
        ValueError: For NaN or `-inf`. Under `jit` or `vmap` the result is NaN instead.

    Example:
        >>> min_plus([[1.0, 5.0]], [[7.0], [2.0]]).tolist()
        [[7.0]]
    """
    a, b = real_array(a, "a"), real_array(b, "b")
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"min_plus needs shapes (n, k) and (k, m), not {a.shape} and {b.shape}.")
    rows, columns = len(a), b.shape[1]
    entries = _COPIES * rows * columns + _OPERAND_COPIES * (a.size + b.size)
    require(entries * working_float(a, b).itemsize, f"A {rows:,} by {columns:,} product", _REMEDY)
    result, valid = _checked_product(_narrowed(a, "a"), _narrowed(b, "b"))
    if is_concrete(valid) and not valid:
        _refuse_bad_weights(a=a, b=b)
    return result


def shortest_paths(weights: ArrayLike) -> jax.Array:
    """The length of the shortest path from each node to each other.

    Args:
        weights: Shape (n, n); `weights[i, j]` is the edge from i to j. `inf` means no edge, and
            zero is an edge of no length. The diagonal is ignored.

    Raises:
        ValueError: For NaN, `-inf` or a cycle of negative length. Under `jit` or `vmap` the
            result is NaN instead.

    Example:
        >>> shortest_paths([[0, 1, 9], [1, 0, 1], [9, 1, 0]])[0].tolist()
        [0.0, 1.0, 2.0]
    """
    weights = real_array(weights, "weights")
    n = square_size(weights.shape, "weights")
    needed = _COPIES * n * n * working_float(weights).itemsize
    require(needed, f"Shortest paths among {n:,} nodes", _REMEDY)
    weights = _narrowed(weights, "weights")
    paths, valid = _checked_closure(weights)
    if is_concrete(valid) and not valid:
        _refuse_bad_weights(weights=jnp.fill_diagonal(jnp.asarray(weights), 0, inplace=False))
        raise ValueError("weights has a cycle of negative length, so no path is shortest.")
    return paths


def working_float(*arrays: Array) -> np.dtype:
    """The widest float type among `arrays`, at least float32; integers count as JAX's default."""
    kinds = [x.dtype if jnp.issubdtype(x.dtype, jnp.floating) else float for x in arrays]
    return jnp.result_type(float if any(np.dtype(kind) == np.float64 for kind in kinds) else "f4")


def _narrowed(x: Array, name: str) -> Array:
    """A 64-bit host array as JAX's float. JAX would wrap its integers and overflow its floats."""
    if isinstance(x, jax.Array) or x.itemsize < 8:
        return x
    try:
        with np.errstate(over="raise"):
            return x.astype(working_float(x), copy=False)
    except FloatingPointError:
        raise ValueError(
            f"{name} has entries too large for float32. Rescale it, or turn on jax_enable_x64. "
            "Use inf for a missing edge."
        ) from None


def _refuse_bad_weights(**arrays: ArrayLike) -> None:
    for name, array in arrays.items():
        values = np.asarray(lax.stop_gradient(jnp.asarray(array, float)))
        for i, j in np.argwhere(~(values > -np.inf))[:1]:
            raise ValueError(f"{name}[{i}, {j}] is {values[i, j]}. Use inf for a missing edge.")


@jax.jit
def _checked_product(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b = (x.astype(working_float(a, b)) for x in (a, b))
    valid = jnp.all(a > -jnp.inf) & jnp.all(b > -jnp.inf)
    return jnp.where(valid, product(a, b), jnp.nan), valid


@jax.jit
def _checked_closure(weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    weights = jnp.where(
        jnp.eye(len(weights), dtype=bool), 0, weights.astype(working_float(weights))
    )
    paths = closure(weights, False)
    valid = jnp.all(weights > -jnp.inf) & jnp.all(jnp.diagonal(paths) == 0)
    return jnp.where(valid, paths, jnp.nan), valid


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def product(a: jax.Array, b: jax.Array, symmetric: bool = False) -> jax.Array:
    """The differentiable form of `kernels.product`."""
    return kernels.product(a, b, symmetric=symmetric)


@product.defjvp
def _product_jvp(symmetric: bool, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    (a, b), (a_dot, b_dot) = primals, tangents
    result = product(a, b, symmetric)
    if not a.size:
        return result, jnp.zeros_like(result)
    a, b = lax.stop_gradient((a, b))

    def step(k: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        least, via = state
        length = a[:, k, None] + b[k]
        return jnp.minimum(length, least), jnp.where(length < least, k, via)

    start = jnp.full(result.shape, jnp.inf, result.dtype), jnp.zeros(result.shape, jnp.int32)
    least, via = repeat(len(b), step, start)
    change = jnp.take_along_axis(a_dot, via, 1) + jnp.take_along_axis(b_dot, via, 0)
    return result, jnp.where(jnp.isfinite(least), change, 0)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def closure(weights: jax.Array, symmetric: bool = True) -> jax.Array:
    """The differentiable form of `kernels.closure`."""
    return kernels.closure(weights, symmetric=symmetric)


@closure.defjvp
def _closure_jvp(symmetric: bool, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    (weights,), (weights_dot,) = primals, tangents
    paths = closure(weights, symmetric)
    before = _predecessors(lax.stop_gradient(weights))
    is_path = jnp.isfinite(paths) & ~jnp.eye(len(paths), dtype=bool)
    last_edges = jnp.where(is_path, jnp.take_along_axis(weights_dot, before, 0), 0)
    return paths, _sum_along_paths(last_edges, before)


def _predecessors(weights: jax.Array) -> jax.Array:
    """The last node but one of a shortest path for each pair; the start where there is none."""
    # A gain within round-off could be a loop of no length, which would make the paths cyclic.
    margin = 2 * float(jnp.finfo(weights.dtype).eps)

    def step(k: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        lengths, before = state
        detour = lengths[:, k, None] + lengths[k]
        shorter = detour + margin * jnp.abs(detour) < lengths
        return jnp.where(shorter, detour, lengths), jnp.where(shorter, before[k], before)

    starts = lax.broadcasted_iota(jnp.int32, weights.shape, 0)
    return repeat(len(weights), step, (weights, starts))[1]


def _sum_along_paths(last_edges: jax.Array, before: jax.Array) -> jax.Array:
    """Solve `total[i, j] = last_edges[i, j] + total[i, before[i, j]]` by pointer doubling.

    Posed as a linear solve, it is transposed without storing the pointers of each round.
    """
    n = len(before)
    rows = jnp.arange(n, dtype=jnp.int32)[:, None]
    not_start = ~jnp.eye(n, dtype=bool)

    def earlier(values: jax.Array, jump: jax.Array) -> jax.Array:
        return jnp.where(not_start, values, 0)[rows, jump]

    def later(values: jax.Array, jump: jax.Array) -> jax.Array:
        return jnp.where(not_start, jnp.zeros_like(values).at[rows, jump].add(values), 0)

    def accumulate(shifted: Callable, _: Callable, values: jax.Array) -> jax.Array:
        def double(_: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            total, jump = state
            return total + shifted(total, jump), jump[rows, jump]

        return repeat(n.bit_length(), double, (values, before))[0]

    return lax.custom_linear_solve(
        lambda total: total - earlier(total, before),
        last_edges,
        partial(accumulate, earlier),
        partial(accumulate, later),
    )
