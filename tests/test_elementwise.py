import operator

import numpy as np
import pytest
from samples import (
    assert_close,
    assert_equals,
    assert_same_bits,
    awkward_layouts,
    dense_of,
    every_dtype,
    every_format,
    every_kind,
    every_layout,
    exact_array,
    of_kind,
    random_array,
    small_integers,
)

import sptensor as st

UFUNCS = sorted(
    {x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature},
    key=lambda ufunc: ufunc.__name__,
)


def outputs(result):
    return result if isinstance(result, tuple) else (result,)


@every_dtype
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::sptensor.SparseEfficiencyWarning")
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc_that_keeps_zero_is_numpys(ufunc, dtype):
    arrays = [exact_array((6, 5), 20, dtype, "csr", seed=seed) for seed in range(ufunc.nin)]
    if ufunc is np.subtract and dtype.kind == "b":
        ufunc = np.logical_xor
    try:
        keeps_zero = not any(map(any, outputs(ufunc(*[np.zeros(1, dtype)] * ufunc.nin))))
    except TypeError:
        keeps_zero = False
    if keeps_zero:
        for got, expected in zip(
            outputs(ufunc(*arrays)), outputs(ufunc(*map(dense_of, arrays))), strict=True
        ):
            assert_close(got, expected)
    elif ufunc not in (np.equal, np.less_equal, np.greater_equal, np.divide):
        with pytest.raises((TypeError, NotImplementedError)):
            ufunc(*arrays)


@every_kind
@pytest.mark.parametrize("op", [operator.floordiv, operator.mod, operator.lshift, operator.and_])
def test_integer_operators_with_a_scalar(kind, op):
    a = of_kind(kind, "i2")
    assert_equals(op(a, 3), np.asarray(op(dense_of(a), 3)))


@pytest.mark.parametrize(
    "call",
    [np.exp, np.cos, np.logical_not, lambda a: ~a, lambda a: a | 1, lambda a: 3 // a + 1 / a],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_what_would_fill_names_toarray(call):
    with pytest.raises(TypeError, match=r"toarray\(\)"):
        call(st.coo_array([1, 0]))


def test_a_comparison_that_fills_warns_where_it_was_asked_for():
    with pytest.warns(st.SparseEfficiencyWarning) as caught:
        result = st.csr_array([[1, 0]]) == 0
    assert result.toarray().tolist() == [[False, True]]
    assert caught[0].filename == __file__
    with pytest.raises(MemoryError):
        st.coo_array((2**40, 2**40)) <= 0  # noqa: B015


def test_duplicates_are_merged_before_anything_not_linear():
    assert (st.coo_array(([5, 7], ([0, 0],)), (1,)) // 4).item() == 3
    assert abs(st.coo_array(([5, -3], ([0, 0],)), (1,))).item() == 2
    wrapping = st.coo_array((np.array([100, 100], "i1"), ([0, 0],)))
    assert (wrapping * 1.0).item() == (wrapping * np.ones(1)).item() == -56
    assert (st.coo_array(([2.0, -1.0], ([0, 0],))) * np.inf).item() == np.inf
    assert (
        st.coo_array(
            (
                [2.0, -1.0],
                (
                    [
                        0,
                        0,
                    ],
                ),
            ),
            (2,),
        )
        * np.full(2, np.inf)
    )[0] == np.inf


@every_format
def test_unstored_entries_take_no_part_in_scaling(format):
    a = st.asarray([[2.0, 0.0]], format=format)
    for result in (a * np.inf, a * np.full(2, np.inf), a / np.array([0.5, 0.0]), a / [1, np.nan]):
        assert result.nnz == 1
        assert result[0, 1] == 0


@every_layout
@pytest.mark.parametrize("op", [operator.mul, operator.add, operator.sub, operator.lt])
@pytest.mark.parametrize("shape", [(5, 7), (5, 1), (7,), (2, 5, 7)])
def test_dense_operands_in_any_layout(layout, op, shape):
    a, dense = exact_array((5, 7), 9, format="csr"), small_integers(shape)
    given = awkward_layouts(dense)[layout]
    assert_equals(op(a, given), op(dense_of(a), dense))
    assert_equals(op(given, a), op(dense, dense_of(a)))


@every_format
@pytest.mark.parametrize("dtype", ["f4", "i1", "c16", "f2"])
def test_large_arrays_give_numpys_bits_on_any_threads(any_threads, format, dtype):
    a, b = (random_array((300, 400), 50_000, dtype, format, seed=k).coalesce() for k in (1, 2))
    x, y = dense_of(a), dense_of(b)
    column, row = y[:, :1].copy(), y[0].copy()
    for got, expected in [
        (a + b, x + y),
        (a - b.T.T, x - y),
        (a != b, x != y),
        (a * 3, x * 3),
        (a + a, x + x),
        (abs(a), abs(x)),
        (a + y, x + y),
        (y - a, y - x),
        (a.real, x.real),
        (a.imag, x.imag),
    ]:
        assert_equals(got.toarray() if st.issparse(got) else got, expected)
    for factor in (b, column, row, y):
        expected = x * (y if factor is b else factor)
        assert_close((a * factor).toarray(), expected)


def test_threaded_work_warns_as_numpy_does():
    a = st.coo_array(np.full(100_000, -1.0))
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        a.sqrt()
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        a / 0
    with pytest.raises(ValueError, match="negative integer powers"):
        a.astype(int) ** -1
    assert (a.astype("i1") < -300).nnz == 0


def test_cost_follows_the_entries():
    shape = (2**40, 2**40, 5)
    a = st.coo_array(([1, 2], ([2**39, 7], [3, 2**39], [0, 4])), shape)
    b = st.coo_array(([10, -2], ([2**39, 7], [4, 2**39], [0, 4])), shape)
    assert st.find(a + b)[-1].tolist() == [1, 10]
    assert st.find(a * st.coo_array([3, 0, 0, 0, 5]))[-1].tolist() == [10, 3]
    assert st.find(a * np.arange(5))[-1].tolist() == [8]
    tall = a[:, :, 0]
    assert ((tall + tall).format, (tall > 0).format) == ("coo", "coo")
    assert (tall[:, 3:4] * tall[2**39][None]).nnz == 1


def test_a_dense_tail_stays_dense():
    a, b = (exact_array((50,), 9, tail=(4,), seed=seed) for seed in (1, 2))
    for result in (a + b, a * 2, a * np.arange(4), a * np.ones((50, 1)), a > 0, abs(a), a[3:40]):
        assert (result.format, result.dense_ndim) == ("coo", 1)


def test_scaling_in_place_writes_to_shared_values_unless_they_are_read_only():
    values = np.array([1.0, 2.0])
    a = st.coo_array((values, ([0, 1],)))
    a *= 2
    assert values.tolist() == [2, 4]
    values.flags.writeable = False
    a = st.coo_array((values, ([0, 1],)))
    a /= 2
    assert (values.tolist(), a.data.tolist()) == ([2, 4], [1, 2])


@every_dtype
def test_results_have_values_of_their_own(dtype):
    a = exact_array((4, 4), 6, dtype, "csr").coalesce()
    results = [
        a + 0,
        a * 1,
        a.real,
        a.conj(),
        round(a),
        a[:],
        a[:, :],
        a[...],
        st.tril(a, 9),
        st.vstack([a]),
    ]
    results += [
        st.block_diag([a]),
        st.expand_dims(a),
        st.swapaxes(a, 0, 0),
        a.maximum(a),
        a.max(()),
    ]
    for result in results:
        assert not np.shares_memory(result.data, a.data)


def test_bools_whose_bytes_are_not_one():
    a = st.coo_array((np.array([255, 0, 2] * 20_000, "u1").view(bool), (np.arange(60_000),)))
    assert a.count_nonzero() == a.sum() == (a * a).nnz == a[a].nnz == 40_000
    assert_same_bits(a[:3].nonzero()[0], np.array([0, 2], "i4"))
