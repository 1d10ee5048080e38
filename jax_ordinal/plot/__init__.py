"""Pictures of an estimate, on matplotlib. Each draws a bounded amount of text and of pairs."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jax_ordinal._estimate import Estimate
from jax_ordinal._extras import needs_extra
from jax_ordinal._methods.midpoints.chain import Ruler, bounds_and_ruler, chain_bounds
from jax_ordinal._observations.input import listed
from jax_ordinal._observations.order import Order, complete_keys, rank
from jax_ordinal._ordinate import check_single, classical_scaling

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

__all__ = ["link", "map", "misfit", "overview"]

_PAIRS_DRAWN = 5000
_LONGEST_LABEL = 24
_LABEL_POINTS = 8
# A label's box in units of the font size: each character's width, and the height.
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.65, 1.4
_LABEL_OFFSET_POINTS = 3
_MAP_BORDER = 0.04  # a share of the map's extent, kept for labels
# Values whose largest is this many times their median get a logarithmic axis.
_HEAVY_TAIL = 50
_LINEAR_SHARE = 0.05
_INK, _FAINT, _BLUE, _ORANGE, _GREEN = "#222222", "#9aa5b1", "#0072b2", "#d55e00", "#009e73"
# Labels are the user's text, never mathematics or TeX.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": _LABEL_POINTS}


def link(
    estimate: Estimate, x: Any, *, symmetrize: str | None = None, ax: Axes | None = None
) -> Axes:
    """A Shepard diagram: recovered distance against observed value, with the fitted link.

    If no pair is missing, it also shows the paper's d+ and d-, scaled to the same diameter.

    Args:
        estimate: The result of `recover`.
        x: What `recover` was given. An `Order` saves sorting it again.
        symmetrize: What `recover` was given.
        ax: Where to draw. By default, a new pyplot figure.

    Example:
        >>> from jax_ordinal import recover
        >>> squares = np.subtract.outer(range(9), range(9)) ** 2
        >>> link(recover(squares), squares, ax=Figure().subplots()).get_ylabel()
        'recovered distance'
    """
    distances, order = _distances(estimate), _order(estimate, x, symmetrize)
    ax = _axes(ax)
    starts, values = np.asarray(order.starts), np.asarray(order.values)
    count = starts[int(order.top) + 1] - 1
    places = np.linspace(1, count, min(count, _PAIRS_DRAWN)).round().astype(int)
    rows, columns = np.divmod(np.asarray(order.pairs)[places], len(order.ranks))
    shown = "pairs" if count == len(places) else f"{len(places):,} of {count:,} pairs"
    observed, recovered = values[places].astype(float), distances[rows, columns]
    ax.scatter(observed, recovered, _dot_area(len(places)), _FAINT, linewidths=0, label=shown)

    if (ruler := _ruler(order)) is not None:
        links = 1 << int(ruler.depth)
        heights = np.linspace(0, distances.max(), links + 1)
        for spans, style, color, name in (
            (ruler.longest, "steps-pre", _ORANGE, "d+"),
            (ruler.shortest, "steps-post", _GREEN, "d-"),
        ):
            steps = values[starts[np.clip(np.asarray(spans)[: links + 1], 0, int(order.top))]]
            ax.plot(steps, heights, color, drawstyle=style, linewidth=1, label=f"paper's {name}")
    ax.plot(estimate.link_values, estimate.link_distances, _BLUE, linewidth=1.2, label="link")

    sizes = np.abs(observed[np.isfinite(observed) & (observed != 0)])
    if len(sizes) and sizes.max() > _HEAVY_TAIL * np.median(sizes):
        ax.set_xscale("symlog", linthresh=np.quantile(sizes, _LINEAR_SHARE))
    similarity = _is_similarity(estimate)
    ax.set(xlabel=f"observed {'' if similarity else 'dis'}similarity", ylabel="recovered distance")
    ax.legend(loc="upper right" if similarity else "lower right", fontsize="small", frameon=False)
    return ax


def map(
    estimate: Estimate,
    x: Any = None,
    *,
    symmetrize: str | None = None,
    coordinates: Any = None,
    max_labels: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """The items on a plane, with the paper's chain of midpoints and the labels that have room.

    Args:
        estimate: The result of `recover`.
        x: What `recover` was given, for the chain. Without it, or if pairs are missing, the chain
            is that of the recovered distances.
        symmetrize: What `recover` was given.
        coordinates: Positions of shape (n, 2). By default `embed(estimate)`.
        max_labels: The most labels to draw. The chain's ends come first.
        ax: Where to draw. By default, a new pyplot figure.

    Example:
        >>> from jax_ordinal import recover
        >>> squares = np.subtract.outer(range(9), range(9)) ** 2
        >>> len(map(recover(squares), max_labels=2, ax=Figure().subplots()).texts)
        2
    """
    distances = _distances(estimate)
    chain: Any = None if x is None else _ruler(_order(estimate, x, symmetrize))
    if chain is None:
        chain = chain_bounds(distances)
    title = None
    if coordinates is None:
        coordinates, strain = classical_scaling(estimate, 2)
        title = f"strain: {float(strain):.1%} of the metric does not fit a plane"
    points = np.asarray(coordinates, float)
    if points.shape not in ((len(distances), 2), (len(estimate.distances), 2)):
        raise ValueError(f"coordinates must have shape ({len(distances)}, 2), not {points.shape}.")
    points = points[: len(distances)]
    stops = np.asarray(chain.chain)[: (1 << int(chain.depth)) + 1]

    ax = _axes(ax)
    ax.scatter(points[:, 0], points[:, 1], s=_dot_area(len(points)), c=_FAINT, linewidths=0)
    ax.plot(*points[stops].T, "o-", color=_ORANGE, ms=3, linewidth=1, label="chain of midpoints")
    ax.set_aspect("equal", adjustable="datalim")
    room = _MAP_BORDER * np.ptp(points, axis=0)
    ax.update_datalim([points.min(axis=0) - room, points.max(axis=0) + room])
    if title:
        ax.set(xlabel="axis 1", ylabel="axis 2")
        ax.set_title(title, fontsize="medium")
    legend = ax.legend(loc="lower right", fontsize="small", frameon=False)
    ax.figure.figure.draw_without_rendering()  # settles the layout, and so the room for labels
    _label(ax, points, _labels(estimate), stops[[0, -1]], max_labels, legend.get_window_extent())
    return ax


def misfit(estimate: Estimate, *, worst: int = 15, ax: Axes | None = None) -> Axes:
    """Bars for the items whose observed values disagree most with their distances.

    Args:
        estimate: The result of `recover`.
        worst: The number of bars. A line marks the median of all items.
        ax: Where to draw. By default, a new pyplot figure.

    Example:
        >>> from jax_ordinal import recover
        >>> squares = np.subtract.outer(range(9), range(9)) ** 2
        >>> len(misfit(recover(squares), worst=3, ax=Figure().subplots()).patches)
        3
    """
    if worst < 1:
        raise ValueError(f"worst must be at least 1, not {worst!r}.")
    labels = _labels(estimate)
    gaps = np.asarray(estimate.misfit)[: len(labels)]
    items = np.argsort(-gaps, kind="stable")[:worst]
    ax = _axes(ax)
    ax.barh(range(len(items)), gaps[items], color=_BLUE)
    ax.set_yticks(range(len(items)), [_short(labels[item]) for item in items], **_PLAIN)
    ax.axvline(np.median(gaps), color=_ORANGE, label=f"median of {len(gaps):,} items")
    ax.set(xlabel="misfit (rms distance)", xlim=(0, None), ylim=(len(items) + 0.5, -0.6))
    if not gaps.any():
        ax.set_title("every item fits exactly", fontsize="medium")
    ax.ticklabel_format(axis="x", scilimits=(-2, 4))
    ax.legend(loc="lower right", fontsize="small", framealpha=1, edgecolor="none")
    return ax


def overview(estimate: Estimate, x: Any, *, symmetrize: str | None = None) -> Figure:
    """`link`, `map` and `misfit` side by side, in a figure that needs no display.

    Example:
        >>> from jax_ordinal import recover
        >>> squares = np.subtract.outer(range(9), range(9)) ** 2
        >>> len(overview(recover(squares), squares).axes)
        3
    """
    order = _order(estimate, x, symmetrize)
    figure = Figure((15, 5), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=(4, 5, 3))
    link(estimate, order, ax=left)
    misfit(estimate, ax=right)
    map(estimate, order, ax=middle)
    return figure


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _size(estimate: Estimate) -> int:
    if not isinstance(estimate, Estimate):
        raise TypeError(f"estimate must be the result of `recover`, not {type(estimate).__name__}.")
    check_single(estimate)
    return int(estimate.size)


def _distances(estimate: Estimate) -> np.ndarray:
    size = _size(estimate)
    return np.asarray(estimate.distances)[:size, :size]


def _labels(estimate: Estimate) -> Sequence[Hashable]:
    size = _size(estimate)
    return range(size) if estimate.labels is None else estimate.labels[:size]


def _is_similarity(estimate: Estimate) -> bool:
    values = np.asarray(estimate.link_values)
    return bool(values[-1] < values[0])


def _order(estimate: Estimate, x: Any, symmetrize: str | None) -> Order:
    """The order that `estimate` came from."""
    size = _size(estimate)
    if not isinstance(x, Order):
        padded = size if size < len(estimate.distances) else None
        x = rank(x, similarity=_is_similarity(estimate), symmetrize=symmetrize, size=padded)
    if int(x.size) != size:
        raise ValueError(f"x has {int(x.size)} items, but the estimate has {size}.")
    if x.labels and estimate.labels and x.labels != estimate.labels:
        raise ValueError(
            f"x must have the estimate's items, in order: {listed([*estimate.labels])}."
        )
    return x


def _ruler(order: Order) -> Ruler | None:
    """The paper's chain and its spans, which need every pair."""
    size = int(order.size)
    if (np.asarray(order.ranks)[:size, :size] < 0).any():
        return None
    return bounds_and_ruler(complete_keys(order)[0], jnp.dtype(jnp.float32))[1]


def _dot_area(count: int) -> float:
    """In square points: the more dots, the smaller."""
    return float(np.clip(3000 / max(count, 1), 4, 20))


def _short(label: Hashable) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(label))
    # Long labels tend to differ at one end or the other.
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def _label(
    ax: Axes,
    points: np.ndarray,
    labels: Sequence[Hashable],
    first: np.ndarray,
    limit: int,
    legend: Bbox,
) -> None:
    """Label the `first` items, then always the one farthest from those tried, without overlap."""
    pixels, pixels_a_point = ax.transData.transform(points), ax.figure.dpi / 72
    taken, remoteness = [legend], np.full(len(points), np.inf)
    for attempt in range(min(len(points), 4 * limit)):
        if len(taken) > limit:
            break
        item = int(first[attempt] if attempt < len(first) else remoteness.argmax())
        remoteness = np.minimum(remoteness, np.hypot(*(pixels - pixels[item]).T))
        remoteness[item] = -1
        text = _short(labels[item])
        extent = np.array([len(text) * _CHARACTER_WIDTH, _LINE_HEIGHT]) * _LABEL_POINTS
        for side in np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]):
            offset = side * _LABEL_OFFSET_POINTS
            # The box takes in the dot, so that no label sits on another's item.
            corners = pixels[item] + np.stack([-offset, offset + side * extent]) * pixels_a_point
            box = Bbox(np.sort(corners, axis=0))
            if ax.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                taken.append(box)
                ax.plot(*points[item], ".", color=_INK, ms=4, scalex=False, scaley=False)
                ax.annotate(
                    text,
                    tuple(points[item]),
                    tuple(offset),
                    textcoords="offset points",
                    ha="left" if side[0] > 0 else "right",
                    va="bottom" if side[1] > 0 else "top",
                    color=_INK,
                    in_layout=False,
                    bbox={"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 0},
                    **_PLAIN,
                )
                break
