import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reference import dense_ranks, line, padded, plane, symmetric
from scipy.sparse import coo_array, coo_matrix, csr_array
from scipy.spatial.distance import squareform

import jax_ordinal as jo
from jax_ordinal._observations.input import MAX_ITEMS
from jax_ordinal._observations.order import _pair_in_slot
from jax_ordinal._observations.sorting import _sort_on_host

pytestmark = pytest.mark.quick

N = 12
NAMES = [f"item {k}" for k in range(N)]


@pytest.fixture
def d(rng):
    return plane(rng, N)


@pytest.fixture
def hops(rng):
    return symmetric(rng.integers(0, 6, (N, N)))


def ranks(x, **options):
    return np.asarray(jo.rank(x, **options).ranks)


@pytest.mark.parametrize("form", [np.asfortranarray, np.ndarray.tolist, squareform, jnp.asarray])
def test_every_form_gives_the_dense_ranks(d, hops, form):
    for x in d, hops.astype(float):
        assert_array_equal(ranks(form(x)), dense_ranks(x))


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_smallest_sizes(rng, n):
    d = plane(rng, n)
    assert_array_equal(ranks(d), dense_ranks(d))
    assert_array_equal(ranks(squareform(d)), dense_ranks(d))


@pytest.mark.parametrize("dtype", ["?", "u1", "u4", "u8", "i4", "i8", "f2", ">f8", "g", "O"])
def test_every_real_type(hops, dtype):
    x = hops.astype(dtype)
    assert_array_equal(ranks(x), dense_ranks(x.astype(float)))


@pytest.mark.parametrize("similarity", [False, True])
@pytest.mark.parametrize("dtype", ["u4", "i4", "f4"])
def test_an_order_lists_its_pairs_and_values_by_rank(hops, dtype, similarity):
    x = (5 - hops if similarity else hops).astype(dtype)
    order = jax.device_get(jo.rank(x, similarity=similarity))
    assert order.top == 5
    assert order.starts[order.top + 1] == 1 + N * (N - 1) // 2
    for level in range(order.top + 1):
        listed = slice(order.starts[level], order.starts[level + 1])
        assert_array_equal(hops.ravel()[order.pairs[listed]], level)
        assert_array_equal(x.ravel()[order.pairs[listed]], order.values[listed])


TRANSFORMS = {
    "last bits of float64": lambda r: 1 + r * np.finfo(float).eps,
    "below float32": lambda r: r * 1e-200,
    "above float32": lambda r: r * 1e200,
    "subnormal": lambda r: r * 5e-324,
    "negative": lambda r: r - 1e3,
    "across zero": lambda r: (r - 30.0) ** 3,
    "infinite ends": lambda r: np.select([r == 0, r == r.max()], [-np.inf, np.inf], r),
    "last bits of int64": lambda r: r + 2**62,
    "negative int64": lambda r: r - 2**62,
    "past int64": lambda r: r.astype(np.uint64) + np.uint64(2**63 - 30),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_host_values_keep_their_precision(d, transform):
    expected = dense_ranks(d)
    assert_array_equal(ranks(transform(expected)), expected)


def test_host_values_keep_their_precision_inside_jit(d):
    expected = dense_ranks(d)
    x = 1 + expected * 1e-12
    assert_array_equal(jax.jit(lambda: jo.rank(x).ranks)(), expected)
    sized = jax.jit(jax.vmap(lambda size: jo.rank(x, size=size).ranks))(jnp.array([N, 7]))
    assert_array_equal(sized[0], expected)
    assert_array_equal(sized[1, :7, :7], dense_ranks(d[:7, :7]))


def test_the_host_and_the_device_sort_alike(hops):
    x = np.where(hops == 3, np.nan, hops).astype(np.float32)
    jax.tree.map(assert_array_equal, jo.rank(x), jax.jit(jo.rank)(x))


def test_signed_zeros_tie(d):
    d[0, 1], d[1, 0], d[2, 3], d[3, 2] = -0.0, 0.0, -0.0, -0.0
    assert_array_equal(ranks(d), dense_ranks(d))


def test_similarity_reverses_the_order(d):
    d[0, 1] = d[1, 0] = 0
    assert_array_equal(ranks(np.exp(-d), similarity=True), dense_ranks(d))
    assert_array_equal(ranks(-d, similarity=True), dense_ranks(d))


@pytest.mark.parametrize("diagonal", [np.nan, np.inf, 0.5, np.arange(N)], ids=str)
def test_another_diagonal_is_ignored(d, diagonal):
    expected = dense_ranks(d)
    np.fill_diagonal(d, diagonal)
    assert_array_equal(ranks(d), expected)


def test_zero_is_a_value(d):
    expected = dense_ranks(d)
    similar = symmetric(d.max() - d)
    assert_array_equal(ranks(similar, similarity=True), expected)
    assert_array_equal(ranks(symmetric(d - d[0, 1])), expected)


def test_missing_pairs_are_marked_and_one_direction_is_mirrored(d):
    expected = dense_ranks(d)
    assert_array_equal(ranks(np.where(np.tri(N, k=-1), d, np.nan)), expected)
    gaps = expected > 50
    assert_array_equal(ranks(np.where(gaps, np.nan, d)), np.where(gaps, -1, expected))
    assert_array_equal(ranks(np.ma.array(d, mask=gaps)), np.where(gaps, -1, expected))
    table = pd.DataFrame(expected).astype("Int64").mask(gaps)
    assert_array_equal(ranks(table), np.where(gaps, -1, expected))


@pytest.mark.parametrize("fill", [np.nan, 0.0, -7.0, np.inf])
def test_padding_has_no_effect(hops, fill):
    for size in 1, 2, 7:
        small = hops[:size, :size].astype(float)
        x = padded(small, N, fill)
        x[-1, 0] = 99
        expected = padded(dense_ranks(small), N, -1)
        np.fill_diagonal(expected, 0)
        assert_array_equal(ranks(x, size=size), expected)


def test_round_off_asymmetry_is_accepted(d, rng):
    noise = rng.uniform(-1, 1, d.shape)
    assert_array_equal(ranks(d * (1 + 1e-15 * noise)), dense_ranks(d))
    assert_array_equal(ranks((d * (1 + 1e-6 * noise)).astype("f4")), dense_ranks(d))


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_real_asymmetry_names_the_worst_pair_and_the_choices(d, scale, offset):
    d[1, 2] += 0.01
    d[7, 4] += 0.05
    table = pd.DataFrame((d + offset) * scale, NAMES, NAMES)
    with pytest.raises(ValueError, match=r"\"mean\", \"min\" or \"max\".*'item 4', 'item 7'"):
        jo.rank(table)


def test_asymmetry_in_integers_and_against_infinity(hops, d):
    hops += 2**60
    hops[3, 5] += 1
    d[3, 5] = np.inf
    for x in hops, d:
        with pytest.raises(ValueError, match=r"worst pair is \(3, 5\)"):
            jo.rank(x)


@pytest.mark.parametrize("similarity", [False, True])
@pytest.mark.parametrize("how", ["mean", "min", "max"])
def test_symmetrize_merges_the_values(rng, how, similarity):
    x = rng.random((N, N))
    x[0, 1] = np.nan
    merged = getattr(np, f"nan{how}")([x, x.T], axis=0)
    expected = dense_ranks(symmetric(2 - merged if similarity else merged))
    assert_array_equal(ranks(x, symmetrize=how, similarity=similarity), expected)


def test_the_mean_of_host_integers_is_exact(hops):
    x = (hops + 2**30).astype(np.int32)
    assert_array_equal(ranks(x, symmetrize="mean"), dense_ranks(hops))


def test_traced_bad_values_set_the_status(d):
    skewed = d.copy()
    skewed[0, 1] += 1
    orders = jax.vmap(lambda x, size: jo.rank(x, size=size))(
        jnp.array([d, skewed, d, d]), jnp.array([N, N, 0, N + 1])
    )
    assert orders.status.tolist() == [0, jo.Status.ASYMMETRIC, *[jo.Status.BAD_SIZE] * 2]
    assert_array_equal(orders.ranks[0], dense_ranks(d))


def test_a_table_is_aligned_by_label(d, rng):
    for rows, columns in (NAMES, NAMES), (range(N), map(str, range(N))):
        table = pd.DataFrame(d, rows, list(columns)).iloc[:, rng.permutation(N)]
        order = jo.rank(table)
        assert order.labels == tuple(rows)
        assert_array_equal(order.ranks, dense_ranks(d))
    assert jo.rank(pd.DataFrame(d, columns=NAMES)).labels == tuple(NAMES)


@pytest.mark.parametrize("kind", [coo_matrix, csr_array])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_a_sparse_matrix_has_missing_pairs_and_stored_zeros(hops, rng, kind, dtype):
    stored = np.triu(rng.random((N, N)) < 0.6, 1)
    sparse = kind(coo_array((hops[stored].astype(dtype), np.nonzero(stored)), (N, N)))
    observed = stored | stored.T | np.eye(N, dtype=bool)
    assert (hops[stored] == 0).any()
    assert_array_equal(ranks(sparse), np.where(observed, dense_ranks(hops * observed), -1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("similarity", [False, True])
def test_identical_rows_are_duplicates_when_round_off_varies_the_diagonal(rng, dtype, similarity):
    vectors = rng.normal(size=(N, 5)).astype(dtype)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines, items = vectors @ vectors.T, rng.integers(0, N, N)
    x = (cosines if similarity else 1 - cosines)[np.ix_(items, items)]
    assert len(np.unique(x.diagonal())) > 1
    expected = dense_ranks(np.where(items[:, None] == items, 0, 2 - x if similarity else x))
    order = jo.rank(x, similarity=similarity)
    assert_array_equal(order.ranks, expected)
    assert abs(order.values[0] - similarity) < 1e-6


def test_twins_in_a_similarity_with_a_zero_diagonal_stay_apart():
    side = np.arange(N) % 2
    adjacent = (side[:, None] != side).astype(float)
    assert_array_equal(ranks(adjacent, similarity=True), (2 - adjacent) * (1 - np.eye(N)))


@pytest.mark.parametrize("spread", [1e-13, 1.0, 1e300])
def test_the_hosts_sort_is_exact_and_stable_for_wide_keys(rng, spread):
    values = rng.choice([-spread, 1.0, spread], (3, 500)) + rng.integers(0, 99, (3, 500)) * 2.0**-52
    keys = values.view(np.int64)
    keys[:, ::7], keys[:, ::11] = np.iinfo(np.int64).min, np.iinfo(np.int64).max
    ordered, places = _sort_on_host(keys)
    assert_array_equal(places, np.argsort(keys, kind="stable"))
    assert_array_equal(ordered, np.sort(keys))


def test_slots_number_the_pairs_up_to_the_largest_order():
    rows = np.arange(1, MAX_ITEMS)
    for columns in 0 * rows, rows - 1:
        found = jax.jit(_pair_in_slot)(1 + rows * (rows - 1) // 2 + columns)
        assert_array_equal(found, (rows, columns))


def test_a_gpu_gets_unsigned_keys_for_its_radix_sort():
    traced = jax.jit(jo.rank).trace(jax.ShapeDtypeStruct((N, N), "f4"))
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "xui32>" in program.split("stablehlo.sort")[1].split("}) :")[1].split(",")[0]


def test_an_order_passes_through(d):
    order = jo.rank(d)
    assert jo.rank(order) is order
    with pytest.raises(ValueError, match="already an Order"):
        jo.rank(order, similarity=True)


THREE = line(range(3))
BAD_INPUT = [
    (np.zeros((3, 4)), {}, ValueError, r"square.*\(3, 4\)"),
    (np.zeros((2, 3, 3)), {}, ValueError, r"square.*\(2, 3, 3\)"),
    (1.0, {}, ValueError, "square"),
    (np.zeros((0, 0)), {}, ValueError, "empty"),
    (np.ones(4), {}, ValueError, "3 or 6, but x has length 4"),
    ([[0, 1], [1]], {}, ValueError, "inhomogeneous"),
    (THREE * 1j, {}, TypeError, "real numbers"),
    (np.ma.array(THREE * 1j), {}, TypeError, "real numbers"),
    (THREE.astype(str), {}, TypeError, "real numbers"),
    (pd.DataFrame([[0, "far"], ["far", 0]]), {}, TypeError, "real numbers.*far"),
    (csr_array(THREE * 1j), {}, TypeError, "real numbers"),
    (csr_array((10**6, 10**6)), {}, jo.TooLargeError, "1,000,000 items"),
    (pd.DataFrame(THREE, [*"abc"], [*"abd"]), {}, ValueError, "items have 'c'.*columns have 'd'"),
    (pd.DataFrame(THREE, [*"aab"], [*"aba"]), {}, ValueError, "Labels repeat"),
    (THREE, {"symmetrize": "sum"}, ValueError, "symmetrize must be"),
    (THREE, {"similarity": "yes"}, ValueError, "similarity must be"),
    (THREE, {"size": 4}, ValueError, "between 1 and the 3"),
    (THREE, {"size": 0}, ValueError, "between 1 and the 3"),
    (THREE, {"size": 2.0}, TypeError, "one integer"),
    (THREE, {"size": True}, TypeError, "one integer"),
    (THREE, {"size": np.array([1, 2])}, TypeError, "one integer"),
    (np.broadcast_to(1.0, (10**6, 10**6)), {}, jo.TooLargeError, r"1,000,000 items.* GB"),
]


@pytest.mark.parametrize(
    ("x", "options", "error", "cause"), BAD_INPUT, ids=[case[-1] for case in BAD_INPUT]
)
def test_bad_input_names_its_cause(x, options, error, cause):
    with pytest.raises(error, match=cause):
        jo.rank(x, **options)
