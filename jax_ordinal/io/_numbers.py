"""Cells to float64: missing values, decimal marks and thousands separators."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WORDS = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "None", "null", "n/c", "-", "?", ".")
MISSING = frozenset(case(word) for word in _WORDS for case in (str, str.lower, str.upper))
_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_ANY_STYLE = re.compile(
    r"(?i)[-+\u2212]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity"
    r"|[1-9]\d{0,2}([.,\xa0\u202f]\d{3})+([.,]\d+)?)",
    re.ASCII,
)
_SPACES = "\xa0\u202f "


def is_number(cell: str) -> bool:
    """Whether the cell is a number under some choice of decimal mark."""
    return _ANY_STYLE.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether the cell is a number or says that one is missing."""
    return cell in MISSING or is_number(cell)


def _grouped(separators: str, decimal: str) -> str:
    """The pattern of a number with one of `separators` between its thousands."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+([{decimal}]\d*)?$"


def _occurs(mark: str, cells: pa.ChunkedArray) -> bool:
    """Whether any cell has the mark. One search of a joined row is faster than one a cell."""
    rows = (pa.ListArray.from_arrays([0, len(chunk)], chunk) for chunk in cells.chunks)
    return any(mark in pc.binary_join(row, "")[0].as_py() for row in rows)


def _first(flags: pa.ChunkedArray) -> int | None:
    return pc.index(flags, True).as_py() if pc.any(flags).as_py() else None


@dataclass(frozen=True)
class NumberStyle:
    """What is known of a file's numbers before they are read."""

    decimal: str | None  # the user's choice
    usual: str = "."  # what goes with the file's delimiter

    def parse(self, cells: pa.ChunkedArray, place: Callable[[int], str]) -> np.ndarray:
        """Read the cells, rounding correctly. `place` says where a cell is, for messages."""
        if (self.decimal or self.usual) == ".":
            try:
                return pc.cast(cells, pa.float64()).to_numpy()
            except pa.ArrowInvalid:
                pass  # Not all plain numbers: look closer.
        missing = pc.is_in(cells, pa.array(list(MISSING)))
        text = pc.if_else(missing, "nan", cells)
        decimal = self.decimal or self._infer_decimal(text, place)
        thousands = "," if decimal == "." else "."
        if decimal == "." or not _occurs(thousands, text):
            try:
                points = text if decimal == "." else pc.replace_substring(text, ",", ".")
                return pc.cast(points, pa.float64()).to_numpy()
            except pa.ArrowInvalid:
                pass  # Thousands separators, typographic signs or a bad cell.
        # Unasked, a stray 1,234 among decimal points could as well be 1.234.
        separators = _SPACES + (thousands if self.decimal else "")
        text = pc.replace_substring(text, "\u2212", "-")
        grouped = pc.match_substring_regex(text, _grouped(separators, decimal))
        text = pc.if_else(grouped, pc.replace_substring_regex(text, f"[{separators}]", ""), text)
        points = pc.replace_substring(text, decimal, ".")
        plain = pc.match_substring_regex(points, _PLAIN)
        bad = _first(pc.or_(pc.invert(plain), pc.match_substring(text, thousands)))
        if bad is None:
            return pc.cast(points, pa.float64()).to_numpy()
        cell = cells[bad].as_py()
        cause = (
            f"does not fit the decimal mark {decimal!r}; use one mark throughout, "
            "or set decimal to the right one if the other separates thousands"
            if is_number(cell)
            else "is not a number; leave a missing value blank or write NA"
        )
        raise ValueError(f"{place(bad)}: {cell!r} {cause}")

    def parse_rows(
        self, rows: Sequence[pa.StringArray], place: Callable[[int, int], str]
    ) -> list[np.ndarray]:
        """The same for several runs of cells, which share one decimal mark."""
        starts = np.cumsum([0, *map(len, rows)])

        def place_of(cell: int) -> str:
            run = int(np.searchsorted(starts, cell, "right")) - 1
            return place(run, cell - starts[run])

        return np.split(self.parse(pa.chunked_array(rows, pa.string()), place_of), starts[1:-1])

    def _infer_decimal(self, text: pa.ChunkedArray, place: Callable[[int], str]) -> str:
        """The usual mark if the file has it; else the other, once a cell rules out thousands."""
        other = "," if self.usual == "." else "."
        if _occurs(self.usual, text):
            return self.usual
        marked = pc.match_substring(text, other)
        first = _first(marked)
        if first is None:
            return self.usual
        for chunk in pc.filter(text, marked).chunks:
            if not pc.all(pc.match_substring_regex(chunk, _grouped(other, self.usual))).as_py():
                return other
        raise ValueError(
            f"{place(first)}: the {other!r} in {text[first].as_py()!r} may mark decimals or "
            "thousands; set decimal to '.' or ',', or save the file without thousands separators"
        )
