"""Rebuilding far pairs from paths through near ones, where far pairs are systematically wrong.

Correlations and the like level off with distance and pick up other causes. Such error is smooth,
so no averaging removes it, but it shows as a disagreement with the paths.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._tropical import closure, product
from jax_ordinal._vectors import TINY, mean_where, pair_fractions

_NEIGHBOURS = 12
# Any other edge costs this much more.
_PENALTY = 3.0
# A sum of such powers stands in for a maximum, so that a min-plus product can compute it.
_POWER = 32
# In typical edges. A charge for each hop evens out items that are far from everything.
_HOP_CHARGE = 0.5
# The disagreement, in units of the paths' own, at which they start to count and count alone.
_DISAGREEMENT = 0.6, 0.8
# The same for the slack left by smoothing: against the paths' error, and against the noise.
_SLACK_TO_PATH_ERROR = 0.55, 0.7
_SLACK_TO_NOISE = 0.8, 1.3


def with_near_paths(
    distances: jax.Array, raw: jax.Array, slack: jax.Array, noise: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The distances blended with paths, the paths' share, and the rms disagreement.

    Args:
        distances: Smoothed; NaN for a missing pair.
        raw: A link of the observed values, which knows the nearest pairs best.
        slack: The typical slack of straight triples that smoothing left.
        noise: The rms noise that it removed.
    """
    n = len(distances)
    diagonal = jnp.eye(n, dtype=bool)
    seen = ~jnp.isnan(distances) & ~diagonal

    def rescaled(other: jax.Array) -> jax.Array:
        return other * mean_where(other * distances, seen) / (mean_where(other**2, seen) + TINY)

    edges = jnp.where(
        seen, distances + rescaled(jnp.where(jnp.isnan(raw), distances, raw)), jnp.inf
    )
    radius = -lax.top_k(-edges, min(_NEIGHBOURS, n))[0][:, -1]
    near = seen & (edges <= jnp.maximum(radius, radius[:, None]))
    # A pair with no item between its ends is the only way across a void.
    powers = (edges / (2 * mean_where(edges, seen) + TINY)) ** _POWER
    bridges = product(powers, powers, symmetric=True) > powers
    half = pair_fractions(n) < 0.5
    # The second and third share no near edge, so their gap shows the paths' own error.
    graphs = jnp.stack(
        [near | bridges, (near & half) | (bridges & ~near), near & ~half, near | bridges]
    )
    charges = jnp.array([0, 0, 0, _HOP_CHARGE], jnp.float32) * mean_where(edges, near)

    def paths_on(graph: tuple[jax.Array, jax.Array]) -> jax.Array:
        weights = jnp.where(graph[0], 1, _PENALTY).astype(jnp.float32) * (edges + graph[1])
        return rescaled(closure(jnp.where(diagonal, 0, weights), symmetric=True))

    paths, one, other, charged = lax.map(paths_on, (graphs, charges))
    apart = jnp.sqrt(mean_where((paths - distances) ** 2, seen))
    own = jnp.sqrt(mean_where((one - other) ** 2, seen))
    share = _ramp(apart / (own + TINY), *_DISAGREEMENT)
    share *= _ramp(slack / (own + TINY), *_SLACK_TO_PATH_ERROR)
    share *= _ramp(slack / (noise + TINY), *_SLACK_TO_NOISE)
    return jnp.where(seen, distances + share * (charged - distances), distances), share, apart


def _ramp(x: jax.Array, start: float, end: float) -> jax.Array:
    return jnp.clip((x - start) / (end - start), 0, 1)
