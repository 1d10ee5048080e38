"""The least distance, in the sup norm, from a target to a metric.

Some metric lies within t of a target T exactly when no path under T + t is shorter than T - t:

    excess(t) = max over u != v of  T - t - closure(T + t)  <=  0.

The excess is convex, decreasing and piecewise linear. The solver finds its root: it projects with
`closure`, takes the worst path, and steps the radius with optax.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jax_ordinal._jax.loops import while_loop
from jax_ordinal._jax.vectors import locate_max
from jax_ordinal._metric import kernels

# Polyak's step on a piecewise-linear function with a known least value is Newton's method.
NEWTON = optax.polyak_sgd(max_learning_rate=np.inf, f_min=0.0, variant="sps+")
# In units of the float type's epsilon times the largest entry.
TOLERANCE = 8

_MAX_CLOSURES = 26
_MAX_STEPS_A_CLOSURE = 40


class _Search(NamedTuple):
    radius: jax.Array
    optimizer_state: optax.OptState
    witness: jax.Array  # the path that needs the largest radius so far
    loss: jax.Array
    steps: jax.Array


class _Rounds(NamedTuple):
    search: _Search
    shortest: jax.Array  # the first round's closure, at radius 0
    in_doubt: jax.Array
    closures: jax.Array


def least_radius(
    target: jax.Array,
    epsilon: jax.Array,
    optimizer: optax.GradientTransformation,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The radius, its witness, and the closure of the target's positive part.

    One closure finds the item that starts the worst path. Steps on that item's paths alone cost
    O(n^2) each, so they run to convergence before the next closure.
    """
    n = len(target)
    items, off_diagonal = lax.iota(jnp.int32, n), ~jnp.eye(n, dtype=bool)
    solver = optax.with_extra_args_support(optimizer)
    # A positive radius keeps round-off from favouring paths of many hops.
    lowest = jnp.min(target)
    least = jnp.maximum(-lowest, 0) + epsilon
    tolerance = TOLERANCE * epsilon

    def step(source: jax.Array, search: _Search) -> _Search:
        path = _worst_path_from(source, target, search.radius, epsilon)
        better = radius_needed(target, path) > radius_needed(target, search.witness)
        witness = jnp.where(better, path, search.witness)
        root = jnp.maximum(radius_needed(target, witness), least)
        slope = jnp.maximum(jnp.sum(witness >= 0), 1).astype(target.dtype)

        def loss_at(radius: jax.Array) -> jax.Array:
            """The size of the witness's excess."""
            return slope * jnp.abs(root - radius)

        loss, gradient = jax.value_and_grad(loss_at)(search.radius)
        with jax.numpy_dtype_promotion("standard"):  # optax mixes float widths under x64
            update, state = solver.update(
                gradient,
                search.optimizer_state,
                search.radius,
                value=loss,
                grad=gradient,
                value_fn=loss_at,
            )
        # No optimal radius exceeds the largest entry. The clip also contains a diverging optimizer.
        radius = jnp.fmin(jnp.fmax(search.radius + update, least), 2).astype(target.dtype)
        state = jax.tree.map(lambda new, old: new.astype(old.dtype), state, search.optimizer_state)
        return _Search(radius, state, witness, loss, search.steps + 1)

    def check_and_settle(state: _Rounds) -> _Rounds:
        search, first = state.search, state.closures == 0
        radius = jnp.where(first, 0, search.radius)
        weights = jnp.where(off_diagonal, jnp.maximum(target + radius, 0), 0)
        paths = kernels.closure(weights, symmetric=True)
        shortest = jnp.where(first, paths, state.shortest)
        excess = target - radius - paths
        source, end = locate_max(excess)
        unsettled = first | (jnp.maximum(excess[source, end], search.loss) > tolerance)

        search = while_loop(
            lambda search: (search.loss > tolerance) & (search.steps < _MAX_STEPS_A_CLOSURE),
            partial(step, source),
            search._replace(loss=jnp.where(unsettled, jnp.inf, search.loss), steps=jnp.int32(0)),
        )
        # A path of two hops or more gains at least 3 radii, which often settles the other items.
        others = (items != source)[None] & (items != source)[:, None] & off_diagonal
        bound = jnp.max(jnp.where(others, target - shortest - 3 * search.radius, 0))
        in_doubt = (jnp.maximum(bound, search.loss) > tolerance) | (lowest < 0)
        return _Rounds(search, shortest, unsettled & in_doubt, state.closures + 1)

    no_path = jnp.full(n, -1, jnp.int32)
    start = _Search(
        least, jax.tree.map(jnp.asarray, solver.init(least)), no_path, least, jnp.int32(0)
    )
    search, shortest, _, _ = while_loop(
        lambda state: state.in_doubt & (state.closures < _MAX_CLOSURES),
        check_and_settle,
        _Rounds(start, target, jnp.bool_(True), jnp.int32(0)),
    )
    return search.radius, search.witness, shortest


def _worst_path_from(
    source: jax.Array, target: jax.Array, radius: jax.Array, epsilon: jax.Array
) -> jax.Array:
    """The path under `target + radius` that most undercuts the target, far end first."""
    n = len(target)
    items = lax.iota(jnp.int32, n)

    def add_hop(state: tuple) -> tuple:
        lengths, hops, most = state
        longer = jnp.min(lengths[:, None] + target, axis=0) + radius
        gains = longer < lengths - epsilon / 2
        return jnp.where(gains, longer, lengths), jnp.where(gains, most + 1, hops), most + 1

    direct = jnp.where(items == source, 0, target[source] + radius)
    lengths, hops, _ = while_loop(
        lambda state: jnp.max(state[1]) == state[2],
        add_hop,
        (direct, (items != source).astype(jnp.int32), jnp.int32(1)),
    )

    def step_back(state: tuple) -> tuple:
        path, k = state
        # Only items of fewer hops, so that the walk ends even across edges of no length.
        arrivals = jnp.where(hops < hops[path[k]], lengths + target[path[k]], jnp.inf)
        return path.at[k + 1].set(lax.argmin(arrivals, 0, jnp.int32)), k + 1

    end = lax.argmax(target[source] - lengths, 0, jnp.int32)
    start = jnp.where(items == 0, end, -1), jnp.int32(0)
    return while_loop(lambda state: hops[state[0][state[1]]] > 0, step_back, start)[0]


def radius_needed(target: jax.Array, path: jax.Array) -> jax.Array:
    """The least radius at which `path` is no shorter than the pair of its ends."""
    count = jnp.sum(path >= 0, dtype=jnp.int32)
    length = jnp.sum(jnp.where(path[1:] >= 0, target[path[:-1], path[1:]], 0))
    return (target[path[0], path[count - 1]] - length) / jnp.maximum(count, 1).astype(target.dtype)
