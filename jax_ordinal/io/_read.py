"""From a path to a labelled square table."""

import csv
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from jax_ordinal.io._delimited import find_delimiter, read_grid
from jax_ordinal.io._grid import HEAD_ROWS, Grid
from jax_ordinal.io._labels import check_labels, unescape
from jax_ordinal.io._matrix import read_matrix
from jax_ordinal.io._numbers import NumberStyle
from jax_ordinal.io._pairs import find_pairs, read_pairs
from jax_ordinal.io._phylip import find_count, read_phylip
from jax_ordinal.io._square import Square, check_size, complete, numbered
from jax_ordinal.io._workbook import read_sheet


def read(
    path: str | PathLike[str], *, decimal: str | None = None, sheet: str | None = None
) -> pd.DataFrame:
    r"""Read pairwise values from a table, a PHYLIP file, a list of pairs or an array.

    A blank triangle is mirrored; other blanks and NA cells are missing. Asymmetry is kept.

    Args:
        path: An .xlsx or .npy file, or UTF-8 text under any other name.
        decimal: The decimal mark, "." or ","; the other may then separate thousands.
            Needed only where the file leaves it open, as with 1,234.
        sheet: The name of a workbook's sheet. Needed only if several hold numbers.

    Returns:
        A square float64 table with the same string labels on both axes, NaN where missing.
        Items without labels are "0", "1" and so on.

    Raises:
        ValueError: The file is malformed or ambiguous. The message gives the line and the cause.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "pairs.csv")
        ...     _ = path.write_text("from,to,km\nOslo,Rome,2008\nOslo,Bern,1456\nRome,Bern,689\n")
        ...     read(path)
                Oslo    Rome    Bern
        Oslo     0.0  2008.0  1456.0
        Rome  2008.0     0.0   689.0
        Bern  1456.0   689.0     0.0
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    try:
        square = _read_square(path, decimal, sheet)
        labels = [unescape(label) for label in square.labels]
        check_labels(labels, [f"item {item + 1}" for item in range(len(labels))])
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text; save it as CSV UTF-8 or as .xlsx") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    return pd.DataFrame(complete(square), index=labels, columns=labels, copy=False)


def _read_square(path: Path, decimal: str | None, sheet: str | None) -> Square:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _read_layout(read_sheet(path, sheet, decimal))
    if sheet is not None:
        raise ValueError("sheet applies only to .xlsx workbooks")
    if suffix == ".npy":
        return _read_array(path)
    with path.open(encoding="utf-8-sig") as file:
        head = list(islice((line for line in file if not line.isspace()), HEAD_ROWS))
        file.seek(0)
        delimiter = find_delimiter(head)
        if delimiter.isspace() and (count := find_count(head)) is not None:
            return read_phylip(file, count, NumberStyle(decimal))
        return _read_layout(read_grid(file, delimiter, decimal))


def _read_layout(grid: Grid) -> Square:
    column = find_pairs(grid)
    square = read_matrix(grid) if column is None else read_pairs(grid, column)
    if len(square.labels) == 1 and square.values[0, 0] != 0:
        raise ValueError(f"{grid.place(-1)}: found only one item; label both rows and columns")
    return square


def _read_array(path: Path) -> Square:
    array = np.lib.format.open_memmap(path, mode="r")  # checked before it is loaded; no pickles
    if array.ndim != 2 or len(array) != array.shape[1] or array.dtype.kind not in "biuf":
        raise ValueError(
            f"expected a square array of real numbers, but found {array.dtype} {array.shape}"
        )
    check_size(len(array))
    return Square(np.array(array, np.float64), numbered(len(array)), has_diagonal=True)
