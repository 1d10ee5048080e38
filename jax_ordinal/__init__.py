"""Recover distances from their order alone."""

from importlib import import_module
from typing import Any

# Names load on first use: the command line starts without JAX, and nothing optional is imported.
_SUBMODULES = ("io", "plot", "sklearn", "spaces", "theory")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
