"""A table's values: which column each belongs to, by its row's length and by the labels."""

import re

import numpy as np

from jax_ordinal.io._columns import not_square
from jax_ordinal.io._grid import Grid
from jax_ordinal.io._labels import checked, composed
from jax_ordinal.io._square import Square, assemble, blank_triangles, has_self_values


def read_labelled(grid: Grid, header: int) -> Square:
    """Read a table with labels on both sides. Items take the order of the rows."""
    start = header + 1
    rows, names = grid.column(0, start).to_pylist(), grid.text(header)
    skip = int(_has_corner(names, rows, int(grid.filled[start:].max())))
    columns = names[skip:]
    is_respelled = len(rows) == len(columns) and all(map(_is_respelling, columns, rows))
    if is_respelled and set(rows) != set(columns):
        columns = rows
    if not {*rows} & {*columns} and len(rows) > 1:
        raise not_square(grid, start)
    grid.labels(start)
    checked(columns, [grid.place(header, column) for column in range(skip, len(names))])

    if set(rows) == set(columns):
        square = read_body(grid, start, 1, rows, reordered=rows != columns)
        is_triangle = any(blank_triangles(square.values))
        if skip and names[0] and is_triangle and not has_self_values(square.values):
            raise ValueError(
                f"{grid.place(header)}: {names[0]!r} could be an item without a row; "
                "give it one, or blank the cell if it only heads the labels"
            )
        position = {label: index for index, label in enumerate(columns)}
        order = slice(None) if rows == columns else [position[label] for label in rows]
        return Square(square.values[:, order], square.given[:, order], rows)

    # A triangle may leave out the row and the column that would be empty, as R's dist does.
    # One more label at the end of one side alone is not an item: it may head totals.
    for is_lower, (early, late) in ((True, (columns, rows)), (False, (rows, columns))):
        labels = list(dict.fromkeys(early + late))
        if early in (labels, labels[:-1]) and late == labels[1:]:
            corner = labels.index(rows[0]), labels.index(columns[0])
            square = read_body(grid, start, 1, labels, corner, len(columns))
            if blank_triangles(square.values)[0 if is_lower else 1]:
                return square
    for row, label in enumerate(rows, start):
        if label not in columns:
            raise ValueError(
                f"{grid.place(row)}: the row {label!r} has no column on {grid.place(header)}"
            )
    label = min({*columns} - {*rows}, key=columns.index)
    raise ValueError(f"{grid.place(header)}: the column {label!r} has no row")


def _has_corner(names: list[str], rows: list[str], width: int) -> bool:
    """Whether the header has a cell above the row labels. R's write.table leaves it out."""
    is_label = names[0] in rows and names[0] not in names[1:]
    return not names[0] or (len(names) >= width and not is_label)


def _is_respelling(column: str, row: str) -> bool:
    """Whether the column's name is the row's, but for case or the changes of R's read.csv."""
    column, row = composed(column).casefold(), composed(row).casefold()
    dotted = re.sub(r"[^\w.]", ".", row)
    return column in (row, dotted, f"x{dotted}")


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
