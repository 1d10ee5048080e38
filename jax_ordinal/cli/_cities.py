"""The real places of the demo."""

import re
from importlib import resources
from typing import NamedTuple

import numpy as np


class Cities(NamedTuple):
    """Named places, in degrees north and east."""

    names: tuple[str, ...]
    latitude: np.ndarray
    longitude: np.ndarray


def cities() -> Cities:
    """The main city of each time zone, from the tzdata package."""
    text = resources.files("tzdata").joinpath("zoneinfo", "zone.tab").read_text("utf-8")
    rows = [line.split("\t") for line in text.splitlines() if line and not line.startswith("#")]
    names = tuple(row[2].rpartition("/")[2].replace("_", " ") for row in rows)
    angles = [re.findall(r"[+-]\d+", row[1]) for row in rows]
    latitude, longitude = np.transpose([(_degrees(a, 2), _degrees(b, 3)) for a, b in angles])
    return Cities(names, latitude, longitude)


def _degrees(text: str, width: int) -> float:
    """ISO 6709: a sign, `width` digits of degrees, two of minutes and perhaps two of seconds."""
    degrees, minutes, seconds = text[1 : width + 1], text[width + 1 : width + 3], text[width + 3 :]
    return int(f"{text[0]}1") * (int(degrees) + int(minutes) / 60 + int(seconds or 0) / 3600)
