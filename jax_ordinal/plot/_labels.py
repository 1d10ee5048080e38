"""As many of a map's labels as have room."""

from collections.abc import Hashable, Sequence

import numpy as np

from jax_ordinal._extras import needs_extra
from jax_ordinal.plot._canvas import INK, LABEL_POINTS, PLAIN, short

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

# A label's box in units of the font size: each character's width, and the height.
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.65, 1.4
_LABEL_OFFSET_POINTS = 3


def draw_labels(
    ax: Axes,
    points: np.ndarray,
    labels: Sequence[Hashable],
    first: Sequence[int],
    limit: int,
    keep_clear: list[Bbox],
    dots: bool,
) -> None:
    """Label the `first` items, then always the one farthest from those tried, without overlap."""
    pixels, pixels_a_point = ax.transData.transform(points), ax.figure.dpi / 72
    taken, remoteness = [*keep_clear], np.full(len(points), np.inf)
    for attempt in range(min(len(points), 4 * limit)):
        if len(taken) - len(keep_clear) >= limit:
            break
        item = int(first[attempt] if attempt < len(first) else remoteness.argmax())
        remoteness = np.minimum(remoteness, np.hypot(*(pixels - pixels[item]).T))
        remoteness[item] = -1
        text = short(labels[item])
        extent = np.array([len(text) * _CHARACTER_WIDTH, _LINE_HEIGHT]) * LABEL_POINTS
        for side in np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]):
            offset = side * _LABEL_OFFSET_POINTS
            # The box takes in the dot, so that no label sits on another's item.
            corners = pixels[item] + np.stack([-offset, offset + side * extent]) * pixels_a_point
            box = Bbox(np.sort(corners, axis=0))
            if ax.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                taken.append(box)
                if dots:
                    ax.plot(*points[item], ".", color=INK, ms=4, scalex=False, scaley=False)
                ax.annotate(
                    text,
                    tuple(points[item]),
                    tuple(offset),
                    textcoords="offset points",
                    ha="left" if side[0] > 0 else "right",
                    va="bottom" if side[1] > 0 else "top",
                    color=INK,
                    in_layout=False,
                    bbox={"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 0},
                    **PLAIN,
                )
                break
