import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import dense_ranks, plane, symmetric

import jax_ordinal as jo

pytestmark = pytest.mark.quick
N = 12


def mask_of(d):
    return d[:, :, None, None] <= d


def test_the_mask_is_the_papers_function_and_gives_the_order_back(rng):
    close = 1 + 1e-12 * plane(rng, N)
    for d in close, symmetric(rng.integers(0, 4, (N, N))), np.zeros((N, N)), np.zeros((1, 1)):
        assert_array_equal(jo.comparison_mask(d), mask_of(d))
        assert_array_equal(jo.comparison_mask(jo.rank(d)), mask_of(d))
        assert_array_equal(jo.from_comparisons(mask_of(d)).ranks, dense_ranks(d))


def flawed_masks(d):
    rank = dense_ranks(d)
    near, far = np.nonzero(rank == 1), np.nonzero(rank == rank.max())
    incomparable, cyclic = mask_of(d), mask_of(d)
    for w, x in zip(*near, strict=True):
        incomparable[w, x, *far] = cyclic[w, x, *far] = False
        cyclic[*far, w, x] = True
    directed = mask_of(d + np.tri(N, k=-1))
    return {"not total": incomparable, "not transitive": cyclic, "not symmetric": directed}


def test_a_mask_that_is_no_total_preorder_is_refused(rng):
    d = plane(rng, N)
    masks = flawed_masks(d)
    for flaw, mask in masks.items():
        with pytest.raises(ValueError, match=flaw):
            jo.from_comparisons(mask)
    orders = jax.vmap(jo.from_comparisons)(jnp.array([mask_of(d), *masks.values()]))
    assert orders.status.tolist() == [0] + [jo.Status.NOT_AN_ORDER] * len(masks)


def test_any_one_wrong_answer_is_noticed(rng):
    for entry in rng.integers(0, N, (30, 4)):
        mask = mask_of(plane(rng, N))
        mask[*entry] ^= True
        with pytest.raises(ValueError, match="not a total preorder"):
            jo.from_comparisons(mask)


def test_a_missing_pair_has_no_mask(rng):
    d = plane(rng, N)
    d[2, 5] = d[5, 2] = np.nan
    with pytest.raises(ValueError, match=r"missing pair is \(2, 5\)"):
        jo.comparison_mask(d)
    with pytest.raises(ValueError, match=r"missing pair is \(2, 5\)"):
        jax.jit(lambda: jo.comparison_mask(d))()
    assert not jax.jit(jo.comparison_mask)(d).any()


def test_bad_masks_name_their_cause():
    with pytest.raises(ValueError, match=r"shape \(n, n, n, n\)"):
        jo.from_comparisons(np.ones((2, 2, 2, 3), bool))
    with pytest.raises(TypeError, match="boolean"):
        jo.from_comparisons(np.full((2, 2, 2, 2), 0.5))
    with pytest.raises(jo.TooLargeError, match=r"5,000 items.* GB.*from_oracle"):
        jo.comparison_mask(np.broadcast_to(1.0, (5000, 5000)))
    with pytest.raises(jo.TooLargeError, match="5,000 items"):
        jo.from_comparisons(np.broadcast_to(True, (5000,) * 4))
