"""Scatter of sparse values, and the variance and median of groups, against dense NumPy."""

import tracemalloc

import numpy as np
import pytest
from support.samples import (
    FORMATS,
    assert_equals,
    assert_same_bits,
    assert_sound,
    dense_of,
    every_dtype,
    every_format,
    exact_array,
    random_array,
    wide,
)

import sptensor as st

OPS = ["sum", "prod", "mean", "var", "median", "min", "max", "argmin", "argmax"]
ARRAYS = {
    **{format: exact_array((12, 9), 120, format=format) for format in FORMATS},
    "vector": exact_array((30,), 40, format="csr"),
    "tensor": exact_array((9, 2, 8), 200),
    "tail": exact_array((9,), 9, tail=(7,)),
    "nothing": st.csc_array((6, 5)),
    "no slices": st.csr_array((0, 0)),
}


def labels(count):
    return np.random.default_rng(0).choice([0, 2, 3, 5], count)


def by_numpy(index, values, op, axis, fill):
    slices = []
    for group in range(7):
        members = np.flatnonzero(index == group)
        if not len(members):
            found = np.full(np.delete(values.shape, axis), -1 if "arg" in op else fill)
        else:
            found = getattr(np, op)(values.take(members, axis), axis)
            found = members[found] if "arg" in op else found
        slices.append(found)
    return np.stack(slices, axis)


@pytest.mark.parametrize("a", ARRAYS.values(), ids=ARRAYS)
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("fill", [0, np.nan])
def test_reduce(a, op, axis, fill):
    index, values = labels(a.shape[axis]), dense_of(a)
    expected = by_numpy(index, values, op, axis, fill)
    found = st.scatter_reduce(index, a, op, size=7, axis=axis, fill=fill)
    assert_sound(found)
    assert found.format == a.format
    np.testing.assert_allclose(dense_of(found), expected, atol=1e-14)
    found = st.scatter_reduce(st.ScatterPlan(index, 7), values, op, axis=axis, fill=fill)
    np.testing.assert_allclose(found, expected, atol=1e-14)


@every_dtype
@pytest.mark.parametrize("op", OPS)
def test_sparse_is_as_dense(dtype, op, any_threads):
    a, index = exact_array((12, 9), 120, dtype, "csr"), labels(12)
    if op == "median" and wide(dtype).kind == "c":
        with pytest.raises(TypeError, match="scatter_reduce: complex numbers have no order"):
            st.scatter_reduce(index, a, op)
        return
    found, expected = (st.scatter_reduce(index, x, op) for x in (a, dense_of(a)))
    assert found.dtype == expected.dtype
    found, expected = (x.astype(wide(x.dtype)) for x in (dense_of(found), expected))
    np.testing.assert_allclose(found, expected, 1e-2 if wide(dtype) != dtype else 1e-6)


@pytest.mark.parametrize("op", OPS)
def test_nan_reaches_its_own_group(op):
    values = np.array([[np.nan, 0], [0, -1], [2, np.inf], [0, 0]])
    index = np.array([0, 0, 2, 2])
    with np.errstate(invalid="ignore"):
        expected = by_numpy(index, values, op, 0, 0)
    for given in values, st.csr_array(values), st.coo_array(values):
        found = st.scatter_reduce(index, given, op, size=7)
        np.testing.assert_array_equal(found.toarray() if st.issparse(found) else found, expected)


@every_format
@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "c16"])
def test_sums_have_the_dense_bits(format, dtype, any_threads):
    a, index = random_array((50, 9), 300, dtype, format).coalesce(), labels(50)
    expected = st.sparse_to_dense(index, dense_of(a))
    assert_same_bits(st.sparse_to_dense(index, a), expected)
    sums = st.scatter_reduce(index, dense_of(a), "sum")
    assert_same_bits(dense_of(st.scatter_reduce(index, a, "sum")), sums)
    assert_same_bits(st.scatter_add(np.zeros_like(expected), index, a), expected)


@pytest.mark.parametrize(
    ("index", "axis", "shape"),
    [
        ([2, 0, 2], 1, (4, 3)),
        ([[1, 1], [0, 3]], 0, (2, 2, 5)),
        (([1, 1], [4, 4]), 0, (2,)),
        (1, 0, (5,)),
        ([0, 0], 0, (5,)),
    ],
    ids=str,
)
def test_add(index, axis, shape):
    a = exact_array(shape, 9)
    expected = st.scatter_add(np.ones((4, 5)), index, dense_of(a), axis=axis)
    assert_equals(st.scatter_add(np.ones((4, 5)), index, a.to_scipy(), axis=axis), expected)


def test_mean_of_a_large_group_is_accurate():
    a = st.csr_array(np.full((10**6, 1), 0.1, "f4"))
    assert st.scatter_reduce(np.zeros(10**6, int), a, "mean")[0, 0] == np.float32(0.1)


@pytest.mark.parametrize("op", OPS[:7])
def test_cost_follows_the_entries(op):
    a = st.csr_array(([1.0, 3], ([0, 1], [2**50, 2**50])), (3, 2**60))
    found = st.scatter_reduce([2**40, 2**40, 0], a, op)
    assert (found.nnz, found[2**40, 2**50]) == (1, getattr(np, op)([1, 3]))


def test_empty_groups_take_no_scratch_for_a_variance():
    values = np.array([[1, 5, 3], [2, 7, 8]], np.float32)
    tracemalloc.start()
    try:
        found = st.scatter_reduce([9, 4, 9], values, "var", size=200_000, axis=1, fill=-1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    expected = np.full((2, 200_000), -1, np.float32)
    expected[:, [4, 9]] = [[0, 1], [0, 9]]
    assert_same_bits(found, expected)
    assert peak < 3 * found.nbytes


def test_refused():
    a, out = st.eye_array(2), np.zeros((2, 2))
    with pytest.raises(IndexError, match="holds 2 at position 1"):
        st.scatter_add(out, [0, 2], a)
    with pytest.raises(ValueError, match="does not broadcast"):
        st.scatter_add(out, [0, 1, 1], a)
    with pytest.raises(IndexError, match="holds -1"):
        st.scatter_reduce([0, -1], a, "mean")
    with pytest.raises(ValueError, match="has length 1"):
        st.sparse_to_dense([0], a)
    assert not out.any()
