"""Aggregate features over a graph's edges and assemble a matrix, beside NumPy.

Give it a Matrix Market file, as in `python quickstart.py my.mtx`, to work on that matrix instead.
"""

import sys
import time

import numpy as np

import sptensor as st


def timed(call):
    """Return the result and the best time of three."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def add_at(shape, index, values):
    out = np.zeros(shape, values.dtype)
    np.add.at(out, index, values)
    return out


def compare(task, ours, numpys):
    (result, seconds), (expected, numpy_seconds) = timed(ours), timed(numpys)
    dense = result.toarray() if st.issparse(result) else result
    assert dense.tobytes() == expected.tobytes()
    print(
        f"{task}: {seconds * 1e3:.1f} ms, {numpy_seconds / seconds:.1f} times as fast as "
        "np.add.at, and the same bits"
    )


def sum_messages(source, target, nodes, width):
    messages = rng.standard_normal((source.max(initial=0) + 1, width), np.float32)[source]
    compare(
        f"Sum messages over {len(source):,} edges",
        lambda: st.sparse_to_dense(target, messages, nodes),
        lambda: add_at((nodes, width), target, messages),
    )


def on_random_data():
    nodes = 20_000
    sum_messages(*rng.integers(0, nodes, (2, 300_000)), nodes, width=64)

    shape, entries = (4000, 4000), 500_000
    rows, columns = rng.integers(0, shape[0], (2, entries))
    values = rng.standard_normal(entries)
    compare(
        f"Assemble a matrix from {entries:,} triplets",
        lambda: st.coo_array((values, (rows, columns)), shape=shape).tocsr(),
        lambda: add_at(shape, (rows, columns), values),
    )


def on_file(path):
    start = time.perf_counter()
    try:
        matrix = st.asarray(st.mmread(path))
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    print(f"Read {matrix!r} in {(time.perf_counter() - start) * 1e3:.1f} ms")

    rows, size = matrix.coords[0], matrix.shape[0]
    # Fewer features for a large matrix, so that the messages fit in memory.
    width = int(np.clip(2**27 // max(matrix.nnz, *matrix.shape, 1), 1, 64))
    sum_messages(matrix.col, rows, size, width)
    compare(
        f"Sum each of {size:,} rows",
        lambda: st.sparse_to_dense(rows, matrix.data, size),
        lambda: add_at(size, rows, matrix.data),
    )


rng = np.random.default_rng(0)
if len(sys.argv) > 1:
    on_file(sys.argv[1])
else:
    on_random_data()
