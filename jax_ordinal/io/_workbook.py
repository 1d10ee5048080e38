"""An .xlsx sheet to a grid of cells."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from jax_ordinal._extras import needs_extra
from jax_ordinal.io._grid import HEAD_ROWS, ROW_TYPE, Grid
from jax_ordinal.io._numbers import NumberStyle, is_number

_FEWEST_NUMBERS = 3  # the pairs of three items; a sheet with fewer holds notes


def read_sheet(path: Path, sheet: str | None, decimal: str | None) -> Grid:
    """Read the named sheet, or the only one that holds numbers."""
    with needs_extra("io"):
        import openpyxl  # slow to import, so only for workbooks

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            rows = _text(workbook[_choose_sheet(workbook, sheet)], decimal)
    except (BadZipFile, KeyError, SyntaxError) as error:  # XML's ParseError is a SyntaxError
        raise ValueError(f"this is not a readable .xlsx workbook ({error})") from None
    width = max(map(len, rows), default=0)
    padded = pa.array([row + [""] * (width - len(row)) for row in rows], ROW_TYPE)
    return Grid([(padded, 1 + np.arange(len(rows)))], NumberStyle(decimal))


def _choose_sheet(workbook: Any, sheet: str | None) -> str:
    names = [each.title for each in workbook.worksheets]
    if sheet is not None:
        if sheet not in names:
            raise ValueError(f"there is no sheet {sheet!r}; the sheets are {names}")
        return sheet
    tables = [name for name in names if _holds_numbers(workbook[name])]
    if len(tables) > 1:
        raise ValueError(f"the sheets {tables} all hold numbers; set sheet to one of them")
    return (tables or names)[0]


def _holds_numbers(sheet: Any) -> bool:
    rows = _text(sheet, None, HEAD_ROWS + _FEWEST_NUMBERS)
    return sum(is_number(cell.strip()) for row in rows for cell in row) >= _FEWEST_NUMBERS


def _text(sheet: Any, decimal: str | None, limit: int | None = None) -> list[list[str]]:
    def spell(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).replace(".", decimal or ".")  # repr loses no bits
        return "" if cell is None else str(cell)

    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
    return [list(map(spell, row)) for row in islice(sheet.values, limit)]
