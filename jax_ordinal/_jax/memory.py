"""Refusing work that cannot fit, before anything is allocated."""

import math
import os
from functools import cache
from pathlib import Path

import jax

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """The input needs more memory than the device has."""


@cache
def capacity() -> float:
    """The bytes that the default device can hold; infinite if the system does not say."""
    statistics = jax.local_devices()[0].memory_stats() or {}
    if "bytes_limit" in statistics:
        return statistics["bytes_limit"]
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require(needed: float, work: str, remedy: str) -> None:
    """Raise `TooLargeError` if `work` needs more bytes than there are."""
    if needed > capacity():
        raise TooLargeError(
            f"{work} would need about {needed / 1e9:,.1f} GB of memory, and this device has "
            f"{capacity() / 1e9:,.1f} GB. {remedy}"
        )
