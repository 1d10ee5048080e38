"""The nearest metric in the sup norm (Corollary 7).

Some metric lies within t of a target T exactly when no path under T + t is shorter than T - t:

    excess(t) = max over u != v of  T - t - closure(T + t)  <=  0.

The excess is convex, decreasing and piecewise linear. The solver finds its root: it projects with
`closure`, takes the worst path, and steps the radius with optax.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jax_ordinal._jax.loops import is_concrete, when, while_loop
from jax_ordinal._jax.vectors import locate_max, scrambled
from jax_ordinal._metric import kernels
from jax_ordinal._metric.paths import closure, product, working_float
from jax_ordinal._observations.input import (
    Array,
    Labels,
    item_count,
    named,
    own_precision,
    pairwise,
)
from jax_ordinal._observations.keys import (
    MERGE_IT_FIRST,
    checked_size,
    keys_of,
    refuse_asymmetry,
    square,
)
from jax_ordinal._observations.order import require_room

# Polyak's step on a piecewise-linear function with a known least value is Newton's method.
NEWTON = optax.polyak_sgd(max_learning_rate=np.inf, f_min=0.0, variant="sps+")

_MAX_CLOSURES = 25
_MAX_STEPS_A_CLOSURE = 40
# In units of the float type's epsilon times the largest entry.
_ROUND_OFF = 2
_TOLERANCE = 8
_CONVERGED = 40
# Beyond these, float32 cannot hold a target's entries to full precision.
_FLOAT32_RANGE = 1e-30, 1e37


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Projection:
    """The metric nearest to a target, and the proof.

    Attributes:
        metric: Shape (n, n). It is a metric whether or not the solver converged.
        radius: The largest change to an entry.
        witness: A path of items, padded with -1. Its h hops sum to `(h + 1) * radius` less than
            the target between its ends, so no metric is nearer. All -1 for a metric.
        converged: Whether the witness proves `radius` to be the least, within round-off.
    """

    metric: jax.Array
    radius: jax.Array
    witness: jax.Array
    converged: jax.Array


def nearest_metric(
    target: Any, *, optimizer: optax.GradientTransformation | None = None
) -> Projection:
    """The metric that minimises the largest change to an entry of `target`.

    Of the optimal metrics it picks one that lifts only the entries on too-short paths. Items stay
    apart unless their rows are identical. A metric comes back unchanged.

    Args:
        target: A symmetric matrix, a condensed vector or a DataFrame. The diagonal is ignored.
        optimizer: Steps the radius, in units near the largest entry. The default is Newton's
            method, which is exact after a few steps.

    Raises:
        ValueError: For asymmetry or an entry that is not finite. Under `jit` or `vmap` the metric
            and the radius are NaN instead.

    Example:
        >>> result = nearest_metric([1.0, 5.0, 1.0])
        >>> result.metric[0].tolist(), float(result.radius), result.witness.tolist()
        ([0.0, 2.0, 4.0], 1.0, [2, 1, 0])
    """
    array, labels = pairwise(target)
    n = item_count(array.shape)
    require_room(n)
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must be an optax optimizer, not {optimizer!r}.")
    dtype = working_float(array)
    with own_precision(array):
        keys = keys_of(array, checked_size(None, n), False, None)
        refuse_asymmetry(keys, array, labels, MERGE_IT_FIRST)
        matrix, largest = _symmetric(array, keys.status)
        if is_concrete(largest):
            _refuse_non_finite(largest, array, labels)
            if largest and not _FLOAT32_RANGE[0] < float(largest) < _FLOAT32_RANGE[1]:
                return _checked_projection(matrix, optimizer or NEWTON)
        matrix = matrix.astype(dtype)
    return _checked_projection(matrix, optimizer or NEWTON)


def _refuse_non_finite(largest: jax.Array, array: Array, labels: Labels) -> None:
    if not np.isfinite(largest):
        values = np.asarray(square(jnp.asarray(array)))
        bad = ~np.isfinite(values) & ~np.eye(len(values), dtype=bool)
        pair = tuple(np.argwhere(bad)[0])
        raise ValueError(
            f"target[{named(pair, labels)}] is {values[pair]}, but every entry must be finite. "
            "To fill in missing pairs, use `recover` or `shortest_paths`."
        )


@jax.jit
def _symmetric(x: jax.Array, status: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The target with round-off asymmetry averaged out, and its largest magnitude."""
    x = square(x).astype(working_float(x))
    x = jnp.where(jnp.eye(len(x), dtype=bool), 0, x / 2 + x.T / 2)
    x = jnp.where(status == 0, x, jnp.nan)
    return x, lax.stop_gradient(jnp.max(jnp.where(jnp.isnan(x), jnp.inf, jnp.abs(x))))


@partial(jax.jit, static_argnums=1)
def _checked_projection(target: jax.Array, optimizer: optax.GradientTransformation) -> Projection:
    valid = jnp.all(jnp.isfinite(target))
    result = project(jnp.where(valid, target, 0), optimizer)
    metric, radius = (jnp.where(valid, x, jnp.nan) for x in (result.metric, result.radius))
    return Projection(metric, radius, result.witness, result.converged & valid)


def project(target: jax.Array, optimizer: optax.GradientTransformation = NEWTON) -> Projection:
    """`nearest_metric` of a finite symmetric matrix with a zero diagonal."""
    largest = jnp.max(jnp.abs(lax.stop_gradient(target)))
    unit = _power_of_two_below(largest)
    target = target / unit
    epsilon = float(jnp.finfo(target.dtype).eps) * largest / unit
    base = jnp.maximum(target, 0)
    shortest = closure(base)

    stepped, witness = _solve(*lax.stop_gradient((target, shortest, epsilon)), optimizer)
    proven = jnp.maximum(_radius_needed(target, witness), -jnp.min(target))
    reached = jnp.abs(stepped - proven) <= _TOLERANCE * epsilon
    radius = jnp.where(reached, proven, jnp.maximum(stepped, -jnp.min(target)))

    copies = _are_copies(lax.stop_gradient(target))
    lifted = _lifted(target, shortest, radius, epsilon)
    metric = closure(_on_grid(jnp.where(copies, 0, lifted)))
    is_metric = reached & (proven <= _ROUND_OFF * epsilon) & jnp.all(copies | (target > 0))
    metric = jnp.where(is_metric, target, metric)

    moved = lax.stop_gradient(jnp.max(jnp.abs(metric - target)))
    # At the optimum the radius is linear in the witness's entries, which gives its gradient.
    radius = moved + jnp.where(is_metric, 0, proven - lax.stop_gradient(proven))
    converged = moved <= proven + _CONVERGED * epsilon
    return Projection(metric * unit, radius * unit, jnp.where(is_metric, -1, witness), converged)


class _Search(NamedTuple):
    radius: jax.Array
    optimizer_state: Any
    witness: jax.Array  # the path that needs the largest radius so far
    loss: jax.Array
    steps: jax.Array


def _solve(
    target: jax.Array,
    shortest: jax.Array,
    epsilon: jax.Array,
    optimizer: optax.GradientTransformation,
) -> tuple[jax.Array, jax.Array]:
    """The radius and its witness.

    One closure finds the item that starts the worst path. Steps on that item's paths alone cost
    O(n^2) each, so they run to convergence before the next closure.
    """
    n = len(target)
    items, off_diagonal = lax.iota(jnp.int32, n), ~jnp.eye(n, dtype=bool)
    solver = optax.with_extra_args_support(optimizer)
    # A positive radius keeps round-off from favouring paths of many hops.
    least = jnp.maximum(-jnp.min(target), 0) + epsilon
    tolerance = _TOLERANCE * epsilon

    def step(source: jax.Array, search: _Search) -> _Search:
        path = _worst_path_from(source, target, search.radius, epsilon)
        better = _radius_needed(target, path) > _radius_needed(target, search.witness)
        witness = jnp.where(better, path, search.witness)
        root = jnp.maximum(_radius_needed(target, witness), least)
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

    def settle_and_check(state: tuple) -> tuple:
        search, source, _, closures = state
        search = while_loop(
            lambda search: (search.loss > tolerance) & (search.steps < _MAX_STEPS_A_CLOSURE),
            partial(step, source),
            search._replace(loss=jnp.full_like(epsilon, jnp.inf), steps=jnp.int32(0)),
        )
        # A path of two hops or more gains at least 3 radii, which often settles the other items.
        others = (items != source) & (items != source)[:, None] & off_diagonal
        excess = jnp.where(others, target - shortest - 3 * search.radius, 0)

        def exact(_: jax.Array) -> jax.Array:
            weights = jnp.where(off_diagonal, target + search.radius, 0)
            return target - search.radius - kernels.closure(weights, symmetric=True)

        excess = when((jnp.max(excess) > tolerance) | (jnp.min(target) < 0), exact, excess)
        worst = locate_max(excess)
        unsettled = jnp.maximum(excess[worst], search.loss) > tolerance
        return search, worst[0], unsettled, closures + 1

    no_path = jnp.full(n, -1, jnp.int32)
    start = _Search(
        least, jax.tree.map(jnp.asarray, solver.init(least)), no_path, least, jnp.int32(0)
    )
    search = while_loop(
        lambda state: state[2] & (state[3] < _MAX_CLOSURES),
        settle_and_check,
        (start, locate_max(target - shortest)[0], jnp.bool_(True), jnp.int32(0)),
    )[0]
    return search.radius, search.witness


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


def _radius_needed(target: jax.Array, path: jax.Array) -> jax.Array:
    """The least radius at which `path` is no shorter than the pair of its ends."""
    count = jnp.sum(path >= 0, dtype=jnp.int32)
    length = jnp.sum(jnp.where(path[1:] >= 0, target[path[:-1], path[1:]], 0))
    return (target[path[0], path[count - 1]] - length) / jnp.maximum(count, 1).astype(target.dtype)


def _lifted(
    target: jax.Array, shortest: jax.Array, radius: jax.Array, epsilon: jax.Array
) -> jax.Array:
    """Edges whose closure is an optimal metric.

    An edge's deficit is how far the worst path through it falls short. A short path has two edges
    or more, so each makes up half, as far as the radius allows. A negative entry has less room
    than the others, and then each edge makes up all that it can.
    """
    base = jnp.maximum(target, 0)
    deficit = -(product(product(shortest, radius - target), shortest, True) + base)
    share = jnp.where(jnp.min(target) < 0, 1, 0.5).astype(target.dtype)
    lift = jnp.maximum(share * deficit, 0)
    apart = jnp.where(target > 0, 0, radius / 2)
    lifted = jnp.minimum(base + jnp.maximum(lift, apart), target + radius)
    return jnp.maximum(lifted, jnp.where(target > 0, 0, epsilon))


def _are_copies(target: jax.Array) -> jax.Array:
    """Which pairs of items have identical rows, told by a hash."""
    bits = lax.bitcast_convert_type(jnp.where(target == 0, 0, target), jnp.uint32)
    bits = bits.reshape(len(target), -1)
    digest = jnp.sum(
        scrambled(bits + scrambled(lax.iota(jnp.uint32, bits.shape[1]))), 1, jnp.uint32
    )
    return (digest[:, None] == digest) & (target == 0)


def _on_grid(weights: jax.Array) -> jax.Array:
    """Round up to where sums are exact, so that the triangle inequality is too."""
    fixed = lax.stop_gradient(weights)
    step = _power_of_two_below(jnp.max(fixed)) * float(jnp.finfo(weights.dtype).eps)
    return jnp.ceil(fixed / step) * step + (weights - fixed)


def _power_of_two_below(x: jax.Array) -> jax.Array:
    """The largest power of two that is at most x; 1 for zero."""
    bits = lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))
    power = lax.bitcast_convert_type(bits & -(1 << jnp.finfo(x.dtype).nmant), x.dtype)
    return jnp.where(power > 0, power, 1)
