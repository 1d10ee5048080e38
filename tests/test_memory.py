"""The memory guard, on made-up system files."""

from types import SimpleNamespace

import jax
import pytest

from jax_ordinal._jax import memory

pytestmark = pytest.mark.quick

GB = 10**9
MACHINE = {"proc/meminfo": f"MemTotal: {64 * GB // 1024} kB\nMemAvailable: {40 * GB // 1024} kB\n"}
SYSTEMS = {
    "no control group": ({}, 64, 40),
    "a systemd slice above the process": (
        {
            "proc/self/cgroup": "0::/user.slice/run.scope\n",
            "sys/fs/cgroup/user.slice/run.scope/memory.max": "max\n",
            "sys/fs/cgroup/user.slice/memory.max": 8 * GB,
            "sys/fs/cgroup/user.slice/memory.current": 7 * GB,
            "sys/fs/cgroup/user.slice/memory.stat": f"active_file {GB}\ninactive_file {3 * GB}\n",
        },
        8,
        5,
    ),
    "a Slurm job under version 1": (
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 2**63 - 4096,
            "sys/fs/cgroup/memory/other/memory.limit_in_bytes": GB,
            "sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes": 4 * GB,
            "sys/fs/cgroup/memory/slurm/job_7/memory.usage_in_bytes": GB,
        },
        4,
        3,
    ),
    "a container that sees its group as the root": (
        {"proc/self/cgroup": "0::/docker/f00d\n", "sys/fs/cgroup/memory.max": 2 * GB},
        2,
        2,
    ),
}


def use_device(monkeypatch, statistics):
    device = SimpleNamespace(memory_stats=lambda: statistics)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    monkeypatch.setattr(memory, "capacity", memory.capacity.__wrapped__)


def check_limits(total, free):
    memory.require(0.99 * free * GB, "Work", "")
    with pytest.raises(memory.TooLargeError, match=f"{free}.0 GB free of {total}.0 GB"):
        memory.require(1.01 * free * GB, "Work", "")


@pytest.mark.parametrize(("files", "total", "free"), SYSTEMS.values(), ids=SYSTEMS)
def test_the_tightest_limit_counts_less_what_is_in_use(monkeypatch, tmp_path, files, total, free):
    for name, content in (MACHINE | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    use_device(monkeypatch, None)
    check_limits(total, free)


def test_an_accelerator_reports_for_itself(monkeypatch):
    use_device(monkeypatch, {"bytes_limit": 80 * GB, "bytes_in_use": 70 * GB})
    check_limits(80, 10)
