"""The shortcuts for small arrays and for common forms of a call, against dense NumPy."""

import numpy as np
import pytest
from support.samples import (
    DTYPES,
    assert_equals,
    assert_same_bits,
    assert_sound,
    dense_of,
    every_format,
    exact_array,
)

import sptensor as st


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_count_nonzero_sees_every_bit_but_the_signs_of_floats(any_threads, dtype):
    bits = 8 * dtype.itemsize
    one_bit_each = np.packbits(np.eye(bits, dtype=bool), bitorder="little").view(dtype)
    values = np.concatenate([one_bit_each, np.zeros(5, dtype)])
    a = st.coo_array((values, [np.arange(len(values))]))
    signs = 2 if "complex" in dtype.name else "float" in dtype.name
    assert a.count_nonzero() == bits - signs
    assert type(a.count_nonzero()) is np.int64


@every_format
@pytest.mark.parametrize("dtype", ["i8", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("count", [0, 3, 900])
def test_small_trace_has_the_bits_of_the_general_route(format, dtype, count):
    rng = np.random.default_rng(0)
    rows = np.sort(rng.integers(0, 40, count))
    data, indptr = (99 * rng.normal(size=count)).astype(dtype), rows.searchsorted(np.arange(41))
    columns = rows + rng.integers(0, 2, count)
    a = st.csr_array((data, columns, indptr), shape=(40, 45)).asformat(format)
    assert type(a.trace()) is np.dtype(dtype).type
    assert_same_bits(a.trace(), a.trace(np.int64(0)))


@every_format
def test_small_trace_overflows_silently(format):
    assert st.asarray(np.diag(np.float32([3e38, 3e38])), format=format).trace() == np.inf


@every_format
@pytest.mark.parametrize("op", ["min", "max", "nanmin", "nanmax"])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize(
    "dense",
    [
        [[1, 2], [3, 4]],
        [[-1, -2], [-3, -4]],
        [[1, 0], [3, 4]],
        [[-1, 0], [-3, -4]],
        [[-1, 2], [-3, 0]],
        [[np.nan, 2], [3, 4]],
        [[-np.inf, np.inf], [-np.inf, np.inf]],
    ],
)
def test_extremes_of_full_and_partly_stored_lines(dense, axis, op, format):
    dense = np.array(dense, "f4")
    got = getattr(st.asarray(dense, format=format), op)(axis)
    assert_same_bits(got.toarray() if st.issparse(got) else got, getattr(np, op)(dense, axis))


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("shape", [(6, 6), (5, 8), (1, 7), (7, 1)])
@pytest.mark.parametrize("axis", [0, 1, "vector"])
@pytest.mark.parametrize("special", [2, np.inf])
def test_times_a_sparse_row_or_column(format, shape, axis, special):
    a = exact_array(shape, 40, format=format).coalesce()
    a.data[0] = special
    b = exact_array({0: (1, shape[1]), 1: (shape[0], 1), "vector": shape[1:]}[axis], 4, seed=1)
    with np.errstate(invalid="ignore"):
        expected = dense_of(a) * dense_of(b)
    got = a * b
    assert_sound(got)
    assert (got.format, got.nnz) == (format, np.count_nonzero(expected))
    np.testing.assert_array_equal(got.toarray(), expected)


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("picks", [[3], [4, 0, 4, 2], [-1, 1]])
def test_picking_whole_rows_or_columns(format, axis, picks):
    a = exact_array((5, 9), 25, format=format).coalesce()
    got = a[(slice(None),) * axis + (np.array(picks),)]
    assert got.format == format
    assert not np.shares_memory(got.data, a.data)
    assert_equals(got, dense_of(a).take(picks, axis))


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize(
    "key",
    [
        np.arange(5) % 2 == 0,
        np.zeros(5, bool),
        (slice(None), np.arange(9) > 3),
        np.ix_([4, 0, 4], [8, 1]),
        np.ix_([2], [-1, 3]),
    ],
)
def test_picking_by_flags_or_a_mesh(format, key):
    a = exact_array((5, 9), 25, format=format).coalesce()
    assert a[key].format == format
    assert_equals(a[key], dense_of(a)[key])


@pytest.mark.parametrize("key", [np.ones(4, bool), np.ix_([5], [0]), np.ix_([0], [9])])
def test_picking_beyond_the_shape(key):
    with pytest.raises(IndexError):
        exact_array((5, 9), 25, format="csr").coalesce()[key]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_toarray_adds_to_zero(dtype):
    a = st.csr_array((np.array([-0.0, 2], dtype), [0, 1], [0, 2]))
    assert_same_bits(a.toarray(), np.array([[0, 2]], dtype))


def test_scaling_in_place_copies_values_that_are_read_only():
    values = np.array([1.0, 2])
    values.flags.writeable = False
    a = st.csr_array((values, [0, 1], [0, 2]))
    a *= 3
    assert (a.data.tolist(), values.tolist()) == ([3, 6], [1, 2])


def test_any_nonzero_byte_of_a_bool_is_true(any_threads):
    dense = (np.arange(70_000) % 5).astype("u1").reshape(700, 100)
    assert_equals(st.coo_array(dense.view(bool)).astype("i1"), (dense > 0).astype("i1"))


@pytest.mark.parametrize("shape", [(300, 500, 7), (2**20, 2**20, 6)])
def test_large_reshape_and_nonzero(any_threads, shape):
    a = exact_array(shape, 200_000).coalesce()
    a.eliminate_zeros()
    new_shape = shape[::-1]
    expected = np.unravel_index(np.ravel_multi_index(a.coords, shape), new_shape)
    assert_same_bits(np.array(a.reshape(new_shape).nonzero()), np.array(expected))
