"""Several raters' data as one set of comparisons."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

import jax
import jax.numpy as jnp

from jax_ordinal._jax.settings import entry_point
from jax_ordinal._jax.sizes import arrays_for
from jax_ordinal._observations.comparisons.lists import whole_order
from jax_ordinal._observations.comparisons.rankings import Comparisons, Rankings, require_room_for
from jax_ordinal._observations.input import Labels, as_text, is_table, listed
from jax_ordinal._observations.order import Observed, rank


@entry_point
def pool(
    xs: Iterable["Observed | Comparisons"],
    *,
    similarity: bool = False,
    symmetrize: str | None = None,
) -> Comparisons:
    """Several raters, each with a scale of their own. No value is compared with another rater's.

    Args:
        xs: For each rater, anything that `recover` takes. Raters may have seen different pairs.
            With labels they may have seen different items, which are matched by label.
        similarity: As in `recover`, for the raters that are matrices.
        symmetrize: Likewise.

    Raises:
        ValueError: If a rater's data are bad, or the raters' items cannot be matched.

    Example:
        >>> pool([[1.0, 2.0, 3.0], [10, 40, 90]]).n
        3
    """
    if is_table(xs) or isinstance(xs, str | bytes | Mapping) or not isinstance(xs, Iterable):
        raise TypeError(f"xs must be a list with one dataset a rater, not a {type(xs).__name__}.")
    raters = []
    for index, x in enumerate(xs):
        try:
            raters.append(_as_comparisons(x, similarity, symmetrize))
        except (TypeError, ValueError) as error:
            raise type(error)(f"The rater at index {index}: {error}") from None
    if not raters:
        raise ValueError("xs is empty: it needs at least one rater.")

    labels, numbers = _matched(raters)
    arrays, n = arrays_for(raters), len(labels) if labels else max(x.n for x in raters)
    require_room_for(n, sum(block.ahead.size for x in raters for block in x.rankings))
    by_length: dict[int, list[Rankings]] = defaultdict(list)
    for rater, own in zip(raters, numbers, strict=True):
        for block in rater.rankings:
            by_length[block.ahead.shape[1]].append(block.numbered(arrays.asarray(own, jnp.int32)))
    blocks = [jax.tree.map(lambda *x: arrays.concatenate(x), *same) for same in by_length.values()]
    size = arrays.asarray(n if labels else [x.size for x in raters], jnp.int32).max()
    status = arrays.asarray([x.status for x in raters], jnp.int32).max()
    local = len(blocks) == 1 and all(x.local for x in raters)
    return Comparisons(
        tuple(blocks), arrays.asarray(size), arrays.asarray(status), n, local, labels
    )


def _as_comparisons(
    x: "Observed | Comparisons", similarity: bool, symmetrize: str | None
) -> Comparisons:
    if not isinstance(x, Comparisons):
        order = rank(x, similarity=similarity, symmetrize=symmetrize)
        if order.ranks.ndim != 2 or len(order.ranks) < 3:
            raise ValueError("It must be one dataset of three items or more.")
        block, n = whole_order(order), len(order.ranks)
        return Comparisons((block,), order.size, order.status, n, labels=order.labels)
    if x.size.ndim:
        raise ValueError("It must be one dataset, not a batch.")
    return x


def _matched(raters: list[Comparisons]) -> tuple[Labels, list[list[int]]]:
    """All the labels in order of appearance, and the numbers of each rater's items among them."""
    if not any(x.labels for x in raters):
        # Answers need not mention the last items.
        sizes = {x.n for x in raters if not all(block.are_answers for block in x.rankings)}
        if sizes and sizes != {max(x.n for x in raters)}:
            raise ValueError(
                f"The raters have different numbers of items: {listed([x.n for x in raters])}. "
                "Give them labels, as DataFrames, or put NaN for the pairs that one did not see."
            )
        return None, [list(range(x.n)) for x in raters]
    if not all(x.labels for x in raters):
        raise ValueError("Only some raters have labels, so their items cannot be matched.")
    if all(x.labels == raters[0].labels for x in raters):
        return raters[0].labels, [list(range(x.n)) for x in raters]
    labels: dict[str, Hashable] = {}
    for own in (x.labels or () for x in raters):
        if twice := [name for name, count in Counter(as_text(own)).items() if count > 1]:
            raise ValueError(f"Labels repeat, so the items cannot be matched: {listed(twice)}.")
        for name, label in zip(as_text(own), own, strict=True):
            labels.setdefault(name, label)
    numbers = {name: k for k, name in enumerate(labels)}
    return tuple(labels.values()), [[numbers[k] for k in as_text(x.labels or ())] for x in raters]
