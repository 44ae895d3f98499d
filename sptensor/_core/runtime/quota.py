"""Limits on the number of threads that a process is started with."""

import math
import os
from collections.abc import Iterator


def omp_num_threads() -> int | None:
    """Return the first count in OMP_NUM_THREADS. As in OpenMP, a faulty one is ignored."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) or None if first.isdecimal() else None


def cgroup_cores(listing: str = "/proc/self/cgroup", mounts: str = "/sys/fs/cgroup") -> int | None:
    """Return the tightest CPU quota of this process's cgroups and their ancestors, rounded up."""
    return min(_quotas(listing, mounts), default=None)


def _quotas(listing: str, mounts: str) -> Iterator[int]:
    for line in _read(listing).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        # Version 2 has one hierarchy, which names no controller.
        if not controllers:
            mount, files = mounts, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount = f"{mounts}/{controllers if os.path.isdir(f'{mounts}/{controllers}') else 'cpu'}"
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container's mount may begin at its own group, and so lack the first folders of the name.
        names = group.split("/")[1:]
        tails = (names[start:] for start in range(len(names)))
        names = next((tail for tail in tails if os.path.isdir("/".join([mount, *tail]))), names)
        for depth in range(len(names) + 1):
            folder = "/".join([mount, *names[:depth]])
            words = " ".join(_read(f"{folder}/{name}") for name in files).split()
            if len(words) == 2 and words[0].isdecimal():  # No quota is "max" or -1.
                yield math.ceil(int(words[0]) / int(words[1]))


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
