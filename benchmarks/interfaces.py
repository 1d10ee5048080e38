"""The time of files, maps, plots, scikit-learn and the command line, beside the estimate's."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cases
import harness
import numpy as np
import pandas as pd

import jax_ordinal as jo

IN_PYTHON = "A labelled sample of the sphere. `share` is the warm time over that of `recover`."
COMMANDS = (
    "Whole runs of `jax-ordinal`, from CSV to CSV. The first starts with an empty compilation "
    "cache, but for the last row, whose size shares the programs of the row above. Ratios are to "
    "the time that Python takes to import jax, optax, pandas and pyarrow."
)
NOISY_SIZES = 70, 80


def labelled(n, noise=0.0):
    names = [f"item{item}" for item in range(n)]
    x = cases.noisy(cases.truth("sphere", n), np.random.default_rng(cases.SEED), noise)
    return pd.DataFrame(cases.distorted(x), names, names)


def calls(table, folder):
    """Named calls, in an order that writes each file before reading it."""
    yield "recover", partial(jo.recover, table)
    estimate = jo.recover(table)
    for suffix in ".csv", ".phy", ".npy":
        path = (folder / "table").with_suffix(suffix)
        yield f"io.write {suffix}", partial(jo.io.write, estimate.to_frame(), path)
        yield f"io.read {suffix}", partial(jo.io.read, path)
    yield "embed", partial(jo.embed, estimate)
    yield "plot.overview", lambda: jo.plot.overview(estimate, table).savefig(folder / "plot.png")
    model = jo.sklearn.OrdinalMetric()
    yield "OrdinalMetric.fit_transform", partial(model.fit_transform, table)
    yield "OrdinalMetric.transform, n new rows", partial(model.transform, table * 0.99)


def in_python(n, folder):
    rows = [{"call": name} | harness.timing(call)[0] for name, call in calls(labelled(n), folder)]
    return [row | {"share": row["warm s"] / rows[0]["warm s"]} for row in rows]


def commands(sizes, folder):
    def row(name, *arguments):
        settings = {"JAX_ENABLE_COMPILATION_CACHE": "true", "JAX_COMPILATION_CACHE_DIR": cache}
        call = partial(
            subprocess.run,
            [sys.executable, "-m", "jax_ordinal", *arguments],
            env=os.environ | settings,
            cwd=harness.ROOT,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        first, later = harness.once(call)[0], harness.best_time(call)
        ratios = {"first / imports": first / imports, "later / imports": later / imports}
        return {"run": name, "first s": first, "later s": later, **ratios}

    importing = [sys.executable, "-c", "import jax, optax, pandas, pyarrow"]
    imports = harness.best_time(partial(subprocess.run, importing, check=True))
    cache, source = str(folder / "cache"), folder / "input.csv"
    yield row("--help", "--help")
    for n in sizes:
        labelled(n).to_csv(source)
        yield row(f"recover, n={n}", "recover", source, "-o", folder / "output.csv")
    cache = str(folder / "second cache")
    for n in NOISY_SIZES:
        labelled(n, noise=0.05).to_csv(source)
        yield row(f"recover, noisy, n={n}", "recover", source, "-o", folder / "output.csv")


def main():
    options = harness.parser(__doc__, ["python", "commands"]).parse_args()
    report = harness.Report("interfaces", options, harness.environment())
    with tempfile.TemporaryDirectory() as folder:
        if "python" in options.only:
            for n in [30] if options.quick else [30, 3000]:
                rows = harness.in_fresh_process(in_python, n, Path(folder))
                report.add(f"n={n}", IN_PYTHON, rows)
        if "commands" in options.only:
            sizes = [30] if options.quick else [30, 300, 3000]
            report.add("commands", COMMANDS, list(commands(sizes, Path(folder))))


if __name__ == "__main__":
    main()
