"""From an order to an estimate."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jax_ordinal._estimate import Estimate
from jax_ordinal._jax.loops import is_concrete, when
from jax_ordinal._jax.settings import entry_point
from jax_ordinal._jax.sizes import arrays_for, assert_shapes, item_mask, pair_mask, trimmed
from jax_ordinal._jax.vectors import mean_where
from jax_ordinal._methods.draft import Draft
from jax_ordinal._methods.link import calibrated_draft
from jax_ordinal._methods.midpoints.draft import midpoints_draft
from jax_ordinal._metric import projection
from jax_ordinal._observations.input import Array, Size, for_the_user, own_precision
from jax_ordinal._observations.keys import check_options
from jax_ordinal._observations.order import Observed, Order, complete_keys, padded_order
from jax_ordinal._observations.validity import disconnection_message
from jax_ordinal._status import Doubt, Status, UnreliableWarning


@dataclass(frozen=True)
class Options:
    """The choices of `recover`, for every interface. Checked here, and static under `jit`."""

    method: str = "calibrated"
    denoise: bool | str = "auto"
    project: bool = True
    similarity: bool = False
    symmetrize: str | None = None

    def __post_init__(self) -> None:
        check_options(self.similarity, self.symmetrize)
        if self.method not in ("calibrated", "midpoints"):
            raise ValueError(f'method must be "calibrated" or "midpoints", not {self.method!r}.')
        if self.denoise not in ("auto", True, False):
            raise ValueError(f'denoise must be "auto", True or False, not {self.denoise!r}.')
        if self.project not in (True, False):
            raise ValueError(f"project must be True or False, not {self.project!r}.")
        if self.method == "midpoints" and self.denoise is True:
            raise ValueError('method="midpoints" keeps to the order, so it cannot denoise.')

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """The options, picked by name from all of an interface's arguments."""
        return cls(**{option.name: arguments[option.name] for option in fields(cls)})


def recover(
    x: Observed,
    *,
    method: str = "calibrated",
    similarity: bool = False,
    symmetrize: str | None = None,
    denoise: bool | str = "auto",
    project: bool = True,
    size: Size = None,
) -> Estimate:
    """Recover distances, up to scale, from the order of the dissimilarities.

    Args:
        x: A square matrix, a condensed vector in SciPy's order, a DataFrame or an `Order`. Zero is
            a value, NaN is a missing pair and +inf is the farthest. In a SciPy sparse matrix, an
            absent entry is a missing pair.
        method: "calibrated" gives distances of diameter 1. "midpoints" is the paper's method: the
            metric nearest to d+, unscaled.
        similarity: Whether larger values mean closer.
        symmetrize: "mean", "min" or "max", for a matrix with real asymmetry.
        denoise: "auto" departs from the order if it proves noisy. False keeps to it, and True
            always smooths it.
        project: Whether to end on the nearest metric, which is the only O(n^3) step on clean data.
        size: The number of real items of a padded matrix. It may be traced.

    Raises:
        ValueError: For bad input. Under `jit` or `vmap`, bad values set `status` instead.

    Warns:
        UnreliableWarning: Outside `jit`, if the order does not determine a geodesic metric.

    Example:
        >>> squares = np.subtract.outer(range(9), range(9)) ** 2
        >>> [round(d, 3) for d in recover(squares).distances[0, ::2].tolist()]
        [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    estimate = recovered(x, size, Options.among(locals()))
    if is_concrete(estimate.doubt) and estimate.doubt:
        warnings.warn(f"The estimate is unreliable. {estimate.reason}", UnreliableWarning, 2)
    return estimate


@entry_point
def recovered(x: Observed, size: Size, options: Options) -> Estimate:
    """`recover` without the warning. The stages run at a shared size, and the result is trimmed."""
    order, n = padded_order(x, options.similarity, options.symmetrize, size)
    draft = _drafted(order.ordinal(), options, when)
    if is_concrete(draft.status) and draft.status:
        refuse(order, Status(int(draft.status)))
    values, labels = for_the_user(_values_at(order, draft.link_positions)), order.labels
    del order  # the projection needs the memory
    estimate = _finish(draft, options)
    del draft
    return trimmed(replace(estimate, link_values=values, labels=labels), n)


def refuse(order: Order, status: Status) -> None:
    """Raise the error for a concrete order's status, naming the items at fault."""
    if status == Status.INCOMPLETE:
        complete_keys(order)
    raise ValueError(
        disconnection_message(order) if status == Status.DISCONNECTED else status.message
    )


def solve(order: Order, options: Options, when: Callable[..., Any] = when) -> Estimate:
    """The estimate of one order, with positions in `order.pairs` for its `link_values`."""
    return _finish(_drafted(order, options, when), options)


def solve_if_clean(order: Order, options: Options) -> tuple[Estimate, jax.Array]:
    """`solve` without its optional stages, which are slow to compile, and whether one was due."""
    due = [jnp.bool_(False)]

    def skip(needed: jax.Array, _: Any, state: Any) -> Any:
        due.append(needed)
        return state

    return solve(order, options, skip), jnp.any(jnp.stack(due))


def with_values(estimate: Estimate, order: Order) -> Estimate:
    """Put the user's values and labels into the result of `solve`, which may be a batch."""
    return replace(
        estimate, link_values=_values_at(order, estimate.link_values), labels=order.labels
    )


def _values_at(order: Order, positions: Array) -> Array:
    arrays = arrays_for(order.values, positions)
    with own_precision(order.values, positions):
        return arrays.take_along_axis(arrays.asarray(order.values), arrays.asarray(positions), -1)


def _drafted(order: Order, options: Options, when: Callable[..., Any]) -> Draft:
    if options.method == "midpoints":
        return midpoints_draft(order)
    return calibrated_draft(order, options.denoise, when)


def _finish(draft: Draft, options: Options) -> Estimate:
    return _projected(draft, options.project, options.method == "calibrated")


@partial(jax.jit, static_argnums=(1, 2))
def _projected(draft: Draft, project: bool, normalise: bool) -> Estimate:
    distances, n = draft.distances, len(draft.distances)
    assert_shapes(
        ([distances, draft.linked], (n, n)),
        ([draft.error, draft.doubt, draft.status, draft.size], ()),
        (draft.link_distances, draft.link_positions.shape),
    )
    is_item, real = item_mask(n, draft.size), pair_mask(n, draft.size)
    if project:
        # Padding stands in as copies of item 0, which change no path.
        distances = jnp.where(is_item, distances, distances[:, :1])
        distances = jnp.where(is_item[:, None], distances, distances[:1])
        distances = jnp.where(real, projection.project(distances).metric, 0)
    misfit = jnp.sqrt(
        mean_where((draft.linked - distances) ** 2, real & ~jnp.isnan(draft.linked), 1)
    )

    error = jnp.hypot(draft.error, jnp.sqrt(mean_where((draft.distances - distances) ** 2, real)))
    diameter = jnp.max(distances)
    unit = jnp.where(diameter > 0, diameter, 1) if normalise else jnp.float32(1)
    valid = draft.status == 0

    def scaled(length: jax.Array) -> jax.Array:
        # Dividing would do, but XLA turns it into a product that can miss 1 by a bit.
        length = jnp.where(length == unit, 1, length / unit)
        return jnp.where(valid, length, jnp.nan).astype(float)

    doubt = jnp.where(valid, draft.doubt, int(Doubt.NO_RESULT))
    return Estimate(
        distances=scaled(distances),
        error=scaled(error),
        reliable=doubt == 0,
        status=draft.status,
        size=draft.size,
        misfit=scaled(misfit),
        denoised=draft.denoised & valid,
        doubt=doubt,
        link_values=draft.link_positions,
        link_distances=scaled(draft.link_distances),
    )
