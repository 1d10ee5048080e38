"""The paper's guarantees, on random samples and on some so dense that each bound is below 1."""

from functools import cache
from typing import NamedTuple

import jax
import numpy as np
import pytest
import reference

import jax_ordinal as jo
from jax_ordinal import spaces, theory

N = 100
SAMPLERS = {"segment": spaces.segment, "circle": spaces.circle, "tree": spaces.tree}
CASES = [(name, seed) for name in SAMPLERS for seed in range(3)] + [("dense", 0), ("dense", 1)]
ROUND_OFF = 1e-6


class Case(NamedTuple):
    truth: np.ndarray  # in a space of diameter 1
    hausdorff: float
    bounds: jo.Bounds


@cache
def case_of(name, seed):
    if name == "dense":
        # One point in each of 1,000 cells, away from the cell's edges.
        rng = np.random.default_rng(seed)
        points = (np.arange(1000) + rng.uniform(0.15, 0.85, 1000)) / 1000
        hausdorff = max(points[0], np.diff(points).max() / 2, 1 - points[-1])
        truth = reference.line(rng.permutation(points))
    else:
        sample = jax.device_get(SAMPLERS[name](jax.random.key(seed), N))
        truth = sample.distances.astype(float) / sample.diameter
        hausdorff = float(sample.hausdorff().value / sample.diameter)
    return Case(truth, hausdorff, jax.device_get(jo.chain_bounds(truth)))


@pytest.fixture(params=CASES, ids=str)
def case(request):
    return case_of(*request.param)


def test_the_dense_segment_makes_every_bound_bite():
    for seed in range(2):
        hausdorff = case_of("dense", seed).hausdorff
        assert hausdorff < 0.0009
        assert theory.gromov_hausdorff_bound(hausdorff) < 1
        assert theory.depth_bound(hausdorff) >= 3


def test_lemma_11_the_chain_is_nearly_evenly_spaced(case):
    depth = int(case.bounds.depth)
    assert depth >= 1
    for p in range(1, depth + 1):
        chain = case.bounds.chain[: 2**depth + 1 : 2 ** (depth - p)]
        marks = reference.line(np.linspace(0, 1, 2**p + 1))
        assert np.abs(case.truth[np.ix_(chain, chain)] - marks).max() <= 6 * p * case.hausdorff


def test_lemma_12_the_chain_is_deep(case):
    assert case.bounds.depth >= theory.depth_bound(case.hausdorff)


def test_lemma_13_the_two_estimates_are_within_one_link(case):
    gaps = case.bounds.upper - case.bounds.lower
    assert gaps.min() >= 0
    assert gaps.max() <= 2.0 ** -int(case.bounds.depth)


def test_theorem_6_both_estimates_are_near_the_truth(case):
    depth = int(case.bounds.depth)
    # The proof's bound before it is rounded to the theorem's; it is far tighter.
    sharper = min(6 * p * case.hausdorff + 2.0**-p for p in range(1, depth + 1))
    for estimate in case.bounds.lower, case.bounds.upper:
        assert np.abs(estimate - case.truth).max() <= sharper
        assert np.abs(estimate - case.truth).max() <= theory.sup_error_bound(case.hausdorff)


@pytest.mark.filterwarnings("ignore::jax_ordinal.UnreliableWarning")
def test_corollary_7_the_metric_is_near_the_space(case):
    metric = np.asarray(jo.recover(case.truth, method="midpoints").distances)
    distortion = np.abs(metric - case.truth).max()
    assert distortion <= 2 * np.abs(case.bounds.upper - case.truth).max() + ROUND_OFF
    # From the metric to the sample, and from the sample to the space.
    gromov_hausdorff = distortion / 2 + case.hausdorff
    assert gromov_hausdorff <= theory.gromov_hausdorff_bound(case.hausdorff)
