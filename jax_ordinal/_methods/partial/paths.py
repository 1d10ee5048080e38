"""Distances along lists of neighbours, as in Isomap."""

import jax
import jax.numpy as jnp

from jax_ordinal._jax.sizes import pair_mask
from jax_ordinal._jax.vectors import TINY, matmul, mean_where
from jax_ordinal._methods.calibrated.candidate import Candidate, best_scale
from jax_ordinal._metric.kernels import closure
from jax_ordinal._observations.comparisons.joining import are_neighbors, neighbor_graph, pair_totals
from jax_ordinal._observations.comparisons.rankings import Comparisons


def _paths(lengths: jax.Array, edges: jax.Array) -> jax.Array:
    graph = jnp.where(jnp.eye(len(edges), dtype=bool), 0, jnp.where(edges, lengths, jnp.inf))
    return jnp.nan_to_num(closure(graph, symmetric=True), posinf=0)


@jax.jit
def rough_paths(x: Comparisons) -> jax.Array:
    """Shortest paths, with the root of a neighbour's rank for its length.

    A pair whose items share few neighbours may be a short cut between folds, and counts as long.
    """
    lists, listings = x.rankings[0], neighbor_graph(x)
    roots = jnp.where(are_neighbors(lists), jnp.sqrt(lists.middles() + 1), 0)
    lengths, edges = pair_totals(x, [roots]) / (listings + TINY), listings > 0
    return _paths(lengths * jnp.where(_are_doubtful(listings), 10, 1), edges)


def _are_doubtful(listings: jax.Array) -> jax.Array:
    mutual = (listings > 1).astype(jnp.float32)
    return (listings < 2) & (matmul(mutual, mutual) < 1)


@jax.jit
def along_neighbors(x: Comparisons, model: Candidate) -> tuple[Candidate, jax.Array]:
    """Shortest paths with a model's lengths, and whether they show that its far pairs are chords.

    Paths zigzag, as those of two steps show. A sheet that is curved within the model departs more.
    """
    listings, real = neighbor_graph(x), pair_mask(x.n, x.size)
    edges, own = listings > 0, model.distances
    paths = _paths(own, edges)
    links = edges.astype(jnp.float32)
    two_steps = (matmul(links, links) > 0) & real & ~edges
    zigzag = jnp.sqrt(mean_where((paths - own) ** 2, two_steps))
    departure = jnp.sqrt(mean_where((paths * best_scale(paths, own, real) - own) ** 2, real))
    error = jnp.hypot(model.error, 1.5 * zigzag)
    return Candidate(paths, error, jnp.bool_(False)), departure > 3 * zigzag
