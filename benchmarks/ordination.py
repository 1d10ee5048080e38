"""The stress and the time of `ordinate`, beside those of vegan's `metaMDS`."""

import sys
from functools import partial

import harness
import numpy as np
import peers
from scipy.spatial.distance import pdist, squareform

import jax_ordinal as jo

NOTE = (
    "Bray-Curtis dissimilarities of simulated counts of 60 species, each with a Gaussian response "
    "to some gradients, mapped on two axes. The targets are a stress at most 0.001 above "
    "`metaMDS`'s, and at n=1000 a fifth of its time."
)
SPECIES = 60


def community(n, gradients, seed):
    rng = np.random.default_rng(seed)
    sites, optima = rng.random((n, 1, gradients)), rng.random((SPECIES, gradients))
    response = np.exp(-np.sum((sites - optima) ** 2, axis=2) / rng.uniform(0.03, 0.2, SPECIES))
    counts = rng.poisson(response * rng.lognormal(1.5, 1, SPECIES))
    counts[counts.sum(axis=1) == 0, 0] = 1
    return squareform(pdist(counts, "braycurtis"))


def row(n, gradients):
    observed = community(n, gradients, seed=n + gradients)
    times, result = harness.timing(partial(jo.ordinate, observed))
    seconds, stress = peers.meta_mds(observed, 2)
    ours, ratio = float(result.stress), seconds / times["warm s"]
    return {
        "n": n,
        "gradients": gradients,
        "stress": f"{ours:.4f}",
        "metaMDS stress": f"{stress:.4f}",
        **times,
        "metaMDS s": seconds,
        "speed-up": ratio,
        "met": ours <= stress + 0.001 and (n < 1000 or ratio >= 5),
    }


def main():
    options = harness.parser(__doc__, ["small", "large"]).parse_args()
    if not (vegan := peers.vegan_version()):
        print("Nothing to compare with: R and vegan are not installed.", file=sys.stderr)
        return
    report = harness.Report("ordination", options, harness.environment() | vegan)
    cases = {
        "small": [(n, gradients) for n in (20, 30, 100, 300) for gradients in (2, 3, 5)],
        "large": [(1000, 3)],
    }
    for name in options.only:
        report.add(
            name, NOTE, [row(*case) for case in ([(20, 2)] if options.quick else cases[name])]
        )


if __name__ == "__main__":
    main()
