"""Tables with one row an item that are not pairwise: features, row-wise values and metadata."""

import re
from os import PathLike

import numpy as np
import pandas as pd

from jax_ordinal.io._columns import Columns, find_columns, titles, top_row
from jax_ordinal.io._grid import Grid
from jax_ordinal.io._labels import Labels, counts_up, numbered, read_labels, relabelled, unescaped
from jax_ordinal.io._numbers import MISSING, is_number, is_value
from jax_ordinal.io._read import read_cells
from jax_ordinal.io._source import opened

_TOTAL = re.compile(r"(?i)(grand |row |column )?(total|sum)s?")
_HEADS_LABELS = re.compile(r"(?i)|.*(id|name|label|sample|site|plot|item|station)s?")


def read_table(
    path: str | PathLike[str],
    *,
    columns: Columns | None = None,
    labels: Labels | None = None,
    absent: float = np.nan,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table of numbers of any shape, such as sites by species. Nothing is mirrored.

    `columns` gives the column of labels and then those to read. The other options are `read`'s.
    """
    names = None if labels is None else read_labels(labels)
    with opened(path) as file:
        grid = read_cells(file, decimal, sheet)
        header, places = find_columns(grid, columns or ())
        top = top_row(grid) if header is None else header
        heads = titles(grid, top)
        is_bare = names is not None and len(names) == len(grid) - top
        start = top + (header is not None or (not is_bare and _is_header(grid, top)))
        has_side = bool(places) or _has_side(grid, start, heads[0] if start > top else None, names)
        side = places.pop(0) if places else 0
        places = places or list(range(has_side, grid.filled[top:].max()))
        cells = [grid.column(place, start).combine_chunks() for place in places]
        numbers = grid.style.parse_rows(cells, lambda j, i: grid.place(start + i, places[j]))
        values = np.column_stack(numbers)
        if not np.isnan(absent):
            values[np.column_stack([each.to_numpy(False) == "" for each in cells])] = absent
        rows = relabelled(grid.labels(start, side) if has_side else numbered(len(values)), names)
        if totals := [*filter(_TOTAL.fullmatch, [rows[-1], *heads[max(places) :][:1]])]:
            raise ValueError(f"{totals[0]!r} would be read as data; delete it, or rename it")
        if start > top and len(heads) <= max(places):
            raise ValueError(f"{grid.place(top)}: column {len(heads) + 1} has no name")
        across = unescaped(heads[j] for j in places) if start > top else numbered(len(places))
    return pd.DataFrame(values, rows, rows if start == top and len(rows) == len(places) else across)


def _is_header(grid: Grid, row: int) -> bool:
    corner, *names = titles(grid, row)
    if not corner or 2 * sum(map(is_value, names)) < len(names):
        return True
    is_numbered = len(names) > 3 and counts_up([corner, *names])  # as pandas writes by default
    return is_numbered or (not is_value(corner) and counts_up(names) and len(names) > 1)


def _has_side(grid: Grid, start: int, corner: str | None, labels: list[str] | None) -> bool:
    """Whether the first column holds labels."""
    firsts = grid.column(0, start).to_pylist()
    if 2 * sum(map(is_value, firsts)) <= len(firsts):
        return True
    if corner is not None and _HEADS_LABELS.fullmatch(corner):
        return True
    is_numbering = all(map(str.isdecimal, firsts)) and len({*firsts}) == len(firsts)
    if is_numbering and labels is None:
        raise ValueError(
            f"{grid.place(start)}: the first column could be labels or values. If labels, put a "
            "header over the table that starts with id; if values, set labels to the items' names"
        )
    return False


def read_column(
    path: str | PathLike[str],
    column: str | int,
    *,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.Series:
    """Read one column of a table with a header, indexed by the labels in its first column.

    Returns:
        float64 if every cell is a number or missing, and otherwise categories.
    """
    with opened(path) as file:
        grid = read_cells(file, decimal, sheet)
        header, (place,) = find_columns(grid, [column])
        header = top_row(grid) if header is None else header
        if not place:
            raise ValueError(f"{column!r} is the first column, which must hold the items' labels")
        start, kind = header + 1, ""
        if start < len(grid) and grid.text(start)[0] == "#q2:types":  # QIIME 2's metadata
            start, kind = start + 1, grid.column(place, start)[0].as_py()
        index, name = unescaped(grid.labels(start)), titles(grid, header)[place]
        cells = grid.column(place, start)
        texts = cells.to_pylist()
        # Among measurements a word is a mistake, but whole numbers may be codes such as 1, 2, 3a.
        measured = sum(is_number(text) and not text.isdecimal() for text in texts)
        if kind != "categorical" and (all(map(is_value, texts)) or 4 * measured >= len(texts)):
            values = grid.style.parse(cells, lambda row: grid.place(start + row, place))
            return pd.Series(values, index, name=name, copy=True)
    words = [None if word in MISSING - {"None", "none"} else word for word in texts]
    return pd.Series(words, index, "category", name)
