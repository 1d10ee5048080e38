"""Time and peak memory at small and large sizes, each in a fresh process."""

import tempfile
from functools import partial
from pathlib import Path

import cases
import harness
import jax
import numpy as np

import jax_ordinal as jo

CALLS = {
    "rank": jo.rank,
    "chain_bounds": jo.chain_bounds,
    "shortest_paths": jo.shortest_paths,
    "unprojected": partial(jo.recover, project=False),
    "midpoints": partial(jo.recover, method="midpoints"),
    "calibrated": jo.recover,
}
ONE_DATASET = (
    "A float32 host array from the sphere. The peak is that of the first call, and counts the "
    "runtime and the input. The last three calls are forms of `recover`."
)
BATCH = (
    "`recover_batch` on spheres of n=64. The working memory is the peak less the input and the "
    "result, and counts the runtime."
)


def save(path, n, count):
    """Make the input in a process of its own, so that its temporaries count in no peak."""
    truths = cases.truths("sphere", n, count or 1)
    np.save(path, truths if count else truths[0])


def measure(path, name):
    call = partial(jo.recover_batch, progress=False) if name == "batch" else CALLS[name]
    x = np.load(path)
    timing, result = harness.timing(partial(call, x))
    held = x.nbytes + sum(leaf.nbytes for leaf in jax.tree.leaves(result))
    return timing | {"working GB": timing["peak GB"] - held / 1e9}


def main():
    options = harness.parser(__doc__, [*CALLS, "batch"]).parse_args()
    report = harness.Report("scale", options, harness.in_fresh_process(harness.environment))
    names = [name for name in options.only if name in CALLS]
    sizes = [100] if options.quick else [1000, 10_000]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.npy")
        row = partial(harness.in_fresh_process, measure, path)
        for n in sizes if names else []:
            harness.in_fresh_process(save, path, n, None)
            report.add(f"n={n}", ONE_DATASET, [{"call": name} | row(name) for name in names])
        if "batch" in options.only:
            rows = []
            for count in sizes:
                harness.in_fresh_process(save, path, 64, count)
                rows.append({"datasets": count} | row("batch"))
            report.add("batch", BATCH, rows)


if __name__ == "__main__":
    main()
