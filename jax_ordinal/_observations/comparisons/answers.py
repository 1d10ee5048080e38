"""Comparisons from single answers: triplets, quadruplets and odd ones out."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._jax.loops import is_concrete
from jax_ordinal._jax.settings import entry_point
from jax_ordinal._jax.sizes import arrays_for
from jax_ordinal._observations.comparisons.rankings import (
    Comparisons,
    Rankings,
    require_room_for,
    scalar,
)
from jax_ordinal._observations.input import Array, Labels, Values, is_table, named, real_array
from jax_ordinal._status import Status

if TYPE_CHECKING:
    from pandas import DataFrame

Rows: TypeAlias = "Array | Sequence[Sequence[Hashable]] | DataFrame"
# The columns of a row that make one comparison: the nearer pair, and then the farther.
Reading = tuple[int, int, int, int]


@entry_point
def from_triplets(rows: Rows, *, n: int | None = None, counts: Values | None = None) -> Comparisons:
    """Answers to "which of these two is nearer to that?". They may repeat and disagree.

    Args:
        rows: (anchor, nearer, farther), as indices from 0 or as labels. A DataFrame may also have a
            column called "count".
        n: The number of items. By default the indices show it; under `jit` or `vmap` it is needed.
        counts: How often each answer was given.

    Raises:
        ValueError: For an index out of range, an item compared with itself or a bad count. Under
            `jit` or `vmap` these set `status` instead.

    Example:
        >>> from_triplets([("cat", "dog", "eel"), ("eel", "dog", "cat")]).labels
        ('cat', 'dog', 'eel')
    """
    return _from_answers(rows, n, counts, ("anchor", "nearer", "farther"), [(0, 1, 0, 2)])


@entry_point
def from_quadruplets(
    rows: Rows, *, n: int | None = None, counts: Values | None = None
) -> Comparisons:
    """Rows (a, b, c, d) which say that d(a, b) <= d(c, d). The rest is as in `from_triplets`.

    Example:
        >>> from_quadruplets([(0, 1, 2, 3), (0, 1, 1, 2)]).n
        4
    """
    return _from_answers(rows, n, counts, ("a", "b", "c", "d"), [(0, 1, 2, 3)])


@entry_point
def from_odd_one_out(
    rows: Rows, *, n: int | None = None, counts: Values | None = None
) -> Comparisons:
    """Rows (a, b, odd) in which a and b are the nearest pair. The rest is as in `from_triplets`.

    Example:
        >>> from_odd_one_out([(0, 1, 2), (2, 3, 0)], counts=[5, 1]).n
        4
    """
    return _from_answers(rows, n, counts, ("a", "b", "odd"), [(0, 1, 0, 2), (1, 0, 1, 2)])


def _from_answers(
    rows: Any, n: int | None, counts: Values | None, roles: tuple[str, ...], readings: list[Reading]
) -> Comparisons:
    if is_table(rows) and "count" in rows.columns:
        if counts is not None:
            raise ValueError('rows has a column called "count", so it takes no other counts.')
        rows, counts = rows.drop(columns="count"), rows["count"]
    if is_table(rows) and set(rows.columns) == set(roles):
        rows = rows[list(roles)]
    items, labels = _indices(rows, roles)
    n = _item_count(n, items, labels)
    counts = real_array(np.ones(len(items), np.float32) if counts is None else counts, "counts")
    if counts.shape != (len(items),):
        raise ValueError(
            f"counts needs one number for each of {len(items):,} rows, not shape {counts.shape}."
        )

    arrays = arrays_for(items, counts)
    items, counts = arrays.asarray(items), arrays.asarray(counts)
    faults = {
        f"has an index that is not one of 0 to {n - 1}": ~are_indices(items, n).all(1),
        "compares an item or a pair with itself": _repeats(items),
        "has a count that is not a finite number, 0 or more": ~(
            (counts >= 0) & (counts <= np.finfo(np.float32).max)
        ),
    }
    status = status_of(faults, items, labels)
    require_room_for(n, 2 * len(readings) * len(items))
    items = arrays.where(status == 0, items, 0).astype(jnp.int32)
    sides = arrays.concatenate([items[:, np.array(reading)] for reading in readings])
    block = Rankings(
        sides[:, ::2],
        sides[:, 1::2],
        arrays.tile(arrays.arange(2, dtype=jnp.int32), (len(sides), 1)),
        arrays.tile(arrays.where(status == 0, counts, 0).astype(jnp.float32), len(readings)),
    )
    return Comparisons((block,), scalar(n), status, n, labels=labels)


def are_indices(items: Array, n: int) -> Array:
    """Which entries are whole numbers from 0 to n - 1."""
    return (items >= 0) & (items < n) & (items == items.round())


def status_of(faults: dict[str, Array], rows: Array, labels: Labels) -> jax.Array:
    """Raise for the first of the `rows` that has a fault, or if they are traced, give a status."""
    if not is_concrete(faults):
        faulty = jnp.any(jnp.stack(list(faults.values())))
        return jnp.where(faulty, jnp.int32(Status.BAD_COMPARISON), 0)
    for fault, found in faults.items():
        if len(places := np.flatnonzero(found)):
            row = np.asarray(rows)[places[0]].tolist()
            known = labels and are_indices(np.array(row), len(labels)).all()
            shown = named([int(x) for x in row], labels) if known else named(range(len(row)), row)
            others = f" So do {len(places) - 1:,} more." if len(places) > 1 else ""
            raise ValueError(f"Row {places[0]}, ({shown}), {fault}.{others}")
    return scalar(0)


def _repeats(items: Array) -> Array:
    if items.shape[1] == 3:
        first, second, third = (one == other for one, other in combinations(items.T, 2))
        return first | second | third
    a, b, c, d = items.T
    return (a == b) | (c == d) | ((a == c) & (b == d)) | ((a == d) & (b == c))


def _indices(rows: Any, roles: tuple[str, ...]) -> tuple[Array, Labels]:
    """Numbers are indices. Text and a table's categories are labels."""
    form = f"rows must list one or more ({', '.join(roles)})"
    try:
        cells = rows if hasattr(rows, "at") and not is_table(rows) else _cells(rows)
    except ValueError:
        raise ValueError(f"{form}, but its rows differ in length.") from None
    if cells.ndim != 2 or cells.shape[1] != len(roles) or not len(cells):
        raise ValueError(f"{form}, but its shape is {cells.shape}.")
    categories = [getattr(x, "categories", None) for x in rows.dtypes] if is_table(rows) else [None]
    if cells.dtype.kind == "b":
        raise TypeError(f"{form}, as indices or labels, not booleans.")
    if cells.dtype.kind not in "OSU" and categories[0] is None:
        return real_array(cells, "rows"), None

    names = cells.ravel().tolist()
    if categories[0] is None and all(isinstance(name, Integral) for name in names):
        return cells.astype(np.int64), None
    blank = (
        rows.isna().to_numpy() if is_table(rows) else (cells != cells) | (cells == np.array(None))
    )
    if blank.any():
        raise ValueError(f"Row {np.argwhere(blank)[0, 0]} lacks an item.")
    shared = all(x is not None and x.equals(categories[0]) for x in categories)
    labels = tuple(categories[0] if shared else sorted(set(names), key=str))  # type: ignore[arg-type]
    numbers = {label: k for k, label in enumerate(labels)}
    return np.array([numbers[name] for name in names]).reshape(cells.shape), labels


def _cells(rows: Any) -> Array:
    if not is_concrete(rows):
        return jnp.asarray(rows)
    cells = np.asarray(rows)
    # NumPy would turn the numbers and blanks among labels into text.
    return np.asarray(rows, object) if cells.dtype.kind in "SU" else cells


def _item_count(n: object, items: Array, labels: Labels) -> int:
    if n is None and not is_concrete(items):
        raise ValueError("Under jit or vmap, give n, the number of items.")
    if n is None:
        whole = np.nan_to_num(np.asarray(items), posinf=0)
        return len(labels) if labels else max(int(whole.max()), 0) + 1
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 1:
        raise ValueError(f"n must be a positive integer, static under jit, not {n!r}.")
    if labels and len(labels) != n:
        raise ValueError(f"n is {n}, but the rows name {len(labels)} items.")
    return int(n)
