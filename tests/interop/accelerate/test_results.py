"""Each call gives what it gives without `accelerate`, in everything that a program can see."""

import pickle
import re
from functools import cache

import numpy as np
import pytest
from support.accelerated import assert_same_outcomes, buffers, outcome
from support.samples import small_integers

import sptensor as st

sp = pytest.importorskip("scipy.sparse")
pytestmark = pytest.mark.usefixtures("any_size")

CLASSES = [f"{x}_{kind}" for x in ("csr", "csc", "coo") for kind in ("array", "matrix")]
SHAPE = ROWS, COLUMNS = 7, 9

# a and b are of the class under test, `other` is a float64 CSC array, and `tall` is b transposed.
CALLS = """
a @ row; a @ row[:, None]; a @ block; a @ np.asfortranarray(block); a @ np.matrix(block)
a @ row.astype("f4"); a @ (row * 1j); a @ row.astype("i2"); a @ block[:, ::2]; a.dot(block)
column @ a; column[None] @ a; wide @ a; np.matrix(wide) @ a; a @ row[1:]; a @ list(row); a @ 2
a @ tall; a @ other.T; a @ sp.eye_array(9); a @ tall.tolil(); a @ a; a.T @ a; a @ (0 * tall)
a * row; column[:, None] * a; wide * a; a * tall; a * b; a * 2; 2.5 * a; a * 1j; a * 300; a * np.inf
a * np.float32(3); a.multiply(row); a.multiply(column[:, None]); a.multiply(np.matrix(row))
a.multiply(dense); a.multiply(b); a.multiply(other); a.multiply(row * np.inf); a.multiply(True)
a / 4; a / 0; a / row; a + b; a - b; a + other; a - other; a - a; a + dense; a + 0; a + 1; a + tall
a.maximum(b); a.minimum(b)
a.minimum(other); a.maximum(0); a.minimum(1); a.maximum(1); a.minimum(0.5)
a != b; a < b; a > other; a == b; a <= b; a > 0; a >= 1; a < 0; a <= -1; a == 1; a != 0; a == 0
a > 300; a > np.nan; a > 1j; a > dense; a != tall; a == None
-a; abs(a); a.power(2); a.power(3); a.power(0.5); a.power(-1); a.power(0); a.power(2, "f8")
a.sqrt(); a.log1p(); a.expm1(); a.sign(); a.rint(); a.floor(); a.ceil(); a.trunc(); a.sin(); a.tan()
a.sinh(); a.tanh(); a.arcsin(); a.arctan(); a.arcsinh(); a.arctanh(); a.copy(); a.astype("c16")
a.tocsr(); a.tocsc(); a.tocoo(); a.tocoo(copy=True); a.tocoo(False); a.asformat("csc", copy=True)
a.toarray(); a.toarray("C"); a.toarray(order="F"); a.toarray(out=dense.copy()); a.todense()
a.toarray("K", 1, 2); type(a)(dense); type(a)(dense.T, dtype=dense.dtype); type(a)(dense, (7, 9))
type(a)(dense, dtype="f4"); type(a)(dense, (7, 8)); type(a)(triplets)
type(a)(triplets, (9, 9), "f4"); type(a)(dense, maxprint=3).maxprint
type(a)(triplets, (2, 2)); type(a)(dense[0]); type(a)(0 * dense)
a.sum_duplicates(); a.sort_indices(); a.sorted_indices(); a.eliminate_zeros()
a.sum(); a.sum(0); a.sum(axis=1); a.sum(-1); a.sum(0, "f4"); a.sum((0, 1)); a.sum(2); np.sum(a, 0)
a.mean(); a.mean(0); a.mean(1); a.mean(0, np.float64); a.getnnz(); a.getnnz(0); a.getnnz(1)
a.count_nonzero(); a.count_nonzero(0); a.count_nonzero(axis=1); a.max(); a.max(0); a.max(1)
a.min(-1, explicit=True); a.nanmax(0); a.nanmin(1); a.argmax(0); a.argmin(1)
a.argmax(1, explicit=True); a.min(0)
a[2:5]; a[::2]; a[::-1]; a[:, 3:8]; a[1:6:2, ::3]; a[:]; a[3:3]; a[picks]; a[:, picks]; a[[1, 4]]
a[picks, 2:]; a[1:, picks]; a[picks, ::2]; a[::2, picks]; a[np.ix_(picks, picks)]; a[picks, picks]
a[picks[:, None], picks]; a[column > 0]; a[:, row > 0]; a[-picks]; a[picks + 5]; a[picks[:1]]
a[:, picks[:1]]; a[2:3, 4:5]; a[3]; a[3, 4]; a[:, 4]; a[row > 0]; a[1.5:]; a[:, ::0]
a[::2**70]; a[:, ::2**31]; a[:, [5, 0, 3]]; a[[5, 0, 3]]; a[np.ix_([5, 0, 3], [8, 1])]
a == 2**70; a > 2**70; a.maximum(-(2**70)); a * 2**70; a == 2**63; a.power(2**70); a * 1e300
a == np.timedelta64(1); a * np.float16(2); a * np.longlong(2); a * -0.0; a.tocoo("x")
a @ (block * np.inf); (wide * np.inf) @ a; a @ (row * np.inf); a @ (block * -0.0); a @ (row * -0.0)
a.sum(np.array(0)); a.sum(True); a.max(np.int8(1)); a.sum(0, np.dtype("f8")); a.sum(1, float)
type(a)(dense, dtype=np.dtype("f8")); type(a)(dense, dtype=float); type(a)(dense, dtype="x")
type(a)(dense, copy="x"); type(a)(triplets, dtype=np.dtype("f8")); type(a)(triplets, dtype="i1")
type(a)(triplets, (99, 99), "f4"); type(a)((triplets[0] * 1e300, triplets[1]), (99, 99), "f4")
"""
CALLS = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]


def make(name, dtype, state, index_dtype="i4", seed=0):
    """Return an array in one of six states.

    "clean" is canonical, "special" also has NaN and infinity, and "shuffled" is only unsorted.
    "messy" has duplicates, disorder and stored zeros, "zeros" more zeros of both signs, and
    "repeated" is sorted but has duplicates.
    """
    rng, format = np.random.default_rng(seed), name[:3]
    coords = rng.integers(0, SHAPE, (40, 2)).T.astype(index_dtype)
    coords[1, coords[1] == 2] = 3  # An empty column.
    data = small_integers(40, dtype, seed)
    if state == "special":
        data[::9] = [np.nan, np.inf, -np.inf, np.finfo(dtype).max / 64, np.nan]
    if state == "zeros":
        data[::2] *= -0.0
    if state not in ("messy", "zeros", "repeated"):
        _, first = np.unique(coords, axis=1, return_index=True)
        data, coords = data[first], np.ascontiguousarray(coords[:, first])
        data[data == 0] = 1
    if state == "shuffled":
        data, coords = data[::-1].copy(), coords[:, ::-1].copy()
    if state == "repeated":
        coords = np.ascontiguousarray(coords[:, np.lexsort(coords[::-1])])
    if format == "coo":
        return getattr(sp, name)((data, tuple(coords.copy())), shape=SHAPE)
    axis = int(format == "csc")
    order = np.argsort(coords[axis], kind="stable")
    indptr = np.searchsorted(coords[axis, order], np.arange(SHAPE[axis] + 1)).astype(index_dtype)
    return getattr(sp, name)((data[order], coords[1 - axis, order], indptr), shape=SHAPE)


@cache
def pickled_operands(name, dtype, state, index_dtype):
    b = make(name, dtype, state, seed=1)
    shapes = {
        "row": COLUMNS,
        "column": ROWS,
        "block": (COLUMNS, 4),
        "wide": (3, ROWS),
        "dense": SHAPE,
    }
    names = {key: small_integers(shape, dtype, 2) for key, shape in shapes.items()}
    source = make("coo_array", dtype, state, index_dtype)
    names |= {
        "a": make(name, dtype, state, index_dtype),
        "b": b,
        "tall": b.T.copy(),
        "other": make("csc_array", "f8", "messy", seed=2),
        "triplets": (source.data, source.coords),
        "picks": np.array([5, 0, 3, 5]),
    }
    return pickle.dumps(names)


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    ("dtype", "state", "index_dtype"),
    [
        ("f8", "clean", "i4"),
        ("f4", "messy", "i8"),
        ("f4", "special", "i4"),
        ("f8", "zeros", "i4"),
        ("i8", "repeated", "i4"),
        ("c8", "special", "i4"),
        ("c16", "messy", "i4"),
        ("i1", "shuffled", "i8"),
        ("u1", "messy", "i4"),
        ("?", "messy", "i4"),
        ("g", "clean", "i4"),
    ],
)
def test_same_outcome(name, dtype, state, index_dtype):
    operands = pickled_operands(name, dtype, state, index_dtype)
    # Each call meets every state in two of the classes, which take turns.
    turn = CLASSES.index(name) + sum(map(ord, dtype + state))
    assert_same_outcomes(CALLS[turn % 3 :: 3], lambda: pickle.loads(operands))


@pytest.mark.parametrize("name", CLASSES[::2])
@pytest.mark.parametrize("dtype", ["f8", "i1", "c8"])
@pytest.mark.parametrize(
    ("size", "columns", "entries"), [(40, 40, 100), (12, 12, 400), (30, 2**18, 60), (2, 3, 3000)]
)
def test_entries_come_in_scipys_order(name, dtype, size, columns, entries, any_threads):
    """The rows are light, heavy, hashed or long. Their sums pass through zero."""

    def operands():
        rng, cls = np.random.default_rng(0), getattr(sp, name)
        a, b = (
            sp.csr_array(
                (
                    rng.choice([-2, -1, 0, 1, 1], entries).astype(dtype),
                    rng.integers(0, width, entries),
                    np.arange(size + 1) * entries // size,
                ),
                (size, width),
            )
            for width in (size, columns)
        )
        band = sp.diags_array([1, -2, 1], offsets=[-1, 0, 5], shape=(99, 99), dtype="i1")
        picks = rng.integers(0, min(columns, 9), 99)
        return {"a": cls(a), "b": cls(b), "band": cls(band.astype(dtype)), "picks": picks}

    assert_same_outcomes(
        ["a @ b", "band @ band", "b.sort_indices()", "b[:, picks]", "b.T[picks]"], operands
    )


@pytest.mark.parametrize("call", ["a + b", "a.multiply(b)", "a != b", "a @ b"])
def test_scipy_chooses_the_width_of_a_matrixs_indices(call):
    """Its choice depends on memory that it has not initialised, so it cannot be compared."""
    a, b = sp.csr_matrix(np.eye(9)), sp.csr_matrix(np.eye(9))
    b.indices, b.indptr = b.indices.astype("i8"), b.indptr.astype("i8")
    a.indices, a.indptr = b.indices, b.indptr
    with st.accelerate() as acceleration:
        eval(call)
    assert "SciPy: the index dtype" in acceleration.report()


def test_duplicates_meet_infinity_one_by_one(monkeypatch):
    monkeypatch.setattr("sptensor._tuning.products._MIN_TOTAL_BYTES_TO_MERGE", 0)
    a = sp.csr_array(([2.0, -1], [0, 0], [0, 2]), (1, 1))
    with st.accelerate():
        assert np.isnan(a @ np.full((1, 9999), np.inf)).all()


@pytest.mark.parametrize("name", CLASSES[::2])
def test_same_outcome_on_threads(name, any_threads):
    operands = pickled_operands(name, "f8", "messy", "i8")
    assert_same_outcomes(CALLS[::3], lambda: pickle.loads(operands))


@pytest.mark.parametrize("name", CLASSES)
def test_every_method_reaches_our_kernels(name):
    from sptensor._interop.accelerate.table import METHODS

    with st.accelerate() as acceleration, np.errstate(all="ignore"):
        for state in ("clean", "shuffled"):
            for call in CALLS:
                outcome(call, pickle.loads(pickled_operands(name, "f8", state, "i4")))
    lines = acceleration.report().splitlines()
    answered = {line.split()[0] for line in lines if line.endswith("  sptensor")}
    assert {f"{name}.{method}" for method, classes, _ in METHODS if name in classes} <= answered


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    "edit", ["read-only", "strided", "spare room", "false flag", "false order", "mixed"]
)
def test_same_outcome_after_an_edit(name, edit):
    def operands():
        names = pickle.loads(pickled_operands(name, "f8", "messy", "i4"))
        a = names["a"]
        if edit == "read-only":
            for part in buffers(a):
                part.flags.writeable = False
        elif edit == "strided":
            a.data = a.data.repeat(2)[::2]
        elif edit == "false flag":
            a.has_canonical_format = True
        elif edit == "false order":
            a.has_sorted_indices = True
        elif a.format == "coo":
            a.coords = a.coords[0].astype("i8" if edit == "mixed" else "i2"), a.coords[1]
        elif edit == "mixed":
            a.indptr = a.indptr.astype("i8")
        else:
            a.indptr[-1] -= 1
        return names

    # With spare room, SciPy's own indexing writes past its buffers.
    survived = ["a @ row", "a.toarray()", "a.sum_duplicates()", "a.copy()", "a * 2", "a.getnnz(0)"]
    calls = survived if edit == "spare room" else CALLS[(name[3:] == "_array") :: 2]
    if edit == "mixed" and name.endswith("matrix"):  # SciPy's index dtype is then unpredictable.
        calls = [call for call in calls if not re.search(r"\b(tall|other|b)\b|a - a|@ a$", call)]
    assert_same_outcomes(calls, operands)


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("bad", [-1, COLUMNS, 2**31 - 1])
def test_an_index_out_of_range_reaches_no_kernel(name, bad):
    """SciPy survives these calls, by checking the indices or never using them as addresses."""
    if name.startswith("coo"):
        calls = ["a.copy()", "-a", "a * 2", "a.sum_duplicates()", "a.eliminate_zeros()"]
    else:
        calls = ["a.copy()", "a * 2", "a.tocoo()", "a.sort_indices()", "a.sum_duplicates()"]
        calls += ["a > 0", "a[2:6, 1:4]", "a.eliminate_zeros()"]
        calls += ["a[picks]", "a.sum(1)", "a.max(1)"] if "csr" in name else ["a[:, 1:]", "a.min(0)"]

    def operands():
        names = pickle.loads(pickled_operands(name, "f8", "messy", "i4"))
        buffers(names["a"])[1][5::7] = bad
        return names

    assert_same_outcomes(calls, operands)


@pytest.mark.parametrize("name", CLASSES)
def test_edits_between_calls_are_seen(name):
    a, x = make(name, "f8", "clean"), np.arange(9.0)
    with st.accelerate():
        a @ x, a.sum(0), a.tocsc()
        a.data *= 2
        buffers(a)[1][:] = 6 - buffers(a)[1] % 7
        got = a @ x, a.sum(0), a.tocsc().toarray()
    for ours, theirs in zip(got, (a @ x, a.sum(0), a.toarray()), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", CLASSES)
def test_large_results_are_ordinary_arrays(name):
    a = getattr(sp, name)(sp.random_array((2000, 2000), density=0.1, rng=0))
    with st.accelerate():
        results = a + a.T, a.tocsc(), a.tocsr(), a > 0.5, a[:50] @ a if "coo" not in name else -a
        pickles = [pickle.dumps(x) for x in (results, a @ np.ones((2000, 200)), a.sum, type(a).sum)]
    assert not any(b"sptensor" in text for text in pickles)
    for result in results:
        for part in buffers(result):
            assert type(part) is np.ndarray
            part[:1] = part[:1]
