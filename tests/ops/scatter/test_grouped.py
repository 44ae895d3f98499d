"""Each traversal of the kernels for grouped floats, against NumPy on one group at a time."""

import ml_dtypes
import numpy as np
import pytest

import sptensor as st
from sptensor._backend.cpu import grouped
from sptensor._backend.cpu.groups import group
from sptensor._backend.cpu.scatter_index import as_scatter_index

SIZE, COUNT = 9, 1100
DTYPES = [np.dtype(x) for x in ("f2", ml_dtypes.bfloat16, "f4", "f8")]
TRAVERSALS = {
    "table": lambda index: (index, 1),
    "tables": lambda index: (index, 4),
    "counted": lambda index: (index, 0),
    "sorted": lambda index: (group(index, SIZE), 0),
}


@pytest.fixture(params=TRAVERSALS)
def traversal(request, monkeypatch):
    choose = TRAVERSALS[request.param]
    monkeypatch.setattr(grouped, "_traversal", lambda index, size, slabs: choose(index.index))


def assert_rounded(got, expected, dtype, ulps):
    assert got.dtype == dtype
    tolerance = ulps * float(ml_dtypes.finfo(dtype).eps)
    scale = np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(got.astype("f8"), expected, tolerance, tolerance * scale)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("width", [1, 15])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_algorithm(dtype, width, is_sorted, traversal):
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 1, 3, 4, 7], COUNT)
    labels = np.sort(labels) if is_sorted else labels
    values, grad = (rng.integers(-20, 20, (2, COUNT, width)) / 8).astype(dtype)  # With ties.
    values[[700, 900], 0], values[5, -1] = np.nan, -np.inf
    index, exact = as_scatter_index("f", "index", labels), values.astype("f8")
    members = [np.flatnonzero(labels == k) for k in range(SIZE)]

    for op in "sum", "mean", "min", "max":
        expected = [getattr(np, op)(exact[m], 0) if len(m) else np.zeros(width) for m in members]
        for records in {False, op != "sum"}:
            got, record = grouped.reduce_floats(op, index, values, SIZE, 0, records)
            assert_rounded(got, np.array(expected), dtype, 1)
        if op == "mean":
            assert record.tolist() == [max(len(m), 1) for m in members]
        elif op != "sum":
            find = getattr(np, f"arg{op}")
            firsts = [m[find(exact[m], 0)] if len(m) else [COUNT] * width for m in members]
            np.testing.assert_array_equal(record, firsts)

    weights = grouped.softmax(index, values, SIZE, 0)
    tangent = grouped.softmax(index, grad, SIZE, 0, weights)
    w, g, expected = weights.astype("f8"), grad.astype("f8"), np.empty((2, COUNT, width))
    for m in filter(len, members):
        expected[0, m] = np.exp(exact[m]) / np.exp(exact[m]).sum(0)
        expected[1, m] = w[m] * (g[m] - (w[m] * g[m]).sum(0))
    assert_rounded(weights, expected[0], dtype, 16 if dtype == "f8" else 2)
    assert_rounded(tangent, expected[1], dtype, 16 if dtype == "f8" else 2)


@pytest.mark.parametrize(("dtype", "least"), [("f4", -110), ("f8", -750)])
def test_the_exponential_is_accurate_down_to_zero(dtype, least):
    scores = np.stack([np.zeros(5000, dtype), np.linspace(least, 0, 5000, dtype=dtype)])
    powers = np.exp(scores[1].astype(np.longdouble))
    expected = (powers / (1 + powers)).astype(dtype)
    np.testing.assert_array_max_ulp(st.scatter_softmax([0, 0], scores)[1], expected, 3)


@pytest.mark.parametrize("shape", [(70_000, 1), (9000, 8), (3000, 40), (140_000, 17)])
def test_the_bits_do_not_depend_on_the_threads(shape, on_each_thread_count):
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 50, shape[0]), rng.normal(size=shape)
    first, *others = on_each_thread_count(lambda: st.scatter_softmax(index, values).tobytes())
    assert all(other == first for other in others)


@pytest.mark.parametrize("shape", [(10, 1), (70_000, 1), (100, 40)])
@pytest.mark.parametrize("bad", [-1, 5])
def test_an_index_out_of_range(shape, bad):
    index = np.append(np.zeros(shape[0] - 1, int), bad)
    with pytest.raises(IndexError, match=f"holds {bad} at position {shape[0] - 1}"):
        st.scatter_softmax(index, np.ones(shape), size=5)
