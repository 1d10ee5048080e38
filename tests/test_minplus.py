import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import jax_ordinal as jo

N = 12


def sparse_weights(rng, shape, density):
    """Small integers, whose sums are exact, with zeros and missing edges."""
    return np.where(rng.random(shape) < density, rng.integers(0, 50, shape), np.inf).astype("f4")


@pytest.mark.parametrize("shape", [(1, 1, 1), (N, N, N), (7, 33, 261), (3, 0, 2), (0, 3, 2)])
def test_min_plus_is_the_definition(rng, shape):
    for density in 1, 0.2, 0:
        a, b = sparse_weights(rng, shape[:2], density), sparse_weights(rng, shape[1:], density)
        assert_array_equal(jo.min_plus(a - 20, b), reference.min_plus(a - 20, b))


@pytest.mark.parametrize("n", [1, N, 131, 270])
def test_shortest_paths_of_directed_graphs(rng, n):
    for density in 1, 2 / n, 0:
        weights = sparse_weights(rng, (n, n), density)
        assert_array_equal(jo.shortest_paths(weights), reference.floyd_warshall(weights))


def test_one_path_through_every_node(rng):
    order = rng.permutation(131)
    weights = np.full((131, 131), np.inf, "f4")
    weights[order[:-1], order[1:]] = 1
    assert_array_equal(jo.shortest_paths(weights), reference.floyd_warshall(weights))


def test_negative_edges_are_fine_and_negative_cycles_are_not(rng):
    height = rng.integers(0, 100, 131)
    weights = (sparse_weights(rng, (131, 131), 0.1) + height[:, None] - height).astype("f4")
    assert_array_equal(jo.shortest_paths(weights), reference.floyd_warshall(weights))
    weights[5, 130], weights[130, 5] = -200, 199
    for cyclic in weights, np.full_like(weights, -1):
        with pytest.raises(ValueError, match="cycle of negative length"):
            jo.shortest_paths(cyclic)


def test_the_diagonal_is_ignored(rng):
    weights = sparse_weights(rng, (N, N), 0.5)
    np.fill_diagonal(weights, [np.nan, -1, np.inf])
    assert_array_equal(jo.shortest_paths(weights), reference.floyd_warshall(weights))


def test_wide_host_integers_do_not_wrap_round(rng):
    weights = rng.integers(1, 50, (N, N)) * 2**33
    assert_array_equal(jo.shortest_paths(weights), reference.floyd_warshall(weights))
    assert_array_equal(jo.min_plus(weights, weights), reference.min_plus(1.0 * weights, weights))


def test_weights_past_float32_do_not_become_missing_edges(rng):
    weights = rng.random((N, N)) * 1e60
    with pytest.raises(ValueError, match="too large for float32"):
        jo.shortest_paths(weights)
    with jax.enable_x64(True):
        assert_allclose(jo.shortest_paths(weights), reference.floyd_warshall(weights), rtol=1e-14)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_bad_weights_are_refused_or_marked(rng, value):
    good = sparse_weights(rng, (N, N), 0.5)
    bad = good.copy()
    bad[2, 3] = value
    with pytest.raises(ValueError, match=rf"b\[2, 3\] is {value}"):
        jo.min_plus(good, bad)
    with pytest.raises(ValueError, match=rf"weights\[2, 3\] is {value}"):
        jo.shortest_paths(bad)
    both = jax.vmap(lambda x: jnp.stack([jo.min_plus(x, x), jo.shortest_paths(x)]))
    results = both(jnp.array([good, bad]))
    assert_array_equal(results[0], [reference.min_plus(good, good), reference.floyd_warshall(good)])
    assert np.isnan(results[1]).all()


def test_bad_shapes():
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\)"):
        jo.min_plus(np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(ValueError, match="square"):
        jo.shortest_paths(np.ones((2, 3)))
    with pytest.raises(jo.TooLargeError, match="GB"):
        jo.min_plus(np.ones((10**6, 1)), np.ones((1, 10**6)))
    with pytest.raises(jo.TooLargeError, match="GB"):
        jo.min_plus(*(np.broadcast_to(1.0, s) for s in [(1000, 10**9), (10**9, 1000)]))
    with pytest.raises(jo.TooLargeError, match="GB"):
        jo.shortest_paths(np.broadcast_to(1.0, (10**6, 10**6)))
