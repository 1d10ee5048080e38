"""The platforms' forms of the vector operations, against NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jax_ordinal._jax.vectors import running_max, running_sum, totals

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("forms", ["rng", "accelerator_forms"], ids=["own", "accelerator"])
def test_either_form_is_right(request, forms, rng):
    request.getfixturevalue(forms)
    index, values = rng.integers(0, 7, 500, "i4"), rng.normal(size=500).astype("f4")
    assert_array_equal(running_max(values), np.maximum.accumulate(values))
    assert_array_equal(running_sum(index), np.cumsum(index))
    assert_allclose(totals(index, values, 9), np.bincount(index, values, 9), atol=2e-5)
    gradient = jax.grad(lambda x: totals(index, x, 9) @ np.arange(9, dtype="f4"))(values)
    assert_array_equal(gradient, index)


def test_the_form_follows_the_target_and_not_the_host():
    traced = jax.jit(running_sum).trace(np.ones(100, "f4"))
    assert "while" in traced.lower(lowering_platforms=("cpu",)).as_text()
    assert "while" not in traced.lower(lowering_platforms=("cuda",)).as_text()
