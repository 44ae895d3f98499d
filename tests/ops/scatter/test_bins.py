"""Propagation blocking, which these tests send small inputs through."""

import numpy as np
import pytest
from support.samples import added_at, assert_same_bits, every_dtype, random_values

import sptensor as st
from sptensor._backend.cpu import scatter_bins, scatter_rows

every_pattern = pytest.mark.parametrize(
    "pattern", ["uniform", "skewed", "low", "sorted", "one row"]
)


@pytest.fixture(autouse=True)
def _by_bins(monkeypatch):
    monkeypatch.setattr(scatter_rows, "MIN_BINNED_NS", 0)
    monkeypatch.setattr(scatter_rows, "_prefers_bins", lambda *_: True)
    monkeypatch.setattr(scatter_bins, "MIN_BIN_ROUND_BYTES", 1 << 12)


def index_of(pattern, size, count):
    rng = np.random.default_rng(0)
    return {
        "uniform": rng.integers(0, size, count),
        "skewed": rng.permutation(size)[rng.zipf(1.3, count) % size],
        "low": (rng.zipf(1.1, count) - 1) % size,
        "sorted": np.sort(rng.integers(0, size, count, "i4")),
        "one row": np.full(count, size - 1, "i4"),
    }[pattern]


@every_dtype
@pytest.mark.parametrize("width", [1, 3, 8, 70, 300])
def test_sums_of_every_dtype(any_threads, dtype, width):
    index, values = index_of("skewed", 500, 1100), random_values((1100, width), dtype)
    out = random_values((500, width), dtype, 1)
    expected = added_at(out, index, values)
    assert_same_bits(st.scatter_add(out, (index,), values), expected)


@every_pattern
@pytest.mark.parametrize(("size", "width"), [(1, 40), (3_000_000, 1), (70_000, 6), (9000, 40)])
def test_each_kind_of_index(any_threads, pattern, size, width):
    index, values = index_of(pattern, size, 20_000), random_values((20_000, width), "f4")
    expected = added_at(np.zeros((size, width), "f4"), index, values)
    assert_same_bits(st.sparse_to_dense(index, values, size), expected)


@pytest.mark.parametrize("dtype", ["f8", "f2"])
def test_many_full_chunks(any_threads, dtype):
    index, values = index_of("uniform", 200_000, 600_001), random_values(600_001, dtype)
    expected = added_at(np.zeros(200_000, dtype), index, values)
    assert_same_bits(st.sparse_to_dense(index, values), expected[: index.max() + 1])


@pytest.mark.parametrize(("op", "ufunc"), [("min", np.minimum), ("max", np.maximum)])
@pytest.mark.parametrize("dtype", ["f2", "f4", "i8", "c8"])
@pytest.mark.parametrize("shape", [(1, 3000, 1), (2, 3000, 3), (2, 3000, 50)])
def test_reductions_of_batches(any_threads, op, ufunc, dtype, shape):
    index, values = index_of("skewed", 900, 3000), random_values(shape, dtype)
    expected = np.full((shape[0], 900, shape[2]), 7, dtype)
    expected[:, index] = values
    ufunc.at(expected, (slice(None), index), values)
    result = st.scatter_reduce(index, values, op, size=900, axis=1, fill=7)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("target", "source"), [("f4", "f8"), ("c8", "c16"), ("f2", "f4")])
@pytest.mark.parametrize("width", [1, 2, 40])
@pytest.mark.parametrize("step", [1, -2])
def test_strided_rows_of_another_dtype(any_threads, target, source, width, step):
    index = index_of("skewed", 300, 2000)
    values = random_values((4000, width), source)[::step][:2000]
    out = random_values((600, width), target, 1)[::step][:300]
    expected = added_at(out, index, values)
    assert_same_bits(st.scatter_add(out, index, values), expected)


@pytest.mark.parametrize("bad", [-1, 50, 2**32, -(2**63)])
@pytest.mark.parametrize("width", [1, 40])
@pytest.mark.parametrize("positions", [[0], [19_999], range(7, 20_000)])
def test_index_out_of_range(any_threads, bad, width, positions):
    index = index_of("uniform", 50, 20_000)
    index[positions] = bad
    with pytest.raises(IndexError, match=f"holds {bad} at position {positions[0]},"):
        st.sparse_to_dense(index, np.ones((20_000, width), "f4"), 50)
