"""Where results go, settled before any work so that none is wasted and no file is lost."""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

_FILE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".phy", ".phylip", ".dist", ".npy", ".xlsx")
_STDIN = Path("/dev/stdin")  # which a shell may have joined to a file
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def destinations(given: str | None, inputs: Sequence[Path], ending: str) -> list[Path | None]:
    """One path for each input: `given` itself, or if that is a folder, a name within it."""
    if given is None:
        return [None] * len(inputs)
    if not given:
        raise ValueError("an output path is empty")
    path = Path(given)
    if not (path.is_dir() or given.endswith(("/", os.sep))):
        if len(inputs) == 1:
            if not path.parent.is_dir():
                raise ValueError(f"{path}: the folder {path.parent} does not exist")
            return [path]
        if path.suffix.lower() in _FILE_SUFFIXES + PICTURE_SUFFIXES:
            raise ValueError(f"{path}: with several input files, name a folder here, not a file")
    return [path / f"{stem}{ending}" for stem in _distinct_stems(inputs)]


def _distinct_stems(inputs: Sequence[Path]) -> list[str]:
    """Each input's stem. Where stems are shared, the folder and then the suffix join them."""
    stems = [_stem(path) for path in inputs]
    for longer in (
        [f"{Path(os.path.abspath(path)).parent.name}-{_stem(path)}" for path in inputs],
        [f"{Path(os.path.abspath(path)).parent.name}-{path.name}" for path in inputs],
    ):
        uses = Counter(map(_folded, stems))
        stems = [
            old if uses[_folded(old)] == 1 else new for old, new in zip(stems, longer, strict=True)
        ]
    taken: set[str] = set()
    for index, stem in enumerate(stems):
        copy = 1
        while _folded(stems[index]) in taken:
            copy += 1
            stems[index] = f"{stem}-{copy}"
        taken.add(_folded(stems[index]))
    return stems


def _stem(path: Path) -> str:
    if path == Path("-"):
        return "stdin"
    return Path(path.stem).stem if path.suffix.lower() in _COMPRESSED else path.stem


def _folded(name: str) -> str:
    """The name as a file system that ignores case and the spelling of accents sees it."""
    return normalize("NFD", name).casefold()


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that cannot be written, or that is an input or another output."""
    owners = {
        _identity(_STDIN if path == Path("-") else path): f"the input {path}" for path in inputs
    }
    folders: set[Path] = set()
    for path in outputs:
        if (identity := _identity(path)) in owners:
            raise ValueError(f"{path}: this output would overwrite {owners[identity]}")
        owners[identity] = f"the output {path}"
        target = Path(os.path.realpath(path))
        if os.path.lexists(target) and not target.is_file():
            raise ValueError(f"{path}: not a regular file, so it cannot be replaced")
        folder = next(parent for parent in target.parents if os.path.lexists(parent))
        if not folder.is_dir():
            raise ValueError(f"{path}: {folder} is not a folder")
        if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise ValueError(f"{path}: no permission to write here")
        folders.update(target.parents)
    for folder in folders:
        if not folder.exists() and (owner := owners.get(_identity(folder))):
            raise ValueError(f"{owner} is also named as a folder")


def check_picture(path: Path) -> None:
    """Refuse a name that gives no format for a picture."""
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        endings = ", ".join(PICTURE_SUFFIXES)
        raise ValueError(f"{path}: the name gives no format to draw; end it in one of {endings}")


def _identity(path: Path) -> Hashable:
    """The same for any two names of one file, through symbolic or hard links."""
    target = os.path.realpath(path)
    if not os.path.exists(target):
        return _folded(target)
    status = os.stat(target)
    return status.st_dev, status.st_ino
