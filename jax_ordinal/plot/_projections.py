"""Curved maps on paper: a sphere in Hammer's equal-area projection, and the Poincare disc."""

from typing import NamedTuple

import numpy as np

from jax_ordinal._ordinate.nonmetric import Ordination


class Projected(NamedTuple):
    """Positions on paper, and lines that show the space."""

    points: np.ndarray
    grid: list[np.ndarray]
    whole: bool  # whether the items fill enough of the space to show all of it
    name: str


def projected(ordination: Ordination) -> Projected:
    """The first two axes. In more dimensions, that is a view along the others."""
    points = np.asarray(ordination.coordinates, float)[: int(ordination.size)]
    points, curvature = np.pad(points, ((0, 0), (0, 1))), float(ordination.curvature)
    if curvature == 0:
        return Projected(points[:, :2], [], False, "a plane")
    points *= np.sqrt(abs(curvature)) / float(ordination.diameter) / 2
    squares = np.sum(points**2, axis=1)
    if curvature < 0:
        turn = np.linspace(0, 2 * np.pi, 181)
        rim = np.column_stack([np.cos(turn), np.sin(turn)])
        # The inner circles are a radius of curvature apart.
        grid = [rim * radius for radius in np.tanh(np.array([1, 2, 3, np.inf]) / 2)]
        return Projected(points[:, :2], grid, squares.max() > 0.4, "the Poincaré disc")
    east, north, front = 2 * points[:, 0], 2 * points[:, 1], 1 - squares
    return on_globe(np.arctan2(east, front), np.arctan2(north, np.hypot(east, front)))


def on_globe(longitude: np.ndarray, latitude: np.ndarray) -> Projected:
    """From radians, with a line every 30 degrees."""
    line, steps = np.linspace(-np.pi, np.pi, 121), np.radians(np.arange(-180, 181, 30))
    grid = [_hammer(step, line / 2) for step in steps] + [_hammer(line, s) for s in steps[4:9]]
    return Projected(_hammer(longitude, latitude), grid, np.ptp(longitude) > 4, "a sphere")


def _hammer(longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    stretch = np.sqrt(2 / (1 + np.cos(latitude) * np.cos(longitude / 2)))
    east = 2 * np.cos(latitude) * np.sin(longitude / 2)
    return np.column_stack([east * stretch, np.sin(latitude) * stretch])
