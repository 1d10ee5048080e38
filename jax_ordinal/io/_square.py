"""The square table that every layout ends in, and how its gaps are filled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jax_ordinal.io._labels import numbered
from jax_ordinal.io._numbers import NumberStyle

MAX_ITEMS = 30_000  # 7 GB as float64; a short list of pairs could otherwise ask for far more

# The columns that row i of n lists.
SHAPES: dict[str, Callable[[int, int], range]] = {
    "square": lambda i, n: range(n),
    "lower triangle": lambda i, n: range(i),
    "upper triangle": lambda i, n: range(i + 1, n),
    "lower triangle with diagonal": lambda i, n: range(i + 1),
    "upper triangle with diagonal": lambda i, n: range(i, n),
}


class Square(NamedTuple):
    """Values as the file gives them. Where `given` is false it says nothing, not even NA."""

    values: np.ndarray
    given: np.ndarray
    labels: list[str]


def check_size(n: int) -> None:
    if n > MAX_ITEMS:
        raise ValueError(f"there are {n:,} items, and the limit is {MAX_ITEMS:,}")


def unknown(labels: list[str]) -> Square:
    check_size(n := len(labels))
    return Square(np.full((n, n), np.nan), np.zeros((n, n), bool), labels)


def assemble(
    labels: list[str], cells: list[pa.StringArray], numbers: list[np.ndarray], firsts: list[int]
) -> Square:
    """Lay each row's numbers along a row of the matrix, from its first column."""
    square = unknown(labels)
    for i, (text, run, j) in enumerate(zip(cells, numbers, firsts, strict=True)):
        square.values[i, j : j + len(run)] = run
        square.given[i, j : j + len(run)] = pc.binary_length(text).to_numpy()
    return square


def from_words(labels: list[str], words: list[str], shape: str, style: NumberStyle) -> Square:
    """Lay out values that run on from row to row."""
    spans = [SHAPES[shape](i, len(labels)) for i in range(len(labels))]
    starts, cells = np.cumsum([0, *map(len, spans)]), pa.array(words, pa.string())
    if len(words) != starts[-1] or not labels:
        raise ValueError(f"{len(words)} values do not make a {shape} of {len(labels)} items")
    rows = [cells.slice(start, len(span)) for start, span in zip(starts, spans, strict=False)]
    numbers = style.parse_rows(rows, lambda i, j: f"row {labels[i]!r}, value {j + 1}")
    return assemble(labels, rows, numbers, [span.start for span in spans])


def from_pairs(labels: list[str], a: np.ndarray, b: np.ndarray, numbers: np.ndarray) -> Square:
    """Lay out listed pairs. One that is listed in one direction holds in both."""
    square, known = unknown(labels), ~np.isnan(numbers)
    square.given[a, b] = True
    a, b, numbers = a[known], b[known], numbers[known]
    square.values[b, a] = numbers
    square.values[a, b] = numbers
    return square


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


def lacks_diagonal(values: np.ndarray) -> bool:
    """Whether this is a triangle whose edge holds pairs of different items."""
    return any(blank_triangles(values)) and not has_self_values(values)


def with_diagonal(square: Square) -> Square:
    """Give such a triangle the item it lacks."""
    whole = unknown(numbered(len(square.labels) + 1))
    part = np.s_[1:, :-1] if blank_triangles(square.values)[0] else np.s_[:-1, 1:]
    whole.values[part], whole.given[part] = square.values, square.given
    return whole


def complete(square: Square, triangle: str | None, absent: float) -> np.ndarray:
    """Mirror the chosen or the only triangle, and fill in what the file leaves out."""
    values, given, _ = square
    if triangle:
        if blank_triangles(values)[triangle == "lower"]:
            raise ValueError(f"the {triangle} triangle holds no values")
        keep = np.tri(len(values), dtype=bool)
        keep = keep if triangle == "lower" else keep.T
        values, given = np.where(keep, values, np.nan), given & keep
    if any(blank_triangles(values)):
        values = np.fmax(values, values.T)
    if not np.isnan(absent):
        values[~(given | given.T)] = absent
    if not given.diagonal().any():  # Beside negative values 0 would not be an end of the scale.
        np.fill_diagonal(values, np.nan if (values < 0).any() else 0)
    return values
