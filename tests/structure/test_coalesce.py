"""Sorting, merging duplicates and dropping zeros."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.samples import (
    added_at,
    assert_holds,
    assert_same_bits,
    assert_sound,
    dense_of,
    every_dtype,
    every_format,
    random_array,
    random_coords,
    random_values,
)

import sptensor as st


def assert_coalesces(data, coords, shape):
    distinct, slots = np.unique(np.array(coords), axis=1, return_inverse=True)
    sums = added_at(np.zeros((distinct.shape[1], *data.shape[1:]), data.dtype), slots.ravel(), data)
    merged = st.coo_array((data, coords), shape=(*shape, *data.shape[1:])).coalesce()
    np.testing.assert_array_equal(merged.coords, distinct)
    assert_same_bits(merged.data, sums)
    assert merged.has_canonical_format


@every_format
@every_dtype
def test_sum_duplicates(any_threads, format, dtype):
    a = random_array((9, 14), 400, dtype, format)
    expected = dense_of(a)
    a.sum_duplicates()
    assert_holds(a, expected)
    assert a.has_canonical_format


@every_dtype
@pytest.mark.parametrize("tail", [(1,), (2,), (3, 5), (0,), (1100,)])
def test_dense_tails_are_merged(dtype, tail):
    assert_coalesces(random_values((60, *tail), dtype), random_coords((5, 6), 60), (5, 6))


@given(
    bits=some.lists(some.integers(0, 63), min_size=1, max_size=5),
    used=some.integers(0, 63),
    count=some.sampled_from([1, 2, 17, 96, 97, 700, 3000]),
    seed=some.integers(0, 99),
)
def test_any_shape_and_any_corner_of_it(any_threads, bits, used, count, seed):
    rng = np.random.default_rng(seed)
    shape = [int(rng.integers(2**b // 2, 2**b - 1, endpoint=True)) or 1 for b in bits]
    spans = [min(size, 2**used) for size in shape]
    coords = [
        rng.integers(0, size - span, endpoint=True) + rng.integers(0, span, count)
        for size, span in zip(shape, spans, strict=True)
    ]
    repeats = rng.integers(0, count, count)
    assert_coalesces(random_values(count, "f4"), [index[repeats] for index in coords], shape)


@pytest.mark.parametrize(
    "pattern", ["uniform", "skewed", "clustered", "sorted", "one place", "by row", "heavy rows"]
)
@pytest.mark.parametrize("format", ["coo", "csr"])
def test_large_inputs_of_each_kind(any_threads, pattern, format):
    rng, count, shape = np.random.default_rng(0), 300_000, (7001, 50_000)
    row, col = random_coords(shape, count)
    if pattern == "skewed":
        row, col = rng.zipf(1.3, count) % 7001, rng.zipf(1.3, count) % 50_000
    elif pattern == "clustered":
        row, col = np.arange(count) // 50 + row % 30, col % 40
    elif pattern == "sorted":
        row, col = np.divmod(np.sort(row * 9 + col % 9), 9)
    elif pattern == "one place":
        row, col = row * 0 + 7000, col * 0
    elif pattern == "by row":
        row = np.sort(row)
    elif pattern == "heavy rows":
        row = np.sort(np.where(row % 5, 3000 + 4000 * (row % 2), row))
    data = random_values(count, "f8")
    flat, slots = np.unique(row * shape[1] + col, return_inverse=True)
    a = st.coo_array((data, (row, col)), shape=shape)
    merged = a.coalesce() if format == "coo" else a.tocsr().tocoo()
    np.testing.assert_array_equal(merged.coords, np.divmod(flat, shape[1]))
    assert_same_bits(merged.data, added_at(np.zeros(len(flat)), slots, data))


def test_flat_index_beyond_64_bits():
    coords = [[2**22 - 1, 0, 2**20, 0], [5] * 4, [7] * 4]
    a = st.coo_array(([1, 2, 4, 8], coords), shape=(2**22,) * 3).coalesce()
    assert (a.coords[0].tolist(), a.data.tolist()) == ([0, 2**20, 2**22 - 1], [10, 4, 1])


@pytest.mark.parametrize("spans", [(2**40, 2**40, 9), (3, 2**40, 2**20), (1, 1, 2**40), (9, 9, 9)])
@pytest.mark.parametrize("tail", [(), (3,)])
def test_ties_on_the_first_64_bits(any_threads, spans, tail):
    coords = [np.tile(index, 2) for index in random_coords(spans, 35_000)]
    data = random_values((70_000, *tail), "f8")
    order = np.lexsort(coords[::-1])
    is_new = np.diff(np.array(coords)[:, order], prepend=-1).any(axis=0)
    merged = st.coo_array((data, coords), shape=(2**40, 2**40, 2**40, *tail)).coalesce()
    np.testing.assert_array_equal(merged.coords, np.array(coords)[:, order[is_new]])
    sums = added_at(np.zeros((is_new.sum(), *tail)), is_new.cumsum() - 1, data[order])
    assert_same_bits(merged.data, sums)


@pytest.mark.parametrize("width", [2**16, 2**16 + 1, 2**40])
@pytest.mark.parametrize("length", [3, 32, 96, 500])
def test_rows_of_each_length_and_range_are_sorted_stably(any_threads, width, length):
    indices = np.random.default_rng(0).choice([0, 1, 2**15, width - 2, width - 1], (700, length))
    positions = np.arange(indices.size).reshape(indices.shape)
    parts = positions.ravel(), 5 + indices.ravel(), np.arange(701) * length
    a = st.csr_array(parts, shape=(700, width + 5)).sorted_indices()
    order = indices.argsort(kind="stable") + positions[:, :1]
    np.testing.assert_array_equal(a.data, order.ravel())
    np.testing.assert_array_equal(a.indices, parts[1][order.ravel()])
    assert_sound(a)


@pytest.mark.parametrize("shape", [(900, 11, 900), (5000, 300, 7), (3, 2, 2**40)])
def test_a_transposed_tensor_is_sorted(any_threads, shape):
    a = random_array(shape, 90_000).coalesce()
    order = np.lexsort(a.coords)
    b = a.transpose((2, 1, 0)).coalesce()
    np.testing.assert_array_equal(b.coords, np.array(a.coords)[::-1, order])
    assert_same_bits(b.data, a.data[order])


def test_a_hundred_axes():
    coords = np.tile(random_coords((3,) * 100, 20), 2)
    assert_coalesces(random_values(40, "f8"), coords, (3,) * 100)


def test_bool_is_merged_with_or():
    a = st.coo_array((np.ones(256, bool), np.zeros((1, 256), int)))
    assert a.coalesce().data.view("u1").tolist() == a.toarray().view("u1").tolist() == [1]


@pytest.mark.parametrize("tail", [(), (3,)])
def test_a_lone_negative_zero_is_kept_and_a_sum_starts_from_zero(tail):
    a = st.coo_array((np.full((3, *tail), -0.0), ([1, 0, 1],))).coalesce()
    assert np.signbit(a.data).reshape(2, -1)[:, 0].tolist() == [True, False]


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_sort_indices_keeps_duplicates_in_order(any_threads, format):
    a = random_array((6, 6), 200, format=format)
    order = np.lexsort((a.indices, np.repeat(np.arange(6), np.diff(a.indptr))))
    expected, copy = a.data[order], a.sorted_indices()
    assert not a.has_sorted_indices
    a.sort_indices()
    assert_sound(a)
    assert a.data.tolist() == copy.data.tolist() == expected.tolist()


@pytest.mark.parametrize("mutator", ["sum_duplicates", "sort_indices", "eliminate_zeros"])
def test_mutators_leave_the_callers_arrays_alone(mutator):
    parts = np.array([5, 0, 7]), np.array([2, 1, 0], "i4"), np.array([0, 3], "i4")
    a = st.csr_array(parts, copy=False)
    getattr(a, mutator)()
    assert [part.tolist() for part in parts] == [[5, 0, 7], [2, 1, 0], [0, 3]]
    assert_holds(a, np.array([[7, 0, 5]]))


@every_format
@every_dtype
def test_eliminate_zeros(format, dtype):
    a = random_array((8, 9), 50, dtype, format)
    a.data[::3] = 0
    expected, kept = dense_of(a), a.data.astype(bool).sum()
    a.eliminate_zeros()
    assert_holds(a, expected)
    assert a.nnz == kept


def test_eliminate_zeros_keeps_nan_and_partly_zero_tails():
    a = st.coo_array(([[0, -0.0], [0, 1], [np.nan, 0]], ([0, 1, 2],)))
    a.eliminate_zeros()
    assert a.col.tolist() == [1, 2]


@pytest.mark.parametrize("position", [1, 1023, 1024, 1025, 2999])
@pytest.mark.parametrize("step", [0, -1])
def test_one_entry_out_of_order_is_noticed(any_threads, position, step):
    index = np.arange(1, 3001)
    index[position] = index[position - 1] + step
    assert_sound(st.csr_array((np.ones(3000), index, [0, 3000])))
    assert st.csr_array((np.ones(3000), index, [0, position, 3000])).has_canonical_format


@pytest.mark.parametrize("flag", ["has_canonical_format", "has_sorted_indices"])
def test_flags_cannot_be_made_to_lie(flag):
    a = st.csr_array(([1, 2], [1, 0], [0, 2]))
    with pytest.raises(ValueError, match=flag):
        setattr(a, flag, True)
    a.sum_duplicates()
    setattr(a, flag, False)
    assert getattr(a, flag)
