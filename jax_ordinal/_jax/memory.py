"""Refusing work that cannot fit, before anything is allocated."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax

_ROOT = Path("/")
# Less than this is not worth the time that it takes to ask the system.
_NEGLIGIBLE = 2**25


class TooLargeError(MemoryError, ValueError):
    """The input needs more memory than the device has."""


class _Accounts(NamedTuple):
    """Where a version of Linux's control groups reports on memory."""

    mount: str
    limit: str
    usage: str
    cached: tuple[str, str]  # the lines of memory.stat for files, which the kernel can drop


_VERSION_1 = _Accounts(
    "sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_VERSION_2 = _Accounts(
    "sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")
)


@cache
def capacity() -> float:
    """The bytes that the default device can hold; infinite if the system does not say."""
    return min(limit for limit, _ in _limits_and_usage())


def available() -> float:
    """The part of `capacity` that is not in use."""
    return max(min(limit - used for limit, used in _limits_and_usage()), 0)


def require(needed: float, work: str, remedy: str) -> None:
    """Raise `TooLargeError` if `work` needs more bytes than are free."""
    if needed > _NEGLIGIBLE and needed > (free := available()):
        raise TooLargeError(
            f"{work} would need about {needed / 1e9:,.1f} GB of memory, and this device has "
            f"{free / 1e9:,.1f} GB free of {capacity() / 1e9:,.1f} GB. {remedy}"
        )


def _limits_and_usage() -> Iterator[tuple[float, int]]:
    """Each limit on the default device's memory, and the bytes that count against it."""
    statistics = jax.local_devices()[0].memory_stats() or {}
    if "bytes_limit" in statistics:
        yield statistics["bytes_limit"], statistics.get("bytes_in_use", 0)
    elif "MemAvailable:" in (machine := _table(_ROOT / "proc/meminfo")):
        yield 1024 * machine["MemTotal:"], 1024 * (machine["MemTotal:"] - machine["MemAvailable:"])
        yield from _control_groups()
    elif hasattr(os, "sysconf"):
        yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), 0
    else:
        yield math.inf, 0


def _control_groups() -> Iterator[tuple[int, int]]:
    """The limits of this process's group and of those above it, as Slurm and systemd set them."""
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        accounts, own = _VERSION_1 if controllers else _VERSION_2, Path(path.lstrip("/"))
        for group in own, *own.parents:
            folder = _ROOT / accounts.mount / group
            if (limit := _text(folder / accounts.limit)).isdigit():
                statistics = _table(folder / "memory.stat")
                cached = sum(statistics.get(name, 0) for name in accounts.cached)
                yield int(limit), max(int(_text(folder / accounts.usage) or 0) - cached, 0)


def _table(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, _text(path).splitlines())}


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
