import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from reference import dense_ranks, line, padded, plane, symmetric
from scipy.spatial.distance import cdist

import jax_ordinal as jo

pytestmark = pytest.mark.quick
N = 12
WIDE = 100


def grid(rng, n):
    points = rng.integers(0, 5, (n, 2))
    return cdist(points, points, "cityblock")


def circle(rng, n):
    arcs = line(rng.integers(0, 16, n))
    return np.minimum(arcs, 16 - arcs)


FAMILIES = {
    "plane": plane,
    "line": lambda rng, n: line(rng.random(n)),
    "line with duplicates": lambda rng, n: line(rng.integers(0, 9, n)),
    "grid": grid,
    "circle": circle,
    "no metric": lambda rng, n: symmetric(rng.integers(0, 4, (n, n))).astype(float),
}


def check_against_the_definition(d, n):
    """Compare `d`, padded to n items, and return its depth."""
    size = len(d)
    bounds = jax.device_get(jo.chain_bounds(d if size == n else jo.rank(padded(d, n), size=size)))
    depth, chain, lower, upper = reference.definition_4(d)
    assert bounds.depth == depth
    assert bounds.chain.tolist() == chain + [-1] * (len(bounds.chain) - len(chain))
    assert_array_equal(bounds.lower, padded(lower, n, 0))
    assert_array_equal(bounds.upper, padded(upper, n, 0))
    return depth


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_bounds_match_the_literal_definition(rng, family):
    for size in [*range(1, N + 1)] * 5:
        check_against_the_definition(family(rng, size), N)
    for size in 40, WIDE:
        check_against_the_definition(family(rng, size), WIDE)


def test_a_deep_uneven_chain_matches_the_literal_definition(rng):
    marks = np.arange(33) + rng.integers(-1, 2, 33) / 8
    positions = rng.permutation([*marks, *rng.integers(0, 32, 20) + 0.5])
    assert check_against_the_definition(line(positions), WIDE) == 5


@pytest.mark.parametrize(
    ("d", "depth"),
    [
        (line([0]), 0),
        (line([0, 1]), 0),
        (line([0, 0, 1]), 0),
        (line([0, 0, 0]), 0),
        (1 - np.eye(3), 0),
        (line([0, 1, 10]), 1),
    ],
)
def test_the_smallest_inputs(d, depth):
    assert check_against_the_definition(d, len(d)) == depth


@pytest.mark.parametrize(
    ("positions", "depth"), [([0, 1, 2, 3, 5], 1), ([0, 1, 2, 3, 4, 6], 2), ([6, 4, 3, 2, 1, 0], 1)]
)
def test_a_level_can_exist_and_fail_and_ties_follow_the_labels(positions, depth):
    assert check_against_the_definition(line(positions), N) == depth


@pytest.mark.parametrize("p", range(7))
def test_evenly_spaced_points_are_exact(rng, p):
    d = line(rng.permutation(2**p + 1) / 2**p)
    bounds = jo.chain_bounds(jo.rank(padded(np.exp(d), WIDE), size=len(d)))
    assert bounds.depth == p
    assert_array_equal(bounds.lower, padded(d, WIDE, 0))
    assert_array_equal(bounds.upper, padded(d, WIDE, 0))


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_midpoints_match_the_literal_definition(rng, family):
    d, items = family(rng, N), np.arange(N)
    expected = [[reference.midpoint(d, a, b) for b in items] for a in items]
    assert_array_equal(jo.midpoints(d, items[:, None], items), expected)
    assert_array_equal(jo.midpoints(jo.rank(d), items[:, None], items), expected)


def test_midpoints_of_many_pairs_one_pair_and_none(rng):
    d = plane(rng, N)
    a, b = rng.integers(0, N, (2, 700))
    expected = [reference.midpoint(d, *pair) for pair in zip(a, b, strict=True)]
    assert_array_equal(jo.midpoints(d, a, b), expected)
    assert jo.midpoints(d, int(a[0]), int(b[0])) == expected[0]
    assert jo.midpoints(d, [], []).shape == (0,)


def test_host_values_keep_their_precision_beside_traced_indices(rng):
    d, items = plane(rng, N), jnp.arange(N)
    close = 1 + 1e-12 * dense_ranks(d)
    assert_array_equal(jo.chain_bounds(close).upper, reference.definition_4(d)[3])
    for x in d, close:
        found = jax.jit(jax.vmap(lambda a, x=x: jo.midpoints(x, a, 0)))(items)
        assert found.tolist() == [reference.midpoint(d, a, 0) for a in range(N)]


def test_bad_indices(rng):
    d = plane(rng, N)
    for index in -1, N, 2**32:
        with pytest.raises(ValueError, match=f"b holds index {index}"):
            jo.midpoints(d, 0, [1, index])
    with pytest.raises(TypeError, match="integer indices"):
        jo.midpoints(d, 0.5, 1)
    with pytest.raises(ValueError, match=r"broadcast.*\(2,\).*\(3,\)"):
        jo.midpoints(d, [0, 1], [0, 1, 2])
    assert jax.jit(jo.midpoints)(d, 0, jnp.array([-1, N])).tolist() == [-1, -1]


def test_a_bad_dataset_is_refused_or_marked(rng):
    d = plane(rng, N)
    gap, skewed = d.copy(), d.copy()
    gap[3, 4] = gap[4, 3] = np.nan
    skewed[0, 1] += 1
    with pytest.raises(ValueError, match=r"needs the full order.*\(3, 4\)"):
        jo.chain_bounds(gap)
    with pytest.raises(ValueError, match="asymmetric"):
        jo.chain_bounds(skewed)
    bounds = jax.vmap(jo.chain_bounds)(jnp.array([d, gap, skewed]))
    assert bounds.status.tolist() == [0, jo.Status.INCOMPLETE, jo.Status.ASYMMETRIC]
    assert_array_equal(bounds.upper[0], reference.definition_4(d)[3])
    assert np.isnan([bounds.lower[1:], bounds.upper[1:]]).all()


def test_the_bounds_need_no_sort():
    program = jax.jit(jo.chain_bounds).lower(jax.ShapeDtypeStruct((N, N), "f4")).as_text()
    assert "stablehlo.while" in program
    assert "stablehlo.sort" not in program


def test_the_advice_for_an_asymmetric_matrix_cannot_overflow():
    x = np.array([[0, 100, 250], [102, 0, 140], [250, 140, 0]], np.uint8)
    with pytest.raises(ValueError, match=r"as in x / 2 \+ x.T / 2"):
        jo.chain_bounds(x)
    assert jo.chain_bounds(x / 2 + x.T / 2).chain.tolist() == [0, 1, 2]
