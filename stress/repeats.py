"""Memory stays flat over 100,000 calls that succeed and as many that fail. Linux only."""

import contextlib
import gc
import io
import resource
import sys
import warnings
from pathlib import Path

from workloads import ALL, operations

CALLS = 100_000
FAILING = """
m.coo_array(([1], [[5]]), (2,)); m.csr_array(([1, 2], [0, 1], [0, 3, 2]))
m.coo_array(([1], [[0.5]])); m.scatter_add(np.zeros(2), index, rows[:, 0])
m.sparse_to_dense(-index - 1, rows); a @ block.T; m.scatter_reduce(index, rows, "max", size=1)
a + narrow; np.exp(a); a[size]; a[:, picks + size]; a.sum(2); a[:0].max(); a.reshape(7)
m.vstack([a, narrow]); mask.astype("u1").__setitem__(0, 300); m.einsum("ij,jk", a, t)
m.coo_array((2**40, 2**40)).toarray(); m.broadcast_to(p, (2**60, *p.shape))
m.mmread(io.BytesIO(b"%%MatrixMarket matrix coordinate real general\\n2 2 2\\n1 1 1\\n2 2 x\\n"))
m.read_tns(io.BytesIO(b"1 1 1\\n0 1 1\\n")); m.load_npz(path + ".mtx")
m.matmul(a, b, mask=narrow); m.read_edges(io.BytesIO(b"1 2\\n3 x\\n")); gaps + block
m.asarray(gaps); m.linalg.cholesky(-mesh); m.linalg.cholesky(drift); m.linalg.lu(0 * mesh)
"""


def must_fail(call):
    def run():
        with contextlib.suppress(ValueError, IndexError, TypeError, OverflowError, MemoryError):
            call()
            sys.exit("a call that should fail did not")

    return run


def usage():
    sys._clear_type_cache()  # It holds up to some thousand names that were looked up.
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize(), sys.getallocatedblocks()


def main():
    warnings.simplefilter("ignore")
    names = operations.all_operands(1000) | {"io": io}
    failing = FAILING.strip().replace("\n", "; ").split("; ")
    calls = {
        "succeed": [operations.as_call(operation, names) for operation in ALL],
        "fail": [must_fail(operations.as_call(operation, names)) for operation in failing],
    }
    leaked = False
    for outcome, chosen in calls.items():
        marks = []
        for count in (CALLS // 5, CALLS):
            for k in range(count):
                chosen[k % len(chosen)]()
            marks.append(usage())
        grown, objects = (after - before for before, after in zip(*marks, strict=True))
        print(f"{CALLS} calls that {outcome}: {grown / 1024:+.0f} kB, {objects:+} objects")
        # One operation that leaked an object each time would go over this limit.
        leaked |= grown > 1 << 20 or objects > CALLS // len(chosen) // 2
    return leaked


if __name__ == "__main__":
    sys.exit(main())
