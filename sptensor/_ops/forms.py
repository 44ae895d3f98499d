"""The forms in which a constructor takes its first argument."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from sptensor import _gpu
from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates
from sptensor._ops import adopt, foreign, transfer
from sptensor._ops.dense import from_dense
from sptensor._ops.devices import gpu_call, gpu_of, on_any_gpu
from sptensor._ops.formats import AnyStorage, convert, to_coordinates
from sptensor._ops.shapes import as_shape, is_shape
from sptensor._ops.values import as_dtype, as_values, with_type
from sptensor._typing import DType, Shape

Maker = Callable[[Any], AnyStorage]
_PARTS = {2: ("data", "coords"), 3: ("data", "indices", "indptr")}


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
    if shape is not None:
        shape = as_shape(function, "argument #2 'shape'", shape)
    if dtype is not None:
        dtype = as_dtype(function, "argument #3 'dtype'", dtype)
    copy = None if copy is None else bool(copy)
    if device is None and not is_on_gpu(source):
        return convert(function, _from_source(function, format, source, shape, dtype, copy), format)

    def make(source: Any) -> AnyStorage:
        return _from_source(function, format, source, shape, dtype, copy)

    if not isinstance(source, tuple) or len(source) not in _PARTS or np.isscalar(source[1]):
        return placed(function, source, device, make, format)
    parts = [Arg(part, name, 1) for part, name in zip(source, _PARTS[len(source)], strict=True)]
    return placed_parts(function, parts, dtype, device, make, format)


def is_on_gpu(source: Any) -> bool:
    """Whether a constructor's first argument is on a GPU, or any of its parts is."""
    if not isinstance(source, tuple):
        return gpu_of(source) is not None
    has_axes = len(source) == 2 and isinstance(source[1], tuple | list)
    return on_any_gpu(*source, *(source[1] if has_axes else ()))


def placed(
    function: str, source: Any, device: object, make: Maker, format: str | None
) -> AnyStorage:
    """Return make(source) in `format`, on `device` or else on the device that `source` is on."""
    args = [Arg(source, "arg1", 1)]
    gpu = transfer.destination(function, args, device)
    # Another library's sparse array cannot be borrowed whole, so `make` borrows its parts.
    in_parts = foreign.is_sparse(source)
    with nullcontext([source]) if in_parts else transfer.gathered(function, args, gpu) as (array,):
        storage = transfer.moved(function, make(array), gpu)
        return convert(function, storage, format or storage.format)


def placed_parts(
    function: str, parts: list[Arg], dtype: DType | None, device: object, make: Maker, format: str
) -> AnyStorage:
    """As `placed`, for values and their coords, or their indices and indptr."""
    args = parts if len(parts) == 3 else [parts[0], *transfer.axis_args(parts[1])]
    gpu = transfer.destination(function, args, device)
    with transfer.gathered(function, args, gpu) as (data, *indices):
        if gpu is not None and gpu_of(data) is None:
            data = _gpu.calls.uploaded(function, parts[0], data, dtype)  # The indices follow it.
        rest = indices if len(parts) == 3 else [transfer.rejoined(parts[1].value, indices)]
        return convert(function, make((data, *rest)), format)


def _from_source(
    function: str,
    format: str,
    source: Any,
    shape: Shape | None,
    dtype: DType | None,
    copy: bool | None,
) -> AnyStorage:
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
    return storage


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
        return adopt.coordinates(function, data, coords, shape, dtype, copy, floats=True)
    if len(parts) == 3 and format != "coo" and not np.isscalar(parts[1]):
        data, indices, indptr = map(Arg, parts, _PARTS[3], (1, 1, 1))
        return adopt.compressed(
            function, format, data, indices, indptr, shape, dtype, copy, floats=True
        )
    compressed = "" if format == "coo" else ", (data, indices, indptr)"
    given = ", ".join(type(part).__name__ for part in parts[:8])
    raise TypeError(
        f"{function}: argument #1 is a tuple of ({given}), but must be a dense array, "
        f"a sparse array, a shape of integers{compressed} or (data, coords)"
    )


def from_array(
    function: str, what: object, source: Any, dtype: DType | None = None, copy: bool | None = None
) -> AnyStorage:
    """Return storage for a dense or sparse array, in the format nearest to its own."""
    if isinstance(source, Coordinates | Compressed):
        if dtype is not None and dtype != source.data.dtype:
            source = source.with_data(with_type(source.data, dtype))
        return source.copy() if copy else source
    if foreign.is_sparse(source):
        return _from_foreign(function, foreign.parts(function, what, source), dtype, copy)
    if gpu_of(source) is not None:
        with gpu_call(function, Arg(source, "arg1", 1)) as call:
            return from_dense(call.values(what, source, dtype))
    return from_dense(as_values(function, what, source, dtype))


def _from_foreign(
    function: str, parts: foreign.Parts, dtype: DType | None, copy: bool | None
) -> AnyStorage:
    format, data, indices, shape = parts
    if format != "coo" and len(shape) > 2:
        # Only COO has a dense tail. The indices stand in for values while they are validated.
        pattern = build(function, format, (indices[0], *indices), shape[:2], None, None)
        format, indices = "coo", (to_coordinates(pattern).coords,)
    if gpu_of(data) is None:
        return _from_tuple(function, format, (data, *indices), shape, dtype, copy)
    return build(function, format, (data, *indices), shape, dtype, copy)
