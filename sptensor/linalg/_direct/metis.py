"""Nested dissection by METIS, kept from disturbing the rest of the program.

Karypis and Kumar, "A fast and high quality multilevel scheme for partitioning irregular graphs",
SIAM J. Sci. Comput. 20, 1998.
"""

import ctypes
import importlib
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any

import numpy as np

from sptensor._core.direct.minimum_degree import CompressedGraph
from sptensor._core.runtime.system import register_at_fork
from sptensor._tuning import ordering as tuning
from sptensor._typing import Array

# One pass of refinement saves a quarter of the time of ten, for about 7% more operations.
_OPTIONS = {"seed": 0, "compress": 0, "niter": 1}

# It prints "+" once it has shown that it can work. Ctrl-C is for its parent to handle.
_CHILD = f"""
import array, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
code, nodes, sys.path[:] = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
import pymetis
print(end="+", flush=True)
given = memoryview(sys.stdin.buffer.read()).cast(code)
graph = pymetis.CSRAdjacency(given[nodes : 2 * nodes + 1], given[2 * nodes + 1 :])
options = pymetis.Options(**{_OPTIONS})
order, _ = pymetis.nested_dissection(graph, vweights=given[:nodes], options=options)
sys.stdout.buffer.write(array.array("i", order))
"""

_lock = threading.RLock()
register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
# Of the size of the C library's own, so that it gives the same numbers as in a new process.
_random_state = (ctypes.c_int32 * 32)()


def has_metis() -> bool:
    """Return whether pymetis is installed, and is recent enough."""
    try:
        return hasattr(importlib.import_module("pymetis"), "zero_copy_dtype")
    except ImportError:
        return False


def metis_seconds(graph: CompressedGraph) -> float:
    """Predict how long METIS will take."""
    return graph.nodes * tuning.METIS_SECONDS_PER_NODE + graph.edges * tuning.METIS_SECONDS_PER_EDGE


def nested_dissection(function: str, graph: CompressedGraph) -> Array:
    """Return the rows in METIS's order."""
    if not has_metis():
        raise ImportError(f"{function}: ordering='metis' needs pymetis 2025.2.2 or later")
    pymetis = importlib.import_module("pymetis")
    dtype = pymetis.zero_copy_dtype()
    # METIS cannot take an empty graph, nor one that its integers cannot count.
    if not 0 < 2 * graph.edges <= np.iinfo(dtype).max:
        return graph.minimum_degree()
    indices, indptr, weights = graph.arrays()
    given = np.concatenate([weights, indptr, indices], dtype=dtype)
    order = None
    if metis_seconds(graph) > tuning.MAX_METIS_SECONDS_IN_PROCESS:
        order = _in_child(function, given, graph.nodes)
    if order is None:
        weights, indptr, indices = np.split(given, [graph.nodes, 2 * graph.nodes + 1])
        adjacency, options = pymetis.CSRAdjacency(indptr, indices), pymetis.Options(**_OPTIONS)
        with _lock:
            order, _ = _preserving_c_library(
                lambda: pymetis.nested_dissection(adjacency, vweights=weights, options=options)
            )
    return graph.expand(np.asarray(order, np.int32))


def _in_child(function: str, given: Array, nodes: int) -> Array | None:
    """Order in a process that Ctrl-C can end. Return None if none can be started."""
    # Where Python is frozen or embedded, the executable may be the application itself.
    if hasattr(sys, "frozen") or not Path(sys.executable or "").name.startswith("python"):
        return None
    command = [sys.executable, "-I", "-c", _CHILD, given.dtype.char, str(nodes)]
    try:
        child = Popen([*command, *map(str, sys.path)], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    except OSError:
        return None
    with child:
        try:
            output = _exchange(child, given)
        finally:
            child.kill()
            child.wait()
    if not output.startswith(b"+"):
        return None
    if child.returncode or len(output) != 1 + 4 * nodes:
        raise MemoryError(
            f"{function}: METIS ended with status {child.returncode}, probably for lack of "
            "memory. ordering='amd' needs less"
        )
    return np.frombuffer(output[1:], np.int32)


def _exchange(child: Popen[bytes], given: Array) -> bytes:
    """Like `communicate`, whose wait Ctrl-C cannot end on Windows."""
    assert child.stdin
    with suppress(OSError), child.stdin:  # The child may have ended already.
        child.stdin.write(given.data)
    child.stdin = None
    while True:
        with suppress(TimeoutExpired):
            return child.communicate(timeout=0.1)[0]


def _preserving_c_library(call: Callable[[], Any]) -> Any:
    """Undo METIS's seeding of `rand`, and its loss of the flags of two signals' handlers."""
    if sys.platform == "win32":  # Each thread has its own `rand`, and handlers have no flags.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(call).result()
    libc = ctypes.CDLL(None)
    libc.initstate.restype = ctypes.c_void_p
    with ExitStack() as undo:
        for number in signal.SIGABRT, signal.SIGTERM:
            action = (ctypes.c_int64 * 64)()  # Larger than any system's `struct sigaction`.
            libc.sigaction(number, None, action)
            undo.callback(libc.sigaction, number, action, None)
        previous = libc.initstate(1, _random_state, ctypes.c_size_t(ctypes.sizeof(_random_state)))
        undo.callback(libc.setstate, ctypes.c_void_p(previous))
        return call()
