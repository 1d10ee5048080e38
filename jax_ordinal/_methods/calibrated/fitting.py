"""Fitting the geometry to an order: to a few of its items if that proves enough, else to all."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp

from jax_ordinal._jax.loops import When, is_concrete
from jax_ordinal._jax.memory import require
from jax_ordinal._jax.sizes import item_mask
from jax_ordinal._jax.vectors import TINY, pick, running_max
from jax_ordinal._methods.calibrated.model import Model, modelled
from jax_ordinal._methods.geometry.placement import placed
from jax_ordinal._methods.geometry.ranks import Ranks
from jax_ordinal._methods.geometry.request import Request, briefed
from jax_ordinal._methods.geometry.search import Fitted, searched
from jax_ordinal._methods.link.wild import Linked
from jax_ordinal._observations.order import Order, mid_ranks
from jax_ordinal._observations.validity import real_pairs

# Of more items than the first number, the search starts on as many as the second.
_MANY, _ANCHORS = 384, 256
# What a search among all the items adds: the peak under `jit`, less what is in use by then.
_BYTES_AN_ENTRY = 115


def fitted_model(order: Order, kept: Order, linked: Linked, request: Request, when: When) -> Model:
    """The model of `order`. `kept` is the order without a saturated tie, and `linked` its link."""
    if request.kind is None:
        return Model.unfitted(len(order.ranks))
    exact = linked.is_exact()

    def to_all(_: object) -> Model:
        n, remedy = len(order.ranks), "Use a subsample, or pass geometry=None."
        require(_BYTES_AN_ENTRY * n * n, f"Fitting the geometry to all {n:,} items", remedy)
        data, rough = _all_pairs(order, kept, linked)
        brief = briefed(rough, order.size, request, exact, when)
        del rough
        return modelled(searched(data, brief), brief, data.count)

    if len(order.ranks) <= _MANY or (is_concrete(order) and not _is_dense(kept)):
        return to_all(None)
    data, rough = _anchor_pairs(order, linked)
    brief = briefed(rough, jnp.int32(_ANCHORS), request, exact, lambda _, __, x: x)
    fitted = searched(data, brief)
    model = modelled(fitted, brief, data.count)
    if is_concrete(exact) and not (exact or (model.decisive and model.is_clean)):
        return to_all(None)
    # Most models are narrow, and their empty axes would take most of the time.
    axes = fitted.model.shape.axes
    width = 6 if is_concrete(axes) and axes <= 6 else request.width()
    model, falls_short = _extended(order, kept, fitted, model, exact, width)
    return when(falls_short, to_all, model)


@jax.jit
def _is_dense(kept: Order) -> jax.Array:
    complete = kept.starts[kept.top + 1] - 1 == kept.size * (kept.size - 1) // 2
    return complete & (kept.size > _MANY)


def _rough(linked: Linked, distances: jax.Array, shares: jax.Array) -> jax.Array:
    """Distances to start from: the link's if it is sound, else the ranks'."""
    return jnp.where(linked.is_exact(0.01), distances, jnp.nan_to_num(shares) ** 0.7)


@jax.jit
def _all_pairs(order: Order, kept: Order, linked: Linked) -> tuple[Ranks, jax.Array]:
    data = Ranks.of(order)
    return data, jnp.where(kept.ranks >= 0, _rough(linked, linked.distances, data.shares), jnp.nan)


@jax.jit
def _anchor_pairs(order: Order, linked: Linked) -> tuple[Ranks, jax.Array]:
    """The items' numbers are hashes, so the first few are a fair sample."""
    data = Ranks.among_first(order, _ANCHORS)
    return data, _rough(linked, linked.distances[:_ANCHORS, :_ANCHORS], data.shares)


@partial(jax.jit, static_argnums=5)
def _extended(
    order: Order, kept: Order, fitted: Fitted, model: Model, exact: jax.Array, width: int
) -> tuple[Model, jax.Array]:
    """The anchors' model with every item placed in it, and whether a fit to all is needed still."""
    n, tuning, anchors = len(order.ranks), fitted.model.tuning, fitted.model.at
    real, pairs = item_mask(n, order.size), real_pairs(order)
    ranks = order.ranks[:, :_ANCHORS]
    lengths = tuning.distance_at(jnp.nan_to_num(mid_ranks(order, ranks)[0]))
    weights = jnp.where(ranks > 0, tuning.information_at(lengths), 0)
    at = placed(anchors._replace(points=anchors.points[:, :width]), lengths, weights, ranks < 0, 3)
    at = at._replace(points=jnp.where(real[:, None], at.points, 0))
    at = at._replace(
        offsets=jnp.where(real, at.offsets - jnp.min(jnp.where(real, at.offsets, jnp.inf)), 0)
    )
    distances = jnp.where(pairs, at.distances(), 0)
    unit = jnp.max(distances) + TINY
    distances /= unit

    # The result must give back the whole order, and not only the anchors'.
    count = order.starts[order.top + 1]
    ordered = jnp.where(
        jnp.arange(len(order.pairs), dtype=jnp.int32) < count,
        pick(distances.ravel(), order.pairs),
        1,
    )
    in_order = jnp.max(running_max(ordered) - ordered) < 100 * model.candidate.error
    suffices = (
        _is_dense(kept)
        & jnp.where(model.decisive, model.is_clean & in_order, exact)
        & jnp.isfinite(unit)
    )

    points = jnp.pad(at.points, ((0, 0), (0, anchors.points.shape[1] - width))) / unit
    geometry = replace(
        model.geometry, curvature=at.curvature * unit**2, offsets=at.offsets / unit, points=points
    )
    return model._replace(
        candidate=model.candidate._replace(distances=distances),
        geometry=geometry,
        freedom=jnp.full(n, jnp.mean(model.freedom)),
        item_variances=jnp.ones(n, jnp.float32),
    ), ~suffices
