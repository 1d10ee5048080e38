"""`jax-ordinal demo`: real places, a hidden distortion, and the distances won back."""

from argparse import Namespace
from importlib import import_module

import numpy as np

from jax_ordinal import rank, recover, spaces
from jax_ordinal._estimate import summary_rows
from jax_ordinal.cli._arguments import METHODS
from jax_ordinal.cli._cities import cities
from jax_ordinal.cli._paths import check_outputs, check_picture

EARTH_RADIUS_KM = 6371.0
_NAMES = {"calibrated": "calibrated (default)", "midpoints": "midpoints (the paper)"}


def run(options: Namespace) -> int:
    """Print each method's error against the truth."""
    if options.plot:
        check_picture(options.plot)
        check_outputs([options.plot])
        picture = import_module("jax_ordinal.cli._demo_picture")
    places = cities()
    angles = np.asarray(spaces.great_circle(places.latitude, places.longitude), float)
    truth = EARTH_RADIUS_KM * angles
    print(
        f"{len(truth)} cities. Their great-circle distances are hidden behind an increasing\n"
        "distortion, and each method sees only which pairs are closer than which.\n"
    )
    order = rank(distorted(angles))
    methods = [options.method] if options.method else METHODS
    estimates = [recover(order, method=method) for method in methods]
    results = {
        _NAMES[method]: in_true_units(estimate.distances, truth)
        for method, estimate in zip(methods, estimates, strict=True)
    }
    results["plain ranks"] = in_true_units(order.ranks, truth)

    if methods[0] == "calibrated":
        print(f"The geometry found: {summary_rows(estimates[0])['geometry']}.")
        print(f"A whole sphere's curvature is pi^2, or {np.pi**2:.3g}.\n")
    print(
        f"{'error after the best rescaling':<32}{'rms km':>9}{'worst km':>10}{'rms / diameter':>16}"
    )
    for name, distances in results.items():
        errors = (distances - truth)[np.triu_indices(len(truth), 1)]
        rms = np.sqrt(np.mean(errors**2))
        print(f"{name:<32}{rms:>9.1f}{np.abs(errors).max():>10.1f}{rms / truth.max():>16.1e}")
    if options.plot:
        picture.save(options.plot, places, truth, results, estimates[0], order)
        print(f"\nWrote {options.plot}")
    return 0


def distorted(angles: np.ndarray) -> np.ndarray:
    """A strictly increasing function that is far from any straight line or power."""
    return np.expm1(angles + np.sin(5 * angles) / 6)


def in_true_units(distances: object, truth: np.ndarray) -> np.ndarray:
    """The multiple of `distances` nearest to `truth` in least squares."""
    values = np.asarray(distances, float)
    return values * np.sum(values * truth) / np.sum(values**2)
