"""Timing, fresh processes and reports. Importing it puts the checkout on the path."""

import argparse
import json
import multiprocessing
import os
import platform
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata, util
from pathlib import Path

import jax

ROOT = Path(__file__).resolve().parents[1]
# tests/reference.py holds the linear program.
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]
warnings.filterwarnings("ignore", "(?s).*unreliable")

PACKAGES = ("jax", "jaxlib", "numpy", "optax", "scipy", "scikit-learn", "tropical-gemm")
SECONDS_OF_REPEATS = 1.5


def parser(description, names):
    """The options that every benchmark has."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--only", nargs="+", choices=names, default=tuple(names), help="what to run"
    )
    options.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    options.add_argument("--out", type=Path, default=ROOT / "results", help="where to write")
    return options


def once(call):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def best_time(call):
    """The least time among repeated calls. A slow call runs once."""
    times = []
    while sum(times) < SECONDS_OF_REPEATS:
        times.append(once(call)[0])
    return min(times)


def timing(call):
    """The warm time, the first call's extra time and the peak so far, and the call's result."""
    first, result = once(call)
    peak, warm = peak_bytes(), best_time(call)
    return {"warm s": warm, "compile s": max(first - warm, 0), "peak GB": peak / 1e9}, result


def peak_bytes():
    """The most that the device has held; on a CPU, that this process has."""
    if statistics := jax.local_devices()[0].memory_stats():
        return statistics["peak_bytes_in_use"]
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def in_fresh_process(function, *arguments):
    """Call `function` with nothing compiled or cached, and with a peak memory of its own."""
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def environment():
    installed = {package.name.lower().replace("_", "-") for package in metadata.distributions()}
    return {
        "back end": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "processor": processor(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in PACKAGES if name in installed},
    }


def processor():
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


class Report:
    """Tables, printed and saved as JSON and Markdown as they arrive."""

    def __init__(self, name, options, setting):
        # A partial run keeps off the files of a full one.
        parts = [
            name,
            *(options.only if isinstance(options.only, list) else []),
            *["quick"] * options.quick,
        ]
        options.out.mkdir(parents=True, exist_ok=True)
        self.stem = options.out / "-".join(parts)
        command = " ".join(["python", f"benchmarks/{name}.py", *sys.argv[1:]])
        self.content = {"command": command, "environment": setting, "tables": {}}
        self.text = ""
        self.say(f"`{command}`\n\n{markdown([setting])}")
        if options.quick:
            self.say("This is a quick run. The targets are for larger sizes, so ignore `met`.")

    def say(self, text):
        paragraph = text.strip() + "\n\n"
        print(paragraph, end="", flush=True)
        self.text += paragraph

    def add(self, title, note, rows):
        self.say(f"## {title}\n\n{note}\n\n{markdown(rows)}")
        self.content["tables"][title] = rows
        self.stem.with_suffix(".md").write_text(self.text, encoding="utf-8")
        self.stem.with_suffix(".json").write_text(json.dumps(self.content, indent=1, default=float))

    def plot(self, draw):
        """Save what `draw(figure)` draws."""
        if not util.find_spec("matplotlib"):
            print("No plot: matplotlib is not installed.")
            return
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        draw(figure)
        figure.savefig(self.stem.with_suffix(".png"), dpi=130)
        print(f"Wrote {self.stem}.json, .md and .png")


def markdown(rows):
    if not rows:
        return "Nothing was measured.\n"
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[cell(row.get(column)) for column in columns] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return " / ".join(map(cell, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= value < 1e6 else f"{value:.3g}"
    return "" if value is None else str(value)
