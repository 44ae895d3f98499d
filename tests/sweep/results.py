"""Reading any library's result, and comparing it with a reference."""

import functools
import itertools
import sys

import ml_dtypes
import numpy as np
import scipy.sparse
from support.samples import assert_sound, dense_of, entries_of, wide

import sptensor as st

_SPARSE = st.sparray, scipy.sparse.sparray, scipy.sparse.spmatrix


def _is(x, module, name):
    return module in sys.modules and isinstance(x, getattr(sys.modules[module], name))


def buffers(x):
    """The NumPy arrays that hold `x`. For DOK and LIL, which have none, they are copies."""
    if isinstance(x, np.ndarray):
        return [x]
    if isinstance(x, tuple | list):
        return [array for item in x for array in buffers(item)]
    if isinstance(x, _SPARSE):
        format = x.format
        if format in ("csr", "csc", "bsr"):
            return [x.data, x.indices, x.indptr]
        x = x.tocoo() if format in ("dok", "lil") else x
        return [x.data, x.offsets] if format == "dia" else [x.data, *x.coords]
    if _is(x, "sptensor.array_api", "Array"):
        return [x._stored.data, *buffers(x._stored.coords), np.asarray(x.fill_value)]
    if _is(x, "torch", "Tensor"):
        return buffers(_torch_parts(x.detach()))
    return [np.asarray(x)] if isinstance(x, np.generic | float | complex | int) else []


def _torch_parts(x):
    torch = sys.modules["torch"]
    if x.layout == torch.strided:
        if x.dtype in (torch.bfloat16, torch.complex32):
            dtype = getattr(ml_dtypes, str(x.dtype).removeprefix("torch."))
            return x.view(torch.int16 if x.itemsize == 2 else torch.int32).numpy().view(dtype)
        return x.resolve_conj().numpy()
    if x.layout == torch.sparse_coo:
        return _torch_parts(x._values()), x._indices().numpy()
    is_by_rows = x.layout in (torch.sparse_csr, torch.sparse_bsr)
    indices = x.col_indices() if is_by_rows else x.row_indices()
    pointers = x.crow_indices() if is_by_rows else x.ccol_indices()
    return _torch_parts(x.values()), indices.numpy(), pointers.numpy()


def fingerprint(x):
    """Something that is equal for two objects only if they are stored alike, bit for bit."""
    arrays = [(array.dtype, array.shape, array.tobytes()) for array in buffers(x)]
    return getattr(x, "shape", None), arrays


def share_memory(x, y):
    """Whether writing to one could change the other. Read-only indices may always be shared."""
    if x is y and hasattr(x, "shape") and not np.isscalar(x):
        return True
    return any(
        np.may_share_memory(p, q) and (p.flags.writeable or q.flags.writeable)
        for p, q in itertools.product(buffers(x), buffers(y))
    )


def densified(x):
    """`x` with each array in it made a NumPy array, after a check of its storage."""
    if isinstance(x, tuple | list):
        return [densified(item) for item in x]
    if st.issparse(x):
        if x.format not in ("coo", "csr", "csc"):
            x.check_format()
            return dense_of(entries_of(x))
        assert_sound(x)
        return dense_of(x)
    if scipy.sparse.issparse(x):
        return x.toarray()
    if _is(x, "sptensor.array_api", "Array"):
        return x.toarray()
    if _is(x, "torch", "Tensor"):
        x = x.detach()
        is_dense = x.layout == sys.modules["torch"].strided
        return _torch_parts(x) if is_dense else densified(st.asarray(x))
    return x


@functools.cache
def _precision(dtype):
    info = ml_dtypes.finfo(dtype)
    return float(info.eps), float(info.smallest_subnormal)


def assert_matches(got, expected, ulps=0):
    """Require the reference's dtype, shape and values. Zeros may have either sign.

    With `ulps`, a float may be off by so many roundings, and a complex number that is not finite
    stands for any other such, as in C.
    """
    if isinstance(expected, tuple | list):
        assert isinstance(got, list), f"got {got!r}, not a sequence"
        assert len(got) == len(expected), f"got {got!r}, expected {expected!r}"
        for x, y in zip(got, expected, strict=True):
            assert_matches(x, y, ulps)
        return
    if not isinstance(expected, np.ndarray | np.generic):
        is_same = got == expected or (got != got and expected != expected)
        assert type(got) is type(expected) and is_same, f"got {got!r}, expected {expected!r}"  # noqa: PT018
        return
    assert isinstance(got, np.ndarray | np.generic), f"got {got!r}, expected {expected!r}"
    assert got.dtype == expected.dtype, f"got dtype {got.dtype}, expected {expected.dtype}"
    assert got.shape == expected.shape, f"got shape {got.shape}, expected {expected.shape}"
    if got.tobytes() != expected.tobytes():
        assert _agree(np.asarray(got), np.asarray(expected), ulps), (
            f"got\n{got}\nexpected\n{expected}"
        )


def _agree(got, expected, ulps):
    kind = wide(got.dtype).kind
    if kind not in "fc":
        return kind != "b" and np.array_equal(got, expected)  # A bool's byte must be 0 or 1.
    x, y = (array.astype("c16" if kind == "c" else "f8").ravel() for array in (got, expected))
    if not ulps:
        return np.array_equal(x, y, equal_nan=True)
    eps, least = _precision(got.dtype)
    is_close = abs(x - y) <= ulps * (eps * abs(y) + least)
    is_alike = ~np.isfinite(x) if kind == "c" else (x == y) | (np.isnan(x) & np.isnan(y))
    return np.where(np.isfinite(y), is_close, is_alike).all()
