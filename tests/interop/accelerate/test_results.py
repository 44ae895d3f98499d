"""Each call gives what it gives without `accelerate`, in everything that a program can see."""

import pickle
import warnings
from functools import cache

import numpy as np
import pytest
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
a.maximum(b); a.minimum(other); a.maximum(0); a.minimum(1); a.maximum(1); a.minimum(0.5)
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
"""
CALLS = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]


def make(name, dtype, state, index_dtype="i4", seed=0):
    """`state` is "clean", "messy" for duplicates, disorder and stored zeros, or "special"."""
    rng, format = np.random.default_rng(seed), name[:3]
    coords = rng.integers(0, SHAPE, (40, 2)).T.astype(index_dtype)
    coords[1, coords[1] == 2] = 3  # An empty column.
    data = small_integers(40, dtype, seed)
    if state == "special":
        data[::9] = [np.nan, np.inf, -np.inf, np.finfo(dtype).max / 64, np.nan]
    if state != "messy":
        _, first = np.unique(coords, axis=1, return_index=True)
        data, coords = data[first], np.ascontiguousarray(coords[:, first])
        data[data == 0] = 1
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


def buffers(a):
    return [a.data, *(a.coords if a.format == "coo" else (a.indices, a.indptr))]


def described(value, shared=()):
    """Return what must be equal, and the numbers, which may differ by rounding."""
    if isinstance(value, np.ndarray | np.generic):
        layout = [value.flags[flag] for flag in "CFW"]
        return [type(value), value.dtype, value.shape, layout], np.asarray(value)
    if not sp.issparse(value) or value.format not in ("csr", "csc", "coo"):
        return [repr(value)], np.zeros(0)
    parts = buffers(value)
    facts = [type(value), value.shape, [(x.dtype, x.shape, x.flags.writeable) for x in parts]]
    facts += [[np.shares_memory(x, y) for x in parts for y in shared]]
    facts += [{key: flag for key, flag in vars(value).items() if "has_" in key}]
    coords = parts[1:]
    if value.format != "coo":
        coords = np.repeat(np.arange(len(value.indptr) - 1), np.diff(value.indptr)), value.indices
    order = np.lexsort((value.data, *coords[::-1]))
    if any(facts[-1].values()):
        assert (np.lexsort(coords[::-1]) == np.arange(len(order))).all(), "a flag is false"
    return [*facts, [index[order].tolist() for index in coords]], value.data[order]


def outcome(call, names):
    before = [part for key in ("a", "b") for part in buffers(names[key])]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = eval(call, {"np": np, "sp": sp, **names})
        except Exception as error:
            result = error
    said = [(w.category, str(w.message), w.filename, w.lineno) for w in caught]
    return said, [described(x, before) for x in (result, names["a"], names["b"])]


def assert_same_outcome(call, operands):
    expected_warnings, expected = outcome(call, operands())
    names = operands()
    with st.accelerate():
        got_warnings, got = outcome(call, names)
    assert got_warnings == expected_warnings, call
    for (facts, numbers), (expected_facts, expected_numbers) in zip(got, expected, strict=True):
        assert facts == expected_facts, call
        if not np.array_equal(numbers, expected_numbers):
            np.testing.assert_allclose(numbers, expected_numbers, 1e-5, 1e-6, err_msg=call)


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    ("dtype", "state", "index_dtype"),
    [
        ("f8", "clean", "i4"),
        ("f4", "messy", "i8"),
        ("f4", "special", "i4"),
        ("c16", "messy", "i4"),
        ("i1", "clean", "i8"),
        ("u1", "messy", "i4"),
        ("?", "messy", "i4"),
        ("g", "clean", "i4"),
    ],
)
def test_same_outcome(name, dtype, state, index_dtype):
    operands = pickled_operands(name, dtype, state, index_dtype)
    for call in CALLS:
        assert_same_outcome(call, lambda: pickle.loads(operands))


@pytest.mark.parametrize("name", CLASSES[::2])
def test_same_outcome_on_threads(name, any_threads):
    operands = pickled_operands(name, "f8", "messy", "i8")
    for call in CALLS[::3]:
        assert_same_outcome(call, lambda: pickle.loads(operands))


@pytest.mark.parametrize("name", CLASSES)
def test_every_method_reaches_our_kernels(name):
    from sptensor._interop.accelerate.table import METHODS

    with st.accelerate() as acceleration, np.errstate(all="ignore"):
        for state in ("clean", "messy"):
            for call in CALLS:
                outcome(call, pickle.loads(pickled_operands(name, "f8", state, "i4")))
    lines = acceleration.report().splitlines()
    answered = {line.split()[0] for line in lines if line.endswith("  sptensor")}
    assert {f"{name}.{method}" for method, classes, _ in METHODS if name in classes} <= answered


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("edit", ["read-only", "strided", "spare room", "false flag", "mixed"])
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
        elif a.format == "coo":
            a.coords = a.coords[0].astype("i8" if edit == "mixed" else "i2"), a.coords[1]
        elif edit == "mixed":
            a.indptr = a.indptr.astype("i8")
        else:
            a.indptr[-1] -= 1
        return names

    # With spare room, SciPy's own indexing writes past its buffers.
    survived = ["a @ row", "a.toarray()", "a.sum_duplicates()", "a.copy()", "a * 2", "a.getnnz(0)"]
    for call in survived if edit == "spare room" else CALLS:
        try:
            outcome(call, operands())
        except (AssertionError, ValueError):  # SciPy has passed the flaw on to what it returns.
            assert edit in ("false flag", "spare room")
            continue
        assert_same_outcome(call, operands)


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

    for call in calls:
        assert_same_outcome(call, operands)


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
