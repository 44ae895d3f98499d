"""Making room for factors, and refusing those that the system would end the process for."""

import ctypes
import math
from contextlib import suppress
from pathlib import Path

import numpy as np

# Smaller factors are not worth reading the limits for.
_MIN_BYTES = 1 << 27
_MIN_BYTES_TO_TRIM = 1 << 23
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _room() -> float:
    """Return how many bytes the system could give, where it says."""
    room = swap = math.inf
    with suppress(OSError, KeyError, ValueError):
        sizes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        swap = 1024 * int(sizes["SwapFree:"])
        room = 1024 * int(sizes["MemAvailable:"]) + swap
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            room = min(room, int(Path(path).read_text()) + swap)
    return room


def check_room(function: str, entries: int, itemsize: int) -> None:
    size = entries * itemsize
    if size < _MIN_BYTES:
        return
    with suppress(MemoryError, ValueError):
        if size <= _room():
            np.empty(size, np.uint8)  # This meets any limit on the address space, and Windows' own.
            return
    raise MemoryError(
        f"{function}: the factors would have {entries:,} entries and take {size / 1e9:,.2f} GB, "
        "which is more memory than is free. An iterative method, such as cg or gmres, needs less"
    )


def release_scratch(factor_bytes: int) -> None:
    """Have glibc return what the analysis has freed, which is a sixth of the peak on a 2-D mesh."""
    if factor_bytes >= _MIN_BYTES_TO_TRIM:
        with suppress(AttributeError, OSError, TypeError):
            ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
