import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import floyd_warshall, least_radius, line, plane, symmetric, triangle_violation
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

import jax_ordinal as jo

N = 12


def with_copies(rng, n):
    items = rng.integers(0, n - 3, n)
    return symmetric(rng.random((n, n)))[np.ix_(items, items)]


def with_one_wild_pair(rng, n):
    d = line(rng.permutation(n))
    d[0, 1] = d[1, 0] = rng.choice([0.01, 3.0 * n])
    return d


FAMILIES = {
    "uniform": lambda rng, n: symmetric(rng.random((n, n))),
    "noisy plane": lambda rng, n: symmetric(plane(rng, n) + rng.normal(0, 0.02, (n, n))),
    "squared line": lambda rng, n: line(rng.random(n)) ** 2,
    "slightly bent line": lambda rng, n: line(rng.random(n)) ** 1.001,
    "staircase": lambda rng, n: np.ceil(plane(rng, n) * 4) ** 1.5,
    "heavy tails": lambda rng, n: symmetric(rng.lognormal(0, 3, (n, n))),
    "negative entries": lambda rng, n: symmetric(rng.normal(0.5, 0.5, (n, n))),
    "one negative entry": lambda rng, n: symmetric(plane(rng, n) - 0.1),
    "all negative": lambda rng, n: symmetric(-rng.random((n, n))),
    "zero entries": lambda rng, n: symmetric(rng.integers(0, 4, (n, n))).astype(float),
    "copies": with_copies,
    "one wild pair": with_one_wild_pair,
}


def check_is_a_metric(target, result):
    metric, scale = np.asarray(result.metric, float), np.abs(target).max()
    assert_array_equal(metric, metric.T)
    assert triangle_violation(metric) <= 1e-6 * scale
    assert_array_equal(metric > 0, (target[:, None] != target).any(2))
    assert_allclose(np.abs(metric - target).max(), float(result.radius), atol=1e-6 * scale, rtol=0)


def proven_radius(target, result):
    """The radius below which the witness shows that no metric exists."""
    path = [item for item in result.witness.tolist() if item >= 0]
    shortfall = target[path[0], path[-1]] - target[path[:-1], path[1:]].sum() if path else 0
    return max(shortfall / max(len(path), 1), -target.min())


def check_is_optimal(target, result, radius):
    check_is_a_metric(target, result)
    assert result.converged
    found = [float(result.radius), proven_radius(target, result)]
    assert_allclose(found, radius, atol=1e-5 * np.abs(target).max(), rtol=0)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_the_radius_is_the_linear_programs(rng, family):
    for _ in range(12):
        target = family(rng, N)
        check_is_optimal(target, jo.nearest_metric(target), least_radius(target))


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_the_witness_proves_the_radius_past_one_tile(rng, family):
    target = family(rng, 140)
    result = jo.nearest_metric(target)
    check_is_optimal(target, result, proven_radius(target, result))


@pytest.mark.parametrize("scale", [1e-250, 1e-35, 1e-20, 1e-3, 7e5, 1e30, 1e38, 1e250])
def test_any_scale(rng, scale):
    target = FAMILIES["uniform"](rng, N) * scale
    check_is_optimal(target, jo.nearest_metric(target), least_radius(target))


@pytest.mark.parametrize("scale", [1e-30, 1e38])
def test_the_ends_of_float32(rng, scale):
    target = (FAMILIES["uniform"](rng, N) * scale).astype("f4")
    result = jo.nearest_metric(target)
    check_is_optimal(target.astype(float), result, least_radius(target.astype(float)))


def test_a_metric_comes_back_unchanged(rng):
    far_apart = line([0, 1e-9, *rng.random(N - 2)])
    graph = floyd_warshall(symmetric(rng.random((N, N)) ** 3))
    metrics = [plane(rng, N), line(rng.integers(0, 5, N)), 1 - np.eye(N), np.zeros((N, N))]
    for metric in *metrics, far_apart, graph, line(rng.random(140)), line(np.arange(140) / 7):
        result = jo.nearest_metric(metric)
        assert_array_equal(result.metric, metric.astype("f4"))
        assert result.radius == 0
        assert result.converged
        assert_array_equal(result.witness, -1)


def test_projecting_twice_changes_nothing(rng):
    for family in FAMILIES.values():
        metric = np.asarray(jo.nearest_metric(family(rng, N)).metric, float)
        assert_array_equal(jo.nearest_metric(metric).metric, metric)


def test_entries_on_no_short_path_are_not_lifted(rng):
    target = symmetric(1 + 0.1 * rng.random((N, N)))
    target[0, 1] = target[1, 0] = 3
    result = jo.nearest_metric(target)
    assert result.radius > 0.3
    assert_allclose(result.metric[2:, 2:], target[2:, 2:], atol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "tolerance"),
    [(optax.adam(0.01), 0.03), (optax.lbfgs(), 1e-5), (optax.sgd(1e6), np.inf)],
    ids=["adam", "lbfgs", "diverging"],
)
def test_any_optimizer_gives_a_metric_and_an_honest_verdict(rng, optimizer, tolerance):
    for name in "uniform", "zero entries", "negative entries":
        target = FAMILIES[name](rng, N)
        result = jo.nearest_metric(target, optimizer=optimizer)
        check_is_a_metric(target, result)
        excess = float(result.radius) - least_radius(target)
        assert excess <= (1e-5 if result.converged else tolerance) * np.abs(target).max()


def test_every_form_of_target(rng):
    target = symmetric(rng.integers(1, 30, (N, N)))
    expected = jo.nearest_metric(target.astype(float)).metric
    table = pd.DataFrame(target).iloc[:, ::-1]
    for form in target, squareform(target), table, target + np.diag(np.full(N, np.nan)):
        assert_array_equal(jo.nearest_metric(form).metric, expected)
    assert_array_equal(jo.nearest_metric(target * 2**33).metric, np.asarray(expected) * 2.0**33)


def test_one_item_and_two():
    assert jo.nearest_metric([[5.0]]).metric.tolist() == [[0]]
    assert jo.nearest_metric([3.0]).metric.tolist() == [[0, 3], [3, 0]]


def test_a_bad_target_is_refused_or_marked(rng):
    good = FAMILIES["uniform"](rng, N)
    targets = np.stack([good] * 4)
    targets[1, 2, 3] = targets[1, 3, 2] = np.nan
    targets[2, 2, 3] = targets[2, 3, 2] = np.inf
    targets[3, 2, 3] += 1
    causes = r"\[2, 3\] is nan", r"\[2, 3\] is inf", r"asymmetric.*\(2, 3\)"
    for target, cause in zip(targets[1:], causes, strict=True):
        with pytest.raises(ValueError, match=cause):
            jo.nearest_metric(target)
    with pytest.raises(TypeError, match="optax optimizer"):
        jo.nearest_metric(good, optimizer="adam")
    results = jax.vmap(jo.nearest_metric)(jnp.asarray(targets))
    assert_array_equal(results.metric[0], jo.nearest_metric(good).metric)
    assert np.isnan(results.metric[1:]).all()
    assert results.converged.tolist() == [True, False, False, False]
    assert results.status.tolist() == [0, *[jo.Status.NOT_FINITE] * 2, jo.Status.ASYMMETRIC]


def follow_advice(x, pattern):
    """The value of the code that the error for `x` suggests."""
    with pytest.raises(ValueError, match=pattern) as error:
        jo.nearest_metric(x)
    code = re.search(pattern, str(error.value))[1]
    return eval(code, {"x": x, "np": np, "shortest_paths": jo.shortest_paths})


def test_the_advice_for_missing_pairs_leads_to_the_metric():
    truth = line(np.arange(N))
    near = np.where(truth <= 2, truth, np.nan)
    table = pd.DataFrame(near).iloc[:, ::-1]
    for x in near, squareform(near, checks=False), table, csr_array(np.nan_to_num(near)):
        filled = follow_advice(x, r"use (shortest_paths.*)\.$")
        assert_array_equal(jo.nearest_metric(filled).metric, truth)
    lower = np.where(np.tri(N), truth, np.nan)
    for x in lower, pd.DataFrame(lower).iloc[:, ::-1]:
        assert_array_equal(jo.nearest_metric(follow_advice(x, r"as in (.*)\.$")).metric, truth)


def test_padding_changes_nothing(rng):
    padded = jax.jit(lambda x, size: jo.nearest_metric(x, size=size))
    for family in FAMILIES.values():
        size = int(rng.integers(5, N + 1))
        target = family(rng, size)
        x = np.pad(target, (0, N - size), constant_values=np.nan)
        for result in padded(x, size), jo.nearest_metric(x, size=size):
            metric = np.asarray(result.metric)
            assert not metric[size:].any()
            check_is_optimal(
                target, replace(result, metric=metric[:size, :size]), least_radius(target)
            )
    assert padded(np.ones((N, N)), N + 1).status == jo.Status.BAD_SIZE


def test_the_asymmetry_error_offers_no_option_that_is_not_there(rng):
    with pytest.raises(ValueError, match="asymmetric") as error:
        jo.nearest_metric(rng.random((N, N)))
    assert "symmetrize=" not in str(error.value)
