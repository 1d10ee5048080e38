"""Rebuilding far pairs from paths through near ones, where far pairs are systematically wrong.

Correlations and the like level off with distance and pick up other causes. Such error is smooth,
so no averaging removes it, but it shows as a disagreement with the paths.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat, when
from jax_ordinal._jax.vectors import TINY, mean_where, pair_fractions
from jax_ordinal._methods.link.fit import Fit
from jax_ordinal._metric.kernels import closure, product

_NEIGHBOURS = 12
# Any other edge costs this much more.
_PENALTY = 3.0
# A sum of such powers stands in for a maximum, so that a min-plus product can compute it.
_POWER = 32
# In typical edges. A charge for each hop evens out items that are far from everything.
_HOP_CHARGE = 0.5
# The disagreement, in units of the paths' own, at which they start to count and count alone.
_DISAGREEMENT = 0.6, 0.8
# The same for the slack left by smoothing, against the paths' error.
_SLACK_TO_PATH_ERROR = 0.45, 0.6
# The same for the far pairs' detours, against the noise. A tree's near triples stay loose anyway.
_DETOURS_TO_NOISE = 0.45, 0.75


def with_near_paths(
    distances: jax.Array, raw: jax.Array, fit: Fit, noise: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The distances blended with paths, the paths' share, and the rms disagreement.

    Args:
        distances: Smoothed; NaN for a missing pair.
        raw: A link of the observed values, which knows the nearest pairs best.
        fit: The fit of a first smoothing.
        noise: The rms noise that smoothing removed from the far pairs.
    """
    unexplained = _ramp(fit.far_slack() / (noise + TINY), *_DETOURS_TO_NOISE)

    def blend(_: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array, jax.Array]:
        paths, apart, own = _paths(distances, raw)
        share = unexplained * _ramp(apart / (own + TINY), *_DISAGREEMENT)
        share *= _ramp(fit.scale / (own + TINY), *_SLACK_TO_PATH_ERROR)
        return distances + share * (paths - distances), share, apart

    return when(unexplained > 0, blend, (distances, jnp.float32(0), jnp.float32(0)))


def _paths(distances: jax.Array, raw: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The paths, their rms gap to `distances`, and their own rms error."""
    n = len(distances)
    diagonal = jnp.eye(n, dtype=bool)
    seen = ~jnp.isnan(distances) & ~diagonal

    def rescaled(other: jax.Array) -> jax.Array:
        return other * mean_where(other * distances, seen) / (mean_where(other**2, seen) + TINY)

    raw = rescaled(jnp.where(jnp.isnan(raw), distances, raw))
    edges = jnp.where(seen, distances + raw, jnp.inf)
    radius = repeat(
        _NEIGHBOURS,
        lambda _, radius: jnp.min(jnp.where(edges > radius[:, None], edges, jnp.inf), axis=1),
        jnp.zeros(n, edges.dtype),
    )
    near = seen & (edges <= jnp.maximum(radius, radius[:, None]))
    # Groups that no near pairs join are bridged by the pairs with no item between their ends.
    hops = jnp.where(diagonal, 0, jnp.where(near, jnp.float32(1), jnp.inf))
    powers = (edges / (2 * mean_where(edges, seen) + TINY)) ** _POWER
    bridges = jnp.isinf(closure(hops, symmetric=True))
    bridges &= product(powers, powers, symmetric=True) > powers
    half = pair_fractions(n) < 0.5
    # The second and third share no near edge, so their gap shows the paths' own error.
    graphs = jnp.stack([near | bridges, (near & half) | bridges, near & ~half, near | bridges])
    charges = jnp.array([0, 0, 0, _HOP_CHARGE], jnp.float32) * mean_where(edges, near)

    def paths_on(graph: tuple[jax.Array, jax.Array]) -> jax.Array:
        kept, charge = graph
        # The final paths keep to their graph, which its bridges connect.
        penalty = jnp.where(charge > 0, jnp.float32(n), _PENALTY)
        weights = jnp.where(kept, 1, penalty) * (edges + charge)
        return rescaled(closure(jnp.where(diagonal, 0, weights), symmetric=True))

    paths, one, other, charged = lax.map(paths_on, (graphs, charges))
    # A disagreement that smoothing brought about is no fault of the data.
    apart = jnp.sqrt(jnp.minimum(*(mean_where((paths - x) ** 2, seen) for x in (distances, raw))))
    own = jnp.sqrt(mean_where((one - other) ** 2, seen))
    return jnp.where(seen, charged, distances), apart, own


def _ramp(x: jax.Array, start: float, end: float) -> jax.Array:
    return jnp.clip((x - start) / (end - start), 0, 1)
