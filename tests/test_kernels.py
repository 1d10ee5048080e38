"""Each platform's form of the min-plus kernels, against the definitions."""

import jax
import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal

from jax_ordinal._metric import forms, kernels


@pytest.fixture(params=["own", "accelerator, small", "accelerator, large"])
def form(request, monkeypatch):
    if request.param != "own":
        request.getfixturevalue("accelerator_forms")
    if request.param.endswith("large"):
        monkeypatch.setattr(forms, "_LARGE", 1)
        monkeypatch.setattr(forms, "_DEPTHS", [(np.inf, 32)])


def test_every_form_is_right(form, rng):
    n = 141
    directed = np.where(rng.random((n, n)) < 0.03, rng.integers(0, 50, (n, n)), np.inf).astype("f4")
    np.fill_diagonal(directed, 0)
    both_ways = np.minimum(directed, directed.T)
    for weights, symmetric in (directed, False), (both_ways, True):
        paths = kernels.closure(weights, symmetric=symmetric)
        assert_array_equal(paths, reference.floyd_warshall(weights))
    square = kernels.product(directed, directed.T, symmetric=True)
    assert_array_equal(square, reference.min_plus(directed, directed.T))

    a, b = rng.integers(-9, 9, (2, 37, 43)).astype("f4"), rng.integers(0, 9, (43, 270)).astype("f4")
    sums = a[..., None] + b
    assert_array_equal(jax.vmap(kernels.product, (0, None))(a, b), sums.min(2))
    assert_array_equal(kernels.witnesses(a[0], b, sums[0].min(1)), sums[0].argmin(1))
