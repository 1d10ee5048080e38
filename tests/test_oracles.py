import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

import jax_ordinal as jo
from jax_ordinal._observations.oracles import order as _oracle

N = 40


class Counted:
    """An oracle that records the length of each call."""

    def __init__(self, leq):
        self.leq, self.lengths = leq, []

    def __call__(self, w, x, y, z):
        self.lengths.append(len(w))
        return self.leq(w, x, y, z)


def oracle_of(matrix):
    return Counted(lambda w, x, y, z: matrix[w, x] <= matrix[y, z])


def square(seed, n=N, dim=2):
    return squareform(pdist(np.random.default_rng(seed).random((n, dim))))


def grid(seed, n=N, side=6, dim=2):
    points = np.random.default_rng(seed).integers(side, size=(n, dim))
    return squareform(pdist(points, "cityblock"))


def with_diagonal(matrix, diagonal):
    matrix = matrix.copy()
    np.fill_diagonal(matrix, diagonal)
    return matrix


def line(points):
    return np.abs(np.subtract.outer(points, points)).astype(float)


MATRICES = {
    "distinct": square(0),
    "ties and duplicates": grid(0),
    "sorted": line(np.arange(N)),
    "all equal": 1 - np.eye(N),
    "all coincide": np.zeros((N, N)),
    "negative": grid(1) - 7,
    "infinite": np.where(grid(1) > 6, np.inf, grid(1)),
    "diagonal among the values": with_diagonal(grid(2), 3),
    "uneven diagonal": with_diagonal(grid(3), np.arange(N) % 2),
    "no diagonal": with_diagonal(grid(4), np.nan),
}


def bound(n):
    pairs = n * (n - 1) // 2
    return 2 * pairs * math.log2(pairs)


@pytest.fixture
def condensed_ranks(monkeypatch):
    """Makes `from_oracle` return its plain ranks, since `rank` compiles for each size."""
    monkeypatch.setattr(_oracle, "rank", lambda ranks: ranks)


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.quick
def test_the_order_is_that_of_the_matrix(name):
    leq = oracle_of(MATRICES[name])
    order, expected = jo.from_oracle(leq, N), jo.rank(MATRICES[name])
    for field in ("ranks", "top", "pairs", "starts", "size", "status"):
        np.testing.assert_array_equal(getattr(order, field), getattr(expected, field), strict=True)
    assert sum(leq.lengths) <= bound(N)
    assert len(leq.lengths) < 250


@pytest.mark.parametrize("n", [*range(1, 20), 63, 64, 150])
@pytest.mark.quick
def test_every_size_keeps_to_the_bound(n, condensed_ranks):
    for seed in range(12 if n < 20 else 3):
        matrix = (square, grid, lambda seed, n: grid(seed, n, 2, 1))[seed % 3](seed, n)
        leq, values = oracle_of(matrix), np.append(0, squareform(matrix))
        np.testing.assert_array_equal(jo.from_oracle(leq, n), rankdata(values, "dense")[1:] - 1)
        assert sum(leq.lengths) <= (bound(n) if n > 2 else 9 * (n - 1))


@pytest.mark.parametrize("n", [3, 4, 5, 6, 9, N])
@pytest.mark.quick
def test_the_bound_holds_against_an_adversary(n, condensed_ranks):
    """It fixes each distance as late as it can, so that every pivot is the nearest of its run."""
    matrix, state = with_diagonal(np.full((n, n), np.inf), 0), {"next": 1, "pivot": None}

    def answer(w, x, y, z):
        first, second = (min(w, x), max(w, x)), (min(y, z), max(y, z))
        if matrix[first] == matrix[second] == np.inf:
            fixed = first if first == state["pivot"] else second
            matrix[fixed] = matrix[fixed[::-1]] = state["next"]
            state["next"] += 1
        state["pivot"] = first if matrix[first] == np.inf else second
        return matrix[first] <= matrix[second]

    leq = Counted(np.vectorize(answer, [bool]))
    ranks = jo.from_oracle(leq, n)
    np.testing.assert_array_equal(ranks, rankdata(squareform(matrix), "dense"))
    assert sum(leq.lengths) <= bound(n)


def test_a_jax_oracle_compiles_once():
    matrix, shapes = jnp.asarray(square(0), jnp.float32), []

    @jax.jit
    def leq(w, x, y, z):
        shapes.append(w.shape)
        return matrix[w, x] <= matrix[y, z]

    np.testing.assert_array_equal(jo.from_oracle(leq, N).ranks, jo.rank(matrix).ranks)
    assert len(shapes) == 1


def test_round_off_that_depends_on_the_length_of_a_call_is_harmless():
    matrix, wobble = grid(0), 1e-12 * square(1)

    def leq(w, x, y, z):
        rounded = matrix + np.cos(len(w)) * wobble
        return rounded[w, x] <= rounded[y, z]

    order = np.argsort(squareform(np.asarray(jo.from_oracle(leq, N).ranks)))
    assert np.all(np.diff(squareform(matrix)[order]) >= 0)


def test_round_off_between_the_two_directions_is_not_asymmetry():
    matrix = grid(0) * (1 + 2e-16 * np.random.default_rng(0).integers(2, size=(N, N)))
    ranks = np.asarray(jo.from_oracle(oracle_of(matrix), N).ranks)
    np.testing.assert_array_equal(
        squareform(ranks), rankdata(matrix[np.triu_indices(N, 1)], "dense") - 1
    )


def faulty_oracles():
    matrix, coins = square(0), np.random.default_rng(0)
    hands = np.add.outer(np.arange(N), np.arange(N)) % 3
    return {
        "random": (lambda w, x, y, z: coins.random(len(w)) < 0.5, "inconsistent"),
        "cyclic": (lambda w, x, y, z: (hands[y, z] - hands[w, x]) % 3 < 2, "not transitive"),
        "tolerant": (lambda w, x, y, z: matrix[w, x] <= matrix[y, z] + 0.1, "inconsistent"),
        "strict": (lambda w, x, y, z: matrix[w, x] < matrix[y, z], "<=, not <"),
        "always false": (lambda w, x, y, z: w < 0, "denies"),
        "asymmetric": (oracle_of(matrix + np.tril(square(1))), "not symmetric"),
        "one triangle": (oracle_of(np.tril(matrix)), "not symmetric"),
        "scalar": (lambda w, x, y, z: True, r"returned shape \(\)"),
        "column": (lambda w, x, y, z: (w <= y)[:, None], "returned shape"),
        "difference": (lambda w, x, y, z: matrix[w, x] - matrix[y, z], "booleans"),
    }


@pytest.mark.parametrize("route", [jo.from_oracle, jo.chain_bounds_from_oracle, jo.fit_landmarks])
@pytest.mark.parametrize("name", faulty_oracles())
def test_a_faulty_oracle_is_refused_within_the_bound(route, name):
    leq, cause = faulty_oracles()[name]
    leq = Counted(leq)
    with pytest.raises((TypeError, ValueError), match=cause):
        route(leq, N)
    assert sum(leq.lengths) <= bound(N)


@pytest.mark.parametrize(("value", "back"), [(np.nan, np.nan), (0.2, 0.9)])
def test_one_bad_pair_is_named(value, back):
    matrix = square(0)
    matrix[7, 21], matrix[21, 7] = value, back
    with pytest.raises(ValueError, match=r"d\(7, 21\)"):
        jo.from_oracle(oracle_of(matrix), N)


def test_the_papers_route_names_a_missing_pair():
    matrix = square(0)
    matrix[7, 21] = matrix[21, 7] = np.nan
    with pytest.raises(ValueError, match=r"d\(7, 21\).*NaN"):
        jo.chain_bounds_from_oracle(oracle_of(matrix), N)


def test_a_plainly_wrong_oracle_fails_before_the_long_run():
    leq = Counted(lambda w, x, y, z: abs(w - x) < abs(y - z))
    with pytest.raises(ValueError, match="not <"):
        jo.from_oracle(leq, 1000)
    assert sum(leq.lengths) < 1000


@pytest.mark.parametrize("route", [jo.from_oracle, jo.chain_bounds_from_oracle])
def test_a_wrong_call_asks_nothing(route):
    leq = oracle_of(square(0))
    for n in (0, 2.5, None):
        with pytest.raises(ValueError, match="n must be"):
            route(leq, n)
    with pytest.raises(jo.TooLargeError, match="fit_landmarks"):
        route(leq, 10**7)
    with pytest.raises(TypeError, match="function"):
        route(square(0), N)
    assert not leq.lengths


def assert_same_bounds(matrix):
    leq, n = oracle_of(matrix), len(matrix)
    bounds, expected = jo.chain_bounds_from_oracle(leq, n), jo.chain_bounds(matrix)
    for got, wanted in zip(*map(jax.tree.leaves, (bounds, expected)), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    return int(bounds.depth), sum(leq.lengths) / max(n * (n - 1) // 2, 1)


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.quick
def test_the_papers_bounds_are_those_of_the_matrix(name):
    assert_same_bounds(MATRICES[name])


def test_the_papers_bounds_match_on_seeded_samples():
    depths = set()
    for seed in range(25):
        shuffled = np.random.default_rng(seed).permutation(N)
        for matrix in square(seed), grid(seed), grid(seed, N, 9, 1), line(shuffled % 33):
            depths.add(assert_same_bounds(matrix)[0])
    assert depths >= {1, 2, 3, 5}


@pytest.mark.parametrize("points", [[0], [0, 1], [0, 0], [0, 0, 1], [0, 1, 2], [0, 1, 10]])
def test_the_papers_bounds_match_on_tiny_inputs(points):
    assert_same_bounds(line(points))


def test_the_papers_route_asks_a_few_comparisons_a_pair():
    for dim in (1, 2):
        depth, asked_a_pair = assert_same_bounds(square(0, 100, dim))
        assert asked_a_pair <= depth + 6


def test_the_papers_metric_is_one_line_away():
    matrix = square(0, dim=1)
    metric = jo.nearest_metric(jo.chain_bounds_from_oracle(oracle_of(matrix), N).upper).metric
    np.testing.assert_array_equal(metric, jo.recover(matrix, method="midpoints").distances)


def relative_rms(estimate, truth, diameter):
    estimate = np.asarray(estimate, float)
    scale = np.vdot(estimate, truth) / np.vdot(estimate, estimate)
    return np.sqrt(np.mean((scale * estimate - truth) ** 2)) / diameter


def test_landmarks_measure_a_million_sorted_items_on_the_sphere():
    n, generator = 10**6, np.random.default_rng(0)
    points = generator.normal(size=(n, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    coordinates = points[np.argsort(points[:, 2])].T.copy()

    def cosine(a, b):
        return sum(axis[a] * axis[b] for axis in coordinates)

    leq = Counted(lambda w, x, y, z: cosine(w, x) >= cosine(y, z))
    ruler = jo.fit_landmarks(leq, n)
    a, b = generator.integers(n, size=(2, 20_000))
    leq.lengths.clear()
    rms = relative_rms(ruler.distances(a, b), np.arccos(cosine(a, b).clip(-1, 1)), np.pi)
    assert rms <= 2e-4
    assert ruler.reliable
    assert rms / 4 < ruler.error < 4 * rms
    assert sum(leq.lengths) <= 17 * len(a)
    assert len(leq.lengths) < 100


def round_a_clock(w, x, y, z):
    return abs((w - x + 6) % 12 - 6) <= abs((y - z + 6) % 12 - 6)


@pytest.fixture(scope="module")
def clock():
    """Twelve places that repeat, with a period that divides the stride between landmarks."""
    with warnings.catch_warnings(action="ignore", category=jo.UnreliableWarning):
        return jo.fit_landmarks(round_a_clock, 12 * 10**8, landmarks=100)


def test_landmarks_keep_ties_and_duplicates(clock):
    hours = np.arange(12)
    expected = abs((hours[:, None] - hours + 6) % 12 - 6) / 6
    np.testing.assert_allclose(clock.distances(hours[:, None], hours + 1200), expected, atol=1e-3)
    assert clock.distances(5, 17) == clock.distances(5, 5) == 0
    assert clock.distances([], []).shape == (0,)


def test_a_wrong_query_is_refused(clock):
    for index in (-1, 12 * 10**8):
        with pytest.raises(ValueError, match=f"Index {index} .* out of range"):
            clock.distances(0, [1, index])
    with pytest.raises(TypeError, match="integer"):
        clock.distances(0, 1.0)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(clock.distances)(0, 1)
    with pytest.raises(jo.TooLargeError):
        clock.distances(np.arange(10**6)[:, None], np.arange(10**6))


def test_chosen_landmarks_agree_with_their_own_estimate():
    matrix = with_diagonal(square(0, 100), 9)
    ruler = jo.fit_landmarks(oracle_of(matrix), 100, landmarks=np.arange(N) * 2)
    own = ruler.distances(ruler.items[:, None], ruler.items)
    np.testing.assert_allclose(own, ruler.estimate.distances, atol=0.03)
    items = np.arange(100)
    every = np.asarray(ruler.distances(items[:, None], items))
    np.testing.assert_array_equal(every, every.T)
    assert relative_rms(every, square(0, 100), 1) < 0.02
    assert np.all(np.diff(squareform(every)[np.argsort(squareform(square(0, 100)))]) >= 0)


def test_landmarks_pass_on_the_fits_doubt():
    values = squareform(np.random.default_rng(0).random(N * (N - 1) // 2))
    with pytest.warns(jo.UnreliableWarning):
        ruler = jo.fit_landmarks(oracle_of(values), N)
    assert not ruler.reliable
    assert ruler.reason
    assert ruler.items.tolist() == list(range(N))


@pytest.mark.parametrize("landmarks", [1, -5, [3, 3], [0, N], 2.5])
def test_wrong_landmarks_are_refused(landmarks):
    with pytest.raises((TypeError, ValueError), match="landmarks"):
        jo.fit_landmarks(round_a_clock, N, landmarks=landmarks)
