"""Tables with one record a row: which columns are meant, and which items they name."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jax_ordinal.io._grid import HEAD_ROWS, Grid
from jax_ordinal.io._labels import counts_up

Columns = Sequence[int | str]
_LISTED = 15
_WHOLE_FLOAT = re.compile(r"\d\.\d{6}0{12}e\+0\d")  # an index, as np.savetxt writes it


def find_columns(grid: Grid, columns: Columns) -> tuple[int | None, list[int]]:
    """The row of the header, if any column is given by name, and each column's position."""
    names = {column for column in columns if isinstance(column, str)}
    rows = range(min(len(grid), HEAD_ROWS) if names else 0)
    header = next((row for row in rows if names <= {*grid.text(row)}), None)
    cells = [] if header is None else titles(grid, header)
    found = [cells.index(column) if column in cells else column for column in columns]
    places = [place for place in found if not isinstance(place, str)]
    if len({*places} & {*range(grid.widths.max())}) < len(columns):
        raise ValueError(f"cannot find {list(columns)} as different columns among {listing(grid)}")
    return header, places


def titles(grid: Grid, header: int) -> list[str]:
    """A header's cells, in line with the rows. R's write.table has none above the row names."""
    return [""] * int(grid.widths[header] == grid.filled[header:].max() - 1) + grid.text(header)


def top_row(grid: Grid) -> int:
    """The first row after any titles, which are narrower than the table."""
    top = int(np.argmax(grid.filled >= np.median(grid.filled)))
    has_header = top and grid.widths[top - 1] == grid.filled.max() - 1 > 2
    return top - 1 if has_header and not grid.text(top - 1)[0].startswith("#") else top


def listing(grid: Grid) -> str:
    """The columns by position and first cell, for a message."""
    cells = titles(grid, top_row(grid))
    listed = [f"{column} ({cell!r})" for column, cell in enumerate(cells[:_LISTED])]
    return ", ".join(listed + ["..."] * (len(cells) > _LISTED))


def number_items(grid: Grid, start: int, columns: Sequence[int]) -> tuple[list[str], np.ndarray]:
    """The labels, by first appearance unless they count up, and each row's indices into them."""
    sides = [grid.column(column, start) for column in columns]
    runs = [run for side in sides for run in side.chunks]
    names = pc.unique(pa.chunked_array(runs, pa.string()))
    codes = np.column_stack([pc.index_in(side, names).to_numpy() for side in sides])
    labels, order = names.to_pylist(), pc.unique(codes.ravel()).to_numpy()
    if "" in labels:
        row = start + (codes == labels.index("")).any(axis=1).argmax()
        raise ValueError(f"{grid.place(row)}: an item's label is blank")
    if all(map(_WHOLE_FLOAT.fullmatch, labels)):
        labels = [str(int(float(label))) for label in labels]
    by_number = sorted(order, key=lambda code: (len(labels[code]), labels[code]))
    order = by_number if counts_up([labels[code] for code in by_number]) else order
    return [labels[code] for code in order], np.argsort(order)[codes]


def not_square(grid: Grid, start: int) -> ValueError:
    """The error for a table that may be a wide list of pairs, or items by features."""
    return ValueError(
        f"{grid.place(start)}: these {len(grid) - start} rows of up to {grid.filled[start:].max()} "
        "cells do not have the same items down and across. For items by features or coordinates, "
        "use read_table. For one pair a row, set columns to the item, item and value among "
        + listing(grid)
    )
