"""Kruskal's monotone regression, with tied pairs free to take any order among themselves.

The result clips each distance between two thresholds, one below its level and one above. The loss
is a sum over the thresholds, so all of them can be bisected at once, with no sort and no stack.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import pick, running_sum, totals

_HALVINGS = 18


def thresholds(lengths: jax.Array, levels: jax.Array, count: int) -> jax.Array:
    """The increasing t that minimises the sum of squares of `excess`.

    Args:
        lengths: The pairs' distances; 0 for a pair that does not count.
        levels: Each pair's level, from 0 to `count - 2`; 0 for a pair that does not count.
        count: The length of t, whose first entry is 0.
    """
    index, longest = lax.iota(jnp.int32, count), jnp.max(lengths)

    def halved(_: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        middles, step = state
        beyond = excess(lengths, levels, middles)
        slopes = -totals(levels + (beyond > 0).astype(jnp.int32), beyond, count)
        # Of a run of equal thresholds, those up to the peak of the summed slopes should be lower.
        run = running_sum((middles != jnp.roll(middles, 1)).astype(jnp.int32).at[0].set(0))
        after = running_sum(slopes)
        before = jnp.roll(after, 1).at[0].set(0)

        def most_in_run(values: jax.Array) -> jax.Array:
            return pick(jax.ops.segment_max(values, run, count, indices_are_sorted=True), run)

        peak = most_in_run(jnp.where(after >= most_in_run(jnp.maximum(before, after)), index, -1))
        return (middles + jnp.where(index <= peak, -step, step)).at[0].set(0), step / 2

    start = jnp.where(index > 0, longest / 2, 0), longest / 4
    return repeat(_HALVINGS, halved, start)[0]


def excess(lengths: jax.Array, levels: jax.Array, thresholds: jax.Array) -> jax.Array:
    """How far each length lies above `thresholds[level + 1]`, or below `thresholds[level]`."""
    return lengths - jnp.clip(lengths, pick(thresholds, levels), pick(thresholds, levels + 1))
