"""Moving each distance to where the nearly straight triples through it agree."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.tiles import TileState, Tiling, padded
from jax_ordinal._jax.vectors import TINY, fraction

# One int32 holds a pair's count of votes above their sum, so that one fused loop gives both.
_COUNT_UNIT = 1 << 18
_MAX_VOTERS = 4096
_UNITS_A_WINDOW = 16
_FINEST_UNIT = 1e-7
# Successive voters accept slacks up to these many units, which together make a tapered window.
_TAPER = (5, 14, 9, 12, 7, 15, 10, 13)
_NO_SIDE = 1 << 28
_OFFSET_PAIRS = 256
_OFFSET_STEPS = 5
# As a share of the diameter. Any triangle with a shorter side looks straight.
_SHORT_SIDE = 0.1


def consensus(distances: jax.Array, window: jax.Array) -> jax.Array:
    """One mean-shift step. Missing pairs are NaN, and stay so.

    A third item votes for the sum or the difference of its two sides, if that lies within
    `window` of the present distance. This restores the creases that smoothing rounds off, at
    zero and wherever two geodesics meet.
    """
    n, unroll = len(distances), len(_TAPER)
    unit = jnp.maximum(window / _UNITS_A_WINDOW, _FINEST_UNIT)
    usable = ~jnp.isnan(distances) & ~jnp.eye(n, dtype=bool)
    units = jnp.where(usable, jnp.round(distances / unit).astype(jnp.int32), _NO_SIDE)
    tiling = Tiling.of(n, symmetric=True)
    spans = tiling.cut(units, 0)
    voters = np.linspace(0, n - 1, min(n, _MAX_VOTERS)).round().astype(np.int32)
    steps, blocks = -(-len(voters) // unroll), len(tiling.stored)
    sides = padded(units[voters], steps * unroll, blocks * tiling.width, _NO_SIDE)
    sides = sides.reshape(steps, unroll, blocks, tiling.width)

    def operands(step: jax.Array | int) -> tuple[jax.Array, jax.Array]:
        panel = lax.dynamic_index_in_dim(sides, step, keepdims=False)
        # Two absent sides must not look like a straight triple.
        return panel[:, tiling.rows], jnp.where(panel == _NO_SIDE, 2 * _NO_SIDE, panel)[
            :, tiling.columns
        ]

    def tally(step: jax.Array, state: TileState) -> TileState:
        votes, left, right = state
        for k, limit in enumerate(_TAPER):
            a, b = left[k, :, :, None], right[k, :, None, :]
            near, beyond = jnp.minimum(a, b), jnp.maximum(a, b) - spans
            change = beyond + jnp.where(beyond < 0, near, -near)
            votes += jnp.where(jnp.abs(change) <= limit, change + _COUNT_UNIT, 0)
        return votes, *operands(step + 1)

    votes = tiling.join(repeat(steps, tally, (jnp.zeros_like(spans), *operands(0)))[0])
    count = (votes + _COUNT_UNIT // 2) // _COUNT_UNIT
    shift = (votes - count * _COUNT_UNIT).astype(jnp.float32) / (count + 1).astype(jnp.float32)
    return distances + jnp.where(usable, shift * unit, 0)


def offset(distances: jax.Array, size: jax.Array, window: jax.Array) -> jax.Array:
    """The constant by which noisy distances are too long. Missing pairs are NaN.

    A fit to the straightest triples leans on their luckiest noise. The bulk of the straight
    triples then has this much slack: the mode next to zero.
    """
    a, b = (
        (fraction(lax.iota(jnp.int32, 2 * _OFFSET_PAIRS)) * size.astype(jnp.float32))
        .astype(jnp.int32)
        .reshape(2, -1)
    )
    span, near = distances[a, b][:, None], jnp.minimum(distances[a], distances[b])
    slack = near - jnp.abs(jnp.maximum(distances[a], distances[b]) - span)
    slack = jnp.where(jnp.minimum(near, span) > _SHORT_SIDE, slack, jnp.nan)

    def climb(_: jax.Array, mode: jax.Array) -> jax.Array:
        height = 1 - ((slack - mode) / window) ** 2
        weights = jnp.where(height > 0, height**2, 0)
        return jnp.sum(jnp.where(height > 0, weights * slack, 0)) / (jnp.sum(weights) + TINY)

    return repeat(_OFFSET_STEPS, climb, jnp.float32(0))
