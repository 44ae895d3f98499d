import numpy as np
import pytest
from support.samples import (
    BFLOAT16,
    assert_close,
    assert_same_bits,
    dense_of,
    every_format,
    exact_array,
    random_array,
)

import sptensor as st


@every_format
@pytest.mark.parametrize(
    "name", ["min", "max", "nanmin", "nanmax", "argmin", "argmax", "nansum", "nanmean"]
)
@pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty")
def test_nan(name, format):
    dense = np.array([[np.nan, -1, 0], [np.nan, -2, np.nan], [np.nan, -np.inf, 3]])
    for axis in (None, 0, 1):
        function = getattr(np, name)
        assert_close(function(st.asarray(dense, format=format), axis), function(dense, axis))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "any", "count_nonzero"])
def test_dense_up_to_one_axis_left_and_sparse_beyond(name):
    method = getattr(exact_array((3, 4, 5), 20), name)
    assert isinstance(method(), np.generic)
    assert type(method((0, 2))) is type(method((0, 2), keepdims=True)) is np.ndarray
    assert type(method(1)) is type(method(1, keepdims=True)) is st.coo_array


@pytest.mark.parametrize("name", ["sum", "std", "max", "argmin", "all"])
def test_out(name):
    a = exact_array((3, 4, 5), 30)
    expected = getattr(dense_of(a), name)(1).astype("f4")
    for out in (np.full((3, 5), np.nan, "f4"), st.csc_array((3, 5), dtype="f4")):
        assert getattr(a, name)(1, out=out) is out
        assert_close(out, expected)
    with pytest.raises(ValueError, match=r"'out' to have shape \(3, 5\)"):
        getattr(a, name)(1, out=np.zeros(3))


def test_narrow_sums_widen_but_duplicates_wrap_first():
    assert_same_bits(st.csr_array(np.array([[100, 100]], "i1")).sum(axis=1), np.array([200]))
    assert st.coo_array((np.array([100, 100], "i1"), ([0, 0],))).sum() == -56
    assert st.coo_array(([True, True], ([0, 0],))).sum() == 1
    assert st.coo_array([0.75, 0.75]).sum(dtype=int) == 0
    assert st.coo_array([2**62 + 1, 2]).sum(0) == 2**62 + 3


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_half_sums_do_not_stall(dtype):
    a = st.csr_array(np.ones((3072, 2), dtype))
    assert (a.sum(0).tolist(), a.T.tocsr().mean(1).tolist()) == ([3072] * 2, [1] * 2)


@every_format
def test_long_float32_sums_are_correctly_rounded(format):
    dense = np.random.default_rng(0).random((2, 300_000), "f4") + 1000
    a, exact = st.asarray(dense, format=format), dense.astype("f8")
    assert_same_bits(a.sum(1), exact.sum(1).astype("f4"))
    assert_same_bits(np.asarray(a.sum()), np.asarray(exact.sum(), "f4"))
    assert_close(a.var(1, ddof=1), exact.var(1, ddof=1).astype("f4"))


@every_format
@pytest.mark.parametrize("shape", [(3, 100_000), (700, 600)])
def test_the_same_bits_on_any_threads(any_threads, format, shape):
    a = random_array(shape, 300_000, "f8", format).coalesce()
    calls = [
        (name, axis) for name in ("sum", "var", "max", "nanmin", "argmax") for axis in (None, 0, 1)
    ]
    got = [
        st.asarray(np.asarray(x) if np.isscalar(x := getattr(a, name)(axis)) else x)
        for name, axis in calls
    ]
    st.set_num_threads(2)
    for result, (name, axis) in zip(got, calls, strict=True):
        again = getattr(a, name)(axis)
        assert st.array_equal(result, again if st.issparse(again) else np.asarray(again))
        assert_close(result.toarray(), getattr(np, name)(dense_of(a), axis), 1e-9)


def test_explicit_zeros():
    a = st.csr_array(([0, 4], [0, 2], [0, 2]), (1, 3))
    assert (a.nnz, a.count_nonzero()) == (2, 1)
    assert [index.tolist() for index in a.T.nonzero()] == [[2], [0]]
    b = st.csr_array(([-3, 0, -1], [1, 2, 3], [0, 3]), (1, 5))
    assert (b.argmax(), b.argmax(explicit=True), b.argmax(1, explicit=True)) == (0, 2, [2])
    assert b[:, 1:].argmax() == 1


@pytest.mark.parametrize("writable", [True, False])
def test_reading_leaves_the_callers_arrays_alone(writable):
    parts = np.array([5, 7]), np.array([2, 0], "i4"), np.array([0, 2], "i4")
    for part in parts:
        part.flags.writeable = writable
    a = st.csr_array(parts, (1, 3), copy=False)
    assert (a.sum(), a.max(), a.argmax(), abs(a).sum(), (a + a).sum()) == (12, 7, 0, 12, 24)
    assert [part.tolist() for part in (*parts, a.indices)] == [[5, 7], [2, 0], [0, 2], [2, 0]]


def test_cost_follows_the_entries():
    a = st.coo_array(([1, 2, 4, -8], [[2**22 - 1, 0, 2**20, 0], [5] * 4, [7] * 4]), (2**22,) * 3)
    total = a.sum((0, 1))
    assert (total.shape, total[7], total.sum()) == ((2**22,), -1, -1)
    assert [x.tolist() for x in st.find(a.sum(1))] == [[0, 2**20, 2**22 - 1], [7] * 3, [-6, 4, 1]]
    assert (a.max(0).nnz, a.min(0)[5, 7], a.any(2).nnz, a.all(2).nnz) == (1, -6, 3, 0)
    assert a.mean() == -1 / 2**66
    assert a.argmax() == (2**20 * 2**22 + 5) * 2**22 + 7
    assert (a.trace().shape, a.diagonal(5)[7, 0]) == ((2**22,), -6)


def test_too_few_elements():
    with pytest.warns(RuntimeWarning, match="too few"):
        assert np.isnan(st.coo_array((0, 3)).mean(0)).all()
    with pytest.warns(RuntimeWarning, match="too few"):
        assert np.isnan(st.coo_array((1, 3, 2)).var(0, ddof=1).toarray()).all()
    assert st.coo_array((0, 3, 2)).all(0).toarray().all()


@pytest.mark.parametrize("keepdims", [False, True])
def test_trace_at_any_rank(keepdims):
    a = exact_array((4, 3, 5, 2), 60, "i1")
    expected = dense_of(a).trace(1, 2, 0)
    assert_close(
        a.trace(1, 2, 0, keepdims=keepdims), expected[None, :, None] if keepdims else expected
    )
