"""Keeping LAPACK to one thread.

XLA hands small factorisations to SciPy's OpenBLAS, whose threads spin while they wait for each
other. With other processes on the cores, a call of one millisecond then takes a hundred.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_users = 0


@cache
def _libraries() -> ThreadpoolController:
    import_module("scipy.linalg")  # JAX loads it only on first use
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit the threads. The last caller to leave restores them."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()
