"""Distances among more items than a matrix can hold, measured against a fitted subsample."""

import math
from dataclasses import dataclass, field
from numbers import Integral

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._estimate import Estimate
from jax_ordinal._jax.loops import is_concrete
from jax_ordinal._jax.memory import require
from jax_ordinal._jax.sizes import working_size
from jax_ordinal._jax.vectors import fraction
from jax_ordinal._observations.input import Values, real_array, require_room
from jax_ordinal._observations.oracles.order import order_among
from jax_ordinal._observations.oracles.questions import Leq, Oracle, pair_codes
from jax_ordinal._observations.order import Order
from jax_ordinal._recover import recover

# With the diagonal, 14 bisections. Rounding to these marks costs an rms of 2e-5 diameters.
_MARKS = 2**14 - 2
_PAIRS_A_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class Landmarks:
    """A ruler made of pairs of landmarks, which measures any pair of the items.

    Attributes:
        items: The landmarks' indices.
        estimate: The `Estimate` of the landmarks' own distances. Their diameter is the unit.
    """

    items: np.ndarray
    estimate: Estimate = field(repr=False)
    _oracle: Oracle = field(repr=False)
    _marks: np.ndarray = field(repr=False)
    _lengths: np.ndarray = field(repr=False)
    _beyond: float = field(repr=False)

    @property
    def error(self) -> float:
        """The estimated rms error of `distances`."""
        return math.hypot(self.estimate.error, 1 / (_MARKS * math.sqrt(12)), self._beyond)

    @property
    def reliable(self) -> bool:
        """Whether the landmarks' order determines a geodesic metric. If not, see `reason`."""
        return bool(self.estimate.reliable)

    @property
    def reason(self) -> str:
        """Why the fit is not reliable, or ""."""
        return self.estimate.reason

    def distances(self, a: Values, b: Values) -> jax.Array:
        """The distances between items `a` and `b`, which broadcast, in 15 comparisons each.

        A pair farther apart than any two landmarks gets their diameter.
        """
        a, b = np.broadcast_arrays(*(_indices(x, "a and b", self._oracle.n) for x in (a, b)))
        dtype = jnp.result_type(float)
        require(2 * a.size * dtype.itemsize, f"{a.size:,} distances", "Ask for fewer at a time.")
        result = np.empty(a.size, dtype)
        for start in range(0, a.size, _PAIRS_A_BLOCK):
            block = slice(start, start + _PAIRS_A_BLOCK)
            result[block] = self._measure(a.flat[block], b.flat[block])
        return jax.device_put(result.reshape(a.shape))

    def _measure(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        pairs = pair_codes(a, b)
        passed = self._oracle.marks_below(self._marks, pairs)
        # A pair on a mark gets its length, which matters when the distances take few values.
        on_mark = self._oracle.ask(self._marks.take(passed, mode="clip"), pairs)
        lengths = np.concatenate([[0], self._lengths, [max(self._lengths[-1], 1)]])
        low, high = lengths[passed], lengths[passed + 1]
        return np.where(a == b, 0, np.where(on_mark, high, (low + high) / 2))


def fit_landmarks(leq: Leq, n: int, *, landmarks: int | Values = 1000) -> Landmarks:
    """Fit on a subsample, to answer any pair of n items. Time and memory do not depend on n.

    Args:
        leq: The comparison function, as in `from_oracle`.
        n: The number of items.
        landmarks: How many items to fit on, or their indices. A number takes one item from each
            of that many equal stretches of the indices, so sorted items are covered evenly.

    Raises:
        ValueError: If the answers contradict each other.

    Warns:
        UnreliableWarning: If the landmarks' order does not determine a geodesic metric.

    Example:
        >>> ruler = fit_landmarks(lambda w, x, y, z: abs(w - x) <= abs(y - z), 10**6, landmarks=100)
        >>> near, far = ruler.distances(200_000, [400_000, 800_000])
        >>> round(float(far / near), 1)
        3.0
    """
    oracle = Oracle(leq, n)
    items = _chosen(landmarks, oracle.n)
    order = order_among(oracle, items)
    # Denoising moves the landmarks' own distances, which would be of no use to other pairs.
    estimate = recover(order, denoise=False)
    return Landmarks(
        items,
        estimate,
        oracle,
        *_ruler(oracle, items, order, estimate),
        _beyond(estimate, oracle.n),
    )


def _beyond(estimate: Estimate, n: int) -> float:
    """The rms error from the items that lie farther out than any landmark.

    As many of them are expected as there are items to a landmark. Each is about as far past the
    outermost landmark as that is past the next.
    """
    reach = np.sort(np.asarray(estimate.distances).mean(axis=1))[::-1]
    top = min(5, len(reach) - 1)
    if not top or len(reach) == n:
        return 0.0
    # The k-th spacing from the top of an exponential tail is 1 / k of its scale.
    scale = np.mean(-np.diff(reach[: top + 1]) * np.arange(1, top + 1))
    # An item that is less far out loses only its few longest pairs.
    return float(scale * min(scale / (1 - reach[0] + scale), 1) * np.sqrt(8 / len(reach)))


def _chosen(landmarks: int | Values, n: int) -> np.ndarray:
    if isinstance(landmarks, Integral):
        items, count = None, min(int(landmarks), n)
    else:
        items = np.unique(_indices(landmarks, "landmarks", n))
        count = len(items)
    if count < min(n, 2):
        raise ValueError(f"landmarks must give at least two different items, not {landmarks!r}.")
    require_room(count)
    if items is not None:
        return items
    edges = np.arange(count + 1) * n // count
    # A hashed place in each stretch, since a fixed stride could match a period of the items.
    with jax.core.eval_context():
        places = np.asarray(fraction(jnp.arange(1, working_size(count) + 1)), float)[:count]
    return edges[:-1] + (places * np.diff(edges)).astype(np.int64)


def _indices(x: Values, name: str, n: int) -> np.ndarray:
    if not is_concrete(x):
        raise TypeError(f"{name} cannot be traced: the oracle runs on the host, outside jit.")
    indices = np.asarray(real_array(x, name))
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer indices, not {indices.dtype}.")
    for index in (indices.min(initial=0), indices.max(initial=0)):
        if not 0 <= index < n:
            raise ValueError(f"Index {index} in {name} is out of range for {n:,} items.")
    return indices.astype(np.int64, copy=False)


def _ruler(
    oracle: Oracle, items: np.ndarray, order: Order, estimate: Estimate
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of landmarks at about even steps of distance, and their lengths."""
    ranks = np.arange(int(order.top) + 1)
    # Interpolation can dip by a last bit.
    lengths = np.maximum.accumulate(np.asarray(estimate.link(ranks.astype(np.int32))))
    if len(ranks) > _MARKS + 1:
        even = np.searchsorted(lengths, np.linspace(0, lengths[-1], _MARKS))
        ranks = np.unique(np.r_[0, 1, even[1:-1], ranks[-1]])
    rows, columns = np.divmod(np.asarray(order.pairs)[np.asarray(order.starts)[ranks]], len(items))
    marks = pair_codes(items[rows], items[columns])
    # The mark of rank 0 is an item with itself, which an oracle need not put first.
    first = int(oracle.ask(marks[1:2], marks[0]).any())
    return marks[first:], lengths[ranks][first:]
