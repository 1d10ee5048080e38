"""The order of all pairs, from a function that compares two of them."""

import numpy as np

from jax_ordinal._observations.input import require_room
from jax_ordinal._observations.oracles.questions import Leq, Oracle, all_pairs
from jax_ordinal._observations.oracles.sorting import (
    SPOT_CHECK_PAIRS,
    allowance,
    audit,
    has_duplicates,
    sorted_levels,
    spot_check,
)
from jax_ordinal._observations.order import Order, rank

# For fewer items, the sort itself is about as quick as a check beforehand.
_FEWEST_TO_SPOT_CHECK = 64


def from_oracle(leq: Leq, n: int) -> Order:
    """The `rank` of a matrix that is known only through comparisons, ties and duplicates included.

    For the N pairs of n >= 3 items it asks at most 2 N log2 N comparisons. It runs on the host,
    and the order's values are its ranks.

    Args:
        leq: `leq(w, x, y, z)` takes four NumPy index vectors of one length and returns the boolean
            vector `d(w, x) <= d(y, z)`. It may be written in NumPy or JAX.
        n: The number of items.

    Raises:
        ValueError: If the answers contradict each other, or the order cannot fit in memory.

    Example:
        >>> from_oracle(lambda w, x, y, z: abs(w - x) <= abs(y - z), 3).ranks.tolist()
        [[0, 1, 2], [1, 0, 1], [2, 1, 0]]
    """
    oracle = Oracle(leq, n)
    require_room(oracle.n)
    return order_among(oracle, np.arange(oracle.n))


def order_among(oracle: Oracle, items: np.ndarray) -> Order:
    """The order of the pairs of some distinct items."""
    pairs = all_pairs(items)
    ranks = np.empty(len(pairs), np.int32)
    if len(pairs):
        oracle, limit = oracle.for_sorting(len(pairs)), allowance(len(pairs))
        if len(items) >= _FEWEST_TO_SPOT_CHECK:
            spot_check(oracle)
            limit -= allowance(SPOT_CHECK_PAIRS)
        for_duplicates = oracle.padded(1) + oracle.padded(len(items))
        ranking, levels = sorted_levels(oracle, pairs, limit - for_duplicates)
        pairs = pairs[ranking]
        ranks[ranking] = levels + (not has_duplicates(oracle, items, pairs[0]))
        audit(oracle, pairs, levels, limit)
    return rank(ranks)
