"""With too little memory, each operation raises MemoryError and leaves its operands as they were.

The cap on the address space rises in steps until the call succeeds, so that it fails at many of its
allocations on the way. Linux only.
"""

import ctypes
import resource
import sys
import warnings
from pathlib import Path

from workloads import ALL, digest, operations

from sptensor._core.runtime import pages

M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, M_ARENA_MAX = -3, -1, -8


def under_cap(call, room):
    """Return whether the call succeeds with `room` more bytes than the process has now."""
    pages.release_cache()
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + room, limits[1]))
    try:
        call()
    except MemoryError:
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    return True


def main():
    warnings.simplefilter("ignore")
    # Otherwise malloc would serve the calls from what earlier ones had freed.
    for option, value in [(M_MMAP_THRESHOLD, 1 << 16), (M_TRIM_THRESHOLD, 0), (M_ARENA_MAX, 1)]:
        ctypes.CDLL(None).mallopt(option, value)
    names = operations.all_operands(200_000)
    refusals, refused = 0, set()
    for operation in ALL:
        call = operations.as_call(operation, names)
        call()
        used = [names[name] for name in compile(operation, "", "exec").co_names if name in names]
        before, room = digest(used), 1 << 17
        while not under_cap(call, room):
            refusals, room = refusals + 1, room * 5 // 4
            refused.add(operation)
        if digest(used) != before:
            sys.exit(f"{operation} changed an operand")
    print(f"{len(refused)} of {len(ALL)} operations were refused, {refusals} times in all")
    return not refused


if __name__ == "__main__":
    sys.exit(main())
