"""What makes a second run quick."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

# As JAX reads a flag.
_OFF = ("n", "no", "f", "false", "off", "0")


def use_compilation_cache() -> None:
    """Keep compiled stages between runs. A program that has imported JAX keeps its own set-up."""
    if "jax" in sys.modules:
        return
    # LAPACK gets only small matrices, and its idle threads spin at the expense of the rest.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if (folder := cache_folder()) is None:
        return
    # JAX's cache would hold each program a second time, with no cap.
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    with quick_imports():
        from jax_ordinal.cli._programs import keep_stages
    keep_stages(folder)


def cache_folder() -> Path | None:
    """A private folder for compiled stages, if one can be had. JAX's own settings win."""
    if os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() in _OFF:
        return None
    # With no home, or one that is read-only, each run compiles afresh.
    with suppress(OSError, RuntimeError):
        chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
        base = Path(chosen).absolute() if chosen else platformdirs.user_cache_path()
        if base.is_absolute() and "://" not in (chosen or ""):
            folder = base / "jax-ordinal"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # What lies there gets run, so nobody else may write to it.
            facts = folder.stat()
            if os.name == "nt" or (facts.st_uid == os.getuid() and not facts.st_mode & 0o022):
                return folder
    return None


@contextmanager
def quick_imports() -> Iterator[None]:
    """Spare the garbage collector from scanning what is imported, now, later and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
