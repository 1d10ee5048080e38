"""From a path to its unpacked bytes, and to errors that name the file and the cause."""

import csv
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from lzma import LZMAError
from os import PathLike, fspath
from tarfile import TarError
from typing import IO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from pandas.io.common import get_handle

NUMPY_SIGNATURE, ZIP_SIGNATURE = b"\x93NUMPY", b"PK\3\4"
_MOST_WRAPPINGS = 3
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\xfd7zXZ": "xz",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"(?s).{257}ustar[ \0]+0*\0": "tar",
}
# What a file that cannot be read turns out to be.
_FOREIGN = {
    rb"MATLAB \d": "a MATLAB file",
    rb"\x89HDF": "an HDF5 file, such as .cool, .h5ad or .biom",
    rb"HIC\0": "a Juicer .hic file",
    rb"PAR1|ARROW1": "a Parquet or Feather file",
    rb"RD[XA]\d\n|X\n\0\0\0": "an R data file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\xd0\xcf\x11\xe0": "an old Office file, such as .xls",
    rb"(?s)PK.{28}mimetype": "an OpenDocument file, such as .ods",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text, not UTF-8",
    rb"(?s)(?!PK|\x93NUMPY).*\0|%PDF": "a binary file",
    rb"[#\s]*Percent Identity +Matrix": "a Clustal identity matrix, which numbers its labels",
    rb"Distance Matrix\s+-{15}": "an EMBOSS distmat table, with labels after the values",
    rb"(?s).*\n[-\d.]+([,;\t])[-\d.]+\1{2,}[A-Za-z]": "a GenAlEx table, with labels on the right",
    rb"chrom1\tstart1\tend1": "a cooler dump, with three columns an item (leave out --join)",
    rb">.*\n[A-Za-z-]+\s": "a FASTA file of sequences",
    rb"\(.*[,)].*[,)].*:\d|\(\(": "a Newick tree",
    rb'\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"\s*<[?!a-z]": "XML or HTML",
}


def head_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(1024)
    file.seek(0)
    return head.removeprefix(b"\xef\xbb\xbf")


def as_text(file: IO[bytes]) -> IO[str]:
    return TextIOWrapper(file, "utf-8-sig")


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """The file, or standard input for "-", out of any compression or archive, and seekable."""
    head = b""
    with BytesIO(sys.stdin.buffer.read()) if fspath(path) == "-" else open(path, "rb") as outer:
        try:
            file = outer if outer.seekable() else BytesIO(outer.read())
            for _ in range(_MOST_WRAPPINGS):
                if (inner := _unwrapped(file)) is not None:
                    file = BytesIO(inner)
            head = head_of(file)
            yield file
        except (ValueError, csv.Error) as error:
            cause = "not UTF-8 text" if isinstance(error, UnicodeDecodeError) else None
            cause = next((f"this is {v}" for k, v in _FOREIGN.items() if re.match(k, head)), cause)
            advice = "save the values as a table in CSV UTF-8 or .xlsx, with labels on the left"
            raise ValueError(f"{path}: {f'{cause}; {advice}' if cause else error}") from None
        except (OSError, EOFError, BadZipFile, TarError, LZMAError, zlib.error) as error:
            raise ValueError(f"{path}: the file is damaged or cut short ({error})") from None


def _unwrapped(file: IO[bytes]) -> bytes | None:
    """What a compressed file or an archive holds. Workbooks and sparse arrays stay whole."""
    head = head_of(file)
    if method := next((v for k, v in _COMPRESSIONS.items() if re.match(k, head)), None):
        if method == "zstd":  # pandas would need another package
            return pa.CompressedInputStream(pa.BufferReader(file.read()), method).read()
        with get_handle(file, "rb", compression=method, is_text=False) as unpacked:
            return unpacked.handle.read()
    if not head.startswith(ZIP_SIGNATURE):
        return None
    archive = ZipFile(file)
    names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
    if {"[Content_Types].xml", "format.npy"} & {*names}:
        return None
    if any(name.endswith("/metadata.yaml") for name in names):
        names = [name for name in names if re.fullmatch(r"[^/]+/data/distance-matrix\.tsv", name)]
        if not names:
            raise ValueError("this QIIME 2 file is not a DistanceMatrix; see qiime diversity beta")
    if len(names) != 1:
        raise ValueError(f"the archive holds {names[:10]}; save the one with the values by itself")
    return archive.read(names[0])
