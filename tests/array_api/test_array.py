"""An Array's conversions, files, protocols and costs."""

import copy
import doctest
import io
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse as sp

import sptensor as st
import sptensor.array_api as xp

FIXTURES = Path(__file__).parents[1] / "fixtures" / "array-api-1"
DENSE = np.array([[0.0, 2, 0], [3, 0, -1]])
GAPS = np.where(DENSE == 0, np.nan, DENSE)
N = 10**9
TEXTS = {name: getattr(xp, name).__doc__ for name in xp.__all__} | {
    f"Array.{name}": getattr(xp.Array, name).__doc__ for name in dir(xp.Array) if name[0] != "_"
}


def check(x, expected):
    assert isinstance(x, xp.Array)
    np.testing.assert_array_equal(x.toarray(), expected, strict=True)


def huge(fill):
    entries = st.coo_array(([3.0, -2, 5], ([0, 7, 7], [4, 4, N - 1])), shape=(N, N))
    return xp.asarray(entries, fill_value=fill)


@pytest.mark.parametrize("name", [k for k, text in TEXTS.items() if text and "as xp" in text])
def test_documented_example(name):
    if name.endswith("to_pydata"):
        pytest.importorskip("sparse")
    example = doctest.DocTestParser().get_doctest(TEXTS[name], {"np": np, "st": st}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("convert", [xp.asarray, xp.Array])
@pytest.mark.parametrize("library", ["scipy.sparse", "sparse"])
def test_nothing_is_shared_with_another_library(library, convert):
    module = pytest.importorskip(library)
    given = module.csr_array(DENSE) if module is sp else module.COO(DENSE)
    x = convert(given)
    given.data[:] = 7
    check(x, DENSE)


@pytest.mark.parametrize("make", [st.coo_array, st.csr_array, st.csc_array, sp.coo_array])
def test_sparse_input_shares_its_values(make):
    given = make(DENSE)
    x = xp.asarray(given, fill_value=np.nan, copy=False)
    given.data *= 2
    check(x + 0, 2 * GAPS)
    assert np.shares_memory(x.data, given.data)
    assert not np.shares_memory(xp.asarray(given, copy=True).data, given.data)


@pytest.mark.parametrize("make", [st.dok_array, st.lil_array, st.bsr_array, sp.csr_array, list])
def test_other_input(make):
    check(xp.asarray(make(DENSE)), DENSE)


def test_duplicates_are_summed():
    given = st.coo_array(([1, 2, 4], ([2, 0, 2],)), shape=(3,))
    check(xp.asarray(given, fill_value=9), np.array([2, 9, 5]))
    with pytest.raises(ValueError, match="copies the values"):
        xp.asarray(given, copy=False)


@pytest.mark.parametrize("format", ["coo", "gcxs", "dok"])
@pytest.mark.parametrize("dense", [GAPS, GAPS[None], GAPS[0]])
def test_pydata(format, dense):
    sparse = pytest.importorskip("sparse")
    x = xp.asarray(sparse.COO.from_numpy(dense, fill_value=np.nan).asformat(format))
    check(x, dense)
    assert x.nnz == np.count_nonzero(~np.isnan(dense))
    np.testing.assert_array_equal(x.to_pydata().todense(), dense)


def test_back_to_zero_fill():
    assert (st.asarray(xp.asarray(DENSE)).toarray() == DENSE).all()
    assert st.asarray(xp.sum(DENSE)).item() == 4
    with pytest.raises(ValueError, match="has the fill value nan"):
        st.asarray(xp.asarray(GAPS, fill_value=np.nan))


@pytest.mark.parametrize("make", [st.csr_array, np.asarray])
def test_mixed_operands_follow_numpy(make):
    x, other = xp.asarray(GAPS, fill_value=np.nan), make(DENSE)
    check(other * x, DENSE * GAPS)
    check(x - other, GAPS - DENSE)
    check(other @ x.T, DENSE @ GAPS.T)
    check(np.concatenate([other, x]), np.concatenate([DENSE, GAPS]))


def through_npz(x, save=st.save_npz, load=st.load_npz):
    save(file := io.BytesIO(), x)
    return load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "restore",
    [
        copy.copy,
        copy.deepcopy,
        through_npz,
        lambda x: through_npz(x, xp.save_npz, xp.load_npz),
        lambda x: pickle.loads(pickle.dumps(x, 5)),
    ],
)
@pytest.mark.parametrize("shape", [(), (0,), (6,), (2, 3), (1, 2, 3)])
@pytest.mark.parametrize(
    "fill",
    [0.0, -0.0, np.nan, True, np.uint64(2**64 - 1), np.complex64(1j), ml_dtypes.bfloat16(1.5)],
    ids=repr,
)
def test_stored_forms_keep_the_fill(restore, shape, fill):
    dense = np.full(shape, fill)
    dense.reshape(-1)[1::2] = 0
    x = restore(xp.asarray(dense, fill_value=fill))
    assert (x.shape, x.dtype, x.toarray().tobytes()) == (shape, dense.dtype, dense.tobytes())
    assert x.fill_value.tobytes() == np.array(fill).tobytes()


@pytest.mark.parametrize("restore", [copy.copy, copy.deepcopy, through_npz])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.complex64])
def test_stored_forms_keep_the_signs_of_zeros(restore, dtype):
    dense, w = DENSE.astype(dtype), np.array([-1, 1, -1]).astype(dtype)
    assert restore(xp.asarray(dense) * w).toarray().tobytes() == (dense * w).tobytes()
    outer = xp.asarray(dense[1, :, None]) * xp.asarray(np.tile(dense[1], 3))
    assert restore(outer).toarray().tobytes() == outer.toarray().tobytes()


@pytest.mark.parametrize("suffix", ["npz", "pickle"])
def test_fixtures_with_signs(suffix):
    def load(name):
        path = FIXTURES.with_name("array-api-2") / f"{name}.{suffix}"
        return st.load_npz(path) if suffix == "npz" else pickle.loads(path.read_bytes())

    expected = DENSE * np.array([-1, 1j, -1 - 1j])
    assert load("signs").toarray().tobytes() == expected.tobytes()
    check(load("lost-signs")[:2, :3], DENSE * -DENSE[1])
    with pytest.raises(ValueError, match="signs of unstored zeros"):
        1 / load("lost-signs")


@pytest.mark.parametrize("restore", [lambda x: pickle.loads(pickle.dumps(x)), through_npz])
@pytest.mark.parametrize("n", [1000, 2**40])
def test_stored_size_follows_the_entries(restore, n):
    x = xp.asarray(st.coo_array(([2.0, -3], ([0, 0], [1, 2])), (n, n)))
    x = x * x[0] - (x * x[0]).T
    found = restore(x)
    assert len(pickle.dumps(x)) < 1000
    check(found[:3, :3], x[:3, :3].toarray())
    check(1 / (found + 0.0)[:3, :3], (1 / (x[:3, :3] + 0.0)).toarray())
    for shows_signs in (
        np.signbit,
        lambda y: 1 / (2 * y).T[:3, :3],
        lambda y: np.copysign(np.roll(x, 1, 0), y),
    ):
        with pytest.raises(ValueError, match="signs of unstored zeros"):
            shows_signs(found)
    check(np.signbit(copy.deepcopy(x)[:3, :3]), np.signbit(x[:3, :3].toarray()))


def test_fixtures():
    check(st.load_npz(FIXTURES / "gaps.npz"), GAPS)
    check(pickle.loads((FIXTURES / "gaps.pickle").read_bytes()), GAPS)


@pytest.mark.parametrize("load", [sp.load_npz, st.read])
def test_a_fill_is_never_read_as_zero(load):
    with pytest.raises(ValueError, match=r"fill value is nan|Unknown format"):
        load(FIXTURES / "gaps.npz")


@pytest.mark.parametrize("fill", [0.0, 1.0, np.nan, np.inf])
@pytest.mark.parametrize(
    "operation",
    [
        lambda x: np.exp(x + 1) == 0,
        lambda x: np.where(x > 1, x.T, np.nan),
        lambda x: np.nanstd(x, axis=0),
        lambda x: np.nanmedian(x, axis=1),
        lambda x: x.argmax(axis=1),
        lambda x: x.prod(axis=0),
        lambda x: np.sort(x, axis=0),
        lambda x: np.roll(x, 3, axis=1)[::-2, 1:],
        lambda x: np.concatenate([x, x]).reshape(-1),
        lambda x: np.diff(x),
        lambda x: np.unique(x),
        lambda x: x[x != 3],
        lambda x: np.tile(x, 2),
        lambda x: (x[:, 4:5] == 3) & (x[7] == 5),
        lambda x: np.where(np.broadcast_to(x[:, 4:5] == 3, x.shape), x, x.fill_value),
    ],
)
def test_cost_follows_the_entries(operation, fill):
    assert operation(huge(fill)).nnz <= 6


def test_values_on_a_huge_shape():
    x = huge(1.0)
    x[3, 3] = 0
    x[7] = 1
    assert (x.nnz, float(x.mean()), int(x.argmin()), float(x.max())) == (2, 1, 3 * N + 3, 3)
    assert [float(np.quantile(x, q)) for q in (0, 0.5, 1)] == [0, 1, 3]
    assert int(np.count_nonzero(x)) == N * N - 1
    vector = huge(1.0)[:, 4]
    assert float(vector @ vector) == N - 2 + 9 + 4
    assert float((huge(1.0) @ vector)[7]) == N - 3 - 2 + 5 + 2 - 3 + 1


def test_dividing_by_sums_keeps_zeros_unstored():
    x = xp.asarray(st.eye_array(10**5))
    assert (x / x.sum(axis=1, keepdims=True)).nnz == 10**5
    assert (x * np.linspace(-1, 1, 10**5)).nnz == 10**5


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int8, np.uint8, np.complex64])
@pytest.mark.parametrize("name", ["sum", "max", "min", "prod", "argmax", "sort", "any", "cumsum"])
def test_other_dtypes(name, dtype):
    dense = (DENSE + 1).astype(dtype)
    check(getattr(np, name)(xp.asarray(dense, fill_value=1), 1), getattr(np, name)(dense, 1))


@pytest.mark.parametrize("other", [None, "text"])
def test_comparing_with_what_is_no_number(other):
    check(xp.asarray(DENSE) != other, np.ones((2, 3), bool))


@pytest.mark.parametrize("q", [0.5, [0.25, 0.5], np.float32(0.5)])
def test_dtype_of_quantiles(q):
    dense = DENSE.astype(np.float32)
    check(np.quantile(xp.asarray(dense), q, 1), np.quantile(dense, q, 1))


@pytest.mark.parametrize("dense", [np.array([1, 2]), np.zeros(0, int)])
def test_an_unused_fill_is_no_negative_power(dense):
    check(2 ** (xp.asarray(dense) - 1), 2 ** (dense - 1))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dense", [DENSE, GAPS, DENSE.astype(np.int8), np.zeros((0, 3))])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("mask", [True, False, [True, False, True], "nonzero"])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        *[(f, {"initial": 2}) for f in (np.sum, np.nanprod, np.max, np.nanmin, np.fmax.reduce)],
        *[(f, {}) for f in (np.prod, np.any, np.all, np.mean, np.nanmean, np.add.reduce)],
        *[(f, {"keepdims": True}) for f in (np.var, np.std, np.nanvar)],
    ],
)
def test_where_and_initial(function, options, mask, axis, dense):
    x = xp.asarray(dense, fill_value=2)
    ours, theirs = (x != 0, dense != 0) if mask == "nonzero" else (mask, mask)
    found = function(x, axis, where=ours, **options).toarray()
    np.testing.assert_allclose(found, function(dense, axis, where=theirs, **options), strict=True)


def test_where_costs_what_the_entries_cost():
    x = huge(np.nan)
    assert np.mean(x, 1, where=x > 0)[7].item() == 5
    with pytest.raises(ValueError, match="'initial' must be given"):
        x.max(where=x > 0)
    with pytest.raises(TypeError, match="'where' must be of bools"):
        x.sum(where=x)


def test_empty_mask():
    check(xp.asarray(DENSE)[xp.zeros(0, dtype=bool)], DENSE[np.zeros(0, bool)])


def test_writing_leaves_other_arrays_alone():
    x = xp.asarray(DENSE)
    same, view = x, x.T
    x += 1
    x[0] = 5
    check(same, np.array([[5.0, 5, 5], [4, 1, 0]]))
    check(view, DENSE.T)


def test_ufunc_methods_and_options():
    x, out = xp.asarray(DENSE), np.ones((2, 3))
    check(np.add.reduce(x), DENSE.sum(0))
    check(np.multiply.outer(x, x[0]), np.multiply.outer(DENSE, DENSE[0]))
    check(divmod(x, 2)[1], DENSE % 2)
    check(np.add(x, 1, dtype=np.float32), (DENSE + 1).astype(np.float32))
    assert np.negative(x, out=out, where=DENSE > 0).tolist() == [[1, -2, 1], [-3, 1, 1]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: np.asarray(x), TypeError, "toarray"),
        (lambda x: xp.asarray([1], fill_value=0.5), ValueError, "int64 cannot hold"),
        (lambda x: xp.asarray([1], fill_value=np.nan), ValueError, "int64"),
        (lambda x: xp.asarray(["a"]), TypeError, "dtype"),
        (lambda x: xp.asarray(x, device="cuda"), ValueError, "always on the 'cpu'"),
        (lambda x: x + np.ones(2), ValueError, "do not broadcast"),
        (lambda x: x[2], IndexError, "axis 0 has size 2"),
        (lambda x: x[:0].max(axis=0), ValueError, "no elements"),
        (lambda x: np.isclose(x, 1, [1, 2, 3]), TypeError, "must be scalars"),
        (lambda x: x.__setstate__({"signs": DENSE}), ValueError, "do not belong"),
        (lambda x: x.__setstate__({"signs": np.zeros((3, 3), "u1")}), ValueError, "has shape"),
        (lambda x: x @ x, ValueError, "do not match"),
        (lambda x: bool(x), ValueError, "one element"),
        (lambda x: x.astype(int).__itruediv__(2), TypeError, "'out' is int64"),
        (lambda x: x.reshape(-1, order="F"), TypeError, "order"),
        (lambda x: np.linalg.svd(x), TypeError, "no implementation"),
        (lambda x: huge(1.0).toarray(), MemoryError, "toarray"),
        (lambda x: np.cumsum(huge(1.0), axis=0), MemoryError, "toarray"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.asarray(DENSE))
