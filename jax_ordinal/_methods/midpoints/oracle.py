"""The paper's estimator (Definition 4) from comparisons alone, with no sort."""

import jax.numpy as jnp
import numpy as np

from jax_ordinal._methods.midpoints.chain import NO_ITEM, Bounds, chain_length
from jax_ordinal._observations.keys import square
from jax_ordinal._observations.oracles.questions import (
    Leq,
    Oracle,
    all_pairs,
    pair_codes,
    pair_items,
)
from jax_ordinal._observations.oracles.sorting import check_reflexive, has_duplicates, spot_check
from jax_ordinal._observations.order import require_room


def chain_bounds_from_oracle(leq: Leq, n: int) -> Bounds:
    """`chain_bounds` of a matrix that is known only through comparisons.

    For N pairs and a chain of depth p it asks about N (p + 4) comparisons. The paper's metric is
    `nearest_metric(bounds.upper).metric`.

    Args:
        leq: The comparison function, as in `from_oracle`.
        n: The number of items.

    Raises:
        ValueError: If the answers are seen to contradict each other.

    Example:
        >>> bounds = chain_bounds_from_oracle(lambda w, x, y, z: abs(w - x) <= abs(y - z), 5)
        >>> int(bounds.depth), bounds.upper[0].tolist()
        (2, [0.0, 0.25, 0.5, 0.75, 1.0])
    """
    oracle = Oracle(leq, n)
    require_room(n := oracle.n)
    spot_check(oracle)
    pairs = all_pairs(np.arange(n))
    check_reflexive(oracle, pairs)
    chain = np.zeros(2, np.int64)
    below, above = np.zeros((2, len(pairs)), np.int32)
    zero = _duplicate_pair(oracle, pairs)
    farthest = _extremes(oracle, pairs[None], True) if n > 1 else pairs
    if not oracle.ask(farthest, zero).any() and n > 1:
        chain = np.concatenate(pair_items(farthest))
        shortest = longest = farthest
        while 2 * len(chain) - 1 <= n and (finer := _halved(oracle, chain, zero)):
            chain, shortest, longest = finer
        # Without duplicates, every pair is above the mark for no links.
        above = oracle.marks_below(np.append(zero, longest[:-1]), pairs) + 1 - len(zero)
        apart = above > 0
        below[apart] = above[apart] - ~oracle.ask(shortest[above[apart] - 1], pairs[apart])
    return _bounds(chain, below, above, n)


def _duplicate_pair(oracle: Oracle, pairs: np.ndarray) -> np.ndarray:
    """One pair of items that coincide, or none."""
    if not len(pairs):
        return pairs
    nearest = _extremes(oracle, pairs[None], False)
    return nearest if has_duplicates(oracle, np.arange(oracle.n), nearest[0]) else nearest[:0]


def _extremes(oracle: Oracle, groups: np.ndarray, greatest: bool) -> np.ndarray:
    return groups[np.arange(len(groups)), oracle.extremes(groups, greatest)]


def _halved(
    oracle: Oracle, chain: np.ndarray, zero: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The next chain and its shortest and longest spans of 1, 2, ... links, if it qualifies."""
    middles = _midpoints(oracle, chain[:-1], chain[1:])
    chain = np.insert(chain, np.arange(1, len(chain)), middles)
    if NO_ITEM in chain or len(np.unique(chain)) < len(chain):
        return None
    links = len(chain) - 1
    steps = np.arange(1, links + 1)[:, None]
    starts = np.minimum(np.arange(links), links - steps)  # a short row repeats its last span
    spans = pair_codes(chain[starts], chain[starts + steps])
    shortest, longest = _extremes(oracle, spans, False), _extremes(oracle, spans, True)
    overlap = oracle.ask(shortest[1 - len(zero) :], np.append(zero, longest[:-1]))
    return None if overlap.any() else (chain, shortest, longest)


def _midpoints(oracle: Oracle, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`midpoints` for pairs of distinct items."""
    others = np.arange(oracle.n - 2)[None]
    for end in np.minimum(a, b), np.maximum(a, b):
        others = others + (others >= end[:, None])
    from_a, from_b = pair_codes(a[:, None], others), pair_codes(b[:, None], others)
    reach = np.where(oracle.ask(from_a, from_b), from_b, from_a)
    best = np.arange(len(a)), oracle.extremes(reach, False)
    return np.where(oracle.ask(reach[best], pair_codes(a, b)), others[best], NO_ITEM)


def _bounds(chain: np.ndarray, below: np.ndarray, above: np.ndarray, n: int) -> Bounds:
    links = len(chain) - 1
    lower, upper = (square(jnp.asarray(count / links, float)) for count in (below, above))
    buffer = np.pad(chain, (0, chain_length(n) - len(chain)), constant_values=NO_ITEM)
    depth = jnp.int32(links.bit_length() - 1)
    return Bounds(depth, jnp.asarray(buffer, jnp.int32), lower, upper, jnp.int32(0))
