"""Item labels: checked, and kept from running as spreadsheet formulas."""

import re
import unicodedata
from collections.abc import Sequence

# Apostrophes are counted in so that a label which starts with one survives the round trip.
_FORMULA = re.compile(r"'*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def escape(label: str) -> str:
    """Put a spreadsheet's text marker, the apostrophe, before a would-be formula."""
    is_formula = _FORMULA.match(label) and not _NEGATIVE_NUMBER.fullmatch(label)
    return f"'{label}" if is_formula else label


def unescape(label: str) -> str:
    """Undo `escape`."""
    return label[1:] if escape(label[1:]) == label else label


def composed(label: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", label)


def check_labels(labels: Sequence[str], places: Sequence[str]) -> None:
    """Refuse a blank or repeated label, naming its place."""
    seen: dict[str, str] = {}
    for label, place in zip(map(composed, labels), places, strict=True):
        if not label:
            raise ValueError(f"{place}: the label is blank")
        if label in seen:
            raise ValueError(f"{place}: the label {label!r} is already used at {seen[label]}")
        seen[label] = place
