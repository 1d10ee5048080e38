"""PHYLIP and mothur distance files: a count of items, then a name and values for each."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

import pyarrow as pa

from jax_ordinal.io._delimited import split_words
from jax_ordinal.io._labels import check_labels
from jax_ordinal.io._numbers import NumberStyle, is_number, is_value
from jax_ordinal.io._square import Square, assemble, check_size, has_self_values

NAME_WIDTH = 10

# The columns that row i of n lists.
_SHAPES: dict[str, Callable[[int, int], range]] = {
    "square": lambda i, n: range(n),
    "lower triangle": lambda i, n: range(i),
    "upper triangle": lambda i, n: range(i + 1, n),
    "lower triangle with diagonal": lambda i, n: range(i + 1),
    "upper triangle with diagonal": lambda i, n: range(i, n),
}
# A name is one word, or runs to a tab, or fills a fixed field.
_NAMES = tuple(map(re.compile, (r"\s*\S*", r"[^\t]*", rf".{{0,{NAME_WIDTH}}}")))


class _Row(NamedTuple):
    place: str
    name: str
    cells: pa.StringArray


def find_count(head: list[str]) -> int | None:
    """Which of these non-empty lines is PHYLIP's count of items, if any."""
    for index, line in enumerate(head[:-1]):
        words = line.split()
        if len(words) == 1 and words[0].isdecimal() and int(words[0]) > 0:
            after = head[index + 1].split()
            # A triangle without labels can start with one whole number too.
            is_triangle = len(after) == 2 and all(map(is_number, after)) and after[1].strip("0.,")
            is_label = index > 0 and words[0] in head[index - 1].strip().split("\t")
            return None if is_triangle or is_label else index
        if all(map(is_value, words[1:])) and is_number(words[-1]):
            break
    return None


def read_phylip(file: Iterable[str], count_index: int, style: NumberStyle) -> Square:
    """Read the file in the first shape and naming style that accounts for every line."""
    lines = [(f"line {at}", line) for at, line in enumerate(file, 1) if not line.isspace()]
    n = int(lines[count_index][1])
    check_size(n)
    failures = []
    for name, (shape, columns) in product(_NAMES, _SHAPES.items()):
        rows: list[_Row] = []
        try:
            rows.extend(_rows(lines[count_index + 1 :], n, name, shape))
            return _square(rows, [columns(i, n).start for i in range(n)], shape, style)
        except ValueError as error:
            failures.append((len(rows), error))
    raise max(failures, key=lambda failure: failure[0])[1]  # the reading that got furthest


def _rows(lines: list[tuple[str, str]], n: int, name: re.Pattern, shape: str) -> Iterator[_Row]:
    def words(text: str) -> pa.StringArray:
        return split_words(pa.array([text.strip() or None], pa.string())).values

    at = 0
    for i in range(n):
        if at == len(lines):
            raise ValueError(f"{lines[-1][0]}: the file ends after {i} of its {n} items")
        place, line = lines[at]
        label = (name.match(line) or [""])[0]
        expected, start = len(_SHAPES[shape](i, n)), at
        parts = [line[len(label) :]]
        cells = words(parts[0])
        count, at = len(cells), at + 1
        while count < expected and at < len(lines) and is_value((more := lines[at][1].split())[0]):
            parts.append(lines[at][1])  # a long row wraps
            count, at = count + len(more), at + 1
        if count != expected:
            raise ValueError(
                f"{place}: {label.strip()!r} has {count} values, "
                f"but row {i + 1} of a PHYLIP {shape} of {n} items has {expected}"
            )
        yield _Row(place, label.strip(), cells if at == start + 1 else words(" ".join(parts)))
    if at < len(lines):
        raise ValueError(f"{lines[at][0]}: the file goes on after its {n} items")


def _square(rows: list[_Row], starts: list[int], shape: str, style: NumberStyle) -> Square:
    places, labels, cells = map(list, zip(*rows, strict=True))
    check_labels(labels, places)
    corners = list(enumerate(starts))
    square = assemble(labels, cells, corners, style, lambda i, j: f"{places[i]}, value {j + 1}")
    # Otherwise the number that ends a name such as "Site 2" would pass for a value.
    if "diagonal" in shape and not has_self_values(square.values):
        raise ValueError(f"{places[0]}: the rows have the lengths of a {shape}, but no diagonal")
    return square
