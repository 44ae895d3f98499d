"""The forms in which a constructor takes its first argument."""

import sys
from typing import Any

import numpy as np

from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates
from sptensor._ops import adopt
from sptensor._ops.dense import from_dense
from sptensor._ops.devices import require_cpu
from sptensor._ops.formats import AnyStorage, convert
from sptensor._ops.shapes import as_shape, is_shape
from sptensor._ops.values import as_dtype, as_values
from sptensor._typing import DType, Shape


def is_scipy_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def build(
    function: str,
    format: str,
    source: Any,
    shape: Any,
    dtype: Any,
    copy: bool | None,
    device: object = None,
) -> AnyStorage:
    """Return validated storage in `format`. Our own arrays come as their storage."""
    require_cpu(function, device)
    if shape is not None:
        shape = as_shape(function, "argument #2 'shape'", shape)
    if dtype is not None:
        dtype = as_dtype(function, "argument #3 'dtype'", dtype)
    copy = None if copy is None else bool(copy)
    if isinstance(source, tuple):
        storage = _from_tuple(function, format, source, shape, dtype, copy)
    elif isinstance(source, int | float | complex):
        raise TypeError(f"{function}: argument #1 is the scalar {source}; a shape is a tuple")
    else:
        storage = from_array(function, "argument #1", source, dtype, copy)
    if shape is not None and shape != storage.shape:
        raise ValueError(
            f"{function}: argument #2 'shape' is {shape}, but argument #1 has shape {storage.shape}"
        )
    return convert(function, storage, format)


def _from_tuple(
    function: str,
    format: str,
    parts: tuple[Any, ...],
    shape: Shape | None,
    dtype: DType | None,
    copy: bool | None,
) -> AnyStorage:
    if is_shape(parts):
        shape = as_shape(function, "argument #1", parts)
        return adopt.empty(function, format, shape, np.dtype(float) if dtype is None else dtype)
    if len(parts) == 2 and not np.isscalar(parts[1]):
        data, coords = Arg(parts[0], "data", 1), Arg(parts[1], "coords", 1)
        return adopt.coordinates(function, data, coords, shape, dtype, copy)
    if len(parts) == 3 and format != "coo" and not np.isscalar(parts[1]):
        data, indices, indptr = map(Arg, parts, ("data", "indices", "indptr"), (1, 1, 1))
        return adopt.compressed(function, format, data, indices, indptr, shape, dtype, copy)
    compressed = "" if format == "coo" else ", (data, indices, indptr)"
    given = ", ".join(type(part).__name__ for part in parts[:8])
    raise TypeError(
        f"{function}: argument #1 is a tuple of ({given}), but must be a dense array, "
        f"a sparse array, a shape of integers{compressed} or (data, coords)"
    )


def from_array(
    function: str, what: str, source: Any, dtype: DType | None = None, copy: bool | None = None
) -> AnyStorage:
    """Return storage for a dense or sparse array, in the format nearest to its own."""
    if isinstance(source, Coordinates | Compressed):
        if dtype is not None and dtype != source.data.dtype:
            source = source.with_data(source.data.astype(dtype))
        return source.copy() if copy else source
    if is_scipy_sparse(source):
        if source.format in ("csr", "csc"):
            count = source.nnz
            parts: tuple[Any, ...] = source.data[:count], source.indices[:count], source.indptr
        else:
            source = source.tocoo(copy=False)
            parts = source.data, source.coords
        return _from_tuple(function, source.format, parts, source.shape, dtype, copy)
    return from_dense(as_values(function, what, source, dtype))
