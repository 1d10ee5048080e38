"""Recover distances from their order alone."""

import lazy_loader

__version__ = "0.1.0"

# Names load on first use: the command line starts without JAX, and nothing optional is imported.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# A star import must not need the extras.
__all__ = [name for name in _names if name not in ("io", "plot", "sklearn", "spaces", "theory")]
