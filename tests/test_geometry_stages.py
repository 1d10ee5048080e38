"""The parts of the geometry fit, each against an independent reference."""

import catalogue
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import errors
from scipy.optimize import rosen
from scipy.stats import kendalltau, rankdata

import jax_ordinal as jo
from jax_ordinal._methods.geometry import chart, space
from jax_ordinal._methods.geometry.connectivity import Hinge, Queue
from jax_ordinal._methods.geometry.descent import minimised
from jax_ordinal._methods.geometry.ranks import Ranks
from jax_ordinal._methods.geometry.spectrum import outer_spectrum
from jax_ordinal._methods.geometry.spline import Cells, monotone_regression
from jax_ordinal._methods.geometry.start import classical_start, trilaterated_start
from jax_ordinal._methods.link.fit import calibrate
from jax_ordinal._methods.link.graph import single_steps, step_counts
from jax_ordinal._methods.link.link import linked_ranks
from jax_ordinal._observations.reordering import renumbered
from jax_ordinal._uncertainty.signs import signs_of

pytestmark = pytest.mark.quick

N = 32
CURVATURES = [-3.0, -1e-4, 0.0, 1e-4, 4.0]
REAL = np.ones(N, bool)
distances = jax.jit(space.Configuration.distances)


def configuration(rng, curvature, dim=8):
    points = np.pad(rng.uniform(-1, 1, (N, dim)) / dim**0.5, ((0, 0), (0, 8 - dim)))
    return space.Configuration(points.astype("f4"), np.zeros(N, "f4"), np.float32(curvature))


def textbook(points, curvature):
    """By the sphere's and the Poincare ball's own formulas, in float64."""
    points = np.asarray(points, float)
    if not curvature:
        return catalogue.flat(points)
    root = abs(curvature) ** 0.5
    unit = points * root / 2
    squares = (unit**2).sum(1)
    if curvature < 0:
        ratios = catalogue.flat(unit) ** 2 / np.outer(1 - squares, 1 - squares)
        return np.arccosh(1 + 2 * ratios) / root
    on_sphere = np.c_[2 * unit, 1 - squares] / (1 + squares)[:, None]
    return 2 * np.arcsin(catalogue.flat(on_sphere) / 2) / root


@pytest.mark.parametrize("dim", [2, 8])
@pytest.mark.parametrize("curvature", CURVATURES)
def test_distances_are_those_of_the_textbook(rng, curvature, dim):
    at = configuration(rng, curvature, dim)
    assert_allclose(distances(at), textbook(at.points, curvature), atol=3e-6)


def test_near_and_antipodal_pairs_keep_their_digits(rng):
    angles = np.r_[0.3, 0.3 + 1e-5, 0.3 - np.pi + 1e-4, rng.uniform(-2, 2, N - 3)]
    points = np.pad(2 * np.tan(angles / 2)[:, None], ((0, 0), (0, 7))).astype("f4")
    at = space.Configuration(points, np.zeros(N, "f4"), np.float32(1))
    assert_allclose(distances(at)[0, 1:3], [1e-5, np.pi - 1e-4], atol=1e-6)


@pytest.mark.parametrize("curvature", CURVATURES)
def test_the_gradient_matches_finite_differences(rng, curvature):
    at, pull = configuration(rng, curvature), catalogue.symmetric(rng.normal(size=(N, N)))
    found = pulled_back(at, pull.astype("f4"))
    step = rng.normal(size=at.points.shape) * 1e-6

    def loss(points, curvature):
        return (pull * textbook(points, curvature)).sum() / 2

    along = (loss(at.points + step, curvature) - loss(at.points - step, curvature)) / 2
    bending = (loss(at.points, curvature + 1e-3) - loss(at.points, curvature - 1e-3)) / 2e-3
    assert_allclose([(found.points * step).sum(), found.curvature], [along, bending], rtol=2e-3)
    assert_allclose(found.offsets, pull.sum(1), atol=1e-5)


@jax.jit
def pulled_back(at, pull):
    return space.pull_back(at, space.Arcs.between(at, at), pull)


@pytest.mark.parametrize("curvature", CURVATURES)
def test_the_standard_chart_is_an_isometry(rng, curvature):
    at = configuration(rng, curvature, 3)
    at = at._replace(points=at.points * np.float32(0.5) + np.float32(0.1))
    assert_allclose(distances(jax.jit(chart.on_principal_axes)(at, REAL)), distances(at), atol=1e-5)


def test_chords_of_a_sphere_step_onto_its_arcs(rng):
    points = rng.normal(size=(N, 3))
    points = np.pad(points / np.linalg.norm(points, axis=1)[:, None], ((0, 0), (0, 5)))
    at = space.Configuration((2 * points + 0.3).astype("f4"), np.zeros(N, "f4"), np.float32(0))
    sphere, straying = jax.jit(chart.on_nearest_sphere)(at, REAL)
    assert straying < 1e-3
    assert_allclose(sphere.curvature, 1 / 4, rtol=1e-3)
    assert_allclose(distances(sphere), 4 * np.arcsin(catalogue.flat(points) / 2), atol=1e-2)


def test_descent_solves_rosenbrocks_valley():
    def valley(x):
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    found = jax.jit(lambda: minimised(jax.value_and_grad(valley), 4, 300, jnp.float32(1e-10)))()
    assert rosen(np.asarray(found, float)) < 1e-6


def test_the_spline_is_the_least_squares_fit(rng):
    places, knots = rng.random(2000).astype("f4"), np.linspace(0, 1, 11)
    values = (0.1 + 0.8 * places**2 + rng.normal(0, 0.01, 2000)).astype("f4")
    hats = np.stack([np.interp(places, knots, row) for row in np.eye(11)], 1)

    @jax.jit
    def fitted(places, values, count):
        return monotone_regression(Cells.of(places, count), count, values, places * 0 + 1, 16)

    expected = np.linalg.lstsq(hats, values)[0]
    assert_allclose(fitted(places, values, np.float32(10))[:11], expected, atol=1e-4)


def test_the_outer_eigenvalues_of_both_signs_are_found(rng):
    vectors = np.linalg.qr(rng.normal(size=(N, N)))[0]
    values = np.r_[9, 5, rng.uniform(-0.5, 0.5, N - 3), -7]
    matrix = (vectors * values @ vectors.T).astype("f4")
    found = jax.jit(outer_spectrum, static_argnums=(1, 2))(matrix, 6, 6).values
    assert_allclose(np.asarray(found)[[0, 1, -1]], [9, 5, -7], rtol=1e-3)


def test_a_band_is_trilaterated_and_its_dimension_found(rng):
    truth, observed = catalogue.case("square", N, "band")
    seen = ~np.isnan(observed) & ~np.eye(N, dtype=bool)
    whole = jax.jit(classical_start, static_argnums=2)(truth.astype("f4"), REAL, 8)
    placed = jax.jit(lambda d, seen: trilaterated_start(d, seen, Queue.of(seen), 8))
    for start in whole, placed(truth.astype("f4"), seen):
        assert start.axes == 2
        assert errors(catalogue.flat(start.points), truth)[0] < 0.01


def test_the_hinge_of_two_studies_is_their_shared_items():
    seen = ~np.isnan(catalogue.case("square", N, "two studies")[1]) & ~np.eye(N, dtype=bool)
    hinge = jax.jit(lambda seen: Hinge.of(seen, Queue.of(seen)))(seen)
    assert np.flatnonzero(hinge.items).tolist() == [15, 16, 17]
    assert hinge.bottleneck(2) == 0
    assert_allclose(hinge.bottleneck(3), 2 * 15 * 14 / N**2, rtol=0.01)


def test_mid_ranks_and_agreement_are_scipys():
    truth, observed = catalogue.case("square", N, "noise 5%", "7 levels", "30% missing")
    data = jax.jit(Ranks.of)(jo.rank(observed).ordinal())
    pairs = np.nonzero(np.triu(~np.isnan(observed), 1))
    expected = (rankdata(observed[pairs]) - 0.5) / len(pairs[0])
    assert_allclose(np.asarray(data.shares)[pairs], expected, atol=1e-6)
    hidden = np.isnan(data.training_part(True).shares)[pairs]
    tau = kendalltau(truth[pairs][hidden], observed[pairs][hidden]).statistic
    assert_allclose(jax.jit(Ranks.agreement)(data, truth.astype("f4")), (1 + tau) / 2, atol=1e-5)


def test_straight_triples_give_the_link():
    truth = catalogue.case("torus", N)[0]
    order = jo.rank(truth**3).ordinal()
    assert errors(jax.jit(linked_ranks)(order, calibrate(order, np.False_).link), truth)[0] < 0.015


def test_steps_are_counted_only_where_the_order_is_a_graphs(rng):
    even = np.abs(np.subtract.outer(*[np.linspace(0, 1, N)] * 2))
    order = jo.rank(even).ordinal()
    steps, agrees = step_counts(order, single_steps(order)[0])
    assert agrees
    assert_allclose(steps, even * (N - 1), atol=1e-9)
    assert not single_steps(jo.rank(catalogue.cube(rng, N)).ordinal())[1]


def test_renumbering_forgets_the_order_of_the_rows(rng):
    observed, shuffle = catalogue.case("square", N, "20 levels")[1], rng.permutation(N)
    one, other = (
        renumbered(jo.rank(x).ordinal())[0] for x in (observed, observed[shuffle][:, shuffle])
    )
    np.testing.assert_array_equal(one.ranks, other.ranks)
    np.testing.assert_array_equal(one.pairs, other.pairs)


def test_the_signs_of_clusters_and_of_a_reversed_order():
    truth = catalogue.case("far clusters", N)[0]
    signs = signs_of(jo.rank(truth).ordinal())
    assert signs.gaps == 1
    np.testing.assert_array_equal(signs.groups[:, None] == signs.groups, truth < 0.5)
    assert signs.transitivity > 3 > -3 > signs_of(jo.rank(-truth).ordinal()).transitivity
