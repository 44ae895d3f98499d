"""The cost of every operation depends on the stored entries, not on the shape.

Each case runs under a cap on the address space, with a much lower bound on its traced peak. Its
result is compared with NumPy's on the same entries in a small shape.
"""

import contextlib
import copy  # noqa: F401
import io
import os
import pickle  # noqa: F401
import tracemalloc
import warnings

import numpy as np
import pytest
from support.samples import assert_sound, every_format
from support.system import needs_memory_cap

import sptensor as st
from sptensor._arrays.protocols import NUMPY_FUNCTIONS

resource = pytest.importorskip("resource")
pytestmark = needs_memory_cap

MB, HUGE, SMALL, MANY = 1 << 20, 2**40, 8, 10**5


@contextlib.contextmanager
def capped(peak=4 * MB):
    """Refuse over 1 GB of new address space, and fail if more than `peak` bytes are used."""
    with open("/proc/self/statm") as status:
        cap = int(status.read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + 1024 * MB
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (min([cap, *(x for x in limits if x >= 0)]), limits[1]))
    tracemalloc.start()
    try:
        yield
        used = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert peak is None or used <= peak


@pytest.fixture(scope="module", autouse=True)
def started():
    """Start the threads and NumPy's late imports, which would count against the cap."""
    np.unique([0])
    st.eye_array(10**6).sum()


# The format, the shape with None for a long axis, the length of such an axis, and the tail's rank.
KINDS = {
    "square": ("coo", (None, None), HUGE, 0),
    "tall": ("coo", (None, 3), HUGE, 0),
    "tall in int32": ("coo", (None, 3), 10**8, 0),
    "wide": ("coo", (3, None), HUGE, 0),
    "cube": ("coo", (None, None, None), HUGE, 0),
    "tail": ("coo", (None, 3), HUGE, 1),
    "square with a tail": ("coo", (None, None, 3), HUGE, 1),
    "csr": ("csr", (3, None), HUGE, 0),
    "csc": ("csc", (None, 3), HUGE, 0),
    "coo vector": ("coo", (None,), HUGE, 0),
    "csr vector": ("csr", (None,), HUGE, 0),
}


def sample(kind):
    """Return an array whose entries lie near the origin, and that corner as a dense array."""
    format, sizes, length, tail = KINDS[kind]
    coords = np.array([[2, 0, 1, 0, 2], [1, 0, 1, 2, 1], [0, 0, 1, 2, 0]])[: len(sizes) - tail]
    data = np.array([1.0, -2, 3, 0.5, 4])
    data = np.outer(data, [1, 0, -2]) if tail else data
    small, large = (tuple(size or n for size in sizes) for n in (SMALL, length))
    dense = np.zeros(small)
    np.add.at(dense, tuple(coords), data)
    return st.coo_array((data, coords), large).asformat(format), dense


def assert_same_corner(got, expected):
    """The result must be the small one, with nothing but zeros beyond it."""
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same_corner(*pair)
    elif st.issparse(got):
        assert_sound(got)
        corner = got[tuple(map(slice, expected.shape))] if got.ndim else got
        np.testing.assert_allclose(corner.toarray(), expected)
        assert got.count_nonzero() == np.count_nonzero(expected)
    else:
        np.testing.assert_allclose(got, expected)


def spread(value, a):
    return np.broadcast_to(value, a.shape if a.size < 2**59 else a.shape[-1:])


def long_axes(a):
    return tuple(axis for axis, size in enumerate(a.shape) if size != 3)


def assigned(a, key, value):
    a[key] = value
    return a


def changed(a, method, *args):
    getattr(a, method)(*args)
    return a


def with_diagonal(dense, values, k=0):
    rows, columns = np.nonzero(np.eye(*dense.shape[-2:], k))
    count = np.size(values) if np.ndim(values) else len(rows)
    return assigned(dense, (..., rows[:count], columns[:count]), values)


def through_file(write, read, a):
    stream = io.BytesIO()
    write(stream, a)
    stream.seek(0)
    return read(stream)


def lengths(a):
    return float(np.prod([float(a.shape[axis]) for axis in long_axes(a)]))


def variance(a):
    """NumPy's variance, for the small array padded with zeros to the size of the large one."""
    return lambda d: (d**2).sum() / a.size - (d.sum() / a.size) ** 2


UNARY = ["arcsinh", "arctan", "ceil", "deg2rad", "expm1", "floor", "rad2deg", "rint", "sign"]
UNARY += ["sin", "sinh", "tan", "tanh", "trunc"]
WHOLE = ["sum", "min", "max", "nanmin", "nanmax", "any", "all", "count_nonzero"]

# Each is evaluated for `a` sparse and for `a` dense.
LIKE_NUMPY = [
    *(f"np.{name}(a)" for name in [*UNARY, *WHOLE]),
    *(f"np.{name}(a, axis=long_axes(a))" for name in [*WHOLE, "nansum", "amin", "amax"]),
    *(f"np.{name}(a, axis=0, keepdims=True)" for name in ("min", "max")),
    *(f"np.{name}(a, axis=-1)" for name in ("nanmin", "nanmax")),
    *(f"np.{name}(a / 32)" for name in ("arcsin", "arctanh", "log1p")),
    *(f"np.{name}(a)" for name in ("copy", "real", "imag", "round", "around", "nan_to_num")),
    *(f"np.{name}(a)" for name in ("zeros_like", "transpose", "squeeze", "ndim", "iscomplexobj")),
    *(f"a {op} a[...].copy() * 2" for op in ("+", "-", "*", "<", ">", "!=")),
    *(f"a {op} 2" for op in ("*", "/", "//", "%", "**", ">", "==", ">=")),
    *(f"(a > 0) {op} (a > 2)" for op in "&|^"),
    *(f"a.astype(int) {op} 1" for op in ("<<", ">>")),
    *("-a", "+a", "abs(a)", "np.sqrt(abs(a))", "a.conj()", "a.conjugate()", "a.real", "a.imag"),
    *("np.maximum(a, -a)", "np.minimum(a, 0)", "np.clip(a, -1, 2)", "np.full_like(a, 0)"),
    *("np.where(a > 0, a, 0)", "np.where(a > 0, spread(2.0, a), a)", "np.where(a != 0, 1, 0)"),
    *("a * spread(2.0, a)", "a / spread(2.0, a)", "spread(np.int8(2), a) * a", "a * a[:1]"),
    *("a * np.full((1,) * a.ndim, 2)", "np.logical_and(a, spread(True, a))"),
    *("a.astype('f4')", "np.astype(a, 'i1')", "a.T", "copy.deepcopy(a)"),
    *("pickle.loads(pickle.dumps(a))", "np.array_equal(a, a.T.T)", "np.array_equal(a, -a)"),
    *("np.expand_dims(a, 1)", "np.swapaxes(a, 0, -1)", "np.moveaxis(a, 0, -1)"),
    *("np.rollaxis(a, -1)", "np.broadcast_to(a, (2, *a.shape))", "np.reshape(a, (1, *a.shape))"),
    *("np.stack([a, -a], -1)", "np.stack([a] * 9)", "np.kron(a, [2, 3])"),
    *("np.concatenate([a[:2], a])", "np.concatenate([a[..., :2], a], -1)"),
    *("np.vstack([a[None], a[None]])", "np.hstack([a[None, :2], a[None]])"),
    *("a[1:]", "a[::2]", "a[..., 1:]", "a[1]", "a[..., 1]", "a[[2, 0, 2]]", "a[..., [2, 0, 2]]"),
    *("a[None]", "a[1, ..., None]", "a[None, ..., 1]", "a[(1,) * a.ndim]", "a[a > 0]"),
    *("a[([2, 0],) * a.ndim]", "a[np.ix_(*[[2, 0]] * a.ndim)]", "np.take(a, [1, 2], axis=0)"),
    *("a.item(*[1] * a.ndim)", "next(iter(a))", "np.sort(np.nonzero(a))", "np.argmin(a[..., :1])"),
    *("assigned(a, (2,) * a.ndim, 7)", "assigned(a, ..., 0)", "assigned(a, np.s_[1:], 0)"),
    *("assigned(a, (..., 1), 0)", "assigned(a, [0, 2], 0)", "assigned(a, a > 0, 9)"),
    *("assigned(a, ..., spread(np.int8(0), a))", "assigned(a, ..., a * 2)"),
    *("assigned(a, np.s_[1:], a[:-1].copy())", "assigned(a, (np.s_[:2],) * a.ndim, 6)"),
]
LIKE_NUMPY_ON_MATRICES = [
    *("np.tril(a)", "np.triu(a, 1)", "np.trace(a)", "np.trace(a, 1)", "a.mT"),
    *("np.matrix_transpose(a)", "np.diagonal(a[None], 0, 1, 2)"),
]
# What NumPy spells otherwise: for `a`, and for the dense corner `d`.
OTHERS = {
    **{f"a.{name}()": f"np.{name}(d)" for name in UNARY},
    **dict.fromkeys(["a.tocoo()", "a.asformat('coo')", "a.coalesce()", "a.to_device('cpu')"], "d"),
    **dict.fromkeys(["st.asarray(a, dtype='f4')", "type(a)(a, copy=True)"], "d"),
    **{f"changed(a, '{x}')": "d" for x in ("sum_duplicates", "eliminate_zeros", "check_format")},
    "changed(a, 'resize', (2**50,) * a.ndim if a.format == 'coo' else a.shape)": "d",
    "changed(a, 'resize', (2,) * a.ndim)": "d[(np.s_[:2],) * d.ndim]",
    "a.multiply(a)": "d * d",
    "a.maximum(-a)": "abs(d)",
    "a.minimum(0)": "np.minimum(d, 0)",
    "a.power(3)": "d**3",
    "a.__imul__(2)": "d * 2",
    "a.mean()": "d.sum() / a.size",
    "np.nanmean(a)": "d.sum() / a.size",
    "np.mean(a, long_axes(a))": "d.sum(long_axes(a)) / lengths(a)",
    "np.var(a)": "variance(a)(d)",
    "np.std(a)": "variance(a)(d) ** 0.5",
    "a.item(a.argmax())": "d.max()",
    "a.item(int(np.argmin(a)))": "d.min()",
    "a.item(int(np.nanargmax(a)))": "d.max()",
    "a.item(int(np.nanargmin(a)))": "d.min()",
    "np.flip(np.flip(a))": "d",
    "np.roll(a, 1, long_axes(a))": "np.roll(d, 1, long_axes(a))",
    "np.pad(a, (1, HUGE))": "np.pad(d, (1, 0))",
    "np.repeat(a, 2, -1)": "np.repeat(d, 2, -1)",
    "np.tile(a, 2)[..., a.shape[-1] :]": "d",
    "np.split(a, [1])[1]": "d[1:]",
    "np.array_split(a, 1)[0]": "d",
    "np.delete(a, [1], -1)": "np.delete(d, [1], -1)",
    "np.delete(a, np.s_[::2], 0)": "d[1::2]",
    "np.diff(a)": "np.diff(d)",
    "np.argwhere(a)": "np.argwhere(d)",
    "np.unique(a)": "np.unique(d)",
    "np.prod(a)": "0",
    "np.median(a)": "0",
    "np.quantile(a, 1, long_axes(a))": "d.max(long_axes(a))",
    "np.percentile(a, 0)": "d.min()",
    "np.average(a, weights=abs(a))": "np.average(d, weights=abs(d))",
    "np.allclose(a, a * (1 + 1e-9)) > np.allclose(a, 0)": "True",
    "st.normalize(a, 'max', axis=None)": "d / abs(d).max()",
    "st.topk(a, 9, axis=0)": "d",
    "st.find(a)[-1]": "d[d != 0]",
    "st.permute_dims(a)": "d.T",
    "st.moveaxis(st.swapaxes(st.stack([a]), 0, -1), 0, -2)[..., 0]": "d",
    "st.squeeze(st.expand_dims(st.broadcast_to(a, a.shape), 0))": "d",
    "st.hstack([st.vstack([a[None]])])": "d[None]",
    "(a / 32).arcsin() + (a / 32).arctanh()": "np.arcsin(d / 32) + np.arctanh(d / 32)",
    "abs(a).sqrt().log1p()": "np.log1p(abs(d) ** 0.5)",
    "a.item(int(np.argmax(a)))": "d.max()",
    "np.linalg.norm(a)": "np.linalg.norm(d)",
    "np.shape(a) == a.shape and np.size(a) == a.size": "True",
    "np.tensordot(a, a, a.ndim) + st.tensordot(a, a, a.ndim) + a.tensordot(a, a.ndim)": (
        "3 * (d * d).sum()"
    ),
    "np.einsum('...,...', a, a) + st.einsum('...,...', a, a)": "2 * d * d",
    "np.ravel(a[(np.s_[:3],) * a.ndim])": "d[(np.s_[:3],) * d.ndim].ravel()",
    "st.zeros(a.shape, format=a.format)": "0 * d",
    "np.empty_like(a)": "0 * d",
    "st.asarray(spread(0.0, a)).nnz": "0",
    "st.array_equal(a, spread(0.0, a))": "False",
    "st.concatenate([a[:0], a, spread(0.0, a)] if a.size < 2**59 else [a])": "d",
    "st.testing.assert_equal(a, a.tocoo()) is None": "True",
    "str(a).count('(') > a.nnz": "True",
    "'img' in a._repr_html_() or 'svg' in a._repr_html_()": "True",
    "through_file(st.save_npz, st.load_npz, a)": "d",
    "through_file(st.write_tns, st.read_tns, a)[(np.s_[:3],) * a.ndim]": "d[(np.s_[:3],) * d.ndim]",
}
OTHERS_ON_MATRICES = {
    "st.matrix_transpose(a)": "d.mT",
    "st.tril(a) + st.triu(a, 1)": "d",
    **{f"changed(a, 'setdiag', 0, {k})": f"with_diagonal(d, 0, {k})" for k in (-1, 0, 2)},
    "changed(a, 'setdiag', np.broadcast_to(np.int8(0), HUGE))": "with_diagonal(d, 0)",
    "changed(a, 'setdiag', st.zeros(HUGE), -1)": "with_diagonal(d, 0, -1)",
    "changed(a, 'setdiag', [0, 0], 1)": "with_diagonal(d, [0, 0], 1)",
    "changed(a[(np.s_[:3],) * (a.ndim - 2)], 'setdiag', st.coo_array(([7.0], [[1]]), (HUGE,)))": (
        "with_diagonal(with_diagonal(d[(np.s_[:3],) * (d.ndim - 2)], 0), [0, 7])"
    ),
}


def check(kind, code, reference=None):
    a, d = sample(kind)
    expected = eval(reference or code, globals(), {"a": a if reference else d, "d": d})
    with capped():
        got = eval(code, globals(), {"a": a})
    assert_same_corner(got, expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("code", [*LIKE_NUMPY, *OTHERS])
def test_long_axes(code, kind):
    check(kind, code, OTHERS.get(code))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "vector" not in kind])
@pytest.mark.parametrize("code", [*LIKE_NUMPY_ON_MATRICES, *OTHERS_ON_MATRICES])
def test_long_axes_of_matrices(code, kind):
    if code.startswith("np.trace") and kind == "cube":
        code = code.replace("(a", "(a[..., :3]")  # The vector that is left is dense.
    check(kind, code, OTHERS_ON_MATRICES.get(code))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if len(KINDS[kind][1]) == 2])
def test_blocks_and_files_with_long_axes(kind):
    a, d = sample(kind)
    with capped():
        results = [
            st.block_diag([[[9]], a])[1:, 1:],
            st.block_array([[[[9]], None], [None, a]])[1:, 1:],
            st.block_array([[a]]),
            through_file(st.mmwrite, st.mmread, a),
        ]
    for got in results:
        assert_same_corner(got, d)


def test_patterns_with_long_axes():
    zeros, one = np.broadcast_to(0, HUGE), st.coo_array(([1], [[5], [5]]), (2**30, 2**30))
    with capped():
        assert st.eye_array(3, HUGE).nnz == st.eye_array(HUGE, 3, format="csc").nnz == 3
        assert st.eye_array(HUGE, k=HUGE - 2, format="coo").nnz == 2
        assert st.diags_array([zeros, [1, 2]], offsets=[0, HUGE - 2], format="coo").nnz == 2
        assert st.random_array((HUGE, HUGE), density=9 / HUGE**2, rng=0).nnz == 9
        assert st.kronsum(one, st.zeros((2, 2))).nnz == 2
        assert st.kron(one, one).row.tolist() == [5 * 2**30 + 5]


@pytest.mark.parametrize("kind", ["square", "csr", "csc"])
@pytest.mark.parametrize(
    "code",
    [
        *(f"a.{name}(axis=int(a.format == 'csc'))" for name in ("sum", "mean", "var", "std")),
        *(f"a.{name}(axis=int(a.format == 'csc'))" for name in ("any", "all", "count_nonzero")),
        *(f"a.{name}(axis=int(a.format == 'csc'))" for name in ("argmin", "argmax")),
        *("a.toarray()", "a.todense()", "a / a", "a == 0", "a <= a", "a.maximum(1)"),
        *("a + spread(1.0, a)", "assigned(a, ..., 1)", "st.broadcast_to(a, (HUGE, *a.shape))"),
        "a.tocsr() if a.format == 'csc' else a.tocsc()",
        "st.zeros((HUGE, HUGE)).diagonal()",
    ],
)
def test_results_that_are_dense_by_rule_are_refused(code, kind):
    a, d = sample(kind)
    with warnings.catch_warnings(), capped(None):
        warnings.simplefilter("ignore", st.SparseEfficiencyWarning)
        with pytest.raises(MemoryError):
            eval(code, globals(), {"a": a})
    assert_same_corner(a, d)


def duplicated(format):
    """[[0, 0], [0, MANY]], as that many entries."""
    ones = np.ones(MANY, int)
    if format == "coo":
        return st.coo_array((ones * 1.0, (ones, ones)))
    return getattr(st, f"{format}_array")((ones * 1.0, ones, [0, 0, MANY]))


ONES = np.ones(10**4, int)


@every_format
@pytest.mark.parametrize(
    "code",
    [
        *("np.kron(a, a)", "np.kron(a, np.ones((100, 100)))", "np.kron(np.ones((100, 100)), a)"),
        *("a[ONES]", "a[:, ONES]", "a[ONES, ONES]", "a[np.ix_(ONES[:99], ONES[:99])]"),
        *("a[ONES, 1]", "a[1, ONES]", "a[ONES, :, None]", "np.broadcast_to(a, (10**4, 2, 2))"),
        *("a * a", "a + a.T", "a[1:] * a[:, 1:]", "a[1:] + a[:, 1:]", "np.where(a > 0, a, a.T)"),
        *("a * np.ones((10**4, 1, 1))", "a * np.broadcast_to(2.0, (10**4, 2, 2))"),
        *("a[None] * a[:, None]", "assigned(a, ONES, 3)", "assigned(a, (ONES, ONES), 0)"),
        *("assigned(a, np.ix_(ONES, ONES), 3)", "a.var(axis=0)", "a.argmax(axis=1)", "a[a > 0]"),
    ],
)
def test_duplicates_are_not_multiplied(code, format):
    a = duplicated(format)
    reference = code.replace("np.ix_(ONES, ONES)", "(1, 1)")
    expected = eval(reference, globals(), {"a": a.toarray()})
    with capped(24 * MB):
        got = eval(code, globals(), {"a": a})
    assert_same_corner(got, expected)


@every_format
@pytest.mark.parametrize("value", [0, 2, np.arange(10**4), np.arange(10**4)[:, None]], ids=np.ndim)
def test_repeated_picks_are_assigned_once(format, value):
    a = st.asarray(np.ones((2, 10**4)), format=format)
    with capped():
        a[ONES] = value
    last = np.broadcast_to(value, (10**4, 10**4))[-1]
    np.testing.assert_array_equal(a.toarray(), [ONES, last])


BLOCK = (np.arange(1000 * 768, dtype="f4") % 5).reshape(1000, 768)


@pytest.mark.parametrize(
    ("key", "bound"),
    [
        (np.s_[1:1001], 6),
        (np.s_[1000:0:-1, ::-1], 6),
        (np.arange(1000) * 7 % 1001, 6),
        (np.arange(2000) % 2 == 0, 6),
        (np.ix_(np.arange(1000), np.arange(768)[::-1]), 24),
    ],
    ids=["slice", "reversed", "picks", "mask", "picks in the tail"],
)
@pytest.mark.parametrize(
    "make",
    [
        lambda: BLOCK,
        lambda: BLOCK[0],
        lambda: 2,
        lambda: 0,
        lambda: np.broadcast_to(BLOCK[:, :1].astype(int), BLOCK.shape),
        lambda: st.coo_array((BLOCK[::2], [np.arange(500) * 2]), BLOCK.shape),
        lambda: st.csr_array(BLOCK * (np.arange(768) < 9)),
    ],
    ids=["dense", "row", "number", "zero", "broadcast", "tails", "csr"],
)
def test_assigning_to_dense_tails(key, bound, make):
    a, value = st.coo_array((BLOCK[:3], [[4, 1500, 4]]), (2000, 768)), make()
    expected = assigned(a.toarray(), key, value.toarray() if st.issparse(value) else value)
    with capped(bound * BLOCK.nbytes):
        a[key] = value
    assert a.dense_ndim == 1
    np.testing.assert_array_equal(a.toarray(), expected)


def test_a_broadcast_array_is_read_once():
    row = np.zeros(10**6)
    row[[3, 9]] = 1, 2
    with capped():
        a = st.coo_array(np.broadcast_to(row[:, None], (2, 10**6, 10**3)))
    assert_sound(a)
    assert a.has_canonical_format
    assert (a.nnz, a[1, 9, 999], a[0, 3, 0]) == (4000, 2, 1)


FURTHER_FORMATS = [
    *(("csr", f"a.{method}()") for method in ("tocsr", "tobsr", "todia", "todok", "tolil")),
    *(("csr", f"st.{name}(a)") for name in ("csr_array", "bsr_array", "lil_array")),
    *(("square", f"st.{name}(a)") for name in ("dia_array", "dok_array")),
    *(("csc", code) for code in ("a.tocsc()", "st.csc_array(a)")),
    ("cube", "a.todok()"),
]


@pytest.mark.filterwarnings("error::sptensor.SparseWarning")
@pytest.mark.parametrize(("kind", "code"), FURTHER_FORMATS)
def test_further_formats(kind, code):
    a, dense = sample(kind)
    with capped():
        converted = eval(code, {"a": a, "st": st})
        assert_same_corner((converted * 2)[1:].tocoo(), dense[1:] * 2)
        assert_same_corner(np.linalg.norm(converted), np.linalg.norm(dense))


@pytest.mark.parametrize("kind", KINDS)
def test_tables(kind):
    pytest.importorskip("pyarrow")
    a, dense = sample(kind)
    names = [f"axis {axis}" for axis in range(a.ndim)]
    labels = [range(size) for size in dense.shape]
    # Arrow reserves its address space at the first call.
    st.from_table(st.to_table(dense, names=names), names)
    with capped():
        back, _ = st.from_table(st.to_table(a, names=names), names, "value", labels=labels)
    assert_same_corner(back, dense)


def test_outer_diag_and_cov():
    (a, dense), (wide, corner) = sample("coo vector"), sample("csr")
    with capped():
        assert_same_corner(np.outer(a, a), np.outer(dense, dense))
        assert_same_corner(np.diag(a, 1), np.diag(dense, 1))
        assert_same_corner((np.cov(wide) * HUGE).round(6), corner @ corner.T)


def test_accelerate_with_a_long_axis():
    count = 10**5
    a = st.csr_array((np.ones(count), np.arange(count) * 2**20, [0, count]), (1, HUGE)).to_scipy()
    with st.accelerate(), capped(16 * MB):
        assert (a + a)[:, 1:].sum(axis=1) == 2 * (count - 1)


def test_norms_and_index_dtypes():
    a, dense = sample("square")
    with capped():
        assert_same_corner(np.linalg.matrix_norm(a), np.linalg.matrix_norm(dense))
        assert st.get_index_dtype(st.safely_cast_index_arrays(a)) is np.int32


@pytest.mark.parametrize("name", ["cholesky", "lu"])
def test_factors_cost_what_they_hold(name):
    pytest.importorskip("scipy.sparse.linalg")
    factorise, size = getattr(st.linalg, name), 30_000
    hub = st.coo_array((np.ones(size), (np.zeros(size, int), np.arange(size))))
    hub.resize(size, size)
    arrow = (hub + hub.T + size * st.eye_array(size)).tocsr()
    with capped(8 * MB):
        x = factorise(arrow).solve(np.ones(size))
    np.testing.assert_allclose(arrow @ x, 1)
    with capped(None), pytest.raises(MemoryError, match=r"450,015,000 entries and take 3\.60 GB"):
        factorise(arrow, ordering="natural")


class Recording:
    """Stands in for a module, and notes each thing that is taken from it."""

    def __init__(self, module, used):
        self._module, self._used = module, used

    def __getattr__(self, name):
        value = getattr(self._module, name)
        if tracemalloc.is_tracing():  # Only what runs under the cap counts.
            self._used.add(f"{self._module.__name__}.{name}")
        return Recording(value, self._used) if value is LINALG else value


LINALG = np.linalg
# These take no sparse array, only describe one, or have tests of their cost elsewhere.
EXEMPT = {
    "sptensor": """AssemblyPlan ScatterPlan SparseEfficiencyWarning SparseWarning __version__ checks
        accelerate get_num_threads set_num_threads show_config sparray sparse_tensor spy matmul
        sampled_matmul scatter_add scatter_reduce scatter_softmax sparse_to_dense mminfo read write
        list_arrays read_edges read_labels""",
    "sparray": "base dot matmat matvec rmatmat rmatvec to_scipy to_torch todense",
    "numpy": """arange array asanyarray asarray can_cast common_type isrealobj result_type dot
        linalg.matmul diag_indices_from tril_indices_from triu_indices_from""",
}


def test_every_operation_has_a_case(monkeypatch):
    used = set()

    def noting(a, name):
        if tracemalloc.is_tracing():
            used.add(f"sparray.{name}")
        return object.__getattribute__(a, name)

    public = {f"sptensor.{name}" for name in st.__all__}
    public |= {f"sparray.{name}" for name in dir(st.sparray) if not name.startswith("_")}
    public |= {f"{function.__module__}.{function.__name__}" for function in NUMPY_FUNCTIONS}
    monkeypatch.setattr(st.sparray, "__getattribute__", noting, raising=False)
    for alias in "np", "st":
        monkeypatch.setitem(globals(), alias, Recording(globals()[alias], used))
    for code in *LIKE_NUMPY, *OTHERS, *LIKE_NUMPY_ON_MATRICES, *OTHERS_ON_MATRICES:
        check("csr", code, (OTHERS | OTHERS_ON_MATRICES).get(code))
    test_blocks_and_files_with_long_axes("csr")
    test_patterns_with_long_axes()
    test_outer_diag_and_cov()
    test_norms_and_index_dtypes()
    test_tables("csr")
    for kind, code in FURTHER_FORMATS:
        test_further_formats(kind, code)
    exempt = {f"{owner}.{name}" for owner, names in EXEMPT.items() for name in names.split()}
    assert public - used == exempt
