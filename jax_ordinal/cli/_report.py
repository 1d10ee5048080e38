"""What `recover` says about each file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from jax_ordinal._estimate import Estimate
from jax_ordinal.cli._messages import printable, with_flags

_WORST_ITEMS = 5

Report = dict[str, Any]


def report(source: Path, values: np.ndarray, estimate: Estimate, known: list[Any]) -> Report:
    """The facts about one file, as plain values that JSON can hold."""
    labels, distances = estimate.labels or (), np.asarray(estimate.distances)
    missing, misfit = np.isnan(values), np.asarray(estimate.misfit)
    return {
        "file": str(source),
        "items": len(values),
        "missing_pairs": int(np.triu(missing & missing.T, 1).sum()),
        "denoised": bool(estimate.denoised),
        "diameter": number(distances.max()),
        "error": number(estimate.error),
        "reliable": bool(estimate.reliable),
        "reason": with_flags(estimate.reason),
        "worst_items": [
            {"label": labels[item], "misfit": number(misfit[item])}
            for item in np.argsort(-misfit, kind="stable")[:_WORST_ITEMS]
            if misfit[item] > 0
        ],
        "known": [
            {
                "items": [a, b],
                "given": given,
                "fitted": number(distances[labels.index(a), labels.index(b)]),
            }
            for a, b, given in known
        ],
        "strain": None,
        "written": {},
    }


def number(value: Any) -> float | None:
    """The value at its own precision, or None if JSON has no such number."""
    return float(str(np.asarray(value))) if math.isfinite(value) else None


def _rough(value: float) -> str:
    """Two significant digits, as 200 rather than 2e+02."""
    return f"{float(f'{value:.2g}'):g}"


def as_text(facts: Report) -> str:
    """A few aligned lines."""
    pairs = math.comb(facts["items"], 2)
    error, diameter = facts["error"], facts["diameter"]
    rows = [
        ("items", f"{facts['items']:,}"),
        ("missing pairs", f"{facts['missing_pairs']:,} of {pairs:,}"),
        ("diameter", f"{diameter:.6g}"),
        ("estimated error", "unknown" if error is None else f"{_rough(error)} rms"),
        ("verdict", "reliable" if facts["reliable"] else f"UNRELIABLE. {facts['reason']}"),
    ]
    if facts["denoised"]:
        rows.append(("denoised", "the order was noisy, so the distances depart from it"))
    worst = ", ".join(
        f"{item['label']} ({_rough(item['misfit'])})" for item in facts["worst_items"]
    )
    rows.append(("worst fit", worst or "every item fits exactly"))
    for pair in facts["known"]:
        a, b = pair["items"]
        rows.append(("known", f"{a} to {b}: given {pair['given']:g}, fitted {pair['fitted']:.6g}"))
    if facts["strain"] is not None:
        rows.append(("strain", f"{facts['strain']:.1%} of the metric does not fit the coordinates"))
    rows.append(("written", ", ".join(facts["written"].values())))
    lines = [facts["file"], *(f"  {name:<17}{text}" for name, text in rows)]
    return "\n".join(map(printable, lines))
