"""The items on a map."""

from typing import Any

import numpy as np

from jax_ordinal._estimate import Estimate
from jax_ordinal._extras import needs_extra
from jax_ordinal._methods.midpoints.chain import chain_bounds
from jax_ordinal._observations.comparisons.rankings import Comparisons
from jax_ordinal._observations.order import Order
from jax_ordinal._ordinate.nonmetric import Ordination, ordinate_beside
from jax_ordinal._status import Status
from jax_ordinal.plot._canvas import FAINT, ORANGE, PLAIN, axes, dot_area, draw_dots
from jax_ordinal.plot._colors import draw_colored, matched
from jax_ordinal.plot._inputs import distances_of, order_behind, ruler_of, size_of
from jax_ordinal.plot._labels import draw_labels
from jax_ordinal.plot._projections import Projected, projected

with needs_extra("plot"):
    from matplotlib.axes import Axes

_BORDER = 0.04  # a share of the map's extent, kept for labels


def map(
    estimate: Estimate | Ordination,
    x: Any = None,
    *,
    color: Any = None,
    geometry: str | None = None,
    chain: bool = False,
    symmetrize: str | None = None,
    coordinates: Any = None,
    max_labels: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """The items on a plane, a sphere or the Poincare disc, with the stress and some labels.

    Args:
        estimate: The result of `ordinate`, or that of `recover`, which is ordinated on two axes.
        x: What `recover` was given. With it the map and its stress follow the data's order, and
            without it, or for `Comparisons`, that of the recovered distances.
        color: A variable: a Series or a dict by label, or a sequence by position. Numbers get a
            colour bar, and anything else a legend.
        geometry: Where to draw an estimate. By default its own geometry if that holds, else "flat".
        chain: Whether to draw the paper's chain of midpoints.
        symmetrize: What `recover` was given.
        coordinates: Positions of shape (n, 2), in place of the ordination.
        max_labels: The most labels to draw.
        ax: Where to draw. By default, a new pyplot figure.

    Example:
        >>> from matplotlib.figure import Figure
        >>> from jax_ordinal import ordinate
        >>> squares = np.subtract.outer(range(9), range(9)) ** 2
        >>> map(ordinate(squares), color=list("aaabbbccc"), ax=Figure().subplots()).get_title()
        'stress 0.000 on a plane'
    """
    order, size = None, _checked_size(estimate, x, geometry)
    if isinstance(estimate, Estimate) and not isinstance(x, Comparisons | None):
        order = order_behind(estimate, x, symmetrize)
    labels = range(size) if estimate.labels is None else estimate.labels[:size]
    variable = None if color is None else matched(color, labels)

    if coordinates is None:
        ordination = _ordination(estimate, order, geometry)
        view, dim = projected(ordination), ordination.coordinates.shape[1]
        where = f"on {view.name}" if dim == 2 else f"in {dim} dimension{'s' * (dim > 1)}"
        title = f"stress {float(ordination.stress):.3f} {where}"
    else:
        view, title = Projected(_given(coordinates, size, estimate), [], False, ""), None
    points, ax = view.points, axes(ax)
    entries = {}
    if variable is None:
        draw_dots(ax, points, dot_area(size), FAINT)
    else:
        entries = draw_colored(ax, points, variable)
    stops = _chain(estimate, order) if chain else []
    if chain:
        name = "chain of midpoints"
        entries[ax.plot(*points[stops].T, "o-", color=ORANGE, ms=3, lw=1, label=name)[0]] = name
    draw_space(ax, view)
    if title:
        ax.set_title(title, fontsize="medium")
    if title and not view.grid:
        ax.set(xlabel="axis 1", ylabel="axis 2")
    if entries:
        legend = ax.legend(
            entries, entries.values(), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        if variable is not None and variable.categories is not None:
            legend.set_title(variable.name)
        else:
            legend.set_bbox_to_anchor(None)  # inside, clear of any colour bar
        for text in (*legend.get_texts(), legend.get_title()):
            text.set(**PLAIN)
    ax.figure.figure.draw_without_rendering()  # settles the layout, and so the room for labels
    keep_clear = [legend.get_window_extent()] if entries else []
    draw_labels(
        ax, points, labels, stops[:1] + stops[-1:], max_labels, keep_clear, variable is None
    )
    return ax


def draw_space(ax: Axes, view: Projected) -> None:
    """Draw the grid of a curved space, and fit the axes round the items."""
    for line in view.grid:
        ax.plot(*line.T, color=FAINT, lw=0.5, alpha=0.6, zorder=0, scalex=False, scaley=False)
    if view.grid:
        ax.set(xticks=[], yticks=[])
    shown = np.vstack([view.points, *view.grid]) if view.whole else view.points
    room = _BORDER * np.ptp(shown, axis=0)
    ax.ignore_existing_data_limits = True
    ax.update_datalim([shown.min(axis=0) - room, shown.max(axis=0) + room])
    ax.autoscale_view()
    ax.set_aspect("equal", adjustable="datalim")


def _checked_size(result: Estimate | Ordination, x: Any, geometry: str | None) -> int:
    if not isinstance(result, Ordination):
        return size_of(result)
    if x is not None or geometry is not None:
        raise ValueError("An Ordination is a map already, so it takes no x or geometry.")
    if result.status.ndim:
        raise ValueError("This ordination is a batch: draw one member at a time.")
    if result.status:
        raise ValueError(f"This ordination has no map. {Status(int(result.status)).message}")
    return int(result.size)


def _ordination(result: Estimate | Ordination, order: Order | None, kind: str | None) -> Ordination:
    if isinstance(result, Ordination):
        return result
    fitted = str(result.geometry.kind) if result.geometry.holds else "flat"
    return ordinate_beside(result, order, 2, fitted if kind is None else kind)


def _given(coordinates: Any, size: int, result: Estimate | Ordination) -> np.ndarray:
    points = np.asarray(coordinates, float)
    padded = len(result.distances if isinstance(result, Estimate) else result.coordinates)
    if points.shape not in ((size, 2), (padded, 2)):
        raise ValueError(f"coordinates must have shape ({size}, 2), not {points.shape}.")
    return points[:size]


def _chain(result: Estimate | Ordination, order: Order | None) -> list[int]:
    """The data's chain, or if pairs are missing, that of the result's distances."""
    found: Any = None if order is None else ruler_of(order)
    if found is None and isinstance(result, Estimate):
        found = chain_bounds(distances_of(result))
    elif found is None and isinstance(result, Ordination):
        found = chain_bounds(np.asarray(result.distances())[: result.size, : result.size])
    return np.asarray(found.chain)[: (1 << int(found.depth)) + 1].tolist()
