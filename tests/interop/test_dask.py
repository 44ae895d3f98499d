"""Dask arrays with our arrays as chunks, against the same calls with dense chunks."""

import itertools
import operator
from functools import partial

import numpy as np
import pytest
from support.samples import (
    assert_close,
    assert_equals,
    dense_of,
    every_dtype,
    every_format,
    exact_array,
    run_python,
    wide,
)

import sptensor as st

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

SPARSE = """
x; x + y; x * y; -x; 2 * x; x * 0.5; x**2; x > 0; x != y; np.sin(x); x * d; d * x; x * d[0]; x * b
b - x; np.multiply(b, x); x / (d + 1); x / x.max(); x.astype("c8"); da.where(x > 0, x, y)
x[1:5, 2:]; x[::-2]; x[3]; x[:, 4]; x[[4, 0, 4]]; x[None]; x[2:2]; x[d[:, 0] > 0]; t[:, [2, 0]]
x[da.from_array([3, 1])]; x.T; t.transpose(2, 0, 1); x.rechunk((4, 2)); x.rechunk(-1)
t.rechunk((1, 6, 2)); x.reshape(3, 2, 7); np.concatenate([x, b], 1); da.stack([x, y]); da.tril(x)
x.max(0); x.min(1, keepdims=True); da.nanmax(x, 0); t.sum(0); t.sum(1, keepdims=True); t.any(1)
t.mean(1, split_every=2); t.mean(2, keepdims=True); da.nanmean(t, 1); t.var(1); t.max(2)
da.concatenate([t, d[None]]).mean(0); x @ y.T; x @ y[0]; x @ b.T; b @ x.T; t @ y.T
da.tensordot(x, y, (0, 0)); da.tensordot(t, t, ((0, 1), (0, 1))); da.einsum("ij,kj->ik", x, y)
"""
DENSE = """
x + d; x[2, 3]; x.sum(); x.sum(0); x.sum(1, keepdims=True); x.mean(); x.mean(1, split_every=2)
x.min(); x.any(0); x.all(); x.var(); x.std(0); x.argmax(); x.argmin(1); da.nansum(x, 0)
da.nanmean(x, 0); da.count_nonzero(x, 0); x[0].mean(); t.sum((0, 2)); t.mean((0, 1)); x @ d.T
d @ x.T; x @ d[0]; d[:, 0] @ x; t @ d.T; da.tensordot(x, d, (1, 1)); da.tensordot(t, y, 2)
da.tensordot(d, t, (0, 1)); da.einsum("hij,ij->h", t, d)
"""
CASES = [
    (code, text is SPARSE)
    for text in (SPARSE, DENSE)
    for line in text.strip().splitlines()
    for code in line.split("; ")
]


@pytest.mark.parametrize(("format", "dtype"), [("coo", "f8"), ("csr", "f4"), ("csc", "i4")])
@pytest.mark.parametrize(("code", "sparse"), CASES)
def test_call(code, sparse, format, dtype):
    a, b = (exact_array((6, 7), 20, dtype, format, seed=seed) for seed in (1, 2))
    t, d = exact_array((3, 6, 7), 40, dtype), (np.arange(42).reshape(6, 7) % 3).astype(dtype)

    def evaluate(form):
        given = {"x": (a, (2, 3)), "y": (b, (4, 3)), "t": (t, (2, 2, 4))}
        lazy = {name: da.from_array(form(x), chunks) for name, (x, chunks) in given.items()}
        return eval(code, {"np": np, "da": da, "b": form(b), "d": d, **lazy})

    lazy = evaluate(lambda x: x)
    got = lazy.compute(scheduler="sync")
    assert st.issparse(got) == st.issparse(lazy._meta) == sparse
    assert (got.dtype, got.shape) == (lazy.dtype, lazy.shape)
    assert_close(got, evaluate(dense_of).compute(scheduler="sync"))


@every_dtype
@pytest.mark.parametrize("tail", [(), (3,)])
def test_every_dtype_and_dense_tails(dtype, tail):
    a = exact_array((6, 7), 20, dtype, tail=tail)
    x, dense = da.from_array(a, 2), dense_of(a)
    got = (x * x)[1:].rechunk(4).sum(0, dtype).compute(scheduler="sync")
    assert_equals(got, (dense * dense)[1:].astype(wide(dtype)).sum(0).astype(dtype))


SCALARS = [
    0,
    0.0,
    0j,
    False,
    2,
    2.0,
    0.5,
    True,
    *(t(v) for t in (np.int8, np.float32, np.float64) for v in (0, 2)),
]
OPERATORS = "add sub mul truediv floordiv mod pow lshift and_ or_ xor lt ne"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "c8"])
@pytest.mark.parametrize("name", OPERATORS.split())
def test_chunks_have_the_declared_dtype(name, dtype):
    dense = np.array([[200, 0]]).astype(dtype)
    a, function = st.csr_array(dense), getattr(operator, name)
    x, compared = da.from_array(a), 0
    for other, step in itertools.product([*SCALARS, a], (1, -1)):
        try:
            function(*(a, other)[::step])
            expected = function(*(dense, dense if other is a else other)[::step])
        except (TypeError, ValueError, NotImplementedError):
            continue
        lazy, compared = function(*(x, other)[::step]), compared + 1
        got = lazy.compute(scheduler="sync")
        assert got.dtype == lazy.dtype == expected.dtype, (other, step)
        np.testing.assert_allclose(
            (got.toarray() if st.issparse(got) else got)[0, 0], expected[0, 0], 1e-6
        )
    assert compared or dtype[0] in "fc"


def test_what_follows_sees_the_declared_dtype():
    x = da.from_array(st.csr_array(np.uint8([[200, 0]])))
    zero = da.zeros((), chunks=())
    for lazy in (x + 0.0) * 2, np.add(x, 0.0) * 2, (zero - x) * -2, da.add(x, 0, dtype="f8") * 2:
        assert_equals(lazy.compute(scheduler="sync"), np.array([[400.0, 0]]))


def test_dask_is_wrapped_only_once_it_holds_our_arrays():
    done = run_python("""
        import dask.array as da, numpy as np
        before = dict(vars(da.core))
        import sptensor as st, sptensor.dask
        da.ones(2) + 1
        assert vars(da.core) == before
        x = da.ones((2, 2), dtype="f4").map_blocks(st.csr_array)
        assert (x / 2).compute().dtype == np.float32
    """)
    assert done.returncode == 0, done.stderr


def test_nothing_is_made_dense_on_the_way():
    n = 10**6
    t = st.coo_array(([2.0, 6.0], ([0, n - 1], [5, 5], [7, 7])), (n, n, n))
    t = da.from_array(t, n // 2)
    x = (t + t * t).rechunk((n // 4, n, n)).sum(0)
    results = dask.compute(x, t.mean(0), da.nanmean(t, 0), t.max(0), x @ x.T @ x)
    assert [(r.nnz, r[5, 7]) for r in results] == [(1, v) for v in (48, 8 / n, 8 / n, 6, 48**3)]


MOMENTS = {
    "var": da.var,
    "std": partial(da.std, ddof=1, keepdims=True, split_every=2),
    "nanvar": partial(da.nanvar, split_every=2),
    "nanstd": partial(da.nanstd, ddof=1),
    "third": partial(da.moment, order=3, split_every=2),
    "fourth": partial(da.moment, order=4, keepdims=True),
}


@pytest.mark.parametrize("name", MOMENTS)
@pytest.mark.parametrize(
    ("layout", "dtype", "axis"),
    [
        (("csr", (6, 7), ()), "f8", 0),
        (("csr", (6, 7), ()), "f4", 1),
        (("csc", (6, 7), ()), "i4", None),
        (("csc", (6, 7), ()), "c16", 0),
        (("coo", (6, 7), ()), "?", 1),
        (("coo", (5, 6, 4), ()), "f8", 1),
        (("coo", (5, 6, 4), ()), "c16", (0, 2)),
        (("coo", (5, 6), (4,)), "f8", 0),
        (("coo", (5, 6), (4,)), "f8", (1, 2)),
    ],
    ids=str,
)
def test_moments(name, layout, dtype, axis):
    format, shape, tail = layout
    a = exact_array(shape, 25, dtype, format, tail)
    if "nan" in name and a.dtype.kind in "fc":
        a.data[:2] = np.nan
    got, expected = (
        MOMENTS[name](da.from_array(x, 2), axis=axis).compute(scheduler="sync")
        for x in (a, dense_of(a))
    )
    got = got.toarray() if st.issparse(got) else got
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(got, expected, 1e-5 if dtype == "f4" else 1e-12, 1e-13)


@pytest.mark.parametrize("name", MOMENTS)
@pytest.mark.parametrize("kept", [(1000,), (10**6, 10**6)])
def test_moments_cost_the_entries(name, kept):
    n, place = 2**40, (5,) * len(kept)
    a = st.coo_array(([2.0, 6.0], ([0, n - 1], *[[5, 5]] * len(kept))), (n, *kept))
    got = MOMENTS[name](da.from_array(a, (n // 4, *kept)), axis=0).compute(scheduler="sync")
    order = {"third": 3, "fourth": 4}.get(name, 2)
    expected = ((2**order + 6**order) / n) ** (0.5 if "std" in name else 1)
    assert got[..., *place].item() == pytest.approx(expected, 1e-9, 0)
    assert np.count_nonzero(got) == 1


@pytest.mark.parametrize("chunks", [-1, 2**31])
def test_a_variance_of_more_elements_than_int64_counts(chunks):
    a = st.coo_array(([2.0**32], ([0], [0])), (2**32, 2**32))
    assert da.from_array(a, chunks).var().compute(scheduler="sync") == pytest.approx(1)


def test_tokens_follow_what_is_stored():
    def variants():
        data, at = np.array([1, 2], "i2"), ([0, 1], [1, 0])
        a = st.coo_array((data, at))
        symmetric = st.coo_array(([1, 1], at))
        return [
            *(a, a.T, 2 * a, a.tocsr(), symmetric.tocsr(), symmetric.tocsc()),
            *(st.coo_array((data.view(dtype), at)) for dtype in ("u2", "f2", "bfloat16")),
            st.coo_array((data, at), (2, 3)),
            st.coo_array((data[:, None], at)),
            st.coo_array((data, (*at, [0, 0]))),
        ]

    tokens = [dask.base.tokenize(x, ensure_deterministic=True) for x in variants()]
    assert len(set(tokens)) == len(tokens)
    assert tokens == [dask.base.tokenize(x) for x in variants()]


@every_format
def test_a_token_changes_with_the_values_and_not_with_reading(format):
    a = exact_array((6, 7), 20, format=format)
    before = dask.base.tokenize(a)
    assert not a.has_canonical_format
    assert dask.base.tokenize(a) == before
    a.data[3] += 1
    assert dask.base.tokenize(a) != before


def test_dask_sees_the_stored_bytes():
    a = exact_array((10**9, 10**9), 1000)
    assert a.nbytes <= dask.sizeof.sizeof(a) < a.nbytes + 200


@pytest.mark.parametrize(
    "imports",
    [
        "import dask.array as da, sptensor as st",
        "import sptensor as st, sys; assert 'dask' not in sys.modules; "
        "import importlib.util; importlib.util.find_spec('dask.array'); import dask.array as da",
    ],
)
def test_either_order_of_imports(imports):
    done = run_python(f"""
        import sys; sys.modules["sparse"] = None
        {imports}
        x = da.ones((2, 2), chunks=1) * st.eye_array(2)
        print(da.nanmean(x).compute(), type(da.__loader__).__name__, da.__spec__.loader.name)
    """)
    assert (done.stdout, done.stderr) == ("0.5 SourceFileLoader dask.array\n", "")
