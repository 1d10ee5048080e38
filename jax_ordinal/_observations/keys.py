"""The only stage that sees the user's values: it turns them into integers in the same order."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.loops import is_concrete, when
from jax_ordinal._observations.input import Array, Labels, item_count, named
from jax_ordinal._status import Status, first_that_holds

SYMMETRIZE = (None, "mean", "min", "max")

# Two directions differ by round-off if they agree to a few last bits, or to the precision that
# survives float32 arithmetic or printing while staying far inside the spread of the values.
_LAST_BITS = 4
_RELATIVE_ROUND_OFF = 2e-5
_SHARE_OF_SPREAD = 1e-3
# For functions that have no `symmetrize` option.
MERGE_IT_FIRST = "The matrix is asymmetric. Merge the two directions first, as in (x + x.T) / 2."


class Keys(NamedTuple):
    """Integers that compare as the dissimilarities do."""

    matrix: jax.Array  # symmetric; `coincident` on the diagonal, `absent` if missing or padding
    diagonal: jax.Array  # the key of the value that means distance zero, or `absent`
    size: jax.Array
    status: jax.Array
    least_symmetric: jax.Array  # a row that holds the worst asymmetry


def coincident(keys: Array) -> np.integer:
    """The key of the diagonal and of duplicates."""
    return keys.dtype.type(jnp.iinfo(keys.dtype).min)


def absent(keys: Array) -> np.integer:
    """The key of a missing pair, which sorts last."""
    return keys.dtype.type(jnp.iinfo(keys.dtype).max)


def check_options(similarity: Any, symmetrize: Any) -> None:
    """Refuse an option that `keys_of` does not know."""
    if not isinstance(similarity, bool | np.bool_):
        raise ValueError(f"similarity must be True or False, not {similarity!r}.")
    if symmetrize not in SYMMETRIZE:
        raise ValueError(f'symmetrize must be None, "mean", "min" or "max", not {symmetrize!r}.')


def checked_size(size: Any, n: int) -> Array:
    """`size` as an int32 scalar, which is n by default."""
    if size is None:
        return np.asarray(n, np.int32)
    is_array = isinstance(size, jax.Array | np.ndarray | np.generic)
    if not (size.dtype.kind in "iu" and not size.ndim if is_array else type(size) is int):
        raise TypeError(f"size must be one integer, not {size!r}.")
    if not is_concrete(size):
        return jnp.asarray(size, jnp.int32)
    if not 1 <= int(size) <= n:
        raise ValueError(f"size must be between 1 and the {n} items of x, not {size}.")
    return np.asarray(size, np.int32)


def value_type(dtype: np.dtype, symmetrize: str | None) -> np.dtype:
    """The 32- or 64-bit type in which values of `dtype` are compared."""
    wide = dtype.itemsize == 8
    if jnp.issubdtype(dtype, jnp.floating) or symmetrize == "mean":
        return np.dtype(np.float64 if wide else np.float32)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


def to_keys(values: jax.Array, similarity: bool) -> jax.Array:
    """Signed integers in the order of `values`. Comparing bits keeps subnormal floats apart.

    Three keys are reserved, so the last few values of a 32- or 64-bit integer type tie.
    """
    signed = np.dtype(f"i{values.dtype.itemsize}")
    bits = lax.bitcast_convert_type(values, signed)
    lowest, highest = coincident(bits), absent(bits)
    if values.dtype.kind == "f":
        keys = jnp.where(bits < 0, -(bits & highest), bits)
    elif values.dtype.kind == "u":
        greatest = values.dtype.type(jnp.iinfo(values.dtype).max - 3)
        keys = lax.bitcast_convert_type(jnp.minimum(values, greatest), signed) + (lowest + 2)
    else:
        keys = jnp.clip(bits, lowest + 2, highest - 1)
    return jnp.where(jnp.isnan(values), highest, -keys if similarity else keys)


def to_values(keys: jax.Array, dtype: np.dtype, similarity: bool) -> jax.Array:
    """The inverse of `to_keys`, for keys that are not `absent`."""
    keys = -keys if similarity else keys
    if dtype.kind == "f":
        keys = jnp.where(keys < 0, -keys | coincident(keys), keys)
    elif dtype.kind == "u":
        keys -= coincident(keys) + 2
    return lax.bitcast_convert_type(keys, dtype)


def keys_of(x: Array, size: Array, similarity: bool, symmetrize: str | None) -> Keys:
    """The keys of a square matrix or a condensed vector. A bad dataset gets harmless ones."""
    keys, differ = _merged_keys(x, size, similarity, symmetrize)
    if symmetrize is None and x.ndim == 2:
        return when(differ, partial(_judge_asymmetry, x), keys)
    return keys


def refuse_asymmetry(
    keys: Keys, x: Array, labels: Labels, lead: str = Status.ASYMMETRIC.message
) -> None:
    """Raise if concrete `keys` come from a matrix with real asymmetry. `lead` gives the remedy."""
    if is_concrete(keys.status) and int(keys.status) == Status.ASYMMETRIC:
        worst = _worst_pair(x, int(keys.least_symmetric), int(keys.size), labels)
        raise ValueError(f"{lead} {worst}")


def _worst_pair(x: Array, row: int, size: int, labels: Labels) -> str:
    """Name the worst pair, which lies in `row`."""
    x = np.asarray(lax.stop_gradient(x) if isinstance(x, jax.Array) else x)
    there, back = x[row, :size], x[:size, row]
    differ = np.flatnonzero((there < back) | (there > back))
    gaps = np.maximum(there, back)[differ].astype(float) - np.minimum(there, back)[differ]
    column = differ[gaps.argmax()]
    pair, mirror = named([row, column], labels), named([column, row], labels)
    return (
        f"The worst pair is ({pair}): x[{pair}] = {there[column]} but x[{mirror}] = {back[column]}."
    )


@partial(jax.jit, static_argnums=(2, 3))
def _merged_keys(
    x: jax.Array, size: jax.Array, similarity: bool, symmetrize: str | None
) -> tuple[Keys, jax.Array]:
    """The keys, and whether any pair's two directions differ."""
    values = square(lax.stop_gradient(x).astype(value_type(x.dtype, symmetrize)))
    n = len(values)
    if symmetrize == "mean":
        there, back = (jnp.where(jnp.isnan(a), a.T, a) for a in (values, values.T))
        values = jnp.where(there == back, there, there / 2 + back / 2)
    there = to_keys(values, similarity)
    missing, back = absent(there), there.T
    real = jnp.arange(n, dtype=jnp.int32) < size
    is_pair = real[:, None] & real & ~jnp.eye(n, dtype=bool)

    keys = jnp.minimum(there, back)  # mirrors a pair given one way
    farther = jnp.maximum(there, back)
    differ = is_pair & (keys != farther) & (farther != missing)
    if symmetrize == ("min" if similarity else "max"):
        keys = jnp.where(differ, farther, keys)
    keys = jnp.where(is_pair, keys, missing)

    diagonal = there[0, 0]
    is_zero = jnp.all(~real | (jnp.diagonal(there) == diagonal)) & (diagonal <= keys.min())
    diagonal = jnp.where(is_zero, diagonal, missing)
    zero = jnp.eye(n, dtype=bool) | ((keys == diagonal) & (keys != missing))
    status = first_that_holds(((size < 1) | (size > n), Status.BAD_SIZE))
    keys = jnp.where(zero, coincident(keys), keys)
    return Keys(keys, diagonal, size, status, jnp.int32(0)), jnp.any(differ)


def square(x: jax.Array) -> jax.Array:
    """A condensed vector as a matrix with a zero diagonal, as in SciPy."""
    if x.ndim == 2:
        return x
    n = item_count(x.shape)
    items = jnp.arange(n, dtype=jnp.int32)
    before_row = jnp.asarray(np.cumsum(np.arange(n, 0, -1)) - np.arange(1, n + 1) - n, jnp.int32)
    low, high = jnp.minimum(items[:, None], items), jnp.maximum(items[:, None], items)
    return jnp.pad(x, (1, 0))[jnp.where(low == high, 0, before_row[low] + high + 1)]


@jax.jit
def _judge_asymmetry(x: jax.Array, keys: Keys) -> Keys:
    """Set the status if two directions differ by more than round-off."""
    counted = (keys.matrix != absent(keys.matrix)) & ~jnp.eye(len(x), dtype=bool)
    values = lax.stop_gradient(x).astype(value_type(x.dtype, "mean"))
    gaps = jnp.abs(values - values.T)
    if jnp.issubdtype(x.dtype, jnp.floating):
        finite = counted & jnp.isfinite(values)
        highest = jnp.max(values, where=finite, initial=-jnp.inf)
        spread = highest - jnp.min(values, where=finite, initial=jnp.inf)
        # A geometric mean, so that a few huge values do not excuse the rest.
        typical = jnp.exp(jnp.mean(jnp.log(jnp.abs(values)), where=finite & (values != 0)))
        magnitude = jnp.minimum(jnp.abs(values), jnp.abs(values.T))
        allowed = jnp.maximum(
            _LAST_BITS * float(jnp.finfo(x.dtype).eps) * magnitude,
            jnp.fmin(_RELATIVE_ROUND_OFF * jnp.fmax(magnitude, typical), _SHARE_OF_SPREAD * spread),
        )
        real = counted & (gaps > allowed)
    else:
        real = counted & (x != x.T)
    widest = jnp.max(jnp.where(real, gaps, -1), axis=1)
    # An argmax of 64-bit values does not lower inside a 32-bit program.
    worst = lax.argmax(widest == widest.max(), 0, jnp.int32)
    status = first_that_holds((keys.status != 0, keys.status), (jnp.any(real), Status.ASYMMETRIC))
    return keys._replace(status=status, least_symmetric=worst)
