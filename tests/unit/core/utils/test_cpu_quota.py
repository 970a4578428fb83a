import os

import pytest

from spooflens.core.utils import parallel
from spooflens.core.utils.cpu_quota import read_cpu_quota


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "800000 100000\n"}, 3),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ("4:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_quota_is_read_from_either_cgroup_version(create_files, membership, files, expected):
    texts = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    assert read_cpu_quota(create_files(texts=texts)) == expected


def test_system_without_cgroups_has_no_quota(tmp_path):
    assert read_cpu_quota(tmp_path) is None


@pytest.mark.parametrize(("quota", "core_count", "exported"), [(2, 2, "2"), (None, 32, None)])
def test_quota_caps_the_worker_count(monkeypatch, quota, core_count, exported):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(parallel.psutil, "cpu_count", lambda logical: 32)
    monkeypatch.setattr(parallel, "read_cpu_quota", lambda: quota)
    assert parallel.count_usable_cores() == core_count
    parallel.export_cpu_quota()
    assert os.environ.get("OMP_NUM_THREADS") == exported
