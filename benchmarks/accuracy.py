"""Accuracy against plain ranks, the paper's method and non-metric MDS."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean

import cases
import harness
import numpy as np
import peers

import jax_ordinal as jo

TWO_DIMENSIONAL = ("sphere", "torus", "hyperbolic disc", "square")
# Data, n, and the targets for the rms and sup errors.
CLEAN = [
    *[(name, 1000, 5e-5, 1e-3) for name in ("sphere", "torus", "hyperbolic disc")],
    *[(name, 1000, 5e-5, 5e-3) for name in ("square", "airports", "surface")],
    *[(name, 1000, 1e-4, 5e-3) for name in ("tree", "tree nodes")],
    ("3-cube", 1000, 2e-4, 5e-3),
    ("5-cube", 1000, 4e-3, 3e-2),
    ("10-cube", 1000, 2e-2, 0.15),
    *[(name, 100, 5e-4, 1e-2) for name in TWO_DIMENSIONAL],
    ("sphere", 4000, 2e-5, 5e-4),
]
REAL = {"airports": cases.airports, "surface": cases.surface}
MOST_ITEMS_FOR_MDS = 1000
NOISY_SPACES = ("sphere", "torus", "square", "tree", "tree nodes")
# How the data are spoilt, and the target for the rms error.
SPOILT = {
    "clean": (lambda truth, rng: truth, None),
    **{
        f"noise {level:.1%}": (partial(cases.noisy, level=level), target)
        for level, target in {0.001: None, 0.01: 0.004, 0.05: 0.015, 0.1: None, 0.2: None}.items()
    },
    "proportional noise 10%": (partial(cases.proportionally_noisy, level=0.1), None),
    "1% wild": (partial(cases.wild, share=0.01), 3e-3),
    "30% missing": (partial(cases.missing, share=0.3), 2e-3),
    "tied past 1/4": (partial(cases.saturated, fill=1.0), 0.02),
    "missing past 1/4": (partial(cases.saturated, fill=np.nan), 0.02),
}
# Whether each real pair's observations are similarities.
PAIRS = {"colorado_ppt": True, "colorado_tmax": True, "hic": True, "mite": False}
COVERED_FACTOR = 5
QUICK_SIZE = 100


def mds(observed, dim, names=("scikit-learn", "vegan")):
    """Each installed peer's distances."""
    fits = peers.non_metric_mds()
    return {name: fits[name](observed, dim)[1] for name in names if name in fits}


def dimension_for_mds(name):
    return cases.SPACES[name].dim if name in cases.SPACES and cases.SPACES[name].flat else 3


def clean(options):
    """rms / sup error as a fraction of the diameter, after the best rescaling.

    MDS is told the true dimension of flat data, and otherwise uses three.
    """
    for name, n, *target in CLEAN[:6] if options.quick else CLEAN:
        if name in REAL and not options.data:
            continue
        n = QUICK_SIZE if options.quick else n
        truth = REAL[name](options.data, n) if name in REAL else cases.truth(name, n, options.seed)
        x = cases.distorted(truth / truth.max())
        found = {
            "plain ranks": peers.plain_ranks(x),
            "paper": jo.recover(x, method="midpoints").distances,
            **(mds(x, dimension_for_mds(name)) if n <= MOST_ITEMS_FOR_MDS else {}),
            "calibrated": jo.recover(x).distances,
        }
        scores = {method: cases.errors(distances, truth) for method, distances in found.items()}
        met = bool(np.less_equal(scores["calibrated"], target).all())
        best = min(scores, key=scores.get)
        yield {"data": name, "n": n, **scores, "target": target, "met": met, "least rms": best}


def coverage(options):
    """How often `Estimate.error` is within a factor of 5 of the rms error. The target is 90%."""
    counts = {QUICK_SIZE: 3} if options.quick else {50: 20, 100: 20, 300: 5}
    everything = []
    for name in TWO_DIMENSIONAL if options.quick else cases.SPACES:
        results = []
        for n, count in counts.items():
            for truth in cases.truths(name, n, count, options.seed):
                estimate = jo.recover(truth)
                ratio = float(estimate.error) / cases.errors(estimate.distances, truth)[0]
                results.append((ratio, bool(estimate.reliable)))
        everything += results
        yield coverage_row(name, counts, results)
    yield coverage_row("all", counts, everything)


def coverage_row(name, sizes, results):
    ratios, reliable = np.transpose(results)
    return {
        "data": name,
        "n": list(sizes),
        "samples": len(ratios),
        "covered": float(np.mean(np.abs(np.log(ratios)) <= np.log(COVERED_FACTOR))),
        "error / rms: 5%, median, 95%": np.percentile(ratios, [5, 50, 95]).tolist(),
        "reliable": float(reliable.mean()),
    }


def noise(options):
    """rms error over all pairs, missing ones included, and the recall of ten nearest neighbours.

    Noise is a fraction of the diameter. A missing pair is the median in plain ranks, and NA in
    vegan.
    """
    n = QUICK_SIZE if options.quick else 500
    for name in NOISY_SPACES[:1] if options.quick else NOISY_SPACES:
        truth = cases.truth(name, n, options.seed)
        for condition, (spoil, target) in SPOILT.items():
            x = spoil(truth, np.random.default_rng(options.seed))
            estimate, ranks = jo.recover(x), peers.plain_ranks(x)
            found = {
                "plain ranks": ranks,
                **mds(x, dimension_for_mds(name), ["vegan"]),
                "calibrated": estimate.distances,
            }
            scores = {method: cases.errors(d, truth)[0] for method, d in found.items()}
            yield {
                "data": f"{name}, n={n}",
                "condition": condition,
                **scores,
                "target": target,
                "met": None if target is None else scores["calibrated"] <= target,
                "own error": float(estimate.error),
                "reliable": bool(estimate.reliable),
                "recall before / after": [cases.recall(d, truth) for d in (x, estimate.distances)],
            }


def pairs(options):
    """Real measurements with known truth: the relative error after the best rescaling.

    MDS uses three dimensions. The target is 0.85 of vegan's error, as a geometric mean.
    """
    if not options.data:
        return
    table = []
    for name, similarity in list(PAIRS.items())[2:3] if options.quick else PAIRS.items():
        x, truth = (
            np.genfromtxt(options.data / "pairs" / f"{name}_{part}.csv", delimiter=",")[1:, 1:]
            for part in ("observed", "truth")
        )
        estimate, farness = jo.recover(x, similarity=similarity), -x if similarity else x
        ranks = peers.plain_ranks(farness)
        baselines = mds(ranks, 3, ["scikit-learn"]) | mds(farness, 3, ["vegan"])
        found = {"plain ranks": ranks, **baselines, "calibrated": estimate.distances}
        table.append({method: cases.relative_error(d, truth) for method, d in found.items()})
        recalls = [cases.recall(d, truth) for d in (farness, estimate.distances)]
        trust = {"reliable": bool(estimate.reliable), "recall before / after": recalls}
        yield {"data": name, "n": len(x), **table[-1], **trust}
    means = {method: geometric_mean(row[method] for row in table) for method in table[0]}
    yield {"data": "geometric mean", **means}


SECTIONS = {section.__name__: section for section in (clean, coverage, noise, pairs)}


def draw(rows, canvas):
    canvas.set_size_inches(8, 1.5 + 0.3 * len(rows))
    axes = canvas.subplots()
    labels = [f"{row['data']}, n={row['n']}" for row in rows]
    for method in "plain ranks", "paper", *peers.non_metric_mds(), "calibrated":
        axes.plot([row.get(method, [np.nan])[0] for row in rows], labels, "o", label=method)
    axes.set(xscale="log", xlabel="rms error, as a fraction of the diameter")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    canvas.legend(loc="outside upper right", ncols=5)


def main():
    parser = harness.parser(__doc__, SECTIONS)
    parser.add_argument("--seed", type=int, default=cases.SEED)
    parser.add_argument(
        "--data",
        type=Path,
        help="a folder with airports.csv, spot.obj and pairs/NAME_{observed,truth}.csv; without "
        "it the real data are skipped",
    )
    options = parser.parse_args()
    if options.data and not (options.data / "pairs").is_dir():
        parser.error(f"{options.data} has no folder called pairs.")
    report = harness.Report("accuracy", options, harness.environment() | peers.vegan_version())
    for name in options.only:
        report.add(name, " ".join(SECTIONS[name].__doc__.split()), list(SECTIONS[name](options)))
    if "clean" in options.only:
        report.plot(partial(draw, report.content["tables"]["clean"]))


if __name__ == "__main__":
    main()
