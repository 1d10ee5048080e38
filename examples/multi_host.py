"""Share one batch between several processes.

On a cluster, run this once on each host, with that host's index:

    python examples/multi_host.py --coordinator HOST0:PORT --processes 2 --index 0

With no arguments, it starts two processes on this machine.
"""

import argparse
import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

import jax_ordinal as jo

DATASETS_A_DEVICE = 8
ITEMS = 40


def work(coordinator: str, processes: int, index: int, quick: bool) -> None:
    jax.distributed.initialize(
        coordinator,
        processes,
        index,
        coordinator_bind_address=coordinator,  # the default listens on every interface
        cluster_detection_method="deactivate",
    )
    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (jax.sharding.AxisType.Auto,))

    # Each process makes, or loads, only its own datasets.
    keys = jax.random.split(jax.random.key(index), DATASETS_A_DEVICE * jax.local_device_count())
    own = np.asarray(jax.vmap(lambda key: jo.spaces.sphere(key, ITEMS).distances)(keys))
    truth = jax.make_array_from_process_local_data(jax.NamedSharding(mesh, jax.P("batch")), own)

    options = {"method": "midpoints", "project": False} if quick else {}
    estimates = jo.recover_batch(jnp.exp(truth), mesh=mesh, **options)

    rms = jnp.sqrt(jnp.mean((estimates.distances - truth / jnp.pi) ** 2))
    if index == 0:
        print(f"{len(truth)} datasets on {jax.process_count()} processes: rms error {rms:.4f}")
    jax.distributed.shutdown()


def work_locally(processes: int, quick: bool) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, __file__, "--coordinator", coordinator] + ["--quick"] * quick
    workers = [
        subprocess.Popen([*command, "--processes", str(processes), "--index", str(index)])
        for index in range(processes)
    ]
    return max(abs(worker.wait()) for worker in workers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--coordinator", help="address and port of the process with index 0")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--index", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="a coarse method that compiles faster")
    arguments = parser.parse_args()
    if arguments.coordinator is None:
        sys.exit(work_locally(arguments.processes, arguments.quick))
    work(arguments.coordinator, arguments.processes, arguments.index, arguments.quick)
