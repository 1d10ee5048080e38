"""What the library is compared with."""

import shutil
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import once
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

_MONO_MDS = """
suppressMessages(library(vegan))
given <- commandArgs(TRUE)
n <- as.integer(given[2])
k <- as.integer(given[3])
x <- matrix(readBin(given[1], "double", n * n), n)
x[is.nan(x)] <- NA
start <- cmdscale(as.dist(replace(x, is.na(x), median(x, na.rm = TRUE))), k)
d <- as.dist(x)
seconds <- system.time(fit <- monoMDS(d, y = start, k = k, maxit = 500))[["elapsed"]]
writeBin(c(seconds, t(fit$points)), given[1])
"""
_META_MDS = """
suppressMessages(library(vegan))
given <- commandArgs(TRUE)
n <- as.integer(given[2])
k <- as.integer(given[3])
d <- as.dist(matrix(readBin(given[1], "double", n * n), n))
set.seed(1)
seconds <- system.time(fit <- suppressWarnings(metaMDS(d, k = k, trace = 0)))[["elapsed"]]
writeBin(c(seconds, fit$stress), given[1])
"""


def plain_ranks(observed):
    """Mid-ranks in (0, 1] as distances. A missing pair gets the median."""
    values = squareform(observed, checks=False)
    ranks = rankdata(np.where(np.isnan(values), np.nanmedian(values), values))
    return squareform(ranks / ranks.max())


def _sklearn_mds(observed, dim):
    from sklearn.manifold import MDS

    model = MDS(dim, metric_mds=False, metric="precomputed", init="classical_mds", n_init=1)
    seconds, points = once(lambda: model.fit_transform(observed))
    return seconds, squareform(pdist(points))


def _vegan_mds(observed, dim):
    """`monoMDS` as its users run it: from classical scaling, with NA for a missing pair.

    It gets ranks, so that its start does not depend on the distortion. The start is not timed.
    """
    ranks = squareform(rankdata(squareform(observed, checks=False), nan_policy="omit"))
    result = _in_r(_MONO_MDS, ranks, dim)
    return float(result[0]), squareform(pdist(result[1:].reshape(-1, dim)))


def meta_mds(observed, dim):
    """The seconds and the stress of vegan's `metaMDS`, with its 20 random starts."""
    return _in_r(_META_MDS, observed, dim).tolist()


def _in_r(program, matrix, dim):
    with tempfile.TemporaryDirectory() as folder:
        script, numbers = Path(folder, "fit.R"), Path(folder, "numbers")
        script.write_text(program)
        matrix.tofile(numbers)
        subprocess.run(["Rscript", script, numbers, str(len(matrix)), str(dim)], check=True)
        return np.fromfile(numbers)


@cache
def non_metric_mds():
    """The installed peers by name. Each maps (matrix, dim) to (seconds, distances)."""
    found = {}
    if find_spec("sklearn"):
        from sklearn.manifold import MDS

        if "metric_mds" in MDS().get_params():
            found["scikit-learn"] = _sklearn_mds
    if shutil.which("Rscript"):
        loading = subprocess.run(["Rscript", "-e", "library(vegan)"], capture_output=True)
        if not loading.returncode:
            found["vegan"] = _vegan_mds
    return found


def vegan_version():
    """The version, as a column of a table; nothing if vegan is absent."""
    if "vegan" not in non_metric_mds():
        return {}
    command = ["Rscript", "-e", 'cat(format(packageVersion("vegan")))']
    return {"vegan": subprocess.check_output(command, text=True)}


def numpy_chain_bounds(d):
    """d- and d+ in vectorised NumPy, by the same O(n^2) route as `chain_bounds`."""
    chain = np.array(np.unravel_index(d.argmax(), d.shape))
    shortest = longest = np.array([0, d.max()], d.dtype)
    while 2 * len(chain) - 1 <= len(d):
        a, b, links = chain[:-1], chain[1:], np.arange(len(chain) - 1)
        reach = np.maximum(d[a], d[b])
        reach[links, a] = reach[links, b] = np.inf
        if (reach.min(1) > d[a, b]).any():
            break
        chain = np.insert(chain, links + 1, reach.argmin(1))
        block = d[np.ix_(chain, chain)]
        low, high = np.array([(s.min(), s.max()) for s in map(block.diagonal, range(len(chain)))]).T
        if (high[:-1] >= low[1:]).any():
            break
        shortest, longest = low, high
    links = len(longest) - 1
    return (np.searchsorted(shortest, d, "right") - 1) / links, np.searchsorted(longest, d) / links
