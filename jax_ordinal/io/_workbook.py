"""An .xlsx sheet to a grid of cells."""

from contextlib import closing
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from jax_ordinal._extras import needs_extra
from jax_ordinal.io._grid import HEAD_ROWS, ROW_TYPE, Grid
from jax_ordinal.io._numbers import NumberStyle, is_number

_FEWEST_NUMBERS = 3  # the pairs of three items; a sheet with fewer holds notes


def read_sheet(file: IO[bytes], sheet: str | None, decimal: str | None) -> Grid:
    """Read the named sheet, or the only one that holds numbers."""
    with needs_extra("io"):
        import openpyxl  # slow to import, so only for workbooks

    try:
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
            names = [each.title for each in workbook.worksheets]
            if sheet not in (None, *names):
                raise ValueError(f"there is no sheet {sheet!r}; the sheets are {names}")
            tables = [sheet] if sheet else [name for name in names if _has_numbers(workbook[name])]
            if len(tables := tables or names) > 1:
                raise ValueError(f"the table could be in any of {tables}; set sheet to one of them")
            rows = _text(workbook[tables[0]], decimal)
    except (KeyError, OSError, SyntaxError) as error:  # XML's ParseError is a SyntaxError
        raise ValueError(f"this is not a readable .xlsx workbook ({error})") from None
    width = max(map(len, rows), default=0)
    padded = pa.array([row + [""] * (width - len(row)) for row in rows], ROW_TYPE)
    return Grid([(padded, 1 + np.arange(len(rows)))], NumberStyle(decimal))


def _has_numbers(sheet: Any) -> bool:
    rows = _text(sheet, None, HEAD_ROWS + _FEWEST_NUMBERS)
    return sum(is_number(cell.strip()) for row in rows for cell in row) >= _FEWEST_NUMBERS


def _text(sheet: Any, decimal: str | None, limit: int | None = None) -> list[list[str]]:
    def spell(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).replace(".", decimal or ".")  # repr loses no bits
        return "" if cell is None else str(cell)

    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
    return [list(map(spell, row)) for row in islice(sheet.values, limit)]
