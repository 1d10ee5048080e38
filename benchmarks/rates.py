"""Error against n for both methods, beside the paper's rate, and its logarithmic factor."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import cases
import harness
import jax
import numpy as np
from scipy.stats import linregress

import jax_ordinal as jo

SIZES = (50, 100, 200, 500, 1000, 2000, 4000)
QUICK_SIZES = (25, 50, 100)
SPACES = [name for name in cases.SPACES if name != "tree nodes" and not name.endswith("-cube")]
METHODS = ("midpoints", "calibrated")

ERRORS = (
    "Mean rms / sup error as a fraction of the diameter, after the best rescaling and without the "
    "projection, so that `midpoints` is the d+ of Theorem 6."
)
SLOPES = (
    "Slopes of log error against log n. The paper's rate is (log n / n)^(1/dim) log n, and its "
    "slope is fitted on the same sizes."
)
RATIOS = (
    "On one-dimensional spaces the Hausdorff distance h is exact. Theorem 6 bounds the sup error "
    "of d+, unscaled, by a constant times h (1 - log h). If the logarithm is real, the last "
    "column is level; if it is not, the one before it is."
)
EXPONENTS = (
    "The exponent k of error = c h (1 - log h)^k, fitted to the means above: 1 if the bound has "
    "the right form, 0 if there is no logarithmic factor. Depths are whole numbers, so the ratios "
    "rise and fall by up to a factor of 2."
)


def measure(name, sizes, draws):
    """A row for each size. Each large sample is cut into as many small ones as it holds."""
    scores = {n: defaultdict(list) for n in sizes}
    for key in jax.random.split(jax.random.key(cases.SEED), draws):
        sample = jax.device_get(cases.SPACES[name].sampler(key, max(sizes)))
        for n in sizes:
            parts = [slice(start, start + n) for start in range(0, max(sizes) - n + 1, n)]
            truths = np.stack([sample.distances[part, part] for part in parts])
            for method in METHODS:
                batch = jo.recover_batch(truths, method=method, project=False, progress=False)
                found = np.asarray(batch.distances)
                scores[n][method] += map(cases.errors, found, truths)
                if method == "midpoints" and cases.SPACES[name].dim == 1:
                    gaps = np.abs(found - truths / sample.diameter)
                    scores[n]["sup error of d+"] += gaps.max((1, 2)).tolist()
                    scores[n]["h"] += [hausdorff(sample, part) for part in parts]
    return [
        {"space": name, "n": n, "samples": len(scores[n]["midpoints"])}
        | {column: np.mean(values, 0).tolist() for column, values in scores[n].items()}
        for n in sizes
    ]


def hausdorff(sample, part):
    return float(replace(sample, points=sample.points[part]).hausdorff().value / sample.diameter)


def column(rows, name):
    return np.array([row[name] for row in rows])


def slope(x, y):
    return float(linregress(np.log(x), np.log(y)).slope)


def paper_rate(name, n):
    return (np.log(n) / n) ** (1 / cases.SPACES[name].dim) * np.log(n)


def slopes(name, rows):
    n = column(rows, "n")
    return {
        "space": name,
        "paper's rate": slope(n, paper_rate(name, n)),
        "without its last log n": slope(n, paper_rate(name, n) / np.log(n)),
        **{f"{m}: rms / sup": [slope(n, error) for error in column(rows, m).T] for m in METHODS},
    }


def ratios(row):
    error, h = row["sup error of d+"], row["h"]
    shown = {name: row[name] for name in ("space", "n", "h", "sup error of d+")}
    return shown | {"error / h": error / h, "error / (h (1 - log h))": error / h / (1 - np.log(h))}


def exponent(name, rows):
    h = column(rows, "h")
    fit = linregress(np.log(1 - np.log(h)), np.log(column(rows, "sup error of d+") / h))
    return {"space": name, "k": float(fit.slope), "standard error": float(fit.stderr)}


def draw(results, canvas):
    columns = min(3, len(results))
    lines = -(-len(results) // columns)
    canvas.set_size_inches(4 * columns, 3.2 * lines)
    for place, (name, rows) in enumerate(results.items(), 1):
        axes, n = canvas.add_subplot(lines, columns, place), column(rows, "n")
        for method, colour in zip(METHODS, ("C1", "C0"), strict=True):
            rms, sup = column(rows, method).T
            axes.loglog(n, sup, "o-", color=colour, label=f"{method}, sup: {slope(n, sup):.2f}")
            axes.loglog(n, rms, ".:", color=colour, label=f"{method}, rms: {slope(n, rms):.2f}")
        rate = paper_rate(name, n)
        start = rows[0]["midpoints"][1]
        axes.loglog(n, rate * start / rate[0], "k--", label=f"paper's rate: {slope(n, rate):.2f}")
        axes.set(title=name, xlabel="n", ylabel="error / diameter")
        axes.set_ylim(bottom=axes.get_ylim()[0] / 10)  # room for the legend
        axes.legend(loc="lower left", title="slopes", fontsize=7, title_fontsize=7)


def main():
    parser = harness.parser(__doc__, SPACES)
    parser.add_argument("--draws", type=int, default=2, help="samples at the largest size")
    options = parser.parse_args()
    if options.draws < 1:
        parser.error("--draws must be at least 1.")
    report = harness.Report("rates", options, harness.environment())
    sizes = QUICK_SIZES if options.quick else SIZES
    results = {name: measure(name, sizes, options.draws) for name in options.only}
    shown = "space", "n", "samples", *METHODS
    errors = [{name: row[name] for name in shown} for rows in results.values() for row in rows]
    report.add("errors", ERRORS, errors)
    report.add("slopes", SLOPES, [slopes(*item) for item in results.items()])
    exact = {name: rows for name, rows in results.items() if "h" in rows[0]}
    report.add("ratios", RATIOS, [ratios(row) for rows in exact.values() for row in rows])
    report.add("logarithmic factor", EXPONENTS, [exponent(*item) for item in exact.items()])
    report.plot(partial(draw, results))


if __name__ == "__main__":
    main()
