"""Other programs' formats, compression, pipes and the options of `read`."""

import bz2
import gzip
import lzma
import os
import sys
import tarfile
import zipfile
from io import BytesIO, TextIOWrapper

import numpy as np
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from scipy.spatial.distance import squareform
from test_io_read import (
    NUMBERED,
    SHAPES,
    WORDS,
    check,
    distances,
    pair_rows,
    phylip_text,
    table_rows,
    text_of,
)

from jax_ordinal import io

pytestmark = pytest.mark.quick

VALUES = distances()
TABLE = text_of(table_rows(VALUES, WORDS), "\t").encode()


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return io.read(path, **options)

    return read_content


def saved(save, *values, **named):
    save(file := BytesIO(), *values, **named)
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("table.tsv")
        member.size = len(content)
        archive.addfile(member, BytesIO(content))
    return file.getvalue()


def bare(values, shape, padded=False):
    return table_rows(values, NUMBERED[: len(values)], shape, padded, header=False, side=False)


def with_gap(value=np.nan):
    values = VALUES.copy()
    values[1, 3] = values[3, 1] = value
    return values


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def as_finder_zips(content):
    return zipped({"a/": "", "a/table": content, "__MACOSX/a/._table": "\0"})


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, zstd, tarred, as_finder_zips]
)
def test_compression_is_found_by_signature(read, pack):
    check(read(pack(TABLE)), VALUES, WORDS)
    check(read(pack(phylip_text(VALUES, WORDS, "lower").encode())), VALUES, WORDS)
    check(read(pack(saved(np.save, VALUES))), VALUES, NUMBERED)
    with pytest.raises(ValueError, match="damaged or cut short"):
        read(pack(TABLE)[:-30])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(gzip.compress(TABLE))))
    check(io.read("-"), VALUES, WORDS)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe():
    out, into = os.pipe()
    os.write(into, TABLE)
    os.close(into)
    check(io.read(f"/dev/fd/{out}"), VALUES, WORDS)
    os.close(out)


def test_qiime_artifacts(read):
    about = {"id/metadata.yaml": "type: DistanceMatrix", "id/provenance/metadata.yaml": ""}
    check(read(zipped({**about, "id/data/distance-matrix.tsv": TABLE})), VALUES, WORDS)
    with pytest.raises(ValueError, match="not a DistanceMatrix"):
        read(zipped({**about, "id/data/feature-table.biom": ""}))


def test_condensed_and_zipped_arrays(read):
    check(read(saved(np.save, squareform(with_gap(), checks=False))), with_gap(), NUMBERED)
    check(read(saved(np.savez_compressed, d=VALUES), labels=WORDS), VALUES, WORDS)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_matrix_keeps_stored_zeros(read, form):
    matrix = scipy.sparse.coo_array(([0.0, 2, 3], ([0, 2, 1], [1, 1, 2])), (3, 3)).asformat(form)
    content = saved(scipy.sparse.save_npz, matrix)
    check(read(content), [[0, 0, np.nan], [0, 0, 3], [np.nan, 2, 0]], list("012"))
    check(read(content, absent=9), [[0, 0, 9], [0, 0, 3], [9, 2, 0]], list("012"))


@pytest.mark.parametrize("shape", ["full", "lower", "upper"])
def test_minus_one_is_missing_in_phylip(read, shape):
    check(read(phylip_text(with_gap(-1), WORDS, shape)), with_gap(), WORDS)


def test_minus_one_is_a_value_among_correlations(read):
    values = np.array([[1, -1, 0.5], [-1, 1, -0.5], [0.5, -0.5, 1]])
    check(read(phylip_text(values, WORDS[:3], "full")), values, WORDS[:3])


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize("is_stated", [True, False])
def test_mega(read, side, is_stated):
    stated = {"lower": "DataFormat=LowerLeft", "upper": "DataFormat=upperright"}[side] * is_stated
    head = f"#MEGA\n!Title: Darwin's;\n!Description\n#2 [a [b]]\n;\n!Format\n {stated};\n"
    names = "".join(f"#{name}_{{group}}\n" for name in WORDS)
    body = text_of(bare(with_gap(), side), " ").replace("nan", "?")
    check(read(head + names + body), with_gap(), WORDS)


@pytest.mark.parametrize(("side", "stated"), [("lower", "LowerLeft"), ("upper", "UpperRight")])
def test_a_mega_export_in_blocks_with_standard_errors(read, side, stated):
    lines = ["#mega", f"!Format DataType=Distance DataFormat={stated} NTaxa=6;"]
    lines += [f"[{k:2}] #{name}" for k, name in enumerate(WORDS, 1)]
    for block in (slice(0, 3), slice(3, 6)):
        lines.append("[  1  2  3 ]")
        for k, row in enumerate(bare(VALUES, side, padded=True), 1):
            lines.append(f"[{k:2}] " + " ".join(cell or "[0.01 ]" for cell in row[block]))
    check(read("\r\n".join(lines)), VALUES, WORDS)


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "hollow"])
@pytest.mark.parametrize("layout", ["labels", "nolabels", "labels=no", "interleave"])
def test_nexus(read, shape, layout):
    labels, names = ["a b", "it's", "[x];", "3", "1", "f"], ["'a b'", "'it''s'", "'[x];'", *"31f"]
    rows = list(zip(names, bare(with_gap(), shape, padded=True), strict=True))
    blocks = (slice(0, 4), slice(4, 6)) if layout == "interleave" else (slice(0, 6),)
    matrix = "\n".join(
        " ".join(["[it's 1]", name * ("no" not in layout), *row[block]])
        for block in blocks
        for name, row in rows
    ).replace("nan", "x")
    side = "both" if shape == "full" else shape.split()[0]
    diagonal = "NODIAGONAL" if shape == side else ""
    text = (
        f"#NEXUS\nBEGIN TAXA; DIMENSIONS NTAX=6;\nTAXLABELS {' '.join(names)};\nEND;\n"
        "begin characters; format interleave; matrix a ACGT; end;\n"
        f"Begin Distances;\nFORMAT Triangle = {side} {diagonal} MISSING=x {layout};\n"
        f"MATRIX\n{matrix};\nEND;"
    )
    check(read(text), with_gap(), labels)


@pytest.mark.parametrize("header", [[], [["d", "p", "from", "to", "shared"]]])
def test_columns_choose_from_a_wide_list(read, header):
    rows = [[d, "0.5", a, b, "3/1000"] for a, b, d in pair_rows(VALUES, WORDS)]
    text = "A title\n" + text_of(header + rows, "\t")
    with pytest.raises(ValueError, match=r"set columns to .* 2 \('(from|ant)'\), 3 \('(to|bee)'"):
        read(text)
    check(read(text, columns=(2, 3, 0)), VALUES, WORDS)
    if header:
        check(read(text, columns=("from", 3, "d")), VALUES, WORDS)
    for wrong in ((2, 3, 9), (2, 2, 0), ("from", "to", "km")):
        with pytest.raises(ValueError, match="cannot find"):
            read(text, columns=wrong)


def test_named_columns_allow_for_the_row_names_of_r(read):
    rows = [[k, *row, 7] for k, row in enumerate(pair_rows(VALUES, WORDS), 1)]
    check(read(text_of([list("abdp"), *rows], " "), columns=list("abd")), VALUES, WORDS)


@pytest.mark.parametrize(
    ("name", "lines", "labels"),
    [
        ("labels.txt", [f"{word}, sp. 1" for word in WORDS], [f"{word}, sp. 1" for word in WORDS]),
        ("plink.dist.id", ["#FID IID", *(f"family {word}" for word in WORDS)], WORDS),
        ("plink.dist.id", [f"{word}\t1" for word in WORDS], [f"{word}_1" for word in WORDS]),
    ],
)
def test_labels_from_a_file(read, tmp_path, name, lines, labels):
    (tmp_path / name).write_text("\r\n".join(lines), "utf-8-sig")
    check(read(text_of(bare(VALUES, "lower")), labels=tmp_path / name), VALUES, labels)


@pytest.mark.parametrize("shape", SHAPES)
def test_labels_settle_a_table_of_whole_numbers(read, shape):
    values = squareform([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
    check(read(text_of(bare(values, shape, padded=True)), labels=WORDS), values, WORDS)


def test_labels_must_fit(read):
    with pytest.raises(ValueError, match="7 labels for 6 items"):
        read(text_of(bare(VALUES, "full")), labels=["name", *WORDS])
    with pytest.raises(ValueError, match="labels of its own"):
        read(TABLE, labels=WORDS[::-1])


@pytest.mark.parametrize("other", [0, 0.001])
def test_one_triangle(read, other):
    values = np.tril(VALUES) + np.triu(np.full((6, 6), other), 1)
    check(read(text_of(table_rows(values, WORDS)), triangle="lower"), VALUES, WORDS)
    check(read(text_of(bare(values.T, "full")), triangle="upper"), VALUES, NUMBERED)
    with pytest.raises(ValueError, match="upper triangle holds no values"):
        read(text_of(bare(VALUES, "lower")), triangle="upper")


def test_a_triangle_that_starts_like_phylip(read):
    values = [[0, 3, 3, 7], [3, 0, 0, 4], [3, 0, 0, 4], [7, 4, 4, 0]]
    check(read("3\n3\t0\n7\t4\t4\n"), values, list("0123"))


def test_absent_pairs_take_a_value_but_stated_gaps_do_not(read):
    expected = [[0, 5, np.nan], [5, 0, 0], [np.nan, 0, 0]]
    check(read("a,b,5\na,c,NA\nb,a,5\n", absent=0), expected, list("abc"))
    check(read(",a,b,c\na,,,\nb,5,,\nc,NA,,\n", absent=0), expected, list("abc"))


def test_numbered_items_come_in_order(read):
    labels, values = [str(k) for k in range(1, 13)], distances(12)
    rows = np.random.default_rng(0).permutation(pair_rows(values, labels))
    check(read(text_of(rows, "\t")), values, labels)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(scipy.io.savemat, {"d": VALUES}), "MATLAB"),
        (saved(scipy.io.mmwrite, scipy.sparse.coo_array(VALUES)), "Matrix Market"),
        (saved(np.savez, a=VALUES, b=VALUES), r"holds \['a.npy', 'b.npy'\]"),
        (saved(np.save, np.ones(4)), "condensed"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (gzip.compress(b"X\n\0\0\0\3\xff"), "R data"),
        (VALUES.tobytes(), "binary"),
        (TABLE.decode().encode("utf-16"), "UTF-16"),
        (">a\nACGT\n>b\nACGA\n", "FASTA"),
        ("((a:1,b:2):1,c:3);\n", "Newick"),
        ("#\n# Percent Identity  Matrix\n#\n1: a 100 90\n2: b 90 100\n", "Clustal"),
        ("a,b,c,\n0,,,a\n0.1,0,,b\n0.2,0.3,0,c\n", "labels on the right"),
        ("#mega\n!Format DataType=Nucleotide;\n#a\nACGT\n", "nucleotide data"),
        ("#mega\n#a\n#b\n#c\n1\n2\n", "2 values do not make a lower triangle of 3"),
        ("#NEXUS\nbegin trees; tree t = (a,b); end;", "no DISTANCES block"),
        (
            "#NEXUS\nbegin distances; dimensions ntax=2; matrix a 0 1 b 1 0; end;",
            "check its FORMAT",
        ),
        (",x,y,z,w\na,1,0,2,0\nb,0,3,1,1\nc,5,0,0,2\n", "features.*read_table"),
        (",x,y,z\na,1,0,2\nb,0,3,1\nc,5,0,0\n", "features.*read_table"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_other_files_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"data: .*{message}"):
        read(content)
