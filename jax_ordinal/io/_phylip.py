"""PHYLIP and mothur distance files: a count of items, then a name and values for each."""

import re
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
import pyarrow as pa

from jax_ordinal.io._delimited import split_words
from jax_ordinal.io._labels import checked
from jax_ordinal.io._numbers import NumberStyle, is_number, is_value
from jax_ordinal.io._square import SHAPES, Square, assemble, check_size, has_self_values

NAME_WIDTH = 10

# A name is one word, or runs to a tab, or fills a fixed field.
_NAMES = tuple(map(re.compile, (r"\s*\S*", r"[^\t]*", rf".{{0,{NAME_WIDTH}}}")))

_Row = tuple[str, str, pa.StringArray]  # place, name and values


def find_count(head: list[str]) -> int | None:
    """Which of these non-empty lines is PHYLIP's count of items, if any."""
    for index, line in enumerate(head[:-1]):
        words = line.split()
        if len(words) == 1 and words[0].isdecimal() and int(words[0]) > 0:
            # A triangle without labels can start with one whole number too.
            rows = [line.split() for line in head[index + 1 :]]
            is_triangle = len(rows[0]) == 2 and all(map(is_number, rows[0]))
            is_triangle &= all(len(row) == k for k, row in enumerate(rows, 2))
            is_label = index > 0 and words[0] in head[index - 1].strip().split("\t")
            has_diagonal = len(rows) > 1 and not any(row[-1].strip("0.,") for row in rows)
            return None if (is_triangle and not has_diagonal) or is_label else index
        if all(map(is_value, words[1:])) and is_number(words[-1]):
            break
    return None


def read_phylip(file: Iterable[str], count_index: int, style: NumberStyle) -> Square:
    """Read the file in the first shape and naming style that accounts for every line."""
    lines = [(f"line {at}", line) for at, line in enumerate(file, 1) if not line.isspace()]
    check_size(n := int(lines[count_index][1]))
    failures = []
    for name, shape in product(_NAMES, SHAPES):
        rows: list[_Row] = []
        try:
            rows.extend(_rows(lines[count_index + 1 :], n, name, shape))
            return _square(rows, shape, style)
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
        expected, parts = len(SHAPES[shape](i, n)), [line[len(label) :]]
        count, at = len(cells := words(parts[0])), at + 1
        while count < expected and at < len(lines) and is_value((more := lines[at][1].split())[0]):
            parts.append(lines[at][1])  # a long row wraps
            count, at = count + len(more), at + 1
        if count != expected:
            raise ValueError(
                f"{place}: {label.strip()!r} has {count} values, "
                f"but row {i + 1} of a PHYLIP {shape} of {n} items has {expected}"
            )
        yield place, label.strip(), words(" ".join(parts)) if parts[1:] else cells
    if at < len(lines):
        raise ValueError(f"{lines[at][0]}: the file goes on after its {n} items")


def _square(rows: list[_Row], shape: str, style: NumberStyle) -> Square:
    places, names, cells = map(list, zip(*rows, strict=True))
    firsts = [SHAPES[shape](i, len(rows)).start for i in range(len(rows))]
    numbers = style.parse_rows(cells, lambda i, j: f"{places[i]}, value {j + 1}")
    values, _, _ = square = assemble(checked(names, places), cells, numbers, firsts)
    # Otherwise the number that ends a name such as "Site 2" would pass for a value.
    if "diagonal" in shape and not has_self_values(values):
        raise ValueError(f"{places[0]}: the rows have the lengths of a {shape}, but no diagonal")
    # PHYLIP writes -1 for a distance that it could not compute. Among similarities it is a value.
    if not ((values.diagonal() > 0).all() or (values < -1).any()):
        values[values == -1] = np.nan
    return square
