"""What the pictures share: axes, colours, and the user's text kept as text."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from jax_ordinal._extras import needs_extra

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

INK, FAINT, BLUE, ORANGE, GREEN = "#222222", "#9aa5b1", "#0072b2", "#d55e00", "#009e73"
LABEL_POINTS = 8
# Labels are the user's text, never mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": LABEL_POINTS}
_LONGEST_LABEL = 24


def axes(ax: Axes | None) -> Axes:
    """`ax`, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def dot_area(count: int) -> float:
    """In square points: the more dots, the smaller."""
    return float(np.clip(3000 / max(count, 1), 4, 20))


def draw_dots(
    ax: Axes, points: np.ndarray, area: float, color: Any, **style: Any
) -> PathCollection:
    """With no outline, unless `style` gives one."""
    style.setdefault("linewidths", 0)
    return ax.scatter(points[:, 0], points[:, 1], area, color, **style)


def short(label: Hashable) -> str:
    """The label on one short line."""
    text = "".join(char if char.isprintable() else " " for char in str(label))
    # Long labels tend to differ at one end or the other.
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"
