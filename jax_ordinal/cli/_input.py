"""From a file and the input flags to pairwise values or comparisons."""

from argparse import Namespace
from pathlib import Path
from typing import TypeAlias

import numpy as np

import jax_ordinal as jo
from jax_ordinal import io
from jax_ordinal._extras import needs_extra
from jax_ordinal._observations.comparisons.rankings import Comparisons
from jax_ordinal.cli._messages import USER_ERRORS, explained
from jax_ordinal.io._square import check_size

with needs_extra("io"):
    import pandas as pd

# SciPy defines these for booleans, and would compute nonsense from counts.
_PRESENCE_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# The flags that each kind of comparisons has no use for.
_FOR_VALUES = ("similarity", "symmetrize", "metric", "triangle", "absent")
_UNUSED = {"rows": ("symmetrize", "metric", "triangle"), "neighbors": (*_FOR_VALUES, "columns")}

Input: TypeAlias = pd.DataFrame | Comparisons


def check_input_flags(options: Namespace) -> None:
    """Refuse flags that can suit no file."""
    if options.files.count(Path("-")) + (options.labels == Path("-")) > 1:
        raise ValueError("standard input, -, can be read only once")
    given = vars(options) | {"absent": not np.isnan(options.absent)}
    for flag in () if options.input == "pairs" else _UNUSED.get(options.input, _FOR_VALUES):
        if given[flag]:
            raise ValueError(f"--input {options.input} takes no --{flag}")
    if options.neighbors and gives_comparisons(options):
        raise ValueError("--neighbors is for one matrix of pairs: drop it, or --input and --pool")
    if options.metric is None:
        return
    if options.similarity or options.triangle:
        raise ValueError(
            "--metric makes a whole matrix of distances: drop --similarity, --triangle"
        )
    try:
        _pairwise(np.eye(3, 2), options.metric)
    except ValueError:
        raise ValueError(
            f"--metric {options.metric} is unknown to scipy.spatial.distance.pdist; "
            "common ones are braycurtis, jaccard, euclidean, cityblock, cosine and correlation"
        ) from None


def gives_comparisons(options: Namespace) -> bool:
    """Whether the input is a partial order."""
    return options.pool or options.input != "pairs"


def read_input(source: Path, options: Namespace) -> Input:
    """What `recover` is to take: one file, or with `--pool`, all of them."""
    if not options.pool:
        return _read_one(source, options)
    raters = []
    for file in options.files:
        try:
            rater: Input | jo.Order = _read_one(file, options)
            if not isinstance(rater, Comparisons):
                rater = jo.rank(rater, similarity=options.similarity, symmetrize=options.symmetrize)
        except USER_ERRORS as error:
            raise ValueError(f"{file}: {explained(error).removeprefix(f'{file}: ')}") from None
        raters.append(rater)
    return jo.pool(raters)


def _read_one(source: Path, options: Namespace) -> Input:
    if options.input == "pairs":
        return _read_values(source, options)
    if options.input == "rows":
        return jo.from_rows(_read_values(source, options), similarity=options.similarity)
    if options.input == "neighbors":
        return jo.from_neighbors(
            io.read_neighbors(source, labels=options.labels, sheet=options.sheet)
        )
    flags = {name: getattr(options, name) for name in ("columns", "labels", "decimal", "sheet")}
    constructor = {
        "triplets": jo.from_triplets,
        "quadruplets": jo.from_quadruplets,
        "odd-one-out": jo.from_odd_one_out,
    }[options.input]
    return constructor(io.read_answers(source, options.input, **flags))


def _read_values(source: Path, options: Namespace) -> pd.DataFrame:
    """The file's own pairwise values, or with `--metric` the distances between its rows."""
    flags = {
        name: getattr(options, name) for name in ("columns", "labels", "absent", "decimal", "sheet")
    }
    if options.metric is None:
        return io.read(source, triangle=options.triangle, **flags)
    features = io.read_table(source, **flags)
    check_size(len(features))
    values = features.to_numpy()
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"{features.index[row]!r} has no finite value for {features.columns[column]!r}; "
            "fill it in, or give --absent 0 if a blank means none"
        )
    return pd.DataFrame(_pairwise(values, options.metric), features.index, features.index)


def _pairwise(features: np.ndarray, metric: str) -> np.ndarray:
    from scipy.spatial.distance import pdist, squareform  # slow to import

    with np.errstate(all="ignore"):  # a distance that is undefined is NaN, a missing pair
        return squareform(pdist(features != 0 if metric in _PRESENCE_METRICS else features, metric))
