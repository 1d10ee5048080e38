"""An estimate and its data, checked and ready to draw."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jax_ordinal._estimate import Estimate
from jax_ordinal._methods.midpoints.chain import Ruler, bounds_and_ruler
from jax_ordinal._observations.comparisons.rankings import Comparisons
from jax_ordinal._observations.input import listed
from jax_ordinal._observations.order import Order, complete_keys, rank
from jax_ordinal._ordinate.classical import check_single


def size_of(estimate: Estimate) -> int:
    """The number of real items of one valid estimate."""
    if not isinstance(estimate, Estimate):
        raise TypeError(f"estimate must be the result of `recover`, not {type(estimate).__name__}.")
    check_single(estimate)
    return int(estimate.size)


def distances_of(estimate: Estimate) -> np.ndarray:
    """Without padding."""
    size = size_of(estimate)
    return np.asarray(estimate.distances)[:size, :size]


def labels_of(estimate: Estimate) -> Sequence[Hashable]:
    """The real items' labels, or their numbers."""
    size = size_of(estimate)
    return range(size) if estimate.labels is None else estimate.labels[:size]


def is_similarity(estimate: Estimate) -> bool:
    """Whether larger values meant closer."""
    values = np.asarray(estimate.link_values)
    return bool(values[-1] < values[0])


def refuse_comparisons(x: object) -> None:
    """For the pictures that need a total order."""
    if isinstance(x, Comparisons):
        raise ValueError("Comparisons give no value to each pair, which this picture needs.")


def order_behind(estimate: Estimate, x: Any, symmetrize: str | None) -> Order:
    """The order that `estimate` came from."""
    size = size_of(estimate)
    refuse_comparisons(x)
    if not isinstance(x, Order):
        padded = size if size < len(estimate.distances) else None
        x = rank(x, similarity=is_similarity(estimate), symmetrize=symmetrize, size=padded)
    if int(x.size) != size:
        raise ValueError(f"x has {int(x.size)} items, but the estimate has {size}.")
    if x.labels and estimate.labels and x.labels != estimate.labels:
        raise ValueError(
            f"x must have the estimate's items, in order: {listed([*estimate.labels])}."
        )
    return x


def ruler_of(order: Order) -> Ruler | None:
    """The paper's chain and its spans, which need every pair."""
    size = int(order.size)
    if (np.asarray(order.ranks)[:size, :size] < 0).any():
        return None
    return bounds_and_ruler(complete_keys(order)[0], jnp.dtype(jnp.float32))[1]
