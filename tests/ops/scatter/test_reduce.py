import ml_dtypes
import numpy as np
import pytest
import scipy.special
from support.samples import (
    BFLOAT16,
    COMPLEX32,
    assert_same_bits,
    every_dtype,
    random_coords,
    random_values,
    wide,
)

import sptensor as st

planned_or_not = pytest.mark.parametrize("prepare", [np.asarray, st.ScatterPlan])


def by_groups(reduce, index, values, size, fill):
    empty = np.full(values.shape[1:], fill)
    groups = [values[index == row] for row in range(size)]
    return [reduce(group) if len(group) else empty for group in groups]


@every_dtype
@planned_or_not
@pytest.mark.parametrize("op", ["min", "max", "argmin", "argmax"])
@pytest.mark.parametrize("tail", [(), (7,), (300,)])
def test_extremes(dtype, prepare, op, tail):
    (index,), values = random_coords([12], 40), random_values((40, *tail), dtype)
    got = st.scatter_reduce(prepare(index), values, op, size=14, fill=1)
    expected = np.full(got.shape, -1 if "arg" in op else 1, int if "arg" in op else dtype)
    for row in np.unique(index):
        (members,) = np.nonzero(index == row)
        result = getattr(np, op)(values[members].astype(wide(dtype)), axis=0)
        expected[row] = members[result] if "arg" in op else result
    assert_same_bits(got, expected)


@every_dtype
@planned_or_not
@pytest.mark.parametrize(("op", "ufunc"), [("sum", np.add), ("prod", np.multiply)])
@pytest.mark.parametrize("tail", [(), (150,)])
def test_sum_and_product(dtype, prepare, op, ufunc, tail):
    (index,), values = random_coords([12], 30), random_values((30, *tail), dtype)
    got = st.scatter_reduce(prepare(index), values, op, size=14, fill=ufunc.identity)
    totals = wide(dtype) if op == "prod" else np.promote_types(wide(dtype), "f8")
    if wide(dtype).kind in "biu":
        dtype = totals = np.sum(values).dtype
    expected = np.full((14, *tail), ufunc.identity, totals)
    ufunc.at(expected, index, values.astype(wide(values.dtype)).astype(totals))
    if wide(dtype).kind == "c" and op == "prod":  # NumPy may fuse the multiply and the add.
        np.testing.assert_allclose(got.astype("c16"), expected, rtol=2e-3, atol=1e-6)
    else:
        assert_same_bits(got, expected.astype(dtype))


@every_dtype
@planned_or_not
def test_mean(dtype, prepare):
    (index,), values = random_coords([12], 40), random_values((40, 3), dtype)
    got = st.scatter_reduce(prepare(index), values, "mean", size=14, fill=7)
    expected = by_groups(lambda group: group.mean(axis=0), index, values.astype("c16"), 14, 7)
    assert got.dtype == (dtype if wide(dtype).kind in "fc" else "f8")
    tolerance = 1e-5 if wide(dtype) == dtype else 1e-2
    np.testing.assert_allclose(got.astype("c16"), expected, rtol=tolerance, atol=1e-6)


@pytest.mark.parametrize("op", ["sum", "prod", "mean", "min", "max", "argmin", "argmax"])
@pytest.mark.parametrize("axis", [1, -1])
@planned_or_not
def test_any_axis_and_thread_count(any_threads, op, axis, prepare):
    values = random_values((3, 50, 50), "f8")
    index = prepare(random_coords([9], 50)[0])
    got = st.scatter_reduce(index, values, op, size=11, axis=axis, fill=5)
    st.set_num_threads(1)
    expected = st.scatter_reduce(index, np.moveaxis(values, axis, 0), op, size=11, fill=5)
    assert_same_bits(got, np.moveaxis(expected, 0, axis))


def test_max_does_not_start_from_zero():
    assert st.scatter_reduce([0, 0, 2], [-7, -4, -9], "max", size=3, fill=5).tolist() == [-4, 5, -9]


def test_a_group_that_holds_only_the_identity_is_not_empty():
    assert st.scatter_reduce([1], [-np.inf], "max").tolist() == [0, -np.inf]


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8", "c8"])
@pytest.mark.parametrize("width", [1, 67])
@pytest.mark.parametrize("op", ["min", "max"])
@planned_or_not
def test_nan_wins(dtype, width, op, prepare):
    values = np.repeat([[1], [np.nan], [3], [np.nan], [-3]], width, 1).astype(dtype)
    index = prepare([0] * 5)
    assert np.isnan(st.scatter_reduce(index, values, op).astype("c8")).all()
    assert (st.scatter_reduce(index, values, f"arg{op}") == 1).all()


def test_first_of_equals():
    assert st.scatter_reduce([2, 0, 2, 0], [5, 1, 5, 1], "argmax").tolist() == [1, -1, 0]


@pytest.mark.parametrize("value", [1, 1000])
def test_half_mean_neither_stalls_nor_overflows(value):
    assert st.scatter_reduce(np.zeros(3000, int), np.full(3000, value, "f2"), "mean") == value


@planned_or_not
@pytest.mark.parametrize("convert", [np.asarray, st.coo_array, st.csr_array])
@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize(
    ("op", "column"),
    [
        ("sum", np.array([150, 150], "u1")),
        ("sum", np.array([-(2**31), -1], "i4")),
        ("sum", np.array([1, 2, 255], "u1").view(bool)),
        ("sum", np.array([2**24, 1, 1], "f4")),
        ("sum", np.array([2**24 * 1j, 1j, 1j], "c8")),
        ("sum", np.array([3e38, 3e38, -3e38], "f4")),
        ("prod", np.array([-100, 100], "i1")),
        ("prod", np.array([True, True])),
    ],
    ids=str,
)
def test_totals_neither_wrap_nor_stall(prepare, convert, width, op, column):
    values = convert(np.repeat(column[:, None], width, 1))
    got = st.scatter_reduce(prepare([1] * len(column)), values, op, fill=300)
    total = np.array(getattr(np, op)(column.tolist()), getattr(np, op)(column[:1]).dtype)
    expected = np.array([[300] * width, [total] * width], total.dtype)
    assert_same_bits(got.toarray() if st.issparse(got) else got, expected)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "i2"], ids=str)
@pytest.mark.parametrize("op", ["sum", "mean"])
@pytest.mark.parametrize("width", [1, 11, 600])
def test_a_sum_has_the_same_bits_by_any_route(any_threads, dtype, op, width):
    (index,), values = random_coords([20], 500), random_values((500, width), dtype)
    expected = st.scatter_reduce(index, values, op, size=20)
    assert_same_bits(st.scatter_reduce(index, values, op, size=999)[:20], expected)
    assert_same_bits(st.scatter_reduce(index, values.T, op, size=20, axis=1).T, expected)


def test_mean_of_ten_million_singles():
    index, values = np.zeros(10**7, "i4"), np.full(10**7, 0.1, "f4")
    assert st.scatter_reduce(index, values, "mean") == values[0]


NARROW = ["f2", BFLOAT16, "f4", "c8", *COMPLEX32]


@planned_or_not
@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize(
    ("before", "after"), [((), ()), ((), (5,)), ((), (17,)), ((3,), ()), ((2,), (2,))]
)
def test_mean_of_long_and_short_groups(prepare, dtype, before, after):
    index = np.random.default_rng(0).permutation(np.repeat([0, 2, 3, 5], [70_000, 3, 5000, 40]))
    values = np.ones((len(index), *before, *after))
    values[:50] = 2**15
    values = (values * (0.1 + 0.3j if wide(dtype).kind == "c" else 0.1)).astype(dtype)
    expected = by_groups(lambda group: group.mean(axis=0), index, values.astype("c16"), 7, 9)
    axis = len(before)
    got = st.scatter_reduce(
        prepare(index), np.moveaxis(values, 0, axis), "mean", size=7, axis=axis, fill=9
    )
    assert got.dtype == dtype
    rtol = 4 * float(ml_dtypes.finfo(dtype).eps)
    np.testing.assert_allclose(np.moveaxis(got, axis, 0).astype("c16"), expected, rtol)


@planned_or_not
@pytest.mark.parametrize("dtype", [BFLOAT16, "f4", "c8"], ids=str)
def test_a_mean_does_not_overflow_on_the_way(prepare, dtype):
    values = np.array([3e38, 1, 3e38, 2, np.inf, -3e38, -3e38]).astype(dtype)
    got = st.scatter_reduce(prepare([0, 1, 0, 1, 2, 3, 3]), values, "mean")
    assert_same_bits(got, np.array([3e38, 1.5, np.inf, -3e38]).astype(dtype))


@pytest.mark.parametrize("width", [1, 40])
def test_long_groups_have_the_same_bits_on_any_threads(any_threads, width):
    index, values = np.arange(9000) % 50 // 45 * np.arange(9000), random_values((9000, width), "f4")
    got = st.scatter_reduce(index, values, "mean"), st.scatter_softmax(index, values)
    st.set_num_threads(1)
    assert_same_bits(got[0], st.scatter_reduce(index, values, "mean"))
    assert_same_bits(got[1], st.scatter_softmax(index, values))


@planned_or_not
@pytest.mark.parametrize("tail", [(), (3,)])
@pytest.mark.parametrize("rest", [-2.3, -17])
def test_softmax_of_a_long_group(prepare, tail, rest):
    index, values = np.ones(200_000, int), np.full((200_000, *tail), rest, "f4")
    index[-2:], values[0] = 0, 0
    expected = np.full(values.shape, 0.5)
    expected[:-2] = scipy.special.softmax(values[:-2].astype("f8"), axis=0)
    np.testing.assert_allclose(st.scatter_softmax(prepare(index), values), expected, 1e-6)


@pytest.mark.parametrize("op", ["sum", "prod", "mean", "min", "argmax"])
def test_no_values(op):
    assert st.scatter_reduce([], np.ones((0, 2)), op).shape == (0, 2)
    assert st.scatter_reduce([], [], op, size=2, fill=-1).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"op": "mode"}, ValueError, "'op' is 'mode'"),
        ({"op": "max", "size": 1}, IndexError, "holds 1 at position 0, but 'size' is 1"),
        ({"op": "argmax", "size": 1}, IndexError, "holds 1 at position 0"),
        ({"op": "max", "fill": np.nan}, ValueError, "'fill' holds nan, which int64"),
        ({"op": "max", "axis": 1}, ValueError, "'axis' is 1"),
    ],
)
def test_bad_scatter_reduce(options, error, message):
    with pytest.raises(error, match=f"^scatter_reduce: .*{message}"):
        st.scatter_reduce([1, 0], [3, 4], **options)


@planned_or_not
@pytest.mark.parametrize(
    ("dtype", "rtol"), [("f8", 1e-12), ("f4", 1e-5), ("f2", 1e-3), (BFLOAT16, 1e-2), ("i2", 1e-12)]
)
@pytest.mark.parametrize("tail", [(), (2, 20)])
@pytest.mark.parametrize("spread", [1, 2**40])
def test_softmax(prepare, dtype, rtol, tail, spread):
    (index,) = random_coords([9], 60)
    values = (random_values((60, *tail), "f8") + 200).astype(dtype)
    expected = np.empty(values.shape)
    for row in np.unique(index):
        expected[index == row] = scipy.special.softmax(values[index == row].astype("f8"), axis=0)
    got = st.scatter_softmax(prepare(index * spread), values)
    assert got.dtype == ("f8" if dtype == "i2" else dtype)
    np.testing.assert_allclose(got.astype("f8"), expected, rtol=rtol, atol=1e-7)


def test_softmax_gives_a_masked_score_no_weight():
    assert st.scatter_softmax([0, 0], [-np.inf, 1.0]).tolist() == [0, 1]


def test_bad_softmax():
    with pytest.raises(TypeError, match="must be real"):
        st.scatter_softmax([0], [1j])
    with pytest.raises(IndexError, match="holds -1"):
        st.scatter_softmax([-1], [1.0])
