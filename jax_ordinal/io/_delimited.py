"""Delimited text to a grid of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jax_ordinal.io._grid import ROW_TYPE, Block, Grid
from jax_ordinal.io._numbers import NumberStyle, is_value

_DELIMITERS = "\t;, "  # least likely to turn up inside a cell first
_VOTING_LINES = 5
_BLOCK_CHARACTERS = 1 << 20
_TWO_NUMBERS = re.compile(r"\d+\s+-?\d+")


def find_delimiter(head: list[str]) -> str:
    """The delimiter that most of the last of these lines call for: titles come first."""
    votes = Counter(filter(None, map(_vote, head[-_VOTING_LINES:])))
    if votes:
        return max(_DELIMITERS, key=votes.__getitem__)
    return next((mark for mark in _DELIMITERS if any(mark in line for line in head)), " ")


def _vote(line: str) -> str | None:
    """The first delimiter that splits a value off the end of the line."""
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([_tidy(line, delimiter)], delimiter=delimiter))
        cells = [cell.strip() for cell in cells[1:] if cell.strip()]
        if delimiter == "," and any(map(_TWO_NUMBERS.fullmatch, cells)):
            continue  # decimal commas between spaces, as in 0,5 0,3
        if cells and is_value(cells[-1]):
            return delimiter
    return None


def _tidy(line: str, delimiter: str) -> str:
    """Drop the spaces that the csv module would take for cells, or choke on after a quote."""
    line = line.replace("\t", " ").strip() if delimiter == " " else line.rstrip(" \n")
    return line + "\n"


def read_grid(file: TextIO, delimiter: str, decimal: str | None) -> Grid:
    """Split the whole file. A space as the delimiter stands for any run of white space."""
    return Grid(_blocks(file, delimiter), NumberStyle(decimal, "," if delimiter == ";" else "."))


def _blocks(file: TextIO, delimiter: str) -> Iterator[Block]:
    done = 0
    while lines := file.readlines(_BLOCK_CHARACTERS):
        if any('"' in line for line in lines):
            block, count = _split_quoted(lines, file, delimiter, done)
        else:
            text, count = pa.array(lines, pa.string()), len(lines)
            rows = split_words(text) if delimiter == " " else pc.split_pattern(text, delimiter)
            block = rows, done + 1 + np.arange(count)
        yield block
        done += count


def split_words(text: pa.StringArray) -> pa.ListArray:
    """Split each string at runs of white space."""
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))


def _split_quoted(lines: list[str], rest: TextIO, delimiter: str, done: int) -> tuple[Block, int]:
    """Split lines that hold quotes, reading on if a quoted cell runs past the last of them."""
    tidied = (_tidy(line, delimiter) for line in chain(lines, rest))
    reader = csv.reader(tidied, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, numbers = [], []
    while reader.line_num < len(lines):
        numbers.append(done + reader.line_num + 1)
        try:
            rows.append(next(reader) or [""])
        except csv.Error as error:
            raise ValueError(f"line {numbers[-1]}: a quote is out of place ({error})") from None
    return (pa.array(rows, ROW_TYPE), np.array(numbers)), reader.line_num
