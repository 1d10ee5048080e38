"""Seeded kinds of space and of fault, with known truth, in NumPy alone."""

from functools import partial

import numpy as np
from reference import errors, symmetric
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import Delaunay
from scipy.spatial.distance import pdist, squareform


def flat(points, metric="euclidean"):
    return squareform(pdist(points, metric))


def cube(rng, n, dim=2, metric="euclidean"):
    return flat(rng.random((n, dim)), metric)


def sphere(rng, n, dim=2, lift=0):
    points = rng.normal(size=(n, dim + 1))
    points[:, 0] += lift
    return 2 * np.arcsin(np.minimum(flat(points / np.linalg.norm(points, axis=1)[:, None]) / 2, 1))


def disc(rng, n, radius=3):
    cosh, turn = 1 + rng.random(n) * (np.cosh(radius) - 1), 2 * np.pi * rng.random(n)
    across = np.sqrt(cosh**2 - 1) * np.exp(1j * turn)
    return np.arccosh(np.maximum(np.outer(cosh, cosh) - np.outer(across, across.conj()).real, 1))


def torus(rng, n, wrapped=(True, True)):
    points = rng.random((n, 2))
    apart = np.abs(points[:, None] - points)
    return np.linalg.norm(np.where(wrapped, np.minimum(apart, 1 - apart), apart), axis=2)


def _random_tree(rng, nodes):
    parents, lengths = rng.integers(np.arange(1, nodes)), rng.random(nodes - 1)
    edges = np.zeros((nodes, nodes))
    edges[np.arange(1, nodes), parents] = lengths
    return parents, lengths, shortest_path(edges, directed=False)


def tree_nodes(rng, n):
    return _random_tree(rng, n)[2]


def tree(rng, n):
    parents, lengths, paths = _random_tree(rng, 16)
    edge = rng.choice(15, n, p=lengths / lengths.sum())
    along = rng.random(n) * lengths[edge]
    ends = (edge + 1, along), (parents[edge], lengths[edge] - along)
    routes = [paths[np.ix_(a, b)] + x[:, None] + y for a, x in ends for b, y in ends]
    return np.where(edge[:, None] == edge, np.abs(along[:, None] - along), np.min(routes, axis=0))


def roads(rng, n):
    points, detours = rng.normal(size=(n, 2)), np.zeros((n, n))
    for a, b, c in Delaunay(points).simplices:
        detours[[a, b, c], [b, c, a]] = rng.uniform(1, 2, 3)
    return shortest_path(detours * flat(points), directed=False)


def delayed(rng, n):
    delays = rng.exponential(0.1, n)
    return cube(rng, n) + (delays - delays.min()) + (delays - delays.min())[:, None]


SPACES = {
    "line": partial(cube, dim=1),
    "square": cube,
    **{f"{dim}-cube": partial(cube, dim=dim) for dim in (3, 5, 10, 20)},
    "slab": lambda rng, n: flat(rng.normal(size=(n, 4)) * [1, 0.5, 0.2, 0.05]),
    "circle": partial(sphere, dim=1),
    "sphere": sphere,
    "cap": partial(sphere, lift=2),
    "4-sphere": partial(sphere, dim=4),
    "disc": disc,
    "deep disc": partial(disc, radius=4),
    "square with delays": delayed,
    "torus": torus,
    "cylinder": partial(torus, wrapped=(True, False)),
    "city blocks": partial(cube, metric="cityblock"),
    "tree": tree,
    "tree nodes": tree_nodes,
    "roads": roads,
    "Gaussian": lambda rng, n: flat(rng.normal(size=(n, 2))),
    "Student": lambda rng, n: flat(rng.standard_t(3, (n, 2))),
    "log-normal": lambda rng, n: flat(np.exp(2 * rng.normal(size=(n, 2)))),
    "lattice": lambda rng, n: flat(rng.integers(5, size=(n, 2))),
    "near clusters": lambda rng, n: flat(
        rng.normal(size=(n, 2)) + 4 * np.eye(2)[rng.integers(2, size=n)]
    ),
    "far clusters": lambda rng, n: flat(
        rng.normal(size=(n, 2)) + 60 * np.eye(2)[rng.integers(2, size=n)]
    ),
    "white noise": lambda rng, n: flat(rng.normal(size=(n, 300))),
}


def _missing(x, rng, share):
    """At random, but for a ring of pairs that keeps the items joined."""
    steps = np.abs(np.subtract.outer(*[np.arange(len(x))] * 2))
    return np.where((rng.random(x.shape) < share) & (steps > 1), np.nan, x)


def _band(x, rng):
    return np.where(
        np.abs(np.subtract.outer(*[np.arange(len(x))] * 2)) <= max(len(x) // 10, 6), x, np.nan
    )


def _two_studies(x, rng):
    first, second = np.arange(len(x)) < len(x) // 2 + 2, np.arange(len(x)) >= len(x) // 2 - 1
    return np.where(np.outer(first, first) | np.outer(second, second), x, np.nan)


def _junk_item(x, rng):
    return np.vstack([rng.random(len(x)), x[1:]])


def _noisy(x, rng, level):
    return x + level * rng.normal(size=x.shape)


FAULTS = {
    "clean": lambda x, rng: x,
    **{f"noise {level:g}%": partial(_noisy, level=level / 100) for level in (0.1, 1, 2, 5, 20)},
    "proportional noise": lambda x, rng: x * rng.lognormal(0, 0.1, x.shape),
    "wild": lambda x, rng: np.where(rng.random(x.shape) < 0.01, rng.random(x.shape), x),
    **{f"{levels} levels": lambda x, rng, k=levels: np.ceil(k * x) for levels in (3, 7, 20)},
    **{f"{share}% missing": partial(_missing, share=share / 100) for share in (30, 70, 90)},
    "floor": lambda x, rng: np.maximum(x, 0.1),
    "saturated": lambda x, rng: np.minimum(x, 0.5),
    "band": _band,
    "two studies": _two_studies,
    "junk item": _junk_item,
}
_ALWAYS = ("noise 1%", "noise 5%", "7 levels", "70% missing", "band", "saturated")
KINDS = [
    *((space, ("clean",)) for space in SPACES),
    *((space, (fault,)) for space in ("square", "sphere", "torus", "tree") for fault in _ALWAYS),
    *(("square", (fault,)) for fault in FAULTS if fault not in ("clean", *_ALWAYS)),
    ("line", ("noise 2%",)),
    ("disc", ("noise 5%",)),
    ("5-cube", ("noise 5%",)),
    ("roads", ("noise 1%",)),
    ("torus", ("wild",)),
    ("torus", ("two studies",)),
    ("sphere", ("two studies",)),
    ("sphere", ("noise 2%", "wild", "30% missing")),
    ("3-cube", ("noise 5%", "7 levels")),
]


def case(space, n, *faults, seed=0):
    """The true distances, of diameter 1, and what is observed of them."""
    rng = np.random.default_rng([seed, n])
    truth = symmetric(SPACES[space](rng, n))
    observed = truth = truth / truth.max()
    for fault in faults:
        observed = FAULTS[fault](observed, rng)
    return truth, symmetric(observed)


def judged(estimate, truth):
    """The true rms error, and the share of the true distances within the 90% intervals."""
    n = len(truth)
    found, lower, upper = (
        squareform(np.asarray(x, float)[:n, :n], checks=False)
        for x in (estimate.distances, *estimate.interval(0.9))
    )
    true = squareform(truth, checks=False)
    true = true * (found @ found) / (found @ true)
    rms = errors(np.asarray(estimate.distances)[:n, :n], truth)[0]
    return rms, np.mean((lower <= true) & (true <= upper))
