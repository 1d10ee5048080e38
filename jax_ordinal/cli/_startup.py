"""What makes a second run quick."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def use_compilation_cache() -> None:
    """Keep compiled code between runs. JAX reads these on import, and the user's own win."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # With no home, or one that is read-only, each run compiles afresh.
    with suppress(OSError, RuntimeError):
        base = Path(os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA", ""))
        folder = (base if base.is_absolute() else Path.home() / ".cache") / "jax-ordinal"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # JAX runs what it finds there
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Spare the garbage collector from scanning what is imported, now, later and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
