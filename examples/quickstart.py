"""Aggregate features over a graph's edges and assemble a matrix, beside NumPy."""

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


rng = np.random.default_rng(0)

nodes, edges = 20_000, 300_000
source, target = rng.integers(0, nodes, (2, edges))
messages = rng.standard_normal((nodes, 64), np.float32)[source]
compare(
    f"Sum messages over {edges:,} edges",
    lambda: st.sparse_to_dense(target, messages, nodes),
    lambda: add_at((nodes, 64), target, messages),
)

shape, entries = (4000, 4000), 500_000
rows, columns = rng.integers(0, shape[0], (2, entries))
values = rng.standard_normal(entries)
compare(
    f"Assemble a matrix from {entries:,} triplets",
    lambda: st.coo_array((values, (rows, columns)), shape=shape).tocsr(),
    lambda: add_at(shape, (rows, columns), values),
)
