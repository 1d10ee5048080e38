"""`recover_batch` on the simulated devices of conftest.py, and on two processes."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from test_batch import assert_same, asymmetric, member, spheres

import jax_ordinal as jo

pytestmark = [
    pytest.mark.filterwarnings("ignore::jax_ordinal.UnreliableWarning"),
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs the simulated CPU devices"),
]
# The sharding is the same for every method, and this one compiles fastest.
QUICK = {"method": "midpoints", "project": False}
AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit


def mesh_with(*types):
    shape = (4,) if len(types) == 1 else (2, 2)
    return jax.make_mesh(shape, ("outer", "inner")[: len(types)], types)


@pytest.mark.parametrize("types", [(EXPLICIT,), (AUTO,), (AUTO, EXPLICIT)], ids=str)
@pytest.mark.parametrize("count", [1, 5, 8])
def test_a_mesh_changes_no_result(types, count):
    xs = 1 + 1e-9 * spheres(count)  # float32 would tie every pair
    xs[-1] = asymmetric(xs[-1])
    batch = jo.recover_batch(xs, mesh=mesh_with(*types), **QUICK)
    assert_same(batch, jo.recover_batch(xs, **QUICK))
    shares = [len(shard.data) for shard in batch.distances.addressable_shards]
    assert shares == [2 if count == 8 else count] * 4
    assert np.isnan(batch.distances[-1]).all()
    assert "asymmetric" in batch.message[-1]


def test_a_list_and_an_empty_batch_run_on_a_mesh():
    xs, mesh = list(spheres(5)), mesh_with(EXPLICIT)
    xs[2] = "text"
    assert_same(jo.recover_batch(xs, mesh=mesh, **QUICK), jo.recover_batch(xs, **QUICK))
    assert jo.recover_batch(spheres(1)[:0], mesh=mesh, **QUICK).distances.shape == (0, 40, 40)


@pytest.mark.parametrize(("types", "count"), [((EXPLICIT,), 8), ((AUTO, EXPLICIT), 5)], ids=str)
def test_a_mesh_works_under_jit(types, count):
    xs, mesh = spheres(count).astype(np.float32), mesh_with(*types)
    with jax.set_mesh(mesh):
        batch = jax.jit(lambda xs: jo.recover_batch(xs, mesh=mesh, **QUICK))(xs)
    assert_same(batch, jo.recover_batch(xs, **QUICK))


def test_a_sharded_batch_stays_on_its_devices():
    xs = spheres(8).astype(np.float32)
    sharded = jax.device_put(xs, jax.NamedSharding(mesh_with(EXPLICIT), jax.P("outer")))
    batch = jo.recover_batch(sharded, **QUICK)
    assert [len(shard.data) for shard in batch.distances.addressable_shards] == [2] * 4
    assert_same(member(batch, 3), jo.recover(xs[3], **QUICK))


def test_results_use_the_mesh_that_the_caller_has_set():
    xs, mesh = spheres(8), mesh_with(EXPLICIT)
    with jax.set_mesh(mesh):
        batch = jo.recover_batch(xs, mesh=mesh, **QUICK)
        doubled = batch.distances * 2
    assert doubled.sharding.mesh == mesh
    np.testing.assert_array_equal(doubled, 2 * jo.recover_batch(xs, **QUICK).distances)


WORKER = """
import sys
import jax, numpy as np
from jax.experimental.multihost_utils import process_allgather
import jax_ordinal as jo

address, index, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.distributed.initialize(
    address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
mesh, xs = jax.make_mesh((2,), ("batch",)), np.load(f"{folder}/xs.npy")
results = {}
for name, batch in ("odd", xs[:5]), ("even", xs):
    estimate = jo.recover_batch(batch, mesh=mesh, method="midpoints", project=False)
    results[name] = process_allgather(estimate.distances, tiled=True)
    results[f"{name} message"] = estimate.message[1]
np.savez(f"{folder}/{index}.npz", **results)
"""


def test_two_processes_share_a_batch(tmp_path, monkeypatch):
    xs = spheres(6)
    xs[1] = asymmetric(xs[1])
    np.save(tmp_path / "xs.npy", xs)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, address, str(index), tmp_path])
        for index in range(2)
    ]
    try:
        assert [worker.wait(timeout=240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    expected = np.asarray(jo.recover_batch(xs, **QUICK).distances)
    for index in range(2):
        with np.load(tmp_path / f"{index}.npz") as results:
            for name, count in ("odd", 5), ("even", 6):
                np.testing.assert_array_equal(results[name], expected[:count])
                assert "asymmetric" in str(results[f"{name} message"])


def test_the_multi_host_example_runs(monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    example = Path(__file__).parents[1] / "examples" / "multi_host.py"
    command = [sys.executable, example, "--quick"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert float(re.search(r"16 datasets on 2 processes: rms error (.*)", printed)[1]) < 0.3
