"""Long form: one pair a row, as item, item, value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jax_ordinal.io._grid import HEAD_ROWS, Grid
from jax_ordinal.io._numbers import is_number, is_value
from jax_ordinal.io._square import Square, counts_up, looks_pairwise, numbered, unknown

_WIDTH = 3


def find_pairs(grid: Grid) -> int | None:
    """The column where the pairs start, or None if the rows do not list pairs."""
    tail = range(max(len(grid) - HEAD_ROWS, 0), len(grid))
    if grid.filled[-2:].min() > _WIDTH + 1:
        return None
    # Two cells past the width are enough to tell that a row is too wide.
    rows = [grid.cells(row)[: min(grid.filled[row], _WIDTH + 2)].to_pylist() for row in tail]
    rows = [row for row in rows if any(map(is_number, row[1:]))]
    # R and pandas number their rows unless told not to.
    counted = [row for row in rows if len(row) == _WIDTH + 1 and row[0].isdecimal()]
    if 2 * len(counted) > len(rows) and _has_row_numbers(grid, counted):
        return 1
    triples = [row for row in rows if len(row) == _WIDTH and all(row) and is_number(row[-1])]
    if 2 * len(triples) <= len(rows):
        return None
    if not is_value(triples[-1][1]):
        return 0
    if len(triples) == _WIDTH + 1 and counts_up(triples[0]) and _is_matrix(triples[1:], grid):
        return None  # under a header of numbers
    if len(triples) == _WIDTH and all(a.isdecimal() and b.isdecimal() for a, b, _ in triples):
        return 0 if _three_are_pairs(triples, grid) else None
    return 0 if len(triples) > _WIDTH else None


def _has_row_numbers(grid: Grid, rows: list[list[str]]) -> bool:
    """Whether four columns are too long or too wordy for a matrix, under a header of three."""
    header = grid.text(0)
    if len(header) == _WIDTH + 1 and not header[0]:
        del header[0]
    is_named = len(header) == _WIDTH and not any(map(is_value, header))
    return is_named and (len(rows) > _WIDTH + 1 or not is_value(rows[-1][1]))


def _is_matrix(rows: list[list[str]], grid: Grid) -> bool:
    """Whether the file's last three rows of three would make a pairwise matrix."""
    cells = pa.chunked_array(rows)
    values = grid.style.parse(cells, lambda cell: grid.place(cell // _WIDTH - _WIDTH))
    return looks_pairwise(values.reshape(_WIDTH, _WIDTH))


def _three_are_pairs(rows: list[list[str]], grid: Grid) -> bool:
    """Tell three pairs of numbered items from a 3 x 3 matrix."""
    pairs = {frozenset(row[:2]) for row in rows if row[0] != row[1]}
    are_pairs = len(pairs) == len(frozenset().union(*pairs)) == _WIDTH
    if are_pairs == _is_matrix(rows, grid):
        raise ValueError(
            f"{grid.place(-_WIDTH)}: these rows could be a 3 x 3 matrix or three pairs; "
            "label the matrix's rows and columns, or name the items with letters"
        )
    return are_pairs


def read_pairs(grid: Grid, column: int) -> Square:
    """Read the pairs that start at `column`. Items keep their order of first appearance."""
    start = _first_pair(grid, column)
    end = column + _WIDTH
    misfits = start + np.flatnonzero((grid.widths[start:] < end) | (grid.filled[start:] > end))
    if misfits.size:
        raise ValueError(
            f"{grid.place(misfits[0])}: expected item, item, value, "
            f"but found {grid.filled[misfits[0]] - column} cells"
        )
    first, second, cells = (grid.column(each, start) for each in range(column, end))
    numbers = grid.style.parse(cells, lambda row: grid.place(start + row, end - 1))
    labels, items = _number_items(first, second)
    if "" in labels:
        row = np.flatnonzero((items == labels.index("")).any(axis=1))[0]
        raise ValueError(f"{grid.place(start + row)}: an item's label is blank")
    if start and len(above := grid.text(start - 1)[column:]) > 1 and {*above[:2]} & {*labels}:
        raise ValueError(f"{grid.place(start - 1)}: {above} names an item but has no valid value")
    if len(labels) > len(numbers) + 1:
        raise ValueError(
            f"{grid.place(start)}: read as item, item, value, these {len(numbers)} rows name "
            f"{len(labels)} items, too many to connect; are they coordinates, not distances?"
        )

    values = unknown(len(labels))
    a, b = items.T
    given = ~np.isnan(numbers)
    values[a[given], b[given]] = numbers[given]
    clashes = np.flatnonzero(given & (values[a, b] != numbers))
    if clashes.size:
        row = clashes[0]
        repeats = given & (a == a[row]) & (b == b[row]) & (numbers != numbers[row])
        raise ValueError(
            f"{grid.place(start + repeats.argmax())}: the pair {labels[a[row]]!r}, "
            f"{labels[b[row]]!r} has another value on {grid.place(start + row)}; keep one"
        )
    return Square(np.where(np.isnan(values), values.T, values), labels, bool((a == b).any()))


def _first_pair(grid: Grid, column: int) -> int:
    """The row after any title and header."""
    for row in range(min(len(grid), HEAD_ROWS)):
        cells = grid.cells(row)[column : column + _WIDTH].to_pylist()
        if len(cells) == _WIDTH and all(cells[:2]) and is_number(cells[-1]):
            break
    else:
        raise ValueError(f"there is no item, item, value in the first {HEAD_ROWS} rows")
    if row == 0 and cells == numbered(_WIDTH) and not is_number(grid.text(-1)[column]):
        return 1  # pandas' default header
    # Pairs with a missing value may come first; a title padded with blank cells is not one.
    names = {
        name for each in range(row, min(len(grid), row + HEAD_ROWS)) for name in grid.text(each)
    }
    while row and len(above := grid.cells(row - 1)[column:].to_pylist()) >= _WIDTH:
        if not (all(above[:2]) and is_value(above[2]) and (above[2] or names & {*above[:2]})):
            break
        row -= 1
    return row


def _number_items(first: pa.ChunkedArray, second: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The labels by first appearance, and each row's two indices into them."""
    names = pc.unique(pa.chunked_array(first.chunks + second.chunks))
    codes = np.column_stack([pc.index_in(side, names).to_numpy() for side in (first, second)])
    order = pc.unique(codes.ravel()).to_numpy()
    return names.take(order).to_pylist(), np.argsort(order)[codes]
