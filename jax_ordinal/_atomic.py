"""Writes that leave either the whole new file or the old one."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

_STOPS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_drafts: set[Path] = set()  # one write may enclose another


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` once the block has ended without error."""
    target = path.resolve()  # write through a link, not over it
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path}: not a regular file, so it cannot be replaced")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{path}: the file is read-only")
    draft = target.with_name(f".{uuid4().hex}.tmp")
    with _removed_afterwards(draft):
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def _removed_afterwards(draft: Path) -> Iterator[None]:
    """Remove the file after the block, even if a signal ends the process, which skips `finally`."""
    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [each for each in _STOPS if may_handle and signal.getsignal(each) is signal.SIG_DFL]
    _drafts.add(draft)
    try:
        for each in fatal:
            signal.signal(each, _clean_up_and_stop)
        yield
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


def _clean_up_and_stop(number: int, _frame: object) -> None:
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
