"""Long form: one pair a row, as item, item, value."""

import numpy as np

from jax_ordinal.io._columns import (
    Columns,
    find_columns,
    listing,
    not_square,
    number_items,
    top_row,
)
from jax_ordinal.io._grid import HEAD_ROWS, Grid
from jax_ordinal.io._labels import counts_up, numbered
from jax_ordinal.io._numbers import is_number, is_value
from jax_ordinal.io._square import Square, from_pairs

_WIDTH = 3


def find_pairs(grid: Grid) -> range | None:
    """The columns of a list of pairs that has no others, or None if the rows list no pairs."""
    tail = range(max(len(grid) - HEAD_ROWS, 0), len(grid))
    # Two cells past the width are enough to tell that a row is too wide.
    rows = [grid.cells(row)[: min(grid.filled[row], _WIDTH + 2)].to_pylist() for row in tail]
    rows = [row for row in rows if any(map(is_number, row[1:]))]
    # R and pandas number their rows unless told not to.
    header = [cell for cell in grid.text(0) if cell]
    counted = [row for row in rows if len(row) == _WIDTH + 1 and row[0].isdecimal()]
    is_named = len(header) == _WIDTH and not any(map(is_value, header))
    is_counted = is_named and 2 * len(counted) > len(rows)
    if is_counted and (len(counted) > _WIDTH + 1 or not is_value(counted[-1][1])):
        return range(1, _WIDTH + 1)
    triples = [row for row in rows if len(row) == _WIDTH and all(row) and is_number(row[-1])]
    if 2 * len(triples) > len(rows):
        return range(_WIDTH) if _are_pairs(triples, grid) else None
    if rows and not any(all(map(is_value, row[1:])) for row in rows):
        raise not_square(grid, top_row(grid))
    return None


def _are_pairs(rows: list[list[str]], grid: Grid) -> bool:
    """Tell rows of three cells from a matrix of two or three items, perhaps under numbers."""
    if not is_value(rows[-1][1]) or len(rows) > _WIDTH + counts_up(rows[0]):
        return True
    is_whole = all(a.isdecimal() and b.isdecimal() for a, b, _ in rows)
    if len(rows) < _WIDTH or (len(rows) == _WIDTH and not is_whole):
        return False
    is_matrix = rows[-3][0] == rows[-2][1] == rows[-1][2]
    pairs = {frozenset(row[:2]) for row in rows[-_WIDTH:] if row[0] != row[1]}
    if (
        len(rows) == _WIDTH
        and (len(pairs) == len(frozenset().union(*pairs)) == _WIDTH) == is_matrix
    ):
        raise ValueError(
            f"{grid.place(-_WIDTH)}: these rows could be a 3 x 3 matrix or three pairs; "
            "label the matrix's rows and columns, or set columns to 0, 1, 2"
        )
    return not is_matrix


def read_pairs(grid: Grid, columns: Columns, is_guess: bool) -> Square:
    """Read item, item and value from these columns. If they are a guess, no more may follow."""
    header, places = find_columns(grid, columns)
    start, end = _first_pair(grid, places) if header is None else header + 1, max(places) + 1
    misfits = (grid.widths[start:] < end) | (is_guess & (grid.filled[start:] > end))
    if misfits.any():
        row = start + int(misfits.argmax())
        raise ValueError(
            f"{grid.place(row)}: expected item, item, value, but found {grid.filled[row]} cells; "
            f"mend the row, or set columns to three among {listing(grid)}"
        )
    cells = grid.column(places[2], start)
    numbers = grid.style.parse(cells, lambda row: grid.place(start + row, places[2]))
    labels, items = number_items(grid, start, places[:2])
    if start and header is None and {*(above := _pair(grid, start - 1, places))[:2]} & {*labels}:
        raise ValueError(f"{grid.place(start - 1)}: {above} names an item but has no valid value")
    if len(labels) > len(numbers) + 1 and is_guess:
        raise not_square(grid, start)
    a, b = items.T
    square = from_pairs(labels, a, b, numbers)
    if (clashes := ~np.isnan(numbers) & (square.values[a, b] != numbers)).any():
        row = int(clashes.argmax())
        repeats = ~np.isnan(numbers) & (a == a[row]) & (b == b[row]) & (numbers != numbers[row])
        raise ValueError(
            f"{grid.place(start + repeats.argmax())}: the pair {labels[a[row]]!r}, "
            f"{labels[b[row]]!r} has another value on {grid.place(start + row)}; keep one. "
            "For items by features, use read_table"
        )
    return square


def _pair(grid: Grid, row: int, places: list[int]) -> list[str]:
    """A row's item, item and value, or nothing if it lacks an item."""
    cells = grid.text(row)
    pair = [cells[place] if place < len(cells) else "" for place in places]
    return pair if all(pair[:2]) else []


def _first_pair(grid: Grid, places: list[int]) -> int:
    """The row after any title and header."""
    pairs = [_pair(grid, row, places) for row in range(min(len(grid), 2 * HEAD_ROWS))]
    row = next((row for row, pair in enumerate(pairs) if pair and is_number(pair[2])), None)
    if row is None:
        raise ValueError(f"{grid.place(0)}: column {places[2]} holds no numbers, counting from 0")
    if grid.text(0) == numbered(grid.filled[0]) and pairs[-1] and not is_number(pairs[-1][0]):
        return 1  # pandas' default header
    # Pairs with a missing value may come first; a title padded with blank cells is not one.
    names = {name for pair in pairs[row:] for name in pair}
    while row and (above := pairs[row - 1]) and is_value(above[2]):
        if not (above[2] or names & {*above[:2]}):
            break
        row -= 1
    return row
