"""From a file and the input flags to pairwise values."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from jax_ordinal import io
from jax_ordinal._extras import needs_extra
from jax_ordinal.io._square import check_size

with needs_extra("io"):
    import pandas as pd

# SciPy defines these for booleans, and would compute nonsense from counts.
_PRESENCE_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


def check_input_flags(options: Namespace) -> None:
    """Refuse flags that can suit no file."""
    if options.files.count(Path("-")) + (options.labels == Path("-")) > 1:
        raise ValueError("standard input, -, can be read only once")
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


def read_input(source: Path, options: Namespace) -> pd.DataFrame:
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
