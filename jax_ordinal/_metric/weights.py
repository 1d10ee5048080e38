"""Users' edge weights: labels, sparse matrices, and a float type that holds them."""

from typing import TYPE_CHECKING, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.loops import is_concrete
from jax_ordinal._jax.sizes import arrays_for, resized, stored_like, working_size
from jax_ordinal._observations.input import (
    Array,
    Labels,
    Pairwise,
    aligned,
    as_text,
    densified,
    is_sparse,
    is_table,
    item_count,
    real_array,
    with_columns,
)
from jax_ordinal._observations.keys import padded_square

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import sparray

# Weights whose shape and type can be read before any memory is spent on them.
Weights: TypeAlias = "Array | sparray"


def working_float(*arrays: "Weights") -> np.dtype:
    """The widest float type among `arrays`, at least float32; integers count as JAX's default."""
    kinds = [x.dtype if jnp.issubdtype(x.dtype, jnp.floating) else float for x in arrays]
    return jnp.result_type(float if any(np.dtype(kind) == np.float64 for kind in kinds) else "f4")


def narrowed(x: Array, dtype: np.dtype) -> Array:
    """`x` as floats of `dtype`. JAX itself would wrap wide integers round.

    Raises:
        FloatingPointError: If that would make an entry of a host array zero or infinite.
    """
    if x.dtype == dtype:
        return x
    with np.errstate(over="raise", under="raise"):
        return stored_like(arrays_for(x).asarray(x).astype(dtype), x)


def host_square(x: Array) -> np.ndarray:
    """The values of a matrix or a condensed vector, also under `grad`, for a message."""
    x = x if is_concrete(x) else lax.stop_gradient(x)
    if x.ndim == 1:
        n = item_count(x.shape)
        x = resized(padded_square(x, working_size(n)), (n, n))
    return np.asarray(x)


def graph(weights: Pairwise) -> tuple[Weights, Labels]:
    """A graph's weights, a table's with its columns in the order of its rows, and their labels."""
    weights, labels = aligned(weights) if is_table(weights) else (weights, None)
    return _weights(weights, "weights"), labels


def factors(a: Pairwise, b: Pairwise) -> tuple[Weights, Weights]:
    """A product's operands, with the columns of a table `a` in the order of the rows of `b`."""
    a, b = (_in_row_order(x) if is_table(x) else x for x in (a, b))
    if is_table(a) and is_table(b):
        a = _matched(a, b)
    return _weights(a, "a"), _weights(b, "b")


def _in_row_order(table: "DataFrame") -> "DataFrame":
    """The table, aligned if its rows and columns name the same items."""
    same_items = sorted(as_text(table.index)) == sorted(as_text(table.columns))
    return with_columns(table, table.index, "a table") if same_items else table


def _matched(a: "DataFrame", b: "DataFrame") -> "DataFrame":
    sides = as_text(a.columns), as_text(b.index)
    is_unlabelled = as_text(range(len(b))) in sides and set(sides[0]) != set(sides[1])
    return a if is_unlabelled else with_columns(a, b.index, "a")


def _weights(x: Pairwise, name: str) -> Weights:
    return x if is_sparse(x) else real_array(x, name)


def dense(x: Weights, name: str) -> Array:
    """The weights as an array, with inf for what a sparse matrix leaves out."""
    return _with_gaps(x, name) if is_sparse(x) else x


def _with_gaps(sparse: "sparray", name: str) -> np.ndarray:
    stored = sparse.tocoo(copy=True)
    if sparse.format == "bsr":  # it fills out its blocks with zeros that nobody stored
        stored.eliminate_zeros()
    array = densified(stored, name)
    array[np.isnan(array)] = np.inf
    array[tuple(axis[np.isnan(stored.data)] for axis in stored.coords)] = np.nan
    return array
