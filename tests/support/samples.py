"""Inputs for tests, their dense NumPy references, and assertions."""

import functools
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest

import sptensor as st

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
COMPLEX32 = [np.dtype(ml_dtypes.complex32)] if hasattr(ml_dtypes, "complex32") else []
DTYPES = [*(np.dtype(np.dtype(code).name) for code in "?bhiqBHIQefdFD"), BFLOAT16, *COMPLEX32]
FORMATS = ["coo", "csr", "csc"]
FURTHER_FORMATS = ["bsr", "dia", "dok", "lil"]

every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
every_format = pytest.mark.parametrize("format", FORMATS)
every_further_format = pytest.mark.parametrize("format", FURTHER_FORMATS)


@functools.cache
def wide(dtype):
    """The accumulator dtype of sums."""
    dtype = np.dtype(dtype)
    if dtype in (np.float16, BFLOAT16):
        return np.dtype("f4")
    return np.dtype("c8") if dtype in COMPLEX32 else dtype


def random_values(shape, dtype, seed=0):
    """Values whose sums depend on the order of addition, or wrap."""
    return _random_values(shape if np.isscalar(shape) else tuple(shape), dtype, seed).copy()


@functools.lru_cache(16)  # Neighbouring cases of a test often draw the same large arrays.
def _random_values(shape, dtype, seed):
    rng, kind = np.random.default_rng(seed), wide(dtype).kind
    if kind == "b":
        return rng.random(shape) < 0.5
    if kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.normal(size=shape) * 2.0 ** rng.integers(-4, 3, shape)
    return np.asarray(values + 1j * rng.normal(size=shape) if kind == "c" else values).astype(dtype)


def random_coords(shape, count, seed=0):
    rng = np.random.default_rng(seed)
    return tuple(rng.integers(0, size, count) for size in shape)


def random_array(shape, count, dtype="f8", format="coo", tail=(), seed=0):
    """An array that is unsorted and has duplicates, in any format."""
    coords = random_coords(shape, count, seed)
    data = random_values((count, *tail), dtype, seed)
    if format == "coo":
        return st.coo_array((data, coords), shape=(*shape, *tail))
    if len(shape) == 1:
        return st.csr_array((data, coords[0], [0, count]), shape=shape)
    major = int(format == "csc")
    indptr = np.searchsorted(np.sort(coords[major]), np.arange(shape[major] + 1))
    return getattr(st, f"{format}_array")((data, coords[1 - major], indptr), shape=shape)


def small_integers(shape, dtype="f8", seed=0):
    """Values whose sums of products are exact, in whatever order they are added."""
    rng = np.random.default_rng(seed)
    values = rng.integers(-2, 3, shape)
    if wide(dtype).kind == "c":
        values = values + 1j * rng.integers(-2, 3, shape)
    return np.asarray(values).astype(dtype)


def exact_array(shape, count, dtype="f8", format="coo", tail=(), seed=0):
    a = random_array(shape, count, dtype, format, tail, seed)
    a.data = small_integers(a.data.shape, dtype, seed)
    return a


def assert_equals(got, expected):
    """Like assert_same_bits, for a dense or sparse result whose zeros may have either sign."""
    if st.issparse(got):
        assert_sound(got)
        got = dense_of(got)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    got, expected = got.astype(wide(got.dtype)), expected.astype(wide(got.dtype))
    if not np.array_equal(got, expected):  # NumPy's assertion is far slower.
        np.testing.assert_array_equal(got, expected)


def added_at(start, index, values):
    """np.add.at on a copy, with half types added in single precision and rounded once."""
    out = start.astype(wide(start.dtype))
    values = np.asarray(values)
    with np.errstate(all="ignore"):
        np.add.at(out, index, values.astype(wide(values.dtype)))
        return out.astype(start.dtype)


def positions(a):
    """Each entry's coordinates, worked out without the library's conversions."""
    if a.format == "coo":
        return a.coords
    lines = np.arange(len(a.indptr) - 1).repeat(a.indptr[1:] - a.indptr[:-1])
    return (a.indices, lines) if a.format == "csc" else (lines, a.indices)[-a.ndim :]


def entries_of(a):
    """A COO array made from the attributes of BSR, DIA, DOK or LIL."""
    if a.format == "dok":
        keys = np.array(list(a.keys()), int).reshape(a.nnz, a.ndim)
        data, coords = np.array(list(a.values()), a.dtype), tuple(keys.T)
    elif a.format == "lil":
        lists = a.copy()  # Asking for the lists changes how the array is held.
        data = np.array([x for row in lists.data for x in row], a.dtype)
        rows = np.repeat(np.arange(len(a)), list(map(len, lists.rows)))
        coords = rows, [j for row in lists.rows for j in row]
    elif a.format == "dia":
        k, column = np.indices(a.data.shape)
        row = column - a.offsets[k]
        inside = (row >= 0) & (row < a.shape[0]) & (column < a.shape[1])
        data, coords = a.data[inside], (row[inside], column[inside])
    else:
        k, r, c = np.indices(a.data.shape).reshape(3, -1)
        rows = np.repeat(np.arange(len(a.indptr) - 1), np.diff(a.indptr))
        height, width = a.blocksize
        data, coords = a.data.ravel(), (rows[k] * height + r, a.indices[k] * width + c)
    return st.coo_array((data, coords), shape=a.shape)


def dense_of(a):
    if a.format in FURTHER_FORMATS:
        return dense_of(entries_of(a))
    start = np.zeros((1, *a.shape), a.dtype)
    return added_at(start, (np.zeros(a.nnz, int), *positions(a)), a.data).reshape(a.shape)


def assert_same_bits(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(got.astype(wide(got.dtype)), expected.astype(wide(got.dtype)))
        pytest.fail("the values are equal, but their bits are not")


def assert_sound(a):
    """Check the format's invariants, and that the flags agree with the indices."""
    a.check_format()
    if a.format in FURTHER_FORMATS:
        assert entries_of(a).nnz == a.nnz
        assert_sound(a.tocoo())
        return
    assert a.data.shape == (a.nnz, *a.shape[a.sparse_ndim :])
    if a.format == "coo":
        indices, sizes = a.coords, a.shape[: a.sparse_ndim]
    else:
        indices, sizes = [a.indices], [a.shape[0 if a.format == "csc" else -1]]
        assert a.indptr.dtype == np.int32
    for index in indices:
        assert index.dtype == (np.int32 if max(sizes) <= 2**31 else np.int64)
        assert not index.flags.writeable
    steps = np.zeros(max(a.nnz - 1, 0), int)  # To the next entry, on the first axis that differs.
    for index in positions(a)[:: 1 if a.format == "csc" else -1]:
        step = index[1:] - index[:-1]
        steps = np.where(step, step, steps)
    least = steps.min(initial=1)
    assert a.has_canonical_format == (least > 0)
    if a.format != "coo":
        assert a.has_sorted_indices == (least >= 0)


def assert_holds(a, expected):
    assert_sound(a)
    assert_same_bits(dense_of(a), expected)


def awkward_layouts(array):
    """The same values, held in ways that kernels cannot take as they are."""
    strided = np.zeros((*array.shape, 2), array.dtype)[..., 1]
    unaligned = np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    strided[...] = unaligned[...] = array
    return {
        "strided": strided,
        "reversed": array[::-1].copy()[::-1],
        "fortran": np.array(array, order="F"),
        "unaligned": unaligned,
        "big-endian": array.byteswap().view(array.dtype.newbyteorder()),
    }


every_layout = pytest.mark.parametrize("layout", list(awkward_layouts(np.zeros(1))))


def run_python(code, **options):
    """Run code in a new interpreter that does not look for modules in the current folder."""
    command = [sys.executable, "-P", "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def assert_close(got, expected, rtol=None):
    """A dense, sparse or scalar result has the dtype and, within its rounding, the values."""
    if st.issparse(got):
        assert_sound(got)
        got = dense_of(got)
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.tobytes() == expected.tobytes():  # NumPy's assertions are far slower.
        return
    if wide(got.dtype).kind in "biu":
        np.testing.assert_array_equal(got, expected)
        return
    rtol = rtol or 8 * float(ml_dtypes.finfo(got.dtype).eps)
    x, y = got.astype(wide(got.dtype)), expected.astype(wide(got.dtype))
    np.testing.assert_allclose(x, y, rtol, rtol * 1e-3)


# (format, sparse shape, dense tail)
LAYOUTS = [
    ("coo", (5, 7), ()),
    ("csr", (5, 7), ()),
    ("csc", (5, 7), ()),
    ("csr", (9,), ()),
    ("coo", (3, 4, 5), ()),
    ("coo", (5,), (3,)),
    ("coo", (3, 4), (2, 2)),
    ("coo", (), (4,)),
    ("coo", (), ()),
    ("csr", (0, 3), ()),
    ("coo", (4,), (0,)),
]
every_kind = pytest.mark.parametrize("kind", LAYOUTS, ids=str)


def of_kind(kind, dtype="f8", seed=0, count=17):
    """An unsorted array with duplicates and explicit zeros, whose sums are exact."""
    format, shape, tail = kind
    return exact_array(shape, 0 if 0 in shape else count, dtype, format, tail, seed)
