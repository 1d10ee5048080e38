"""Data with known distances, ways to spoil it, and scores."""

from functools import partial
from typing import Any, NamedTuple

import harness  # noqa: F401 (puts the checkout on the path)
import jax
import numpy as np
from reference import symmetric
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import squareform

from jax_ordinal import spaces


class Space(NamedTuple):
    sampler: Any
    dim: int
    flat: bool = False


SPACES = {
    "segment": Space(spaces.segment, 1, flat=True),
    "circle": Space(spaces.circle, 1),
    "tree": Space(spaces.tree, 1),
    "tree nodes": Space(spaces.tree_nodes, 1),
    "square": Space(spaces.cube, 2, flat=True),
    "sphere": Space(spaces.sphere, 2),
    "torus": Space(spaces.torus, 2),
    "hyperbolic disc": Space(spaces.hyperbolic_disc, 2),
    "Wasserstein line": Space(spaces.wasserstein_line, 3, flat=True),
    "Wasserstein Gaussians": Space(spaces.wasserstein_gaussians, 3),
    **{f"{k}-cube": Space(partial(spaces.cube, dim=k), k, flat=True) for k in (3, 5, 10)},
}
# Far from the small seeds of the tests.
SEED = 7001


def dimension_for_mds(space):
    """The true one of flat data, and otherwise three."""
    return SPACES[space].dim if space in SPACES and SPACES[space].flat else 3


def truth(space, n, seed=SEED):
    """A sample's distances on the host, with diameter 1."""
    distances = np.asarray(SPACES[space].sampler(jax.random.key(seed), n).distances, float)
    return distances / distances.max()


def truths(space, n, count, seed=SEED):
    """The float32 distances of `count` samples."""
    keys = jax.random.split(jax.random.key(seed), count)
    return np.asarray(jax.lax.map(lambda key: SPACES[space].sampler(key, n).distances, keys))


def distorted(distances):
    """An increasing transform that is positive off the diagonal, as the peers need."""
    return symmetric(np.exp(distances) - np.exp(min(np.nanmin(distances) * 2, 0)))


def noisy(truth, rng, level):
    return symmetric(truth + rng.normal(0, level, truth.shape))


def proportionally_noisy(truth, rng, level):
    return symmetric(truth * rng.lognormal(0, level, truth.shape))


def wild(truth, rng, share):
    return symmetric(np.where(rng.random(truth.shape) < share, rng.random(truth.shape), truth))


def missing(truth, rng, share):
    return symmetric(np.where(rng.random(truth.shape) < share, np.nan, truth))


def saturated(truth, rng, fill):
    return np.where(truth > 0.25, fill, truth)


def airports(folder, n):
    table = np.genfromtxt(folder / "airports.csv", delimiter=",", names=True)[:n]
    return np.asarray(spaces.great_circle(table["latitude"], table["longitude"]), float)


def surface(folder, n):
    """Shortest paths along the edges of a mesh, between n random vertices."""
    lines = [line.split() for line in (folder / "spot.obj").read_text().splitlines() if line]
    points = np.array([line[1:] for line in lines if line[0] == "v"], float)
    faces = np.array([[int(v.split("/")[0]) - 1 for v in ln[1:]] for ln in lines if ln[0] == "f"])
    a, b = np.unique([faces.ravel(), np.roll(faces, 1, 1).ravel()], axis=1).astype(np.int32)
    graph = csr_array((np.linalg.norm(points[a] - points[b], axis=1), (a, b)))
    chosen = np.random.default_rng(SEED).choice(len(points), n, replace=False)
    return symmetric(dijkstra(graph, directed=False, indices=chosen)[:, chosen])


def _residuals(estimate, truth):
    """The error of each pair after the least-squares rescaling, and its true distance."""
    found, true = (squareform(np.asarray(x), checks=False).astype(float) for x in (estimate, truth))
    return found * (found @ true) / (found @ found) - true, true


def errors(estimate, truth):
    """The rms and sup errors after the best rescaling, as fractions of the diameter."""
    residuals, true = _residuals(estimate, truth)
    residuals /= true.max()
    return float(np.sqrt(np.mean(residuals**2))), float(np.abs(residuals).max())


def relative_error(estimate, truth):
    residuals, true = _residuals(estimate, truth)
    return float(np.linalg.norm(residuals) / np.linalg.norm(true))


def recall(estimate, truth, neighbours=10):
    """The share of each item's true nearest neighbours that `estimate` finds. NaN is far."""

    def nearest(distances):
        return np.argsort(np.where(np.eye(len(truth)), np.nan, distances), 1)[:, :neighbours]

    return float((nearest(estimate)[:, :, None] == nearest(truth)[:, None]).any(2).mean())
