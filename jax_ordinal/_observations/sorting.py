"""A stable sort of keys along their last axis, in the form that suits where they lie."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._jax.sizes import arrays_for, stored_like
from jax_ordinal._observations.keys import absent, coincident


def sort_keys(keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sorted keys, and the place that each came from."""
    if arrays_for(keys) is not np:
        return _sort_on_device(keys)
    ordered, places = _sort_on_host(np.asarray(keys))
    return stored_like(ordered, keys), stored_like(places, keys)


@jax.jit
def _sort_on_device(keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA gives a GPU's radix sort only to unsigned keys, so the sign bit is flipped."""
    unsigned = lax.bitcast_convert_type(
        keys ^ coincident(keys), np.dtype(f"u{keys.dtype.itemsize}")
    )
    places = lax.broadcasted_iota(jnp.int32, keys.shape, keys.ndim - 1)
    unsigned, places = lax.sort_key_val(unsigned, places)
    return lax.bitcast_convert_type(unsigned, keys.dtype) ^ coincident(keys), places


def _sort_on_host(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NumPy's plain integer sort is ten times faster than any argsort, so pack the place in."""
    length = keys.shape[-1]
    place_bits = length.bit_length()
    packed = keys.astype(np.int64) if keys.itemsize < 8 else _leading_bits(keys, 63 - place_bits)
    packed <<= place_bits
    packed |= np.arange(length, dtype=np.int32)
    packed.sort()
    places = packed.astype(np.int32)
    places &= (1 << place_bits) - 1
    ordered = np.take(keys, places) if keys.ndim == 1 else np.take_along_axis(keys, places, -1)
    packed >>= place_bits
    members = (x.reshape(-1, length) for x in (packed, ordered, places))
    for leading, row, sources in zip(*members, strict=True):
        if np.any(row[1:] < row[:-1]):
            # The keys that share their leading bits are few, and need the rest.
            shared = leading[1:] == leading[:-1]
            unsettled = np.flatnonzero(np.append(shared, False) | np.append(False, shared))
            settled = unsettled[np.argsort(row[unsettled], kind="stable")]
            row[unsettled], sources[unsettled] = row[settled], sources[settled]
    return ordered, places


def _leading_bits(keys: np.ndarray, bits: int) -> np.ndarray:
    """Integers below 2^bits that never contradict the keys, and part as many as they can."""
    ordinary = (keys != coincident(keys)) & (keys != absent(keys))
    highest = int(keys.max(where=ordinary, initial=coincident(keys) + 1))
    lowest = int(keys.min(where=ordinary, initial=highest))
    shift = max((highest - lowest).bit_length() + 2 - bits, 0)
    lowest, highest = lowest >> shift, highest >> shift
    leading = keys >> shift
    np.clip(leading, lowest - 1, highest + 1, out=leading)
    leading -= lowest - 1
    return leading
