"""A fill value saves work, and never changes an answer."""

import pickle
import tracemalloc
import warnings
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from support.samples import DTYPES

import sptensor as st
import sptensor.array_api as xp
from sptensor._ops.reduce import ordering
from sptensor.linalg import norm

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
N = 2**45


def check(x, expected, rtol=0):
    np.testing.assert_allclose(x.toarray(), expected, rtol, strict=True)


@pytest.mark.parametrize("dtype", [float, np.float64, "f8", np.dtype("f8")])
@pytest.mark.parametrize("make", [xp.asarray, st.coo_array, np.asarray])
@pytest.mark.parametrize("convert", [xp.asarray, xp.Array])
def test_a_requested_dtype_is_given(convert, make, dtype):
    check(convert(make(np.int8([100, 0])), dtype=dtype) * 2, np.array([200.0, 0]))


@pytest.mark.parametrize("new", [0, -0.0, 1, 5, np.nan])
@pytest.mark.parametrize("old", [0, 1, np.nan])
@pytest.mark.parametrize("dense", [np.ones(2), np.array([[1, 0, np.nan, 5]]), np.ones(())])
def test_an_array_keeps_its_elements(dense, old, new):
    x = xp.asarray(xp.asarray(dense, fill_value=old), fill_value=new)
    assert (x.shape, x.toarray().tobytes()) == (dense.shape, dense.tobytes())
    np.testing.assert_equal(x.fill_value + 0, new + 0.0 if x.ndim else 1)


@pytest.mark.parametrize(
    "fills", [(1e20, 0), (1, 0), (1, 1), (1e20, 1e-20), (-1e150, 3), (1, None)]
)
@pytest.mark.parametrize("seed", range(5))
def test_products_are_as_accurate_as_dense_ones(seed, fills):
    rng = np.random.default_rng(seed)

    def draw(fill):
        values = rng.normal(size=(5, 5)) * 10.0 ** rng.choice([-30, 0, 0, 30], (5, 5))
        dense = np.where(rng.random((5, 5)) < 0.7, values * (rng.random((5, 5)) < 0.7), fill or 0)
        return dense, dense if fill is None else xp.asarray(dense, fill_value=fill)

    (a, x), (b, y) = map(draw, fills)
    exact = np.vectorize(Fraction)(a) @ np.vectorize(Fraction)(b)
    assert (abs((x @ y).toarray() - exact.astype(float)) <= 1e-15 * (abs(a) @ abs(b))).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: x @ np.ones(2, x.dtype),
        lambda x: np.ones(2, x.dtype) @ x.T,
        lambda x: np.einsum("ij->i", x),
        lambda x: np.einsum(x, [0, 1], np.ones(2, x.dtype), [1], [0]),
        lambda x: np.einsum("ij,j,i->i", x, *np.ones((2, 2), x.dtype)),
    ],
)
def test_a_huge_fill_does_not_drown_the_entries(call, dtype):
    dense = np.array([[1, 2], [1e20, 1e20]], dtype)
    check(call(xp.asarray(dense, fill_value=dense[1, 1])), call(dense))


@pytest.mark.parametrize("subscripts", ["ii->i", "ii", "ij->j", "ij,jk", "ii,ij", "ij,ji,jj->i"])
@pytest.mark.parametrize("shape", [(3,), (3, 1), (1,)])
@pytest.mark.parametrize("fill", [0, 2, np.nan])
def test_einsum_of_a_broadcast_array(subscripts, shape, fill):
    dense = np.resize([4.0, fill, 1], shape)
    x, count = (
        xp.broadcast_to(xp.asarray(dense, fill_value=fill), (3, 3)),
        subscripts.count(",") + 1,
    )
    check(np.einsum(subscripts, *[x] * count), np.einsum(subscripts, *[x.toarray()] * count))


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_one_special_entry_costs_no_more_than_its_row(special):
    a = st.random_array((2000, 2000), density=0.01, rng=0)
    a.data[0], b = special, np.ones((2000, 50))
    x = xp.asarray(a)
    tracemalloc.start()
    result, peak = x @ b, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check(result, a.toarray() @ b, 1e-12)
    assert peak < 8 * a.nnz * b.shape[1]


@pytest.mark.parametrize("make", [st.csr_array, xp.asarray])
def test_einsum_in_sublist_form_with_a_dtype(make):
    dense = np.int8([[100, 0], [0, 100]])
    found = np.einsum(make(dense), [0, 1], make(dense), [1, 2], [2, 0], dtype=np.dtype("f8"))
    check(found, 1e4 * np.eye(2))


def test_special_terms_are_counted_on_any_shape():
    for fill, expected in (np.nan, np.nan), (-np.inf, -np.inf), (True, True):
        x = xp.full((2**32, 2**32), fill)
        np.testing.assert_equal(xp.tensordot(x, xp.ones_like(x)).item(), expected)


@pytest.mark.parametrize("size", [64, 65, 300])
@pytest.mark.parametrize("dtype", ["f2", "f8", "c8"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, w: x * w,
        lambda x, w: x * w * w[:, None] - x * w,
        lambda x, w: np.concatenate([x, -x]),
        lambda x, w: np.pad(-x, 1),
        lambda x, w: np.tril(x * w).reshape(-1)[::-3],
    ],
)
def test_zeros_keep_their_signs(call, dtype, size):
    dense, w = np.eye(size, dtype=dtype), np.resize([-1, 2, 3], size).astype(dtype)
    x, expected = call(xp.asarray(dense), w), call(dense, w)
    assert x.nnz <= 2 * size
    assert x.toarray().tobytes() == expected.tobytes()
    np.testing.assert_array_equal((1 / x).toarray(), 1 / expected)


def test_signs_cost_nothing_until_they_show():
    n = 10**5
    w = np.resize([-1.0, 1], n)
    x = xp.asarray(st.eye_array(n)) * w
    y = np.concatenate([x * w[:, None], -x]).T.reshape(-1)
    w[:] = 1
    padded = np.pad(-x[:9, :9], n)
    for _ in range(150):
        padded = padded * 1.0
    assert padded.nnz == 9
    x[:, 2 : n // 2] = 0
    assert (y.nnz, y.sum().item(), x.nnz) == (2 * n, n, n // 2 + 2)
    assert (1 / y[1:3]).toarray().tolist() == [-np.inf, np.inf]
    assert (1 / x[9, ::20_000]).toarray().tolist() == [-np.inf, np.inf, np.inf, -np.inf, -np.inf]
    assert (1 / x[:, -2:].max(0)[0]).item() == -np.inf


def test_a_long_chain_of_signs():
    x, w = xp.asarray(np.eye(3)), np.array([-1.0, 1, 1])
    for _ in range(501):
        x = x * w
    assert pickle.loads(pickle.dumps(x)).toarray().tobytes() == (np.eye(3) * w).tobytes()


@pytest.mark.parametrize(
    ("step", "count"), [(lambda y: y.T, 120), (lambda y: (y + y.T) / 2, 12), (np.sort, 1)]
)
def test_signs_never_make_an_array_dense(step, count):
    x = xp.asarray(st.coo_array(([2.0, -3], ([0, 0], [1, 2])), (N, N)))
    x = x * x[0]
    assert x.prod(1).nnz == 0
    for _ in range(count):
        x = step(x)
    assert (x.nnz <= 4, x.sum().item()) == (True, 13)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize(
    ("function", "size", "dtype"),
    [(np.prod, 301, "f4"), (partial(np.sort, stable=True), 71, "f8")],
)
def test_products_and_sorts_keep_the_signs(function, size, dtype, axis):
    dense, w = np.eye(size, k=1, dtype=dtype), np.resize([-1, 2, 1], size).astype(dtype)
    found = function(xp.asarray(dense) * w, axis=axis)
    assert found.toarray().tobytes() == function(dense * w, axis=axis).tobytes()
    assert found.nnz <= size


def test_an_overflow_between_three_operands():
    x, y = xp.full(3, 1e308), xp.asarray([3.0, 1, 1], fill_value=1)
    check(np.einsum("i,i,i->i", x, y, x), np.full(3, np.inf))


def test_the_least_integer_times_infinity():
    check(xp.asarray(np.int8([-128, 1])) @ np.array([-np.inf, 1]), np.float64(np.inf))


def test_numpys_spellings():
    dense = np.arange(9).reshape(3, 3)
    x = xp.asarray(dense, fill_value=1)
    check(np.trace(x, np.int8(1)), np.trace(dense, 1))
    check(np.isin(x, [1, 4], True, True, kind="sort"), ~np.isin(dense, [1, 4]))


@pytest.mark.parametrize("make", [st.coo_array, st.csc_array, xp.asarray])
@pytest.mark.parametrize("function", [np.nanargmin, np.nanargmax])
def test_positions_that_skip_nan(function, make):
    dense = np.array([[np.nan, 0, 2], [np.nan, -1, np.nan]])
    for axis in None, 1:
        found = xp.asarray(function(make(dense), axis, keepdims=True))
        check(found, function(dense, axis, keepdims=True))
    with pytest.raises(ValueError, match="only NaN"):
        function(make(dense), 0)


@pytest.mark.parametrize("function", [np.max, np.min, np.sort])
def test_an_extreme_is_a_zero_of_its_own_line(function):
    dense, w = np.zeros((3, 4)), np.array([-1.0, 1, -1, 1])
    dense[0, :2] = 5
    found = function(xp.asarray(dense) * w, axis=0).toarray()
    assert found.tobytes() == function(dense * w, axis=0).tobytes()


@pytest.mark.parametrize(
    ("function", "elements", "fill"),
    [
        *[(f, [1e308, -1e308, 1e308, -1e308, 3], -1e308) for f in (np.sum, np.mean, np.nansum)],
        (np.sum, [-1e308, 1e308, 1e308], 1e308),
        (np.sum, [1e20, -1e20, 1], 1e20),
        (np.sum, [np.inf, -1e308, -1e308], np.inf),
        (np.sum, [1e308j, -1e308j, 1e308j], -1e308j),
        (np.prod, [1e200, 1e-200, 1e200, 1e-200], 1e-200),
        (np.prod, [1e-300, 1e200, 1e200], 1e200),
        (np.prod, [0, 1e200, -1e200], 0),
        (np.prod, [0, 1e200, 1e200, 1e200, 1e200, 1e200], 1e200),
        (np.nanprod, [-np.inf, 1e-200, np.nan, 1e-200], -np.inf),
        (np.prod, [1e200j, 1e-200, 1e200j, 1e-200], 1e-200),
    ],
)
def test_fills_take_part_where_they_stand(function, elements, fill):
    dense = np.array([elements, elements]).T
    check(function(xp.asarray(dense, fill_value=fill), 0), function(dense, 0), 1e-15)
    check(function(xp.asarray(elements, fill_value=fill)), function(elements), 1e-15)


@pytest.mark.parametrize("make", [st.csr_array, st.csc_array, xp.asarray])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_product_overflows_in_numpys_order(make, axis):
    dense = np.array([[1e200, 1e200, 0], [1e200, 0, 1e200], [0, 1e200, 1e200]])
    with np.errstate(all="ignore"):
        expected = np.prod(dense, axis)
    check(xp.asarray(np.prod(make(dense), axis)), expected)


@pytest.mark.parametrize("make", [st.csr_array, st.csc_array, st.coo_array, xp.asarray])
@pytest.mark.parametrize(("dtype", "limit"), [("f4", 16), ("f8", 128), ("c16", 128)])
def test_a_product_overflows_only_if_its_first_gap_is_late(make, dtype, limit):
    for gap in 0, limit // 2, limit - 1, limit, limit + 1:
        dense = np.full((2, 2 * limit), 256, dtype)
        dense[0, gap] = dense[1, 0] = 0
        for elements, axis in (dense, None), (dense, 1), (dense.T, 0):
            check(xp.asarray(np.prod(make(elements), axis)), np.prod(elements, axis))


@pytest.mark.parametrize("make", [st.coo_array, xp.asarray])
@pytest.mark.parametrize("elements", [[-2 + 0j, -1], [complex(np.inf, 0)]])
def test_a_complex_product_has_no_further_factors(make, elements):
    with np.errstate(all="ignore"):
        assert str(np.prod(make(elements)).item()) == str(np.prod(elements).item())


@pytest.mark.parametrize("fill", [0, 1, 1e308])
def test_a_mean_does_not_overflow_on_the_way(fill):
    check(xp.asarray([1e308] * 4, fill_value=fill).mean(), np.float64(1e308))


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("function", [np.allclose, np.array_equal])
def test_comparing_whole_arrays(function, equal_nan):
    rng, numbers = np.random.default_rng(0), [0, 1, 1 + 1e-9, np.nan]
    shapes = [(2, 2), (2, 2), (2, 1), (2,), (), (0, 2)]

    def sample():
        dense = rng.choice(rng.choice(numbers, 2), shapes[rng.integers(6)])
        forms = [xp.asarray(dense, fill_value=rng.choice(numbers)), st.asarray(dense)]
        if dense.ndim == 2:
            forms.append(st.sparse_tensor([np.arange(len(dense))], dense, dense.shape))
        return dense, forms

    for _ in range(300):
        (a, lefts), (b, rights) = sample(), sample()
        if (
            function is np.allclose
            and {a.shape, b.shape} & {(2, 2), (2, 1)}
            and not a.size * b.size
        ):
            continue
        for x in lefts:
            for y in *rights, b:
                assert function(x, y, equal_nan=equal_nan) is function(a, b, equal_nan=equal_nan)


@pytest.mark.parametrize("make", [st.coo_array, xp.asarray])
def test_allclose_warns_of_a_bad_tolerance_as_numpy_does(make):
    def messages(a):
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert np.allclose(a, [0, 2.0], atol=np.inf)
        return {str(warning.message) for warning in caught}

    assert messages(make([0, 1.0])) == messages([0, 1.0])


@pytest.mark.parametrize("function", [np.allclose, np.array_equal, np.kron])
def test_a_refused_operand_is_reported_by_the_function_called(function):
    with pytest.raises(TypeError, match=f"^{function.__name__}: "):
        function(xp.asarray([1]), "a")


def test_comparing_does_not_store_the_copies():
    x = xp.broadcast_to(xp.asarray([0, 2, 3]), (N, 3))
    assert np.allclose(x, [0, 2, 3])
    assert st.array_equal(x + 1, 1 + x)
    assert not np.array_equal(x, xp.zeros(x.shape))


def test_axes_of_size_one_do_not_store_the_copies():
    x = xp.broadcast_to(xp.asarray([0, 2, 3]), (N, 3))
    assert np.repeat(x, 0, 0).shape == (0, 3)
    check(np.squeeze(np.expand_dims(x, (0, 2)))[-1], np.array([0, 2, 3]))


def test_the_format_of_norms_of_negative_order():
    a = st.coo_array(np.ones((2, 3, 4)))
    assert [norm(a, p, 1).format for p in (-1, -np.inf, 1, None)] == ["csr", "coo", "coo", "coo"]
    assert norm(st.zeros((N, 3, 4)), -1, 1).format == "coo"


@pytest.mark.parametrize(
    "call",
    [
        xp.count_nonzero,
        lambda x: xp.sum(x > 0),
        lambda x: xp.sum(x.astype(np.uint8)),
        lambda x: xp.sum(x[0].astype(int) << 23),
        lambda x: xp.count_nonzero(x[None], axis=(1, 2)),
        lambda x: xp.prod(2 * x.astype(int), axis=0),
        lambda x: xp.tensordot(x.astype(int), x.astype(int)),
    ],
)
def test_a_count_that_does_not_fit_is_refused(call):
    with pytest.raises(OverflowError, match=r"too large for u?int64"):
        call(xp.ones((2**40, 2**40)))


def test_the_largest_count_fits():
    x = xp.ones((2**31, 2**32), dtype=bool)
    x[0, 0] = False
    assert xp.count_nonzero(x).item() == 2**63 - 1


@pytest.mark.parametrize(
    "call",
    [
        lambda x: xp.full(2, 70000, x.dtype),
        lambda x: xp.asarray(x, fill_value=70000),
        lambda x: x.__setitem__(0, 70000),
        lambda x: np.pad(x, 1, constant_values=70000),
        lambda x: xp.where(x > 0, x, 70000),
        lambda x: x.max(initial=70000),
    ],
)
@pytest.mark.parametrize("dtype", ["f2", "u1"])
def test_a_number_that_does_not_fit_is_refused(call, dtype):
    with pytest.raises(OverflowError):
        call(xp.ones(2, dtype))


@pytest.mark.parametrize("key", [..., slice(None), np.s_[:, :]])
def test_assignment_copies(key):
    x, y = xp.zeros((2, 2)), xp.eye(2)
    x[key] = y
    y.data[:] = 7
    check(x, np.eye(2))


@pytest.mark.parametrize("make", [lambda a: a, xp.asarray, lambda a: xp.asarray(a) + 1])
@pytest.mark.parametrize(
    "call",
    [
        *[lambda x, key=key: np.delete(x, key, 0) for key in (0, [1, -1], slice(None, None, 2))],
        *[lambda x, mode=mode: np.pad(x, 2, mode) for mode in ("edge", "reflect", "wrap")],
        lambda x: np.pad(x, ((N, N), (0, 0)), "symmetric"),
        lambda x: np.delete(x, x[:, 4] == 3, 0),
        lambda x: np.repeat(x, np.arange(9), 1),
        lambda x: np.average(x, 0, x[:, 4]),
        *[lambda x, p=p: np.linalg.norm(x, p) for p in (None, 1, np.inf, -np.inf)],
    ],
)
def test_cost_does_not_follow_an_axis(call, make):
    result = call(make(st.coo_array(([3.0], ([N // 2 + 1], [4])), (N, 9))))
    assert getattr(result, "nnz", result.size) <= 9


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
@pytest.mark.parametrize("dtype", ["i1", "u8", "f8"])
@pytest.mark.parametrize(
    "function",
    [np.sum, np.prod, np.mean, partial(np.nanvar, ddof=2), np.max, np.all, np.median],
)
def test_reducing_a_broadcast_array(function, dtype, axis):
    dense = np.broadcast_to(np.array([[1, 2, 0], [1, 1, 1]], dtype)[:, None], (2, 4, 3))
    check(function(xp.asarray(dense, fill_value=1), axis), function(dense, axis), 1e-15)


def test_reducing_does_not_store_the_copies():
    x = xp.broadcast_to(xp.asarray([0, 2, 3]), (N, 3))
    check(x.sum(0), np.array([0, 2 * N, 3 * N]))
    assert (x.argmax(1)[-1].item(), np.sort(-x)[-1, 0].item()) == (2, -3)
    with pytest.raises(OverflowError):
        xp.count_nonzero(xp.broadcast_to(x, (N, N, 3)))


def test_picking_from_a_broadcast_array():
    x = xp.broadcast_to(xp.asarray([0, 2, 3]), (N, 3))
    check(x[[1, -1]], np.array([[0, 2, 3]] * 2))
    check(x[[1, -1], [2, 0]], np.array([3, 0]))
    check(x[:, [2, 2, 0]][7], np.array([3, 3, 0]))


def test_a_mask_of_nearly_all_rows():
    x = xp.asarray(st.coo_array(([3.0, 5], ([7, N - 1], [4, 2])), (N, 9)))
    assert x[x[:, 4] == 0][N - 2, 2].item() == 5
    check(np.delete(x, x[:, 4] == 0, 0), 3 * np.eye(1, 9, 4))
    with pytest.raises(IndexError, match="axis 0 has"):
        x[x[1:, 4] == 0] = 0
    x[x[:, 4] == 0] = 0
    assert (x.nnz, x[7, 4].item()) == (1, 3)


@pytest.mark.parametrize("fill", [0, 2])
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize(
    ("ord", "axis"),
    [
        *[
            (p, axis)
            for p in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
            for axis in (None, (1, 0))
        ],
        *[(p, 1) for p in (None, 0, 1, -1, 2, 3, 0.5, np.inf, -np.inf)],
    ],
)
def test_norms(ord, axis, keepdims, fill):
    dense = np.array([[0, 2, -3], [2, 2, 1]])
    x, expected = xp.asarray(dense, fill_value=fill), np.linalg.norm(dense, ord, axis, keepdims)
    check(np.linalg.norm(x, ord, axis, keepdims), expected, 1e-14)
    np.testing.assert_allclose(norm(x, ord, axis, keepdims), expected, 1e-14, strict=True)


@pytest.mark.parametrize("make", [st.csr_array, xp.asarray])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e30), ("f4", 1e-30), ("f8", 1e200), ("c16", 1e-200)]
)
@pytest.mark.parametrize(("ord", "axis"), [(None, None), (None, 1), (3, 0), (-2, 1)])
def test_a_norm_does_not_overflow_on_the_way(ord, axis, dtype, scale, make):
    dense = np.array([[3, 0, 4], [0, 0, 0], [1, 2, 2]], dtype)
    found = np.linalg.norm(make(dense * scale), ord, axis)
    found = found.toarray() if isinstance(found, xp.Array) else found
    np.testing.assert_allclose(found, np.linalg.norm(dense, ord, axis) * scale, 1e-6, strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_interruptible_sort_has_numpys_order(dtype, monkeypatch):
    monkeypatch.setattr(ordering, "UNINTERRUPTED_BLOCK_SIZE", 7)
    rng = np.random.default_rng(0)
    if dtype.kind in "biu":
        wide = values = rng.choice(rng.integers(-(2**63), 2**63, 50), 600).astype(dtype)
    else:
        parts = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, -2.5, 1, 1 + 2e-16], 1200)
        is_complex = "complex" in dtype.name
        values = (parts.view(complex) if is_complex else parts).astype(dtype)
        wide = values.astype(complex if is_complex else float)
    assert (ordering.argsort(values) == np.argsort(wide, kind="stable")).all()
    x = xp.asarray(values)
    np.testing.assert_array_equal(
        np.unique(x, return_counts=True)[1].toarray(), np.unique(wide, return_counts=True)[1]
    )
    check(np.isin(x, x[:5]), np.isin(wide, wide[:5]))
