"""Users' arrays and tables: shapes, types, labels and precision."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._jax.loops import is_concrete

Array = jax.Array | np.ndarray
Labels = tuple[Hashable, ...] | None

_NAMED_ITEMS = 8


def real_array(x: Any, name: str) -> Array:
    """`x` as an array of real numbers, at its own precision and without a copy if possible."""
    if isinstance(x, jax.Array):
        array: Array = x
    elif hasattr(x, "toarray"):
        raise TypeError(
            f"{name} is sparse, where an absent entry could mean zero or missing. Pass a dense "
            "array."
        )
    elif isinstance(x, np.ma.MaskedArray):
        array = real_array(x.data, name)
        if np.ma.is_masked(x):
            array = np.where(x.mask, np.nan, array)
    elif isinstance(x, list | tuple) and not is_concrete(x):
        array = jnp.asarray(x)
    else:
        array = np.asarray(x)
        if array.dtype == object or array.dtype == np.longdouble:
            try:
                array = x.to_numpy(float, na_value=np.nan) if _is_table(x) else array.astype(float)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{name} must hold real numbers only: {error}") from None
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def square_size(shape: tuple[int, ...], name: str) -> int:
    """The n of an (n, n) shape."""
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix, but its shape is {shape}.")
    if not shape[0]:
        raise ValueError(f"{name} is empty: it needs at least one item.")
    return shape[0]


def item_count(shape: tuple[int, ...]) -> int:
    """The number of items of a square matrix or a condensed vector."""
    if len(shape) != 1:
        return square_size(shape, "x")
    n = (1 + math.isqrt(1 + 8 * shape[0])) // 2
    if n * (n - 1) // 2 != shape[0]:
        raise ValueError(
            f"A condensed vector has length n(n-1)/2, such as {n * (n - 1) // 2} or "
            f"{n * (n + 1) // 2}, but x has length {shape[0]}."
        )
    return n


def pairwise(x: Any) -> tuple[Array, Labels]:
    """A square matrix or condensed vector, and its labels if it is a DataFrame."""
    labels = None
    if _is_table(x):
        x, labels = _aligned(x)
    array = real_array(x, "x")
    item_count(array.shape)
    return array, labels


def _is_table(x: Any) -> bool:
    return hasattr(x, "columns") and hasattr(x, "index")


def _aligned(table: Any) -> tuple[Any, Labels]:
    """The table with its columns in the order of its rows."""
    square_size(table.shape, "x")
    rows, columns = list(table.index), list(table.columns)
    if rows == columns:
        return table, tuple(rows)
    # pandas reads numeric labels as numbers down the side and as text along the top.
    row_names, column_names = list(map(str, rows)), list(map(str, columns))
    if row_names == column_names:
        return table, tuple(rows)
    position = {name: k for k, name in enumerate(column_names)}
    if set(row_names) == position.keys():
        if len(position) < len(rows):
            raise ValueError("Labels repeat, so the rows and columns of x cannot be aligned.")
        return table.iloc[:, [position[name] for name in row_names]], tuple(rows)
    unlabelled = list(range(len(rows)))
    if unlabelled in (rows, columns):
        return table, tuple(columns if rows == unlabelled else rows)
    raise ValueError(
        "The rows and columns of x have different labels: "
        f"only rows have {listed(sorted(set(row_names) - position.keys()))}, "
        f"and only columns have {listed(sorted(position.keys() - set(row_names)))}."
    )


def listed(names: list[Any]) -> str:
    """The first few names, for a message."""
    more = len(names) - _NAMED_ITEMS
    shown = ", ".join(map(repr, names[:_NAMED_ITEMS])) or "none"
    return f"{shown} and {more} more" if more > 0 else shown


def named(items: Any, labels: Labels) -> str:
    """Items by label if there are labels, else by index."""
    return listed([labels[item] if labels else int(item) for item in items])


@contextmanager
def own_precision(*operands: Any) -> Iterator[None]:
    """Let JAX keep 64-bit host values, which it would narrow into false ties."""
    leaves = jax.tree.leaves(operands)
    if is_concrete(leaves) and any(
        np.dtype(getattr(x, "dtype", "i4")).itemsize == 8 for x in leaves
    ):
        with jax.core.eval_context(), jax.enable_x64(True):
            yield
    else:
        yield
