"""The square table that every layout ends in, and how its gaps are filled."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jax_ordinal.io._numbers import NumberStyle

MAX_ITEMS = 30_000  # 7 GB as float64; a short list of pairs could otherwise ask for far more


class Square(NamedTuple):
    """Values as the file gives them: NaN wherever it gives none."""

    values: np.ndarray
    labels: list[str]
    has_diagonal: bool


def check_size(n: int) -> None:
    if n > MAX_ITEMS:
        raise ValueError(f"there are {n:,} items, and the limit is {MAX_ITEMS:,}")


def unknown(n: int) -> np.ndarray:
    """A matrix of n items with every value missing."""
    check_size(n)
    return np.full((n, n), np.nan)


def numbered(n: int) -> list[str]:
    """Labels for items that have none."""
    return [str(item) for item in range(n)]


def counts_up(cells: list[str]) -> bool:
    """Whether the cells number some items, from 0 or from 1."""
    numbers = numbered(len(cells) + 1)
    return cells in (numbers[:-1], numbers[1:])


def assemble(
    labels: list[str],
    rows: Sequence[pa.StringArray],
    corners: Sequence[tuple[int, int]],
    style: NumberStyle,
    place: Callable[[int, int], str],
) -> Square:
    """Parse runs of cells and lay each along a row of the matrix, from its corner."""
    values = unknown(len(labels))
    starts = np.cumsum([0, *map(len, rows)])

    def place_of(cell: int) -> str:
        run = int(np.searchsorted(starts, cell, "right")) - 1
        return place(run, cell - starts[run])

    numbers = style.parse(pa.chunked_array(rows, pa.string()), place_of)
    has_diagonal = False
    for cells, (i, j), start in zip(rows, corners, starts, strict=False):
        values[i, j : j + len(cells)] = numbers[start : start + len(cells)]
        has_diagonal = has_diagonal or (0 <= i - j < len(cells) and cells[i - j].as_py() != "")
    return Square(values, labels, has_diagonal)


def blank_triangles(values: np.ndarray) -> tuple[bool, bool]:
    """Whether nothing is given above the diagonal, and whether nothing is below it."""
    above = all(np.isnan(row[i + 1 :]).all() for i, row in enumerate(values))
    below = all(np.isnan(row[:i]).all() for i, row in enumerate(values))
    return above, below


def has_self_values(values: np.ndarray) -> bool:
    """Whether the diagonal looks like items against themselves: 0, or one greatest value."""
    diagonal = values.diagonal()
    given = diagonal[~np.isnan(diagonal)]
    if 0 < 2 * len(given) <= len(diagonal):
        return False
    return bool((given == 0).all() or (given == np.nanmax(values)).all())


def looks_pairwise(values: np.ndarray) -> bool:
    """Whether the numbers alone show that rows and columns are the same items."""
    return has_self_values(values) or np.allclose(values, values.T, equal_nan=True)


def complete(square: Square) -> np.ndarray:
    """Mirror a triangle into a blank one, and put 0 on an absent diagonal."""
    values = square.values
    if any(blank_triangles(values)):
        values = np.fmax(values, values.T)
    # Beside negative values 0 would not be an end of the scale.
    if not square.has_diagonal and not (values < 0).any():
        np.fill_diagonal(values, 0)
    return values
