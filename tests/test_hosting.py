"""The ordinal stages inside other people's programs: meshes, checks, exports and gradients."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import line
from scipy.spatial.distance import squareform

import jax_ordinal as jo

pytestmark = pytest.mark.filterwarnings("ignore::jax_ordinal.UnreliableWarning")
N = 12
paper = partial(jo.recover, method="midpoints", project=False)
assert_close = partial(jax.tree.map, partial(assert_allclose, atol=1e-5))


def matrix(seed=0):
    return line(np.random.default_rng(seed).random(N)).astype("f4")


def results(x):
    estimate = paper(x)
    return {
        "recover": (estimate.distances, estimate.status, estimate.link(x)),
        "rescaled": estimate.rescaled([(0, 1, 2.0)]).distances,
        "rank": jo.rank(x),
        "chain_bounds": jo.chain_bounds(x),
        "midpoints": jo.midpoints(x, np.arange(N), 0),
        "comparisons": jo.from_comparisons(jo.comparison_mask(x)).ranks,
        "embed": (jo.embed(x), jo.strain(x)),
        "theory": (jo.theory.hausdorff_distance(x), jo.theory.gromov_hausdorff(x, 2 * x)),
    }


@cache
def expected():
    return jax.device_get(results(matrix()))


def on_two_devices(x):
    mesh = jax.make_mesh((2,), ("split",), devices=jax.devices("cpu")[:2])
    return mesh, jax.device_put(x, jax.NamedSharding(mesh, jax.P("split")))


@pytest.mark.parametrize("transform", [jax.jit, lambda f: f], ids=["jit", "eager"])
def test_every_function_takes_a_row_sharded_matrix(transform):
    mesh, x = on_two_devices(matrix())
    assert_close(jax.device_get(transform(results)(x)), expected())
    with jax.set_mesh(mesh):
        assert_close(np.asarray(transform(paper)(x).distances), expected()["recover"][0])


def test_a_mapped_batch_stays_sharded():
    mesh, xs = on_two_devices(np.stack([matrix(1), matrix()]))
    with jax.set_mesh(mesh):
        batch = jax.jit(jax.vmap(paper))(xs)
    assert [len(shard.data) for shard in batch.distances.addressable_shards] == [1, 1]
    assert_close(np.asarray(batch[1].distances), expected()["recover"][0])


def test_the_default_method_lowers_for_a_sharded_batch_under_the_callers_checks():
    mesh, xs = on_two_devices(np.stack([matrix(1), matrix()]))
    with jax.set_mesh(mesh), jax.numpy_rank_promotion("raise"):
        lowered = jax.jit(jax.vmap(jo.recover)).lower(xs)
    assert lowered.out_info.distances.sharding.spec[0] == "split"


def test_host_values_keep_their_precision_while_a_mesh_is_set():
    x = 1 + 1e-10 * matrix().astype(float)
    with jax.set_mesh(on_two_devices(x)[0]):
        linked, again = paper(x).link(x), paper(jo.rank(x)).link(x)
    assert_close([np.asarray(linked), np.asarray(again)], [np.asarray(paper(x).link(x))] * 2)


def test_valid_input_passes_the_callers_checks():
    gaps = np.where(matrix() > 0.6, np.nan, matrix())
    with jax.debug_nans(True), jax.numpy_rank_promotion("raise"):
        assert_close(jax.device_get(results(matrix())), expected())
        jax.eval_shape(results, matrix())
        assert jax.jit(jo.rank)(gaps).status == 0
        assert jo.recover(gaps, denoise=False).status == 0
        batch = jo.recover_batch([matrix(), "text"], method="midpoints", project=False)
        assert jo.spaces.tree(jax.random.key(0), 5).hausdorff().value > 0
    assert [int(estimate.status) for estimate in batch] == [0, jo.Status.MALFORMED]


def test_results_serialise():
    pytest.importorskip("flatbuffers")
    names = [("site", k) for k in range(N)]
    labelled = jo.rank(pd.DataFrame(matrix(), *[pd.Index(names, tupleize_cols=False)] * 2))

    @jax.jit
    def program(order, key):
        sample = jo.spaces.cube(key, 3)
        return paper(order), jo.chain_bounds(order), sample, sample.hausdorff()

    arguments = labelled, jax.random.PRNGKey(0)
    restored = jax.export.deserialize(jax.export.export(program)(*arguments).serialize())
    estimate, bounds, sample, _ = restored.call(*arguments)
    assert (estimate.labels, sample.space.dim) == (tuple(names), 2)
    assert_close(estimate.distances, expected()["recover"][0])
    assert_close(bounds, expected()["chain_bounds"])


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (lambda x: x**2, {}),
        (lambda x: squareform(x), {}),
        (lambda x: np.exp(-x), {"similarity": True}),
        (lambda x: np.triu(x) + 3 * np.tril(x), {"symmetrize": "mean"}),
        (lambda x: np.triu(x) + 3 * np.tril(x), {"symmetrize": "max"}),
    ],
)
def test_rescaling_the_input_does_not_move_its_link(form, options):
    x = form(matrix())
    estimate = paper(x, **options)
    knots = np.unique(estimate.link_values)
    values = (knots[:-1] + knots[1:]) / 2  # the staircase rises only between its knots

    def linked(fitted_scale, scale):
        return jnp.sum(paper(fitted_scale * x, **options).link(scale * values))

    of_fit, of_values = jax.grad(linked, (0, 1))(1.0, 1.0)
    assert abs(of_values) > 1
    assert_allclose(of_fit, -of_values, rtol=1e-3)
