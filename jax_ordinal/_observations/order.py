"""The order of the pairs: all that the estimators see."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.loops import is_concrete, on_cpu
from jax_ordinal._jax.memory import require
from jax_ordinal._jax.vectors import locate_max, running_sum
from jax_ordinal._observations.input import Labels, item_count, named, own_precision, pairwise
from jax_ordinal._observations.keys import (
    MERGE_IT_FIRST,
    Keys,
    absent,
    check_options,
    checked_size,
    coincident,
    keys_of,
    refuse_asymmetry,
    to_values,
    value_type,
)
from jax_ordinal._status import Status, first_that_holds

MISSING = -1
# Pairs are numbered row * n + column in int32.
MAX_ITEMS = 46_340
# The peak of `recover`, measured; ranking alone takes less.
BYTES_AN_ENTRY = 55


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Order:
    """The order of the dissimilarities between n items.

    Attributes:
        ranks: int32, shape (n, n), symmetric. 0 for the diagonal and duplicates, -1 for a missing
            pair or padding, and otherwise 1, 2, ... for each distinct value, nearest first.
        top: The highest rank.
        pairs: The pairs as `row * n + column`, nearest first. Entry 0 is the diagonal.
        starts: The pairs of rank r are `pairs[starts[r]:starts[r + 1]]`.
        values: The user's value for each entry of `pairs`. Only `Estimate.link` depends on it.
        size: The number of real items; the rest are padding.
        status: 0, or the `Status` that says why the input is not valid.
        labels: The items' labels, if the input had any.
    """

    ranks: jax.Array
    top: jax.Array
    pairs: jax.Array
    starts: jax.Array
    values: Any
    size: jax.Array
    status: jax.Array
    labels: Labels = field(default=None, metadata={"static": True})

    def ordinal(self) -> "Order":
        """The order without the user's values and labels."""
        return replace(self, values=None, labels=None)


def rank(
    x: Any, *, similarity: bool = False, symmetrize: str | None = None, size: Any = None
) -> Order:
    """Rank the pairs. Ties get equal ranks, and host arrays keep their own precision.

    Args:
        x: A square matrix, a condensed vector in SciPy's order, a DataFrame or an `Order`. NaN is
            a missing pair, and a pair given in one direction is mirrored.
        similarity: Whether larger values mean closer.
        symmetrize: "mean", "min" or "max" of the two directions' values. By default they must
            agree up to round-off.
        size: The number of real items of a padded matrix. It may be traced.

    Raises:
        ValueError: For a bad shape or real asymmetry. Under `jit` or `vmap`, asymmetry sets
            `status` instead.

    Example:
        >>> rank([5.0, 9.0, 5.0]).ranks.tolist()
        [[0, 1, 2], [1, 0, 1], [2, 1, 0]]
    """
    check_options(similarity, symmetrize)
    if isinstance(x, Order):
        if similarity or size is not None:
            raise ValueError("x is already an Order: give similarity and size to `rank` instead.")
        return x
    array, labels = pairwise(x)
    n = item_count(array.shape)
    require_room(n)
    size = checked_size(size, n)
    if symmetrize == "mean" and isinstance(array, np.ndarray) and array.dtype.kind in "iu":
        array = array.astype(float)  # float32 would round large counts into ties
    default = jnp.result_type(float)
    # The second context keeps a host array wide beside a traced size.
    with own_precision(array, size), jax.enable_x64(8 in (array.itemsize, default.itemsize)):
        keys = keys_of(array, size, similarity, symmetrize)
        refuse_asymmetry(keys, array, labels)
        order = order_of(keys, value_type(array.dtype, symmetrize), similarity)
        if not is_concrete(order.values) and array.itemsize > default.itemsize:
            order = replace(order, values=order.values.astype(default))
    return replace(order, labels=labels)


def complete_keys(x: Any) -> Keys:
    """Keys that compare as `x` does, with no sort and no pair missing.

    They may be 64-bit: use them under `own_precision`.
    """
    if isinstance(x, Order):
        keys, labels = _keys_of_order(x.ordinal()), x.labels
    else:
        array, labels = pairwise(x)
        n = item_count(array.shape)
        require_room(n)
        with own_precision(array):
            keys = keys_of(array, checked_size(None, n), False, None)
            refuse_asymmetry(keys, array, labels, MERGE_IT_FIRST)
    with own_precision(keys):
        status, pair = _completeness(keys)
    if is_concrete(status) and (fault := Status(int(status))):
        gap = f" One missing pair is ({named(pair, labels)})." if fault is Status.INCOMPLETE else ""
        raise ValueError(fault.message + gap)
    return keys._replace(status=status)


@jax.jit
def _completeness(keys: Keys) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The status with missing pairs counted as a fault, and the first of them."""
    real = lax.iota(jnp.int32, len(keys.matrix)) < keys.size
    gaps = (keys.matrix == absent(keys.matrix)) & real & real[:, None]
    pair = locate_max(gaps.astype(jnp.float32))
    status = first_that_holds((keys.status != 0, keys.status), (gaps[pair], Status.INCOMPLETE))
    return status, pair


def require_room(n: int) -> None:
    """Refuse a matrix of n items that the pipeline cannot hold."""
    remedy = "Use a subsample, or `fit_landmarks`, which needs no full matrix."
    require(BYTES_AN_ENTRY * n * n, f"The order of {n:,} items", remedy)
    if n > MAX_ITEMS:
        raise ValueError(f"An order holds at most {MAX_ITEMS:,} items, not {n:,}. {remedy}")


def order_of(keys: Keys, dtype: np.dtype, similarity: bool) -> Order:
    """Sort keys that come from values of `dtype`. They may have a leading batch axis."""
    listing = _list_pairs(keys.matrix)
    on_host = is_concrete(listing) and on_cpu()
    ordered, slots = _sort_on_host(np.asarray(listing)) if on_host else _sort_on_device(listing)
    order = _assemble(ordered, slots, keys, dtype, similarity)
    if is_concrete(order.values):
        # As a host array it stays 64-bit once JAX is back to 32. As floats it survives a later
        # `jit`, which would wrap 64-bit integers round.
        values = np.asarray(order.values)
        return replace(order, values=np.asarray(values, float if dtype.itemsize == 8 else dtype))
    return order


def _pair_in_slot(slot: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    """Slot 0 is the diagonal. Then each item pairs with the n // 2 after it, wrapping round."""
    row, shift = jnp.divmod(jnp.maximum(slot - 1, 0), max(n // 2, 1))
    return row, jnp.where(slot > 0, (row + shift + 1) % n, 0)


@jax.jit
def _list_pairs(matrix: jax.Array) -> jax.Array:
    """The key in each slot."""
    n = matrix.shape[-1]
    row, column = _pair_in_slot(jnp.arange(1 + n * (n // 2), dtype=jnp.int32), n)
    listed_twice = 2 * (row - column) == n
    return jnp.where(listed_twice, absent(matrix), matrix[..., row, column])


@jax.jit
def _sort_on_device(listing: jax.Array) -> tuple[jax.Array, jax.Array]:
    slots = lax.broadcasted_iota(jnp.int32, listing.shape, listing.ndim - 1)
    return lax.sort_key_val(listing, slots)


def _sort_on_host(listing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same stable sort. NumPy's plain integer sort is ten times faster than any argsort."""
    length = listing.shape[-1]
    slot_bits = length.bit_length()
    packed = listing.astype(np.int64)
    if listing.itemsize == 8:
        # Small integers fit beside the slot. Other keys lose their last bits, for now.
        small = 1 << (62 - slot_bits)
        ordinary = (packed != coincident(listing)) & (packed != absent(listing))
        if np.any(ordinary & (np.abs(packed) >= small)):
            packed >>= slot_bits
        else:
            np.clip(packed, -small, small, out=packed)
    packed <<= slot_bits
    packed |= np.arange(length, dtype=np.int32)
    packed.sort()
    slots = np.bitwise_and(packed, (1 << slot_bits) - 1, out=packed)
    ordered = np.take_along_axis(listing, slots, -1)
    if np.any(ordered[..., 1:] < ordered[..., :-1]):
        slots = np.take_along_axis(slots, np.argsort(ordered, kind="stable"), -1)
        ordered.sort(kind="stable")
    return ordered, slots.astype(np.int32)


@partial(jax.jit, static_argnums=(3, 4))
def _assemble(
    ordered: jax.Array, slots: jax.Array, keys: Keys, dtype: np.dtype, similarity: bool
) -> Order:
    if ordered.ndim > 1:
        return jax.vmap(lambda *member: _assemble(*member, dtype, similarity))(ordered, slots, keys)
    n = len(keys.matrix)
    row, column = _pair_in_slot(slots, n)
    pairs = row * n + column
    observed = ordered != absent(ordered)
    is_new = ordered != jnp.concatenate([ordered[:1], ordered[:-1]])
    levels = running_sum(is_new.astype(jnp.int32))
    count = jnp.sum(observed, dtype=jnp.int32)
    starts = jnp.full(len(levels) + 1, count).at[levels].min(lax.iota(jnp.int32, len(levels)))
    one_way = (
        jnp.full(n * n, MISSING, jnp.int32)
        .at[pairs]
        .set(jnp.where(observed, levels, MISSING), unique_indices=True)
    )
    one_way = one_way.reshape(n, n)
    ranks = jnp.where(jnp.eye(n, dtype=bool), 0, jnp.maximum(one_way, one_way.T))

    nearest = ordered[min(1, len(ordered) - 1)]
    zero = jnp.where(keys.diagonal == absent(ordered), nearest, keys.diagonal)
    values = to_values(jnp.where(ordered == coincident(ordered), zero, ordered), dtype, similarity)
    return Order(ranks, levels[count - 1], pairs, starts, values, keys.size, keys.status)


@jax.jit
def _keys_of_order(order: Order) -> Keys:
    ranks = order.ranks
    matrix = jnp.where(ranks == 0, coincident(ranks), ranks)
    matrix = jnp.where(ranks == MISSING, absent(ranks), matrix)
    return Keys(matrix, jnp.int32(0), order.size, order.status, jnp.int32(0))
