"""The members of a list of mixed sizes: checking, bucketing, padding and trimming them."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._batch.chunks import Dataset, Recipe
from jax_ordinal._estimate import Estimate
from jax_ordinal._observations.input import Array, Labels, item_count, own_precision, pairwise
from jax_ordinal._observations.keys import checked_size, refuse_asymmetry
from jax_ordinal._observations.order import MISSING, Order, rank, require_room
from jax_ordinal._recover import refuse
from jax_ordinal._status import Doubt, Status

# Past the last of these, padding would cost more than compiling.
_BUCKETS = (16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)


class Member(NamedTuple):
    """A well-formed dataset."""

    data: Array | Order
    size: int
    labels: Labels


def member_of(x: Any, size: Any, recipe: Recipe) -> Member | Estimate:
    """A concrete dataset ready to pad, or its failed estimate if it is malformed."""
    status = Status.MALFORMED
    try:
        if isinstance(x, Order):
            rank(x, similarity=recipe.similarity, size=size)
            if x.ranks.ndim != 2:
                raise ValueError("This Order is a batch: pass it by itself, not in a list.")
            return Member(x, int(x.size), x.labels)
        array, labels = pairwise(x)
        n = item_count(array.shape)
        require_room(n)
        status = Status.BAD_SIZE
        return Member(array, int(checked_size(size, n)), labels)
    except (TypeError, ValueError) as error:
        return _failed(status, str(error))


def buckets(members: dict[int, Member]) -> dict[tuple[int, Any], list[int]]:
    """The indices of the members that run together, by padded size and kind of value.

    A size that has its bucket to itself is not padded.
    """
    sizes = {member.size for member in members.values()}
    bucket_of = {size: next((n for n in _BUCKETS if n >= size), size) for size in sizes}
    taken = list(bucket_of.values())
    padded_size = {size: n if taken.count(n) > 1 else size for size, n in bucket_of.items()}
    groups = defaultdict(list)
    for index, (data, size, _) in members.items():
        kind = ("order", data.values.dtype) if isinstance(data, Order) else data.dtype.name
        groups[padded_size[size], kind].append(index)
    return groups


def padded(member: Member, n: int) -> Dataset:
    """The member's real items at the start of n, as host arrays."""
    if isinstance(member.data, Order):
        return _padded_order(jax.tree.map(np.asarray, member.data), n)
    values, size = np.asarray(member.data), member.size
    matrix = np.zeros((n, n), values.dtype)
    if values.ndim == 2:
        matrix[:size, :size] = values[:size, :size]
    else:
        # `square` would compile once for each length.
        rows, columns = np.triu_indices(item_count(values.shape), 1)
        real = columns < size
        matrix[rows[real], columns[real]] = matrix[columns[real], rows[real]] = values[real]
    return matrix, np.int32(size)


def trimmed(estimate: Estimate, member: Member, recipe: Recipe) -> Estimate:
    """The host result of a padded member, as `recover` would give it."""
    size, status = member.size, Status(int(estimate.status))
    on_device = replace(
        estimate,
        distances=estimate.distances[:size, :size],
        misfit=estimate.misfit[:size],
        link_values=None,
    )
    return replace(
        jax.device_put(jax.tree.map(np.array, on_device)),
        link_values=estimate.link_values.copy(),
        labels=member.labels and member.labels[:size],
        detail=_error(member, len(estimate.distances), status, recipe) if status else "",
    )


def _padded_order(order: Any, n: int) -> Order:
    size, length = int(order.size), 1 + n * (n // 2)

    def fitted(vector: np.ndarray, length: int, mode: Any) -> np.ndarray:
        return np.pad(vector[:length], (0, max(length - len(vector), 0)), mode)

    ranks = np.pad(order.ranks[:size, :size], (0, n - size), constant_values=MISSING)
    np.fill_diagonal(ranks, 0)
    observed = order.pairs[: order.starts[order.top + 1]]
    rows, columns = np.divmod(observed, len(order.ranks))
    return replace(
        order,
        ranks=ranks,
        pairs=fitted(rows * n + columns, length, "constant"),
        starts=fitted(order.starts[: order.top + 2], length + 1, "edge"),
        values=fitted(order.values, length, "edge"),
        labels=None,
    )


def _error(member: Member, n: int, status: Status, recipe: Recipe) -> str:
    """What `recover` would raise. The padded shape saves a compilation for each size."""
    dataset = padded(member, n)
    try:
        if not isinstance(dataset, Order):
            with own_precision(dataset):
                refuse_asymmetry(recipe.keys(dataset), dataset[0], member.labels)
        refuse(replace(recipe.rank(dataset), labels=member.labels), status)
    except ValueError as error:
        return str(error)
    return status.message


def _failed(status: Status, detail: str) -> Estimate:
    """The estimate of a dataset whose very size is unknown."""
    return Estimate(
        distances=jnp.full((1, 1), jnp.nan, float),
        error=jnp.full((), jnp.nan, float),
        reliable=jnp.bool_(False),
        status=jnp.int32(status),
        size=jnp.int32(0),
        misfit=jnp.full(1, jnp.nan, float),
        denoised=jnp.bool_(False),
        doubt=jnp.int32(Doubt.NO_RESULT),
        link_values=np.full(2, np.nan, np.float32),
        link_distances=jnp.full(2, jnp.nan, float),
        detail=detail,
    )
