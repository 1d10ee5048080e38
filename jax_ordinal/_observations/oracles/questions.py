"""Putting questions to a comparison function, in batches of a few fixed lengths.

An oracle is arbitrary host code, so this side of the library keeps its books in NumPy.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import jax
import numpy as np

Leq = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Any]

# A JAX oracle compiles once for each length. The longest bounds the oracle's own temporaries.
_LENGTHS = tuple(4**power for power in range(9))
# Repeats may fill a request by one part in this many, to reach one of those lengths.
_PADDING = 8
_ITEM_BITS = 31


def pair_codes(a: Any, b: Any) -> np.ndarray:
    """One integer for each unordered pair of items."""
    return (np.minimum(a, b).astype(np.int64) << _ITEM_BITS) | np.maximum(a, b)


def pair_items(pairs: Any) -> tuple[np.ndarray, np.ndarray]:
    """The two items of each pair, in the order that the oracle sees them."""
    return pairs >> _ITEM_BITS, pairs & ((1 << _ITEM_BITS) - 1)


def mirrored(pairs: np.ndarray) -> np.ndarray:
    """The pairs with their items the other way round."""
    a, b = pair_items(pairs)
    return (b << _ITEM_BITS) | a


def all_pairs(items: np.ndarray) -> np.ndarray:
    """The pairs of distinct entries of `items`, in SciPy's condensed order."""
    rows, columns = np.triu_indices(len(items), 1)
    return pair_codes(items[rows], items[columns])


class Oracle:
    """A user's comparison function over n items, and how much it has been asked."""

    def __init__(self, leq: Leq, n: int, lengths: tuple[int, ...] = _LENGTHS) -> None:
        if not callable(leq):
            raise TypeError(
                f"leq must be a function of four index arrays, not a {type(leq).__name__}."
            )
        if not isinstance(n, Integral) or not 1 <= n < 2**_ITEM_BITS:
            raise ValueError(f"n must be a whole number of items from 1 to 2^31 - 1, not {n!r}.")
        self.leq: Leq = leq
        self.n: int = int(n)
        self.lengths: tuple[int, ...] = lengths
        self.asked: int = 0

    def for_sorting(self, count: int) -> "Oracle":
        """The same oracle, with a fresh count and one length of call, to sort `count` pairs.

        XLA rounds differently at different lengths, which would make near ties inconsistent.
        """
        length = 1 << max(count // _PADDING, 1).bit_length() - 1
        return Oracle(self.leq, self.n, (min(length, _LENGTHS[-1]),))

    def padded(self, count: int) -> int:
        """The least multiple of the shortest call that holds `count` questions."""
        return count + -count % self.lengths[0]

    def ask(self, first: Any, second: Any) -> np.ndarray:
        """Whether each pair of `first` is no farther apart than its pair of `second`."""
        first, second = np.broadcast_arrays(first, second)
        answers = np.empty(first.shape, bool)
        first, second, flat = first.ravel(), second.ravel(), answers.reshape(-1)
        start, limit = 0, self.padded(len(flat) + len(flat) // _PADDING)
        while start < len(flat):
            allowed = [length for length in self.lengths if start + length <= limit]
            length = next((k for k in allowed if start + k >= len(flat)), allowed[-1])
            block = slice(start, start + length)
            flat[block] = self._call(first[block], second[block], length)
            start += length
        return answers

    def ask_one(self, first: np.ndarray, second: np.ndarray) -> bool:
        """One question, with no padding."""
        return bool(self._call(np.ravel(first), np.ravel(second), 1)[0])

    def extremes(self, groups: np.ndarray, greatest: bool) -> np.ndarray:
        """For each row of pairs, the column of the first farthest or first nearest pair."""
        columns = np.broadcast_to(np.arange(groups.shape[1]), groups.shape)
        while columns.shape[1] > 1:
            matched = columns.shape[1] // 2 * 2
            left, right = columns[:, 0:matched:2], columns[:, 1:matched:2]
            earlier, later = (np.take_along_axis(groups, side, 1) for side in (left, right))
            holds = earlier == later
            first, second = (later, earlier) if greatest else (earlier, later)
            holds[~holds] = self.ask(first[~holds], second[~holds])
            columns = np.hstack([np.where(holds, left, right), columns[:, matched:]])
        return columns[:, 0]

    def marks_below(self, marks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """How many of the increasing `marks` are strictly nearer than each pair, by bisection."""
        count, undecided = np.zeros(len(pairs), np.int32), len(marks)
        while undecided:
            half = (undecided + 1) // 2
            count += half * ~self.ask(pairs, marks[count + (half - 1)])
            undecided -= half
        return count

    def _call(self, first: np.ndarray, second: np.ndarray, length: int) -> np.ndarray:
        count = len(first)
        if count < length:
            first, second = np.resize(first, length), np.resize(second, length)
        self.asked += length
        with jax.core.eval_context():
            answers = np.asarray(self.leq(*pair_items(first), *pair_items(second)))
        if answers.shape != (length,):
            raise ValueError(
                f"leq must answer each comparison: given index arrays of shape ({length},), it "
                f"returned shape {answers.shape}. Wrap a scalar function in np.vectorize."
            )
        if answers.dtype != bool:
            raise TypeError(
                f"leq must return booleans, d(w, x) <= d(y, z), but it returned {answers.dtype}."
            )
        return answers[:count]
