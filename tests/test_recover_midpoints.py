"""The paper's method through `recover`, the input rules that only `recover` has, and `Estimate`."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    definition_4,
    dense_ranks,
    least_radius,
    line,
    padded,
    plane,
    triangle_violation,
)

import jax_ordinal as jo

N = 40
NAMES = [f"item {k}" for k in range(N)]
METHODS = ["midpoints", "calibrated"]

pytestmark = pytest.mark.filterwarnings("ignore::jax_ordinal.UnreliableWarning")


def paper(x, **options):
    return jo.recover(x, method="midpoints", **options)


@pytest.fixture
def d(rng):
    return line(rng.random(N))


def test_the_result_is_a_metric_nearest_to_the_upper_bound(rng):
    for size in [*range(3, 16), N]:
        d = plane(rng, size) if size % 2 else line(rng.integers(0, 30, size))
        upper = definition_4(d)[3]
        x = padded(d, N)
        assert_array_equal(paper(x, size=size, project=False).distances, padded(upper, N, 0))
        distances = np.asarray(paper(x, size=size).distances)
        metric = distances[:size, :size]
        assert_array_equal(distances, padded(metric, N, 0))
        assert_array_equal(metric > 0, d > 0)
        assert triangle_violation(metric) <= 1e-6
        assert_allclose(np.abs(metric - upper).max(), least_radius(upper), atol=1e-5)


def test_padding_changes_no_bit(rng):
    for d in plane(rng, 12), line(rng.random(12)), line(rng.integers(0, 20, 12)):
        solo, member = paper(d), paper(padded(d, N, 0), size=12)
        assert_array_equal(member.distances[:12, :12], solo.distances)
        assert_allclose(member.error, solo.error, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_only_the_order_counts(d, method):
    expected = jo.recover(d, method=method)
    for x in np.exp(300 * d), 1 + 1e-9 * dense_ranks(d), d - 5, jo.rank(d):
        estimate = jo.recover(x, method=method)
        assert_array_equal(estimate.distances, expected.distances)
        assert estimate.error == expected.error
    assert_array_equal(jo.recover(-d, similarity=True, method=method).distances, expected.distances)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [line([0]), line([0, 1]), np.zeros((5, 5)), 1 - np.eye(5)], ids=str)
def test_trivial_orders(d, method):
    estimate = jo.recover(padded(3 * d, N), size=len(d), method=method)
    assert_allclose(estimate.distances, padded(d, N, 0), atol=1e-6)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_smallest_matrices(n):
    d = line(range(n)) / max(n - 1, 1)
    estimate = paper(d**2)
    assert_array_equal(estimate.distances, d)
    assert_array_equal(estimate.link(d**2), d)


@pytest.mark.parametrize("method", METHODS)
def test_duplicates_and_only_duplicates_are_at_distance_zero(rng, method):
    items = rng.integers(0, 30, N)
    d = plane(rng, 30)[np.ix_(items, items)]
    assert_array_equal(jo.recover(d + 1, method=method).distances == 0, d == 0)


def test_the_error_is_near_the_truth_and_a_short_chain_warns(d):
    estimate = paper(d)
    truth, found = d / d.max(), np.asarray(estimate.distances)
    assert 0.2 < estimate.error / np.sqrt(np.mean((found - truth) ** 2)) < 5
    assert (estimate.reliable, estimate.reason, estimate.message) == (True, "", "OK.")
    with pytest.warns(jo.UnreliableWarning, match="fewer than four links"):
        assert not paper(padded(line([0, 1, 10]), N), size=3).reliable


def test_the_papers_method_needs_the_full_order(d):
    d[4, 9] = d[9, 4] = np.nan
    with pytest.raises(ValueError, match=r"full order.*calibrated.*'item 4', 'item 9'"):
        paper(pd.DataFrame(d, NAMES, NAMES))


def test_items_that_are_cut_off_are_named(d):
    alone, split = d.copy(), d.copy()
    alone[7] = alone[:, 7] = np.nan
    split[:-2, -2:] = split[-2:, :-2] = np.nan
    with pytest.raises(ValueError, match=r"no observed pair: 'item 7'\."):
        jo.recover(pd.DataFrame(alone, NAMES, NAMES))
    with pytest.raises(ValueError, match=r"groups \[0, 1, .*\] and \[38, 39\]"):
        jo.recover(split)


@pytest.mark.parametrize(
    "options", [{"method": "mds"}, {"denoise": "yes"}, {"project": "no"}], ids=str
)
def test_bad_options_are_named(d, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        jo.recover(d, **options)


UNITS = {
    "squared": lambda d: d**2,
    "float32": lambda d: np.sqrt(d).astype("f4"),
    "last bits": lambda d: 1 + 1e-13 * dense_ranks(d),
    "tiny": lambda d: d * 1e-200,
    "negative": lambda d: np.log(d + 0.1),
    "infinite top": lambda d: np.where(d == d.max(), np.inf, d),
    "no diagonal": lambda d: np.where(d == 0, np.nan, d),
    "wide integers": lambda d: dense_ranks(d) * 2**40,
    "unsigned": lambda d: dense_ranks(d).astype("u8"),
}


@pytest.mark.parametrize("units", UNITS.values(), ids=UNITS)
def test_the_link_maps_the_users_values_to_the_upper_bound(d, units):
    x, upper = units(d), definition_4(d)[3]
    assert_array_equal(paper(x).link(x), np.where(np.isnan(x), np.nan, upper))


def test_the_link_of_similarities_decreases(d):
    x = np.exp(-d)
    estimate = paper(x, similarity=True)
    assert_array_equal(estimate.link(x), definition_4(d)[3])
    assert estimate.link([np.inf, 2, 0, -np.inf]).tolist() == [0, 0, 1, 1]


def test_the_link_interpolates_and_is_constant_past_the_ends(d):
    estimate = jo.recover(d**2)
    values = np.linspace(-0.5, 1.5, 101)
    expected = np.interp(values, estimate.link_values, estimate.link_distances)
    assert_allclose(estimate.link(values), expected, atol=1e-6)
    assert_allclose(
        estimate.link(values), np.sqrt(values.clip(0)).clip(0, d.max()) / d.max(), 0, 0.03
    )
    assert_array_equal(estimate.link([-np.inf, np.nan, np.inf]), [0, np.nan, expected[-1]])
    assert estimate.link(0.25).shape == ()


@pytest.mark.parametrize("units", ["squared", "wide integers"])
def test_the_link_of_host_values_works_inside_jit(d, units):
    x = UNITS[units](d)
    estimate, values = jo.recover(x), x.astype("f4")
    assert_allclose(jax.jit(estimate.link)(values), estimate.link(x), atol=1e-5)
    passed = jax.jit(jo.Estimate.link)(estimate, values)
    assert_allclose(passed, estimate.link(x), atol=1e-5)


def test_a_batch_has_a_link_for_each_member(d):
    xs = np.stack([d, d**2]).astype("f4")
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *map(paper, xs))
    assert_array_equal(batch.link(xs), [definition_4(d)[3]] * 2)
    assert batch.message == ["OK."] * 2
    with pytest.raises(ValueError, match=r"batch of shape \(2,\)"):
        batch.link(xs[0])
    for refused in batch.to_frame, lambda: batch.rescaled([(0, 1, 1.0)]):
        with pytest.raises(ValueError, match="member of a batch"):
            refused()


def test_rescaling_is_a_least_squares_fit_by_label(d):
    estimate = paper(pd.DataFrame(d, NAMES, NAMES))
    scaled = estimate.rescaled([("item 0", "item 1", 30.0), ("item 5", "item 2", 70)])
    fitted = np.asarray(estimate.distances)[[0, 5], [1, 2]]
    scale = np.linalg.lstsq(fitted[:, None], [30, 70])[0]
    for name in "distances", "error", "misfit":
        assert_allclose(getattr(scaled, name), getattr(estimate, name) * scale.item(), rtol=1e-5)
    assert_allclose(scaled.link(d), estimate.link(d) * scale.item(), rtol=1e-5)
    table = scaled.to_frame()
    assert list(table.index) == list(table.columns) == NAMES
    assert_array_equal(table, scaled.distances)


@pytest.mark.parametrize(
    ("known", "cause"),
    [
        ([], "one or more"),
        ([(0, 1)], "one or more"),
        ((0, 1, 5.0), "one or more"),
        ([(0, 1, -1.0)], "positive and finite"),
        ([(0, 1, np.nan)], "positive and finite"),
        ([(0, 1, 1e300)], "float32"),
        ([(0, 30, 1.0)], "No items are called 30"),
        ([(0, "x", 1.0)], "No items are called 'x'"),
        ([(3, 3, 1.0)], "coincide"),
    ],
)
def test_bad_known_distances_are_named(d, known, cause):
    with pytest.raises(ValueError, match=cause):
        paper(d, size=30).rescaled(known)


def test_a_table_leaves_out_the_padding(d):
    assert paper(d, size=30).to_frame().shape == (30, 30)
