"""The paper's own input: the answer to every comparison of two pairs."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._jax.loops import is_concrete
from jax_ordinal._jax.memory import require
from jax_ordinal._jax.settings import entry_point
from jax_ordinal._jax.sizes import arrays_for, stored_like
from jax_ordinal._observations.input import (
    Array,
    Values,
    item_count,
    own_precision,
    pairwise,
    real_array,
)
from jax_ordinal._observations.keys import absent
from jax_ordinal._observations.order import Observed, Order, complete_keys, rank
from jax_ordinal._status import Status

_REMEDY = "Pass the matrix itself, or a comparison function to `from_oracle`."
# The mask, a host copy and one temporary.
_COPIES = 3


@entry_point
def comparison_mask(x: Observed) -> jax.Array:
    """The paper's `D[w, x, y, z] = d(w, x) <= d(y, z)`, as a boolean array of n^4 entries.

    Raises:
        ValueError: If a pair is missing or the mask cannot fit in memory. Under `jit` or `vmap`
            bad values give a mask of False, which `from_comparisons` refuses.

    Example:
        >>> bool(comparison_mask([5.0, 9.0, 7.0])[0, 1, 1, 2])
        True
    """
    n = len(x.ranks) if isinstance(x, Order) else item_count(pairwise(x)[0].shape)
    require(_COPIES * n**4, f"The comparison mask of {n:,} items (n^4 entries)", _REMEDY)
    keys, _ = complete_keys(x)
    # Padding would cost n^4, so the host compares its own arrays.
    arrays = arrays_for(keys)
    with own_precision(keys):
        matrix = arrays.asarray(keys.matrix)[:n, :n]
        counted = (matrix != absent(matrix)) & (arrays.asarray(keys.status) == 0)
        return stored_like((matrix[:, :, None, None] <= matrix) & counted, keys.matrix)


@entry_point
def from_comparisons(mask: Values) -> Order:
    """The order that a mask `D[w, x, y, z] = d(w, x) <= d(y, z)` describes.

    Raises:
        ValueError: If the mask is not a total preorder of the unordered pairs. Under `jit` or
            `vmap` that sets `status` instead.

    Example:
        >>> from_comparisons(comparison_mask([5.0, 9.0, 7.0])).ranks.tolist()
        [[0, 1, 3], [1, 0, 2], [3, 2, 0]]
    """
    return _order_of_mask(real_array(mask, "mask"))


def _order_of_mask(mask: Array) -> Order:
    if mask.ndim != 4 or len(set(mask.shape)) != 1 or not mask.size:
        raise ValueError(f"mask must have shape (n, n, n, n) with n >= 1, not {mask.shape}.")
    if mask.dtype.kind not in "biu":
        raise TypeError(f"mask must be boolean, not {mask.dtype}.")
    require(_COPIES * mask.size, f"The comparison mask of {len(mask):,} items", _REMEDY)
    scores, valid = _scores(mask.astype(bool, copy=False))
    if is_concrete(valid) and not valid:
        raise ValueError(f"{Status.NOT_AN_ORDER.message} {_flaw(np.asarray(mask, bool))}")
    order = rank(scores, symmetrize="min")
    if is_concrete(valid):
        return order
    return replace(order, status=jnp.where(valid, order.status, int(Status.NOT_AN_ORDER)))


def _scores(mask: Array) -> tuple[Array, Array]:
    """How many pairs are no farther than each. A total preorder is the order of these counts."""
    mask = arrays_for(mask).asarray(mask)
    scores = mask.sum((0, 1), dtype=np.int32)
    return scores, (mask == (scores[:, :, None, None] <= scores)).all() & (scores == scores.T).all()


def _flaw(mask: np.ndarray) -> str:
    """One witness that `mask` is not a total preorder of unordered pairs."""
    n = len(mask)
    leq = mask.reshape(n * n, n * n)

    def d(pair: np.integer) -> str:
        return f"d({pair // n}, {pair % n})"

    if not (comparable := leq | leq.T).all():
        p, q = np.unravel_index(comparable.argmin(), leq.shape)
        return f"They are not total: neither {d(p)} <= {d(q)} nor the reverse holds."
    scores = leq.sum(0)
    if (wrong := leq & (scores[:, None] > scores)).any():
        p, q = np.unravel_index(wrong.argmax(), leq.shape)
        r = (leq[:, p] & ~leq[:, q]).argmax()
        return f"They are not transitive: {d(r)} <= {d(p)} <= {d(q)}, but not {d(r)} <= {d(q)}."
    scores = scores.reshape(n, n)
    i, j = np.unravel_index((scores != scores.T).argmax(), scores.shape)
    return f"They are not symmetric: d({i}, {j}) and d({j}, {i}) do not tie."
