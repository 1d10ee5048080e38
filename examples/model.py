"""One model for four faults. With a path as its argument, it also draws the fits."""

import sys

import jax
import numpy as np
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

import jax_ordinal as jo

truth = squareform(np.asarray(jo.spaces.cube(jax.random.key(0), 60).distances, float))
truth /= truth.max()
rng = np.random.default_rng(0)
FAULTS = {
    "noise": truth + rng.normal(0, 0.03, len(truth)),
    "wild values": np.where(rng.random(len(truth)) < 0.03, rng.random(len(truth)), truth),
    "ratings": np.ceil(7 * truth),
    "saturation": np.minimum(truth, 0.5),
}

fits = {name: jo.recover(observed) for name, observed in FAULTS.items()}
for name, fit in fits.items():
    print(f"{name}: {fit.geometry.kind}, dimension {fit.geometry.dim}, error {fit.error:.1e}")

if sys.argv[1:]:
    from matplotlib.figure import Figure

    figure = Figure((10, 2.8), layout="constrained")
    for ax, (name, fit) in zip(figure.subplots(1, 4, sharey=True), fits.items(), strict=True):
        ranks = rankdata(FAULTS[name]) / len(truth)
        ax.scatter(squareform(np.asarray(fit.distances), checks=False), ranks, 3, linewidths=0)
        ax.set(title=name, xlabel="fitted distance")
    figure.axes[0].set_ylabel("observed rank")
    figure.savefig(sys.argv[1], dpi=90)
