"""The paper's estimator (Definition 4): a chain of midpoints used as a ruler."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.loops import is_concrete, repeat, while_loop
from jax_ordinal._jax.settings import entry_point, result_type
from jax_ordinal._jax.sizes import (
    PER_PAIR,
    arrays_for,
    assert_shapes,
    flattened,
    resized,
    trimmed,
    unflattened,
)
from jax_ordinal._jax.vectors import locate_max
from jax_ordinal._observations.input import Values, own_precision, real_array
from jax_ordinal._observations.keys import Keys, absent, coincident
from jax_ordinal._observations.order import Observed, complete_keys, rank

NO_ITEM = -1
# Chains up to this depth are searched in one pass of comparisons, without a gather.
_DIRECT_DEPTH = 4
_PAIRS_A_BLOCK = 256


@result_type
@dataclass(frozen=True)
class Bounds:
    """The paper's two step estimates. They need not bracket the truth, and are not metrics.

    Attributes:
        depth: p_n, the number of times that the chain was halved.
        chain: The chain's items in its first `2**depth + 1` entries, then -1.
        lower: d-, shape (n, n), in multiples of `2**-depth`.
        upper: d+, likewise.
        status: 0, or the `Status` that says why `lower` and `upper` are NaN.
    """

    depth: jax.Array
    chain: jax.Array
    lower: jax.Array = field(metadata=PER_PAIR)
    upper: jax.Array = field(metadata=PER_PAIR)
    status: jax.Array


class Ruler(NamedTuple):
    """A chain, with the keys of the shortest and longest span of k links, for each k."""

    depth: jax.Array
    chain: jax.Array
    shortest: jax.Array
    longest: jax.Array


@entry_point
def midpoints(x: Observed, a: Values, b: Values) -> jax.Array:
    """For each pair (a, b), the other item whose greater distance to a and b is least.

    That distance must not exceed d(a, b); the result is -1 where no item qualifies. Ties go to
    the lowest index. `a` and `b` broadcast. Under `jit`, bad values or indices give -1.

    Example:
        >>> line = abs(np.subtract.outer(range(5), range(5)))
        >>> midpoints(line, [0, 0], [4, 1]).tolist()
        [2, -1]
    """
    keys, _ = complete_keys(x)
    ends = [real_array(a, "a"), real_array(b, "b")]
    for name, items in zip("ab", ends, strict=True):
        if items.size and items.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold integer indices, not {items.dtype}.")
        if is_concrete((items, keys.size)):
            indices, size = np.asarray(items), int(keys.size)
            for item in indices[(indices < 0) | (indices >= size)][:1]:
                raise ValueError(f"{name} holds index {item}, out of range for {size} items.")
    if keys.matrix.itemsize == 8 and is_concrete(keys) and not is_concrete(ends):
        keys, _ = complete_keys(rank(x))  # a trace would narrow the keys, but not the ranks
    arrays = arrays_for(ends)
    ends = arrays.broadcast_arrays(*(arrays.asarray(items).astype(np.int32) for items in ends))
    with own_precision(keys, ends):
        return unflattened(_midpoints(keys, *map(flattened, ends)), ends[0].shape)


@entry_point
def chain_bounds(x: Observed) -> Bounds:
    """The chain of midpoints between the two farthest items, and d- and d+ measured against it.

    It takes O(n^2 depth) comparisons and no sort.

    Raises:
        ValueError: If a pair is missing. Under `jit` or `vmap` that sets `status` instead.

    Example:
        >>> bounds = chain_bounds(abs(np.subtract.outer(range(5), range(5))))
        >>> int(bounds.depth), bounds.upper[0].tolist()
        (2, [0.0, 0.25, 0.5, 0.75, 1.0])
    """
    (keys, n), dtype = complete_keys(x), jnp.result_type(float)
    with own_precision(keys):
        bounds = bounds_and_ruler(keys, dtype)[0]
    return replace(trimmed(bounds, n), chain=resized(bounds.chain, (chain_length(n),)))


def chain_length(n: int) -> int:
    """The longest chain of 2^p + 1 items that n items allow, and at least 2."""
    return 2 ** (max(n - 1, 1).bit_length() - 1) + 1


@partial(jax.jit, static_argnums=1)
def bounds_and_ruler(keys: Keys, dtype: np.dtype) -> tuple[Bounds, Ruler]:
    """Definition 4 on complete keys. Padding gets zeros."""
    assert_shapes((keys.matrix, (len(keys.matrix),) * 2), ([keys.size, keys.status], ()))
    ruler = _deepest_ruler(keys.matrix)
    above = _count_below(ruler.longest, keys.matrix, ruler.depth)
    below = above - (keys.matrix < ruler.shortest[above]).astype(jnp.int32)
    link = 1 / (1 << ruler.depth).astype(dtype)

    def length(links: jax.Array) -> jax.Array:
        links = jnp.where(keys.matrix == absent(keys.matrix), 0, links)
        return links.astype(dtype) * jnp.where(keys.status == 0, link, jnp.nan)

    return Bounds(ruler.depth, ruler.chain, length(below), length(above), keys.status), ruler


@jax.jit
def _midpoints(keys: Keys, a: jax.Array, b: jax.Array) -> jax.Array:
    if not a.size:
        return a
    found = lax.map(
        lambda ends: _midpoint(keys.matrix, *ends),
        (a, b),
        batch_size=_PAIRS_A_BLOCK,
    )
    valid = (jnp.minimum(a, b) >= 0) & (jnp.maximum(a, b) < keys.size) & (keys.status == 0)
    return jnp.where(valid, found, NO_ITEM)


def _midpoint(keys: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    items = lax.iota(jnp.int32, len(keys))
    reach = jnp.where((items == a) | (items == b), absent(keys), jnp.maximum(keys[a], keys[b]))
    best = lax.argmin(reach, 0, jnp.int32)
    return jnp.where(reach[best] <= keys[a, b], best, NO_ITEM)


def _deepest_ruler(keys: jax.Array) -> Ruler:
    """Halve the chain until a level fails; no later one could qualify."""
    length = chain_length(len(keys))
    ends = jnp.stack(locate_max(jnp.where(keys == absent(keys), coincident(keys), keys)))
    diameter = jnp.stack([coincident(keys), keys[ends[0], ends[1]]])
    spans = jnp.pad(diameter, (0, length - 2), constant_values=absent(keys))
    first = Ruler(
        jnp.int32(0), jnp.pad(ends, (0, length - 2), constant_values=NO_ITEM), spans, spans
    )

    def deepen(state: tuple[Ruler, jax.Array]) -> tuple[Ruler, jax.Array]:
        finer = _halved(keys, state[0])
        qualifies = _qualifies(finer)
        return jax.tree.map(partial(jnp.where, qualifies), finer, state[0]), qualifies

    def proceed(state: tuple[Ruler, jax.Array]) -> jax.Array:
        return state[1] & (2 << state[0].depth < length)

    return while_loop(proceed, deepen, (first, jnp.bool_(True)))[0]


def _halved(keys: jax.Array, ruler: Ruler) -> Ruler:
    """The chain with a midpoint in each link."""
    position, links = lax.iota(jnp.int32, len(ruler.chain)), 2 << ruler.depth

    def insert(k: jax.Array, chain: jax.Array) -> jax.Array:
        return chain.at[2 * k + 1].set(_midpoint(keys, ruler.chain[k], ruler.chain[k + 1]))

    chain = repeat(
        links // 2, insert, jnp.where(position <= links, ruler.chain[position // 2], NO_ITEM)
    )

    def widen(start: jax.Array, spans: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        on_chain = start + position <= links
        span = keys[chain[start], chain[jnp.minimum(start + position, links)]]
        shortest, longest = jnp.minimum(spans[0], span), jnp.maximum(spans[1], span)
        return jnp.where(on_chain, shortest, spans[0]), jnp.where(on_chain, longest, spans[1])

    unused = jnp.full(len(chain), absent(keys))
    spans = repeat(links, widen, (unused, jnp.where(position <= links, coincident(keys), unused)))
    return Ruler(ruler.depth + 1, chain, *spans)


def _qualifies(ruler: Ruler) -> jax.Array:
    """Whether the chain exists and every span of k links is shorter than every span of k + 1.

    This is the paper's condition that d+ and d- agree on the chain.
    """
    separated = (ruler.longest[:-1] < ruler.shortest[1:]) & (ruler.chain[1:] != NO_ITEM)
    return jnp.all(separated | (lax.iota(jnp.int32, len(separated)) >= 1 << ruler.depth))


def _count_below(steps: jax.Array, keys: jax.Array, depth: jax.Array) -> jax.Array:
    """How many of the first 2^depth increasing `steps` are below each key."""
    halvings = jnp.maximum(depth - _DIRECT_DEPTH, 0)
    stride = 1 << halvings
    count = jnp.zeros(keys.shape, jnp.int32)
    for k in range(1, min(2**_DIRECT_DEPTH + 1, len(steps))):
        count += jnp.where(steps[k * stride - 1] < keys, stride, 0)

    def bisect(k: jax.Array, count: jax.Array) -> jax.Array:
        half = stride >> (k + 1)
        return count + jnp.where(steps.at[count + half - 1].get(mode="clip") < keys, half, 0)

    return repeat(halvings, bisect, count)
