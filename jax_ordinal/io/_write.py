"""From a labelled table to a file."""

import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from jax_ordinal._atomic import replacing
from jax_ordinal.io._labels import checked, escape, numbered
from jax_ordinal.io._numbers import is_value
from jax_ordinal.io._phylip import NAME_WIDTH

_SUFFIXES = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab", ".txt"),
    "phylip": (".phy", ".phylip", ".dist"),
    "npy": (".npy",),
}
_DELIMITERS = {"csv": ",", "tsv": "\t", "phylip": " "}
# scikit-bio reads TSV without unquoting, so quotes are kept for labels that need them.
_NEEDS_QUOTES = {"csv": re.compile(r'[,;"\t\n]'), "tsv": re.compile(r'^"|[\t\n]')}
_BLOCK_VALUES = 1 << 16


def output_format(path: str | PathLike[str], format: str | None = None) -> str:
    """The format that `write` would use: check a path with this before a long job.

    Example:
        >>> output_format("result.dist")
        'phylip'
    """
    for name, suffixes in _SUFFIXES.items():
        if format == name or (format is None and Path(path).suffix.lower() in suffixes):
            return name
    if format is not None:
        raise ValueError(f"format must be one of {', '.join(_SUFFIXES)}, not {format!r}")
    endings = ", ".join(suffix for suffixes in _SUFFIXES.values() for suffix in suffixes)
    raise ValueError(f"{path}: the name gives no format to write; end it in one of {endings}")


def write(
    table: pd.DataFrame | ArrayLike,
    path: str | PathLike[str],
    *,
    format: str | None = None,
    labels: Iterable[object] | None = None,
) -> None:
    """Write a square table atomically, with the digits that give each value back exactly.

    Args:
        table: A DataFrame with the same labels on both axes, or a square array.
        path: The file to create or replace.
        format: "csv", "tsv", "phylip" or "npy". By default the suffix decides.
        labels: An array's labels. By default "0", "1" and so on.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "distances.csv")
        ...     write([[0, 0.5], [0.5, 0]], path, labels=["007", "=A1"])
        ...     print(path.read_text(), end="")
        ,007,'=A1
        007,0,0.5
        '=A1,0.5,0
    """
    values, rows, columns = _unpack(table, labels)
    if len(rows) != len(columns):
        raise ValueError(f"the table must be square, not {values.shape}; see write_coordinates")
    if isinstance(table, pd.DataFrame) and rows != columns:
        if strays := sorted(set(rows) - set(columns)):
            raise ValueError(f"the row {strays[0]!r} has no column of that label")
        values = values[:, pd.Index(columns).get_indexer(rows)]
    _save(Path(path), output_format(path, format), values, rows, rows)


def write_coordinates(
    table: pd.DataFrame | ArrayLike,
    path: str | PathLike[str],
    *,
    format: str | None = None,
    labels: Iterable[object] | None = None,
) -> None:
    """Write one labelled row an item, such as a map's coordinates, as safely as `write`.

    Args:
        table: A DataFrame or a two-dimensional array.
        path: The file to create or replace.
        format: "csv", "tsv" or "npy". By default the suffix decides.
        labels: The labels of an array's rows. By default "0", "1" and so on.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "map.csv")
        ...     write_coordinates(pd.DataFrame({"x": [0.5], "y": [2.0]}, index=["Oslo"]), path)
        ...     print(path.read_text(), end="")
        ,x,y
        Oslo,0.5,2
    """
    format = output_format(path, format)
    if format == "phylip":
        raise ValueError(f"{path}: PHYLIP holds distances only; use .csv, .tsv or .npy")
    _save(Path(path), format, *_unpack(table, labels))


def _unpack(
    table: pd.DataFrame | ArrayLike, labels: Iterable[object] | None
) -> tuple[np.ndarray, list[str], list[str]]:
    """The values as float32 or float64, and the labels of the rows and of the columns."""
    values = np.asarray(table)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"the table must have rows and columns, but its shape is {values.shape}")
    rows: Iterable[object] = range(len(values)) if labels is None else labels
    columns: Iterable[object] = range(values.shape[1])
    if isinstance(table, pd.DataFrame):
        if labels is not None:
            raise ValueError("labels is for arrays; a DataFrame brings its own")
        rows, columns = table.index, table.columns
        if values.dtype == object and all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
            values = table.to_numpy(np.float64, na_value=np.nan)  # pandas' nullable numbers
    if not np.can_cast(values.dtype, np.float64):
        raise ValueError(f"the table must hold real numbers, not {values.dtype}")
    row_labels = _as_text(rows, "row")
    if len(row_labels) != len(values):
        raise ValueError(f"there are {len(row_labels)} labels for {len(values)} rows")
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return values.astype(dtype, copy=False), row_labels, _as_text(columns, "column")


def _as_text(labels: Iterable[object], side: str) -> list[str]:
    text = [str(label).strip() for label in labels]
    return checked(text, [f"{side} {index}" for index in range(len(text))])


def labels_path(path: Path) -> Path:
    """Where the labels of an .npy file go. sourmash names them so too."""
    return path.with_name(f"{path.name}.labels.txt")


def _save(path: Path, format: str, values: np.ndarray, rows: list[str], columns: list[str]) -> None:
    with replacing(path) as file:
        if format == "npy":
            np.save(file, values)
            if rows != numbered(len(rows)) or labels_path(path).exists():
                with replacing(labels_path(path)) as side:
                    side.writelines(f"{_cell(label, 'tsv')}\n".encode() for label in rows)
            return
        delimiter = _DELIMITERS[format]
        if format == "phylip":
            header, names = f"{len(rows):5}", phylip_names(rows)
        else:
            header = delimiter.join(
                [_corner(columns, format), *(_cell(label, format) for label in columns)]
            )
            names = [_cell(label, format) for label in rows]
        file.write(f"{header}\n".encode())
        for name, line in zip(names, _lines(values, delimiter), strict=True):
            file.write(f"{name}{delimiter}{line}\n".encode())


def _corner(labels: list[str], format: str) -> str:
    """Blank, which scikit-bio requires of TSV, unless the labels could pass for values."""
    look_like_values = all(map(is_value, labels)) and not all(map(str.isdecimal, labels))
    return "id" if format == "csv" and look_like_values else ""


def _cell(label: str, format: str) -> str:
    text = escape(label).replace("\r\n", "\n").replace("\r", "\n")
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES[format].search(text) else text


def phylip_names(labels: list[str]) -> list[str]:
    """Names padded to PHYLIP's field. Longer ones stay whole, and then end at the first space."""
    names = [escape(label) for label in labels]
    forbidden = r"\s" if max(map(len, names)) > NAME_WIDTH else r"[^\S ]"
    for label in labels:
        if re.search(forbidden, label):
            raise ValueError(
                f"PHYLIP cannot hold the label {label!r}: it allows plain spaces only, and only "
                f"if no label is over {NAME_WIDTH} characters; write .csv or .tsv instead"
            )
    return [name.ljust(NAME_WIDTH) for name in names]


def _lines(values: np.ndarray, delimiter: str) -> Iterator[str]:
    """Each row as text. Arrow finds the shortest exact digits several times faster than repr."""
    width = values.shape[1]
    step = max(_BLOCK_VALUES // width, 1)
    for start in range(0, len(values), step):
        cells = pc.cast(pa.array(values[start : start + step].ravel()), pa.string())
        rows = pa.ListArray.from_arrays(np.arange(0, len(cells) + 1, width), cells)
        yield from pc.binary_join(rows, delimiter).to_pylist()
