"""Tables whose cells are items: answers to comparisons, and lists of neighbours."""

import re
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd

from jax_ordinal.io._columns import Columns, find_columns, listing, number_items, titles, top_row
from jax_ordinal.io._grid import Grid
from jax_ordinal.io._labels import Labels, counts_up, numbered, read_labels, relabelled
from jax_ordinal.io._numbers import is_number
from jax_ordinal.io._read import read_cells
from jax_ordinal.io._source import opened

_ROLES = {
    "triplets": ("anchor", "nearer", "farther"),
    "quadruplets": ("a", "b", "c", "d"),
    "odd-one-out": ("a", "b", "odd"),
}
_SYNONYMS = {
    **dict.fromkeys(("head", "reference", "query", "target"), "anchor"),
    **dict.fromkeys(("near", "closer", "winner", "positive"), "nearer"),
    **dict.fromkeys(("far", "further", "loser", "negative"), "farther"),
}
_HEADS_COUNTS = re.compile(r"(?i)n|(count|weight|vote|time)s?|freq(uency)?")


def read_answers(
    path: str | PathLike[str],
    kind: Literal["triplets", "quadruplets", "odd-one-out"],
    *,
    columns: Columns | None = None,
    labels: Labels | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read one answer a row. `columns` gives the items' columns, and then that of any counts.

    Returns:
        The columns anchor, nearer, farther; or a, b, c, d; or a, b, odd. They share their
        categories, which are the labels, so `.cat.codes` gives indices. Last comes a float64 count.
    """
    if kind not in _ROLES:
        raise ValueError(f"kind must be one of {', '.join(_ROLES)}, not {kind!r}")
    roles, names = _ROLES[kind], None if labels is None else read_labels(labels)
    with opened(path) as file:
        grid = read_cells(file, decimal, sheet)
        header, places = find_columns(grid, columns or _answer_columns(grid, roles))
        if len(places) - len(roles) not in (0, 1):
            raise ValueError(
                f"set columns to the {', '.join(roles)} and any count among {listing(grid)}"
            )
        sides = places[: len(roles)]
        start = _first_row(grid, sides) if header is None else header + 1
        own, items = number_items(grid, start, sides)
        counts = np.ones(len(items))
        for place in places[len(roles) :]:
            counts = _counts(grid, start, place)
        dtype = pd.CategoricalDtype(relabelled(own, names))
    answers = [pd.Categorical.from_codes(codes, dtype=dtype) for codes in items.T]
    return pd.DataFrame(dict(zip((*roles, "count"), (*answers, counts), strict=True)))


def _answer_columns(grid: Grid, roles: tuple[str, ...]) -> Columns:
    """The columns of the items and of any counts, or none if the table leaves them open."""
    heads = titles(grid, top_row(grid))
    places = list(range(not heads[0], len(heads)))  # R and pandas number their rows
    counts = [place for place in places if _HEADS_COUNTS.fullmatch(heads[place])][:1]
    spelling = {_SYNONYMS.get(head.lower(), head.lower()): head for head in heads}
    if {*roles} <= {*spelling} and roles != _ROLES["quadruplets"]:  # a, b, c, d could be items
        return [*(spelling[role] for role in roles), *counts]
    if len(places) == len(roles):
        return places
    if len(places) != len(roles) + 1:
        return []
    if is_number(heads[-1]):  # no header
        return [] if counts_up(grid.column(0, top_row(grid)).to_pylist()) else places
    return [place for place in places if place not in counts] + counts if counts else []


def _first_row(grid: Grid, places: list[int]) -> int:
    """The row after any titles and header. A header names no item of the rows below it."""
    top = top_row(grid)
    heads = titles(grid, top)
    if top + 1 == len(grid):
        return top
    below, _ = number_items(grid, top + 1, places)
    names = {heads[place] for place in places if place < len(heads)}
    return top + (not heads[0] or not (names & {*below} or all(map(is_number, names))))


def _counts(grid: Grid, start: int, place: int) -> np.ndarray:
    counts = grid.style.parse(grid.column(place, start), lambda i: grid.place(start + i, place))
    if not (valid := np.isfinite(counts) & (counts >= 0)).all():
        raise ValueError(f"{grid.place(start + valid.argmin(), place)}: a count must be 0 or more")
    return counts


def read_neighbors(
    path: str | PathLike[str], *, labels: Labels | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """Read a row for each item: its label or number, which is optional, and its neighbours.

    Returns:
        Integer positions of rows, nearest first, indexed by the items' labels.
    """
    names = None if labels is None else read_labels(labels)
    with opened(path) as file:
        grid = read_cells(file, None, sheet)
        places = list(range(grid.filled.max()))
        start = _first_row(grid, places)
        # pandas' default header repeats the first items' numbers, and adds a row that none names.
        if len(grid) > start + 1 and grid.text(start) == numbered(len(places)):
            start += str(len(grid) - start - 1) not in number_items(grid, start, places)[0]
        own, items = number_items(grid, start, places)
        n, firsts, positions = len(items), items[:, 0], np.arange(len(items))
        if len(own) == len({*firsts}) == n:  # the first column names each item once
            if counts_up(own) and (firsts[firsts] == positions).all() and all(firsts != positions):
                raise ValueError(
                    "the first column could be the items or their nearest neighbours; "
                    "start each row with its item's number, in order"
                )
            own, items = [own[code] for code in firsts], np.argsort(firsts)[items[:, 1:]]
        else:
            own, items = _by_position(grid, start, own, items)
        return pd.DataFrame(items, relabelled(own, names))


def _by_position(
    grid: Grid, start: int, own: list[str], items: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Labels and indices for rows that hold only neighbours, as row numbers from 0 or from 1."""
    n = len(items)
    if not all(map(str.isdecimal, own)):
        firsts = grid.labels(start)
        raise ValueError(f"the neighbour {min({*own} - {*firsts})!r} has no row of its own")
    numbers = np.array(own, int)
    first = int(numbers.min() > 0)
    if numbers.max() - first >= n or (first and numbers.max() < n):
        raise ValueError(
            f"the numbers {numbers.min()} to {numbers.max()} do not show which of the {n} rows "
            "they mean; start each row with its item's number, and give every neighbour a row"
        )
    return [str(first + row) for row in range(n)], numbers[items] - first
