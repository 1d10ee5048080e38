import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, directed_hausdorff

import jax_ordinal as jo
from jax_ordinal import theory

SEGMENT = {"dim": 1, "covering": 1, "mass": 0.5}


def exact_gromov_hausdorff(a, b):
    """Half the least distortion over every relation that covers both spaces."""
    rows, columns = np.indices((len(a), len(b))).reshape(2, -1)
    chosen = np.array(list(itertools.product([False, True], repeat=len(rows))))
    grid = chosen.reshape(-1, len(a), len(b))
    chosen = chosen[grid.any(1).all(1) & grid.any(2).all(1)]
    gaps = np.abs(a[np.ix_(rows, rows)] - b[np.ix_(columns, columns)])
    return (gaps * (chosen[:, :, None] & chosen[:, None, :])).max((1, 2)).min() / 2


def random_metric(rng, n):
    points = rng.random((n, 2))
    return cdist(points, points, rng.choice(["euclidean", "cityblock"]))


def test_hausdorff_distance_matches_scipy():
    rng = np.random.default_rng(0)
    for _ in range(10):
        a, b = rng.random((7, 2)), rng.random((9, 2))
        expected = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
        assert theory.hausdorff_distance(cdist(a, b)) == pytest.approx(expected)


@pytest.mark.parametrize(("n", "m"), [(3, 3), (3, 4), (4, 1)])
def test_gromov_hausdorff_brackets_brute_force(n, m):
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(40):
        a, b = random_metric(rng, n), random_metric(rng, m)
        bounds = theory.gromov_hausdorff(a, b)
        rows.append([bounds.lower, exact_gromov_hausdorff(a, b), bounds.upper])
    lower, exact, upper = np.array(rows).T
    assert np.all(lower <= exact + 1e-6)
    assert np.all(exact <= upper + 1e-6)
    assert lower.mean() > 0.8 * exact.mean()
    assert upper.mean() < 1.2 * exact.mean()


def test_gromov_hausdorff_sees_through_labels_and_measures_scaling():
    rng = np.random.default_rng(1)
    for _ in range(5):
        a, order = random_metric(rng, 60), rng.permutation(60)
        assert theory.gromov_hausdorff(a, a[np.ix_(order, order)]).upper == 0
        scaled = theory.gromov_hausdorff(a, 2 * a)
        np.testing.assert_allclose([scaled.lower, scaled.upper], a.max() / 2, rtol=1e-6)


def test_bounds_have_the_papers_constants():
    h = np.array([1e-6, 1e-4, 3e-3, 0.2, 1.0])
    theorem = 48 / math.log(2) * h * (1 - np.log(h))
    lemma = (-np.log(12 / math.log(2) * h) - np.log(np.log(math.e / h))) / math.log(2)
    np.testing.assert_allclose(theory.sup_error_bound(h), theorem, rtol=1e-5)
    np.testing.assert_allclose(theory.gromov_hausdorff_bound(h), 2 * theorem, rtol=1e-5)
    np.testing.assert_array_equal(theory.depth_bound(h), np.maximum(np.floor(lemma), 0))
    assert theory.sup_error_bound(0) == 0
    assert theory.depth_bound(0) == math.inf


def test_depth_bound_meets_the_condition_of_its_proof():
    h = np.geomspace(1e-9, 1, 200)
    depth = np.asarray(theory.depth_bound(h))
    assert np.all(6 * depth * h < 2.0 ** -(depth + 1))


def test_expected_bounds_hold_on_the_segment():
    rng = np.random.default_rng(0)
    for n in (2, 100, 10_000):
        points = np.sort(rng.random((100, n)))
        h = np.max([points[:, 0], 1 - points[:, -1], np.diff(points).max(1) / 2], axis=0)
        assert h.mean() < theory.expected_hausdorff_bound(n, **SEGMENT) < 20 * h.mean()
        mean_bound = theory.gromov_hausdorff_bound(h).mean()
        assert mean_bound < theory.expected_gromov_hausdorff_bound(n, **SEGMENT)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_expected_hausdorff_bound_is_the_union_bound(dim):
    n, covering, mass = np.array([1e4, 1e6, 1e9]), 3, 0.25
    radius = (covering * (1 + 1 / dim) / mass * np.log(n) / n) ** (1 / dim)
    balls = covering / radius**dim
    expected = 2 * radius + balls * np.exp(-mass * n / balls)
    found = theory.expected_hausdorff_bound(n, dim, covering=covering, mass=mass)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("x64", [False, True])
def test_traced_bad_values_give_nan_for_that_member_only(x64):
    def everything(a, h, n):
        bounds = theory.gromov_hausdorff(a, jnp.zeros((1, 1), jnp.int32))
        return (
            bounds.lower,
            bounds.upper,
            theory.hausdorff_distance(a[:1]),
            theory.depth_bound(h),
            theory.expected_gromov_hausdorff_bound(n, **SEGMENT),
        )

    a = np.array([[[0, 4], [4, 0]], [[0, -1], [-1, 0]]], np.float32)
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"):
        found = jax.jit(jax.vmap(everything))(a, np.array([1e-4, 2]), np.array([10**6, 1]))
    healthy, bad = np.array(found).T
    np.testing.assert_allclose(healthy, [2, 2, 4, 5, 0.155], atol=1e-3)
    assert np.isnan(bad).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.sup_error_bound(1.5), "fraction of the diameter.*1.5"),
        (lambda: theory.depth_bound([0.1, -1]), r"-1 at entry \[1\]"),
        (lambda: theory.expected_hausdorff_bound(1, **SEGMENT), "n must be.*at least 2"),
        (lambda: theory.hausdorff_distance([1, 2]), "matrix"),
        (lambda: theory.hausdorff_distance(np.zeros((0, 2))), "non-empty"),
        (lambda: theory.gromov_hausdorff([[0, 1]], [[0]]), "square"),
        (lambda: theory.gromov_hausdorff([[0]], [[0, np.nan], [1, 0]]), r"nan at entry \[0, 1\]"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.quick
def test_tables_are_matched_by_label(rng):
    points, names = rng.random(9), list("abcdefghi")
    table = pd.DataFrame(np.abs(points[:, None] - points) ** 0.5, names, names)
    shuffled = table.iloc[rng.permutation(9), rng.permutation(9)]
    assert jo.theory.gromov_hausdorff(table.iloc[:, ::-1], shuffled).upper == 0
    north, east = pd.Series(90 * points, names), pd.Series(300 * points, names)
    expected = jo.spaces.great_circle(north.to_numpy(), east.to_numpy())
    np.testing.assert_array_equal(jo.spaces.great_circle(north, east[::-1]), expected)
