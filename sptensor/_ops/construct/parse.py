"""Recognising the form of a constructor's first argument, and building storage from it."""

from typing import Any

import numpy as np

from sptensor._arguments.formats import STORAGE_FORMATS
from sptensor._arguments.shapes import as_shape, is_shape
from sptensor._arguments.values import as_dtype
from sptensor._backend import devices, transfer
from sptensor._core.checks import Arg
from sptensor._ops.construct import compressed_tensors, foreign, frames, validate
from sptensor._structure import empty
from sptensor._structure.convert import convert
from sptensor._structure.filters import drop_zeros
from sptensor._typing import AnyStorage, DType, Shape

_PARTS = {2: ("data", "coords"), 3: ("data", "indices", "indptr")}
_LABELS = {count: [(name, 1) for name in names] for count, names in _PARTS.items()}


def keywords(
    function: str, shape: Any, dtype: Any, copy: Any
) -> tuple[Shape | None, DType | None, bool | None]:
    return (
        None if shape is None else as_shape(function, "argument #2 'shape'", shape),
        None if dtype is None else as_dtype(function, "argument #3 'dtype'", dtype),
        None if copy is None else bool(copy),
    )


def check_shape(function: str, given: Shape | None, found: Shape) -> None:
    if given is not None and given != found:
        raise ValueError(
            f"{function}: argument #2 'shape' is {given}, but argument #1 has shape {found}"
        )


def build(
    function: str,
    format: str,
    source: Any,
    shape: Any,
    dtype: Any,
    copy: bool | None,
    device: object = None,
) -> AnyStorage:
    """Return validated storage in `format`. An array of ours is given as its storage."""
    shape, dtype, copy = keywords(function, shape, dtype, copy)

    def make(source: Any) -> AnyStorage:
        return _from_source(function, format, source, shape, dtype, copy)

    def finish(storage: AnyStorage) -> AnyStorage:
        return convert(function, storage, format)

    labels = _LABELS.get(len(source)) if isinstance(source, tuple) else None
    return transfer.construct(function, source, device, make, finish, labels, dtype)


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
    elif isinstance(source, (int, float, complex)):
        raise TypeError(f"{function}: argument #1 is the scalar {source}; a shape is a tuple")
    else:
        storage = from_array(function, "argument #1", source, dtype, copy, format)
    check_shape(function, shape, storage.shape)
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
        return empty.empty_storage(
            function, format, shape, np.dtype(float) if dtype is None else dtype
        )
    if len(parts) == 2 and not np.isscalar(parts[1]):
        data, coords = Arg(parts[0], "data", 1), Arg(parts[1], "coords", 1)
        return validate.coordinates(function, data, coords, shape, dtype, copy, floats=True)
    if len(parts) == 3 and format != "coo" and not np.isscalar(parts[1]):
        data, indices, indptr = map(Arg, parts, _PARTS[3], (1, 1, 1))
        return validate.compressed(
            function, format, data, indices, indptr, shape, dtype, copy, floats=True
        )
    compressed = "" if format == "coo" else ", (data, indices, indptr)"
    given = ", ".join(type(part).__name__ for part in parts[:8])
    raise TypeError(
        f"{function}: argument #1 is a tuple of ({given}), but must be a dense array, "
        f"a sparse array, a shape of integers{compressed} or (data, coords)"
    )


def from_array(
    function: str,
    what: object,
    source: Any,
    dtype: DType | None = None,
    copy: bool | None = None,
    target: str | None = None,
) -> AnyStorage:
    """Return storage for a dense or sparse array, in the format nearest to its own.

    Other libraries move a sparse array's values when they tidy it, so by default those are copied.
    That is left to the caller's conversion to a `target` format, if it makes new values anyway.
    """
    if isinstance(source, AnyStorage):
        if dtype is not None and dtype != source.data.dtype:
            source = source.with_data(source.backend.cast_dense(source.data, dtype))
        return source.copy() if copy else source
    if foreign.is_sparse(source):
        parts = foreign.parts(function, what, source)
        keeps_values = target in (None, "coo", parts.format)
        if copy is None and keeps_values and not foreign.is_array_api(source):
            copy = True
        return _without_padding(source, from_foreign(function, parts, dtype, copy))
    if frames.has_sparse_columns(source):
        return frames.from_columns(function, what, source, dtype)
    with devices.open_call(function, Arg(source, "arg1", 1)) as call:
        return call.backend.from_dense(call.values(what, source, dtype))


def borrow(function: str, what: object, source: Any) -> AnyStorage:
    """As `from_array`, but for the length of one call, so any library's values may be shared."""
    if isinstance(source, AnyStorage):
        return source
    if not foreign.is_sparse(source):
        return from_array(function, what, source)
    parts = foreign.parts(function, what, source)
    return _without_padding(source, from_foreign(function, parts, None, None))


def _without_padding(source: Any, storage: AnyStorage) -> AnyStorage:
    return drop_zeros(storage) if foreign.has_blocks(source) else storage


def from_foreign(
    function: str, parts: foreign.Parts, dtype: DType | None, copy: bool | None
) -> AnyStorage:
    """Validate the parts, with an entry for each value. Unless `copy`, values may be shared."""
    format, data, indices, shape = parts
    if format != "coo" and (len(shape) > 2 or format not in STORAGE_FORMATS):
        data, coords = compressed_tensors.as_coordinates(function, parts)
        format, indices = "coo", (coords,)

    def make(source: Any) -> AnyStorage:
        return _from_tuple(function, format, source, shape, dtype, copy)

    source = data, *indices
    device = devices.device_of(data) if devices.is_device_array(data) else None
    return transfer.construct(
        function, source, device, make, lambda x: x, _LABELS[len(source)], dtype
    )
