"""Optional dependencies: a missing one names the extra that brings it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that only the given extra provides."""
    try:
        yield
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError(
            f"this needs the package {missing.name!r}: install jax-ordinal[{extra}] "
            f'(in a checkout, pip install ".[{extra}]")',
            name=missing.name,
        ) from missing
