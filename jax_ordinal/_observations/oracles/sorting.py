"""Sorting pairs with an oracle, within a budget of comparisons, and auditing its answers."""

import bisect
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from jax_ordinal._observations.oracles.questions import Oracle, mirrored, pair_codes, pair_items

# Round-off may move d(b, a) from the level of d(a, b) by a few levels, and by a small share of
# them. Where there are few levels, each one counts.
_DRIFT_LEVELS = 4
_DRIFT_SHARE = 1e-3
_MOST_DRIFT_SHARE = 1 / 8
# How many pairs the check before a long run sorts.
SPOT_CHECK_PAIRS = 32


def allowance(count: int) -> int:
    """The comparisons allowed for `count` pairs: 2 N log2 N, and at least the 9 of three pairs."""
    count = max(count, 3)
    return int(2 * count * math.log2(count))


def sorted_levels(oracle: Oracle, pairs: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices that sort `pairs`, and their levels 0, 1, ... in that order, with ties equal.

    `oracle.asked` stays within `limit`, if that leaves room for a binary insertion sort.
    """
    ranking = _quicksort(oracle, pairs, limit - oracle.padded(len(pairs) - 1))
    ordered = pairs[ranking]
    is_new = ~oracle.ask(ordered[1:], ordered[:-1])
    return ranking, np.concatenate([[0], np.cumsum(is_new)])


def has_duplicates(oracle: Oracle, items: np.ndarray, nearest: np.ndarray) -> bool:
    """Whether the nearest pair ties with a constant diagonal. Any other diagonal is ignored."""
    diagonal = pair_codes(items, items)
    if not oracle.ask(nearest, diagonal[0]):
        return False
    # Values that rise all the way round a cycle are equal.
    return bool(oracle.ask(diagonal, np.append(diagonal[1:], nearest)).all())


def spot_check(oracle: Oracle) -> None:
    """Sort and audit a few pairs, so that a plainly wrong oracle fails before a long run."""
    if oracle.n > 1:
        items, shifts = _shuffler().integers([[0], [1]], oracle.n, (2, SPOT_CHECK_PAIRS))
        pairs = np.unique(pair_codes(items, (items + shifts) % oracle.n))
        oracle, limit = oracle.for_sorting(len(pairs)), allowance(len(pairs))
        ranking, levels = sorted_levels(oracle, pairs, limit)
        # A small sample has few levels, however many the oracle has.
        audit(oracle, pairs[ranking], levels, limit, least_drift=_DRIFT_LEVELS)


def check_reflexive(oracle: Oracle, pairs: np.ndarray, limit: float = math.inf) -> None:
    """Raise for a strict comparison, or for a pair whose distance is NaN."""
    _expect(oracle, limit, pairs, pairs, True, _not_reflexive)


def audit(
    oracle: Oracle, ordered: np.ndarray, levels: np.ndarray, limit: int, least_drift: int = 1
) -> None:
    """Test sorted pairs against new questions, as far as `limit` allows, and raise on a flaw."""
    expect = partial(_expect, oracle, limit)
    check_reflexive(oracle, ordered[:1], limit)
    expect(ordered[:-1], ordered[1:], True, _not_total)

    # Neighbours agree even in a cycle, so compare across gaps of every scale.
    earlier = np.arange(max(len(ordered) - 2, 0))
    gaps = (len(ordered) - 1 - earlier) ** (1 - _shuffler().random(len(earlier)))
    later = earlier + np.ceil(gaps).astype(np.int64)
    expect(ordered[later], ordered[earlier], levels[later] == levels[earlier], _not_transitive)

    backwards, top = mirrored(ordered), levels[-1]
    if top == 0:
        expect(backwards, ordered, True, lambda pair, _: _not_symmetric(pair))
        expect(ordered, backwards, True, lambda _, pair: _not_symmetric(pair))
    drift = max(int(min(_DRIFT_LEVELS + _DRIFT_SHARE * top, _MOST_DRIFT_SHARE * top)), least_drift)
    of_level = ordered[np.flatnonzero(np.diff(levels, prepend=-1))]
    low, high = levels + drift <= top, levels >= drift
    above, below = of_level[levels[low] + drift], of_level[levels[high] - drift]
    expect(above, backwards[low], False, lambda _, pair: _not_symmetric(pair))
    expect(backwards[high], below, False, lambda pair, _: _not_symmetric(pair))


def _expect(
    oracle: Oracle,
    limit: float,
    first: np.ndarray,
    second: np.ndarray,
    answer: bool | np.ndarray,
    flaw: Callable[[np.ndarray, np.ndarray], str],
) -> None:
    """Raise unless the oracle gives `answer`, to all the questions or to an even sample of them."""
    spare = min(limit - oracle.asked, oracle.padded(len(first)))
    spare -= spare % oracle.lengths[0]
    if spare < 1:
        return
    step = math.ceil(len(first) / spare)
    chosen = slice(step - 1, None, step)
    first, second, answers = (x[chosen] for x in np.broadcast_arrays(first, second, answer))
    for k in np.flatnonzero(oracle.ask(first, second) != answers)[:1]:
        raise ValueError(f"The oracle is inconsistent. {flaw(first[k], second[k])}")


def _shuffler() -> np.random.Generator:
    """It picks the questions only: a consistent oracle's result does not depend on the seed."""
    return np.random.default_rng(0)


def _quicksort(oracle: Oracle, pairs: np.ndarray, limit: int) -> np.ndarray:
    """Split every unsorted run in one request, for as long as insertion could still finish."""
    ranking = _shuffler().permutation(len(pairs))
    starts, lengths = np.array([0]), np.array([len(pairs)])
    while (unsorted := lengths > 1).any():
        starts, lengths = starts[unsorted], lengths[unsorted]
        needed = oracle.padded(int(np.sum(lengths - 1))) + _insertion_cost(lengths - 1)
        if oracle.asked + needed > limit:
            for start, length in zip(starts, lengths, strict=True):
                _insertion_sort(oracle, pairs, ranking[start : start + length])
            break
        nearer = _partition(oracle, pairs, ranking, starts, lengths - 1)
        starts = np.column_stack([starts, starts + nearer + 1]).ravel()
        lengths = np.column_stack([nearer, lengths - nearer - 1]).ravel()
    return ranking


def _partition(
    oracle: Oracle, pairs: np.ndarray, ranking: np.ndarray, starts: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Split each run of `ranking` round its first entry, and count those that go before it."""
    ends = np.cumsum(others)
    places = np.repeat(starts + 1 - (ends - others), others) + np.arange(ends[-1])
    entries, pivots = ranking[places], ranking[starts]
    first, second = pairs[entries], np.repeat(pairs[pivots], others)
    # Every other question is turned round, so that ties fall evenly on both sides.
    first[1::2], second[1::2] = second[1::2].copy(), first[1::2].copy()
    is_nearer = oracle.ask(first, second)
    is_nearer[1::2] ^= True

    running = np.cumsum(is_nearer)
    through = running[ends - 1]
    nearer = np.diff(through, prepend=0)
    still_to_come = np.repeat(through, others) - running
    last_nearer = np.repeat(starts + nearer - 1, others)
    ranking[np.where(is_nearer, last_nearer - still_to_come, places + still_to_come)] = entries
    ranking[starts + nearer] = pivots
    return nearer


def _insertion_cost(lengths: np.ndarray) -> int:
    """The most comparisons that binary insertion takes to sort runs of these lengths."""
    bits = np.frexp(lengths - 1)[1].astype(np.int64)
    return int(np.sum(lengths * bits - (1 << bits) + 1))


def _insertion_sort(oracle: Oracle, pairs: np.ndarray, run: np.ndarray) -> None:
    """One question at a time: only tiny inputs, and oracles that play against the pivots."""
    done: list[int] = []
    for entry in run:
        is_after = partial(_precedes, oracle, pairs, entry)
        done.insert(bisect.bisect_left(done, True, key=is_after), entry)
    run[:] = done


def _precedes(oracle: Oracle, pairs: np.ndarray, entry: int, other: int) -> bool:
    return oracle.ask_one(pairs[entry], pairs[other])


def _name(pair: np.ndarray) -> str:
    return "d({}, {})".format(*pair_items(pair))


def _not_reflexive(pair: np.ndarray, _: np.ndarray) -> str:
    return (
        f"It denies {_name(pair)} <= {_name(pair)}. Compare with <=, not <, and give no NaN "
        "distance."
    )


def _not_total(first: np.ndarray, second: np.ndarray) -> str:
    return (
        f"It denies {_name(first)} <= {_name(second)}, which its other answers imply. It must "
        "compare with <=, meet no NaN distance, and answer the same way each time."
    )


def _not_transitive(later: np.ndarray, earlier: np.ndarray) -> str:
    return (
        f"Its answers are not transitive: asked if {_name(later)} <= {_name(earlier)}, it "
        "contradicts the pairs that it puts between them. It must compare with no tolerance, and "
        "answer the same way each time."
    )


def _not_symmetric(pair: np.ndarray) -> str:
    return (
        f"It is not symmetric: {_name(mirrored(pair))} and {_name(pair)} differ. Merge the two "
        "directions in leq, for example by their mean."
    )
