"""Speed, as ratios to peers measured in the same run. Absent peers are skipped."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from statistics import geometric_mean
from typing import NamedTuple

import cases
import harness
import jax
import jax.numpy as jnp
import numpy as np
import peers
from harness import best_time
from reference import least_radius
from scipy.sparse.csgraph import floyd_warshall

import jax_ordinal as jo

NOTE = (
    "Times are the best of repeated calls. `compile s` is the first call's extra time; it is 0 "
    "where an earlier row compiled the same shape. `peak GB` is the peak so far of the section's "
    "own process (on a GPU, of the device), before any peer runs."
)
# The loop over scikit-learn is timed on this many datasets, and scaled to the batch.
PEER_DATASETS = {64: 40, 256: 3}


class Peer(NamedTuple):
    name: str
    seconds: Callable[[], float]
    target: float | None = None  # the least ratio of its time to ours


class Job(NamedTuple):
    case: str
    call: Callable
    peers: tuple[Peer, ...] = ()
    figures: Callable[..., list[dict]] = lambda timing, result: []


def figure(name, value, *, least=None, most=None):
    """A measured figure beside its target, as columns of a table."""
    row = {"figure": name, "value": float(value)}
    if least is not None:
        row |= {"target": f">= {least:g}", "met": bool(value >= least)}
    if most is not None:
        row |= {"target": f"<= {most:g}", "met": bool(value <= most)}
    return row


def kernel_sizes(quick):
    return (131,) if quick else (1000, 1531, 2000)


def weights(n):
    return np.random.default_rng(cases.SEED).random((n, n), np.float32)


def pair_rate(n, least, timing, result):
    return [figure("add-min pairs a second", n**3 / timing["warm s"], least=least)]


def min_plus(quick):
    """`min_plus` on float32. Sizes just past a multiple of 64 have the most padding."""
    for n in (131,) if quick else (1000, 1025, 1237, 1531, 1793, 2049, 2100):
        a, against = weights(n), ()
        if find_spec("tropical_gemm"):
            from tropical_gemm import minplus_matmul

            against = (Peer("tropical-gemm", partial(best_time, partial(minplus_matmul, a, a)), 2),)
        call = partial(jo.min_plus, *jax.device_put((a, a)))
        yield Job(f"n={n}", call, against, partial(pair_rate, n, None))


def scipy_paths(matrix, target):
    # SciPy's Floyd-Warshall is wrong on Fortran-ordered arrays.
    call = partial(floyd_warshall, np.ascontiguousarray(matrix, float))
    return Peer("SciPy floyd_warshall", partial(best_time, call), target)


def shortest_paths(quick):
    """`shortest_paths` on a dense directed graph."""
    for n in kernel_sizes(quick):
        call = partial(jo.shortest_paths, jnp.asarray(weights(n)))
        yield Job(f"n={n}", call, (scipy_paths(weights(n), 15),))


def nearest_metric(quick):
    """`nearest_metric` on the d+ of a sample of the sphere."""
    for n in 40, *kernel_sizes(quick):
        upper = jo.chain_bounds(cases.truth("sphere", n)).upper
        program = Peer(
            "SciPy linprog", partial(best_time, partial(least_radius, np.asarray(upper))), 500
        )
        peer = program if n == 40 else scipy_paths(upper, 3)
        yield Job(f"n={n}", partial(jo.nearest_metric, upper), (peer,))


def chain_bounds(quick):
    """`chain_bounds` on a float32 host array from the sphere."""

    def numpy_seconds(d):
        bounds = jo.chain_bounds(d)
        np.testing.assert_array_equal(peers.numpy_chain_bounds(d), [bounds.lower, bounds.upper])
        return best_time(partial(peers.numpy_chain_bounds, d))

    for n in kernel_sizes(quick):
        d = cases.truth("sphere", n).astype(np.float32)
        peer = Peer("NumPy", partial(numpy_seconds, d), 5)
        yield Job(f"n={n}", partial(jo.chain_bounds, d), (peer,))


def mds_peers(observed, space, targets):
    dim = cases.dimension_for_mds(space)
    return tuple(
        Peer(name, lambda fit=fit: fit(observed, dim)[0], targets.get(name))
        for name, fit in peers.non_metric_mds().items()
    )


def recover(quick):
    """Default `recover` from a float64 host array. Only MDS is told the dimension of flat data."""
    n = 100 if quick else 1000
    for space in "sphere", "torus", "hyperbolic disc", "square", "5-cube", "10-cube":
        x = cases.distorted(cases.truth(space, n))
        yield Job(f"{space}, n={n}", partial(jo.recover, x), mds_peers(x, space, {"vegan": 1.5}))


def growth(quick):
    """`recover(project=False)`, whose time should grow as n^2 log n."""

    def unit_cost(n, timing, result):
        return [figure("ns per n^2 log2 n", 1e9 * timing["warm s"] / (n * n * np.log2(n)))]

    for n in (100,) if quick else (1000, 2000, 4000):
        call = partial(jo.recover, cases.distorted(cases.truth("sphere", n)), project=False)
        yield Job(f"n={n}", call, figures=partial(unit_cost, n))


def noisy(quick):
    """Default `recover` with Gaussian noise of 5% of the diameter."""
    n, rng = 100 if quick else 500, np.random.default_rng(cases.SEED)
    for space in ("sphere",) if quick else ("sphere", "torus", "square", "tree"):
        x = cases.distorted(cases.noisy(cases.truth(space, n), rng, 0.05))
        yield Job(f"{space}, n={n}", partial(jo.recover, x), mds_peers(x, space, {"vegan": 2}))


def batch(quick):
    """Batches of spheres. scikit-learn's loop is timed on the first few, and scaled."""
    for n, count in [(64, 8)] if quick else [(64, 1000), (256, 100)]:
        yield from batch_jobs(n, count)


def batch_jobs(n, count):
    truths = cases.truths("sphere", n, count)
    xs = np.expm1(truths)
    fit = peers.non_metric_mds().get("scikit-learn")

    @cache
    def loop_seconds():
        return count * float(np.mean([fit(x, 3)[0] for x in xs[: PEER_DATASETS[n]]]))

    def job(name, function, target=None, rms_target=None):

        def accuracy(timing, result):
            rms = [rms for rms, _ in map(cases.errors, np.asarray(result.distances), truths)]
            return [figure("median rms", np.median(rms), most=rms_target)]

        against = (Peer("scikit-learn", loop_seconds, target),) if fit else ()
        return Job(f"{count} of n={n}, {name}", partial(function, xs), against, accuracy)

    yield job("calibrated", partial(jo.recover_batch, progress=False), 10, 2e-4)
    yield job(
        "geometry=None",
        partial(jo.recover_batch, progress=False, geometry=None),
        25 if n == 64 else None,
    )
    yield job("midpoints", partial(jo.recover_batch, progress=False, method="midpoints"))


def gpu(quick):
    """Large inputs that are already on the device. The targets are for an H100."""
    side, n, count = (131, 100, 8) if quick else (8192, 10_000, 10_000)

    def in_a_second(timing, result):
        return [figure("warm s", timing["warm s"], most=1)]

    a = jnp.asarray(weights(side))
    yield Job(
        f"min_plus, n={side}", partial(jo.min_plus, a, a), (), partial(pair_rate, side, 12e12)
    )
    yield Job(f"shortest_paths, n={side}", partial(jo.shortest_paths, a))
    gradient = jax.jit(jax.grad(lambda x: jnp.sum(jo.shortest_paths(x) ** 2)))
    yield Job(f"its gradient, n={side // 2}", partial(gradient, a[: side // 2, : side // 2]))
    x = jo.spaces.sphere(jax.random.key(cases.SEED), n).distances
    errors = jax.random.uniform(jax.random.key(cases.SEED), x.shape, maxval=0.005)
    bent = x * (1 + (errors + errors.T))
    yield Job(f"nearest_metric, errors of 1%, n={n}", partial(jo.nearest_metric, bent))
    yield Job(f"nearest_metric of a metric, n={n}", partial(jo.nearest_metric, x))
    xs = jnp.asarray(cases.truths("sphere", 64, count))
    yield Job(f"{count} of n=64", partial(jo.recover_batch, xs, progress=False), (), in_a_second)
    yield Job(f"recover, n={n}", partial(jo.recover, x), (), in_a_second)


SECTIONS = {
    section.__name__: section
    for section in (
        *(min_plus, shortest_paths, nearest_metric, chain_bounds),
        *(recover, growth, noisy, batch, gpu),
    )
}
# The least geometric mean, over a section, of the ratio to a peer.
MEAN_TARGETS = {"recover": {"scikit-learn": 15, "vegan": 3}}


def measure(name, quick):
    """A section's rows. Peers run last, so that they add nothing to the peak memory."""
    timed, rows = [], []
    for job in SECTIONS[name](quick):
        timing, result = harness.timing(job.call)
        timed.append((job, timing, job.figures(timing, result)))
    for job, timing, figures in timed:
        for peer in job.peers:
            seconds = peer.seconds()
            ratio = figure("times faster", seconds / timing["warm s"], least=peer.target)
            figures.append({"peer": peer.name, "peer s": seconds} | ratio)
        blank = {"case": job.case, **timing, "peer": None, "peer s": None}
        rows += [blank | columns for columns in figures or [{}]]
    for peer, target in MEAN_TARGETS.get(name, {}).items():
        if ratios := [row["value"] for row in rows if row["peer"] == peer]:
            mean = figure("times faster", geometric_mean(ratios), least=target)
            rows.append({"case": "geometric mean", "peer": peer} | mean)
    return rows


def draw(tables, canvas):
    rows = [(name, row) for name, table in tables.items() for row in table if "warm s" in row]
    compared = {(name, row["case"]) for name, row in rows if row["peer"]}
    rows = [(name, row) for name, row in rows if row["peer"] or (name, row["case"]) not in compared]
    labels = [
        f"{name}: {row['case']}" + (f" ({row['peer']})" if row["peer"] else "")
        for name, row in rows
    ]
    places = np.array([list(dict.fromkeys(labels)).index(label) for label in labels])
    canvas.set_size_inches(10, 1.5 + 0.22 * (places.max() + 1))
    axes = canvas.subplots()
    axes.plot([row["warm s"] for _, row in rows], places, "o", label="jax_ordinal, warm")
    axes.plot([row["peer s"] or np.nan for _, row in rows], places, "s", label="peer")
    axes.set(xscale="log", xlabel="seconds")
    axes.set_yticks(places, labels, fontsize=8)
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    canvas.legend(loc="outside upper right", ncols=2)


def main():
    options = harness.parser(__doc__, SECTIONS).parse_args()
    setting = harness.in_fresh_process(harness.environment) | peers.vegan_version()
    report = harness.Report("run", options, setting)
    report.say(NOTE)
    for name in options.only:
        if name == "gpu" and setting["back end"] == "cpu":
            report.add(name, "The back end is a CPU.", [])
            continue
        rows = harness.in_fresh_process(measure, name, options.quick)
        report.add(name, SECTIONS[name].__doc__, rows)
    if any(report.content["tables"].values()):
        report.plot(partial(draw, report.content["tables"]))


if __name__ == "__main__":
    main()
