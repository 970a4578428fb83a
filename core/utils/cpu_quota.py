"""The CPU quota of a container or a systemd unit, which neither the core count nor the affinity mask reflects."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def read_cpu_quota(root: Path = Path("/")) -> int | None:
    """Read the smallest quota of this process's cgroup and its ancestors, under cgroup v1 or v2.

    Args:
        root: The directory that holds `proc` and `sys`.

    Returns:
        The quota in cores, rounded up, or None if there is none.
    """
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return None
    quotas = []
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        file_names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        cgroup = PurePosixPath(path.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            # A container mounts its own cgroup as the root, so `path` may not exist. No quota reads "max" or -1.
            with suppress(OSError, ValueError):
                fields = " ".join((mount / ancestor / name).read_text() for name in file_names).split()
                quota, period = map(int, fields)
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)
