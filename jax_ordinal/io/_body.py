"""A table's values: which column each belongs to, by its row's length and by the labels."""

import re

import numpy as np

from jax_ordinal.io._grid import Grid
from jax_ordinal.io._labels import check_labels, composed
from jax_ordinal.io._square import Square, assemble, blank_triangles, has_self_values


def read_labelled(grid: Grid, header: int) -> Square:
    """Read a table with labels on both sides. Items take the order of the rows."""
    start = header + 1
    rows = grid.column(0, start).to_pylist()
    check_labels(rows, [grid.place(row) for row in range(start, len(grid))])
    names = grid.text(header)
    skip = int(_has_corner(names, rows, int(grid.filled[start:].max())))
    columns = names[skip:]
    check_labels(columns, [grid.place(header, column) for column in range(skip, len(names))])
    is_respelled = len(rows) == len(columns) and all(map(_is_respelling, columns, rows))
    if is_respelled and set(rows) != set(columns):
        columns = rows

    if set(rows) == set(columns):
        square = read_body(grid, start, 1, rows, reordered=rows != columns)
        is_triangle = any(blank_triangles(square.values))
        if skip and names[0] and is_triangle and not has_self_values(square.values):
            raise ValueError(
                f"{grid.place(header)}: {names[0]!r} could be an item without a row; "
                "give it one, or blank the cell if it only heads the labels"
            )
        if rows == columns:
            return square
        position = {label: index for index, label in enumerate(columns)}
        # The file's diagonal was not the matrix's.
        order = [position[label] for label in rows]
        values = square.values[:, order]
        return Square(values, rows, has_diagonal=not np.isnan(values.diagonal()).all())

    # A triangle may leave out the row and the column that would be empty, as R's dist does.
    # One more label at the end of one side alone is not an item: it may head totals.
    for is_lower, (early, late) in ((True, (columns, rows)), (False, (rows, columns))):
        labels = list(dict.fromkeys(early + late))
        if early in (labels, labels[:-1]) and late == labels[1:]:
            corner = labels.index(rows[0]), labels.index(columns[0])
            square = read_body(grid, start, 1, labels, corner, len(columns))
            if blank_triangles(square.values)[0 if is_lower else 1]:
                return square
    raise _mismatch(grid, header, rows, columns)


def _has_corner(names: list[str], rows: list[str], width: int) -> bool:
    """Whether the header has a cell above the row labels. R's write.table leaves it out."""
    if not names[0]:
        return True
    if len(names) < width:
        return False
    return names[0] not in rows or names[0] in names[1:]


def _is_respelling(column: str, row: str) -> bool:
    """Whether the column's name is the row's, but for case or the changes of R's read.csv."""
    column, row = composed(column).casefold(), composed(row).casefold()
    dotted = re.sub(r"[^\w.]", ".", row)
    return column in (row, dotted, f"x{dotted}")


def _mismatch(grid: Grid, header: int, rows: list[str], columns: list[str]) -> ValueError:
    known = set(columns)
    for row, label in enumerate(rows, header + 1):
        if label not in known:
            return ValueError(
                f"{grid.place(row)}: the row {label!r} has no column "
                f"in the header on {grid.place(header)}"
            )
    label = min(known.difference(rows), key=columns.index)
    return ValueError(f"{grid.place(header)}: the column {label!r} has no row")


def read_body(
    grid: Grid,
    start: int,
    skip: int,
    labels: list[str],
    corner: tuple[int, int] = (0, 0),
    columns: int | None = None,
    reordered: bool = False,
) -> Square:
    """Read the rows from `start` down, after the first `skip` cells of each.

    Args:
        corner: Where in the matrix the table's first row and column lie.
        columns: How many columns the table has, if not one an item.
        reordered: Whether columns and rows differ in order, which rules out short rows.
    """
    n, (top, left) = len(labels), corner
    columns = columns or n
    rows = top + np.arange(len(grid) - start)
    widths, filled = grid.widths[start:] - skip, grid.filled[start:] - skip

    def fits(lengths: np.ndarray) -> np.ndarray:
        return (filled <= lengths) & (lengths <= widths)

    # Each shape's first column and length, row by row.
    flush, full = np.full_like(rows, left), np.full_like(rows, columns)
    lower = [(flush, rows - left + diagonal) for diagonal in (0, 1)]
    upper = [(rows + gap, n - rows - gap) for gap in (1, 0)]
    shapes = [(flush, full)] if reordered else [(flush, full), *lower, *upper]
    # Padded with blanks, an upper triangle pushed to the left would pass for a full table.
    if not reordered and len(rows) > 2:
        shapes = [shape for shape in upper if (filled == shape[1]).all()] + shapes
    firsts, lengths = max(shapes, key=lambda shape: fits(shape[1]).sum())
    if not (fit := fits(lengths)).all():
        row = int(fit.argmin())
        raise ValueError(
            f"{grid.place(start + row)}: expected {lengths[row]} values, but found {filled[row]}"
        )
    cells = [grid.cells(row)[skip : skip + length] for row, length in enumerate(lengths, start)]
    corners = list(zip(rows.tolist(), firsts.tolist(), strict=True))
    return assemble(
        labels, cells, corners, grid.style, lambda i, j: grid.place(start + i, skip + j)
    )
