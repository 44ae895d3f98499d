"""Building storage from the values and indices that users give, validated once and fully."""

from typing import Any

import numpy as np

from sptensor._arguments.formats import check_compressible, major_size
from sptensor._backend import devices
from sptensor._backend.cpu.arrays import copy_array
from sptensor._backend.protocol import Backend
from sptensor._core.checks import Arg, check_dim, check_size
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, Storage, backend_of, coordinate_dtype
from sptensor._typing import Array, DType, Shape


def values(function: str, what: object, data: Any, dtype: DType | None, copy: bool | None) -> Array:
    backend = backend_of(data)
    array = backend.as_values(function, what, data, dtype)
    if array.ndim == 0:
        raise ValueError(f"{function}: {what} must have a value for each entry, but is a scalar")
    # A view, so that the caller cannot reshape the array object that the storage holds.
    return backend.copy_array(array) if copy else backend.as_contiguous(array).view()


def with_values(function: str, storage: Storage, data: Any) -> Storage:
    """Return `storage` with other values, as many as it had."""
    with devices.open_call(function, Arg(storage, "self", 0), Arg(data, "data", 0)) as call:
        array = values(function, "'data'", call.values("'data'", data), None, None)
    check_size(function, Arg(array, "data", 0), storage.data.shape)
    return storage.with_data(array)


def split_axes(
    function: str, what: object, coords: Any, backend: Backend, floats: bool
) -> tuple[list[Array], int | None]:
    """Return one integer vector for each axis, and their length if that is known."""
    if not isinstance(coords, (tuple, list)):
        array = backend.as_integers(function, what, coords, floats)
        if array.ndim != 2:
            raise ValueError(
                f"{function}: {what} must be a tuple of index arrays or have shape (ndim, nnz), "
                f"but has shape {array.shape}"
            )
        return list(array), array.shape[1]
    axes = [backend.as_integers(function, what, index, floats) for index in coords]
    for axis, index in enumerate(axes):
        if index.ndim != 1:
            raise ValueError(
                f"{function}: {what} must hold a 1-D index array for each axis, "
                f"but has shape {index.shape} for axis {axis}"
            )
        if len(index) != len(axes[0]):
            raise ValueError(
                f"{function}: {what} has {len(axes[0])} indices for axis 0, "
                f"but {len(index)} for axis {axis}"
            )
    return axes, len(axes[0]) if axes else None


def broadcast_axes(
    function: str, what: object, coords: Any, shape: Shape, backend: Backend
) -> tuple[list[Array], Shape]:
    """Return checked copies of index arrays, broadcast together and flat, and their own shape."""
    if not isinstance(coords, (tuple, list)):
        coords = backend.as_integers(function, what, coords)
        coords = list(coords) if coords.ndim > 1 else []
    given = [backend.as_integers(function, what, index) for index in coords]
    shapes = [index.shape for index in given]
    if not any(shapes):
        raise ValueError(
            f"{function}: {what} must have at least one axis, as a tuple of index arrays or one "
            "array of shape (ndim, nnz)"
        )
    try:
        common = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"{function}: {what} has arrays of shapes {' and '.join(map(str, shapes))}, "
            "which do not broadcast"
        ) from None
    axes = checked_axes(function, what, given, shape, False, backend)
    return [
        backend.as_contiguous(backend.broadcast_to(index.reshape(own), common)).reshape(-1)
        for index, own in zip(axes, shapes, strict=True)
    ], common


def checked_axes(
    function: str, what: object, axes: list[Array], shape: Shape, share: bool, backend: Backend
) -> list[Array]:
    if len(axes) > len(shape):
        raise ValueError(
            f"{function}: {what} has {len(axes)} axes, but the shape {shape} has {len(shape)}"
        )
    dtype = coordinate_dtype(shape[: len(axes)])
    return [
        _checked_index(function, what, index, shape, axis, dtype, share, backend)
        for axis, index in enumerate(axes)
    ]


def _checked_index(
    function: str,
    what: object,
    index: Array,
    shape: Shape,
    axis: int,
    dtype: DType,
    share: bool,
    backend: Backend,
) -> Array:
    result = backend.checked_index(index, shape[axis], dtype, share)
    if result is None:
        bound = f"axis {axis} has size {shape[axis]}"
        raise ValueError(backend.out_of_range(function, what, index, shape[axis], bound))
    return result


def coordinates(
    function: str,
    data: Arg,
    coords: Arg,
    shape: Shape | None,
    dtype: DType | None = None,
    copy: bool | None = None,
    floats: bool = False,
) -> Coordinates:
    backend = backend_of(data.value)
    axes, count = split_axes(function, coords, coords.value, backend, floats)
    array = values(function, data, data.value, dtype, copy)
    if count not in (None, len(array)):
        raise ValueError(
            f"{function}: {data} has {len(array)} entries, but {coords} has {count} for each axis"
        )
    if shape is None:
        shape = (*map(backend.inferred_size, axes), *array.shape[1:])
    elif len(axes) <= len(shape) and shape[len(axes) :] != array.shape[1:]:
        raise ValueError(
            f"{function}: with the shape {shape} and {len(axes)} axes in {coords}, {data} must "
            f"have shape {(len(array), *shape[len(axes) :])}, but has {array.shape}"
        )
    axes = checked_axes(function, coords, axes, shape, copy is False, backend)
    return Coordinates(array, axes, shape)


def compressed(
    function: str,
    format: str,
    data: Arg,
    indices: Arg,
    indptr: Arg,
    shape: Shape | None,
    dtype: DType | None = None,
    copy: bool | None = None,
    floats: bool = False,
) -> Compressed:
    array = values(function, data, data.value, dtype, copy)
    backend = backend_of(array)
    index = backend.as_integers(function, indices, indices.value, floats)
    pointers = backend.as_integers(function, indptr, indptr.value, floats)
    for arg, vector in ((data, array), (indices, index), (indptr, pointers)):
        check_dim(function, Arg(vector, arg.name, arg.position), 1)
    if len(index) != len(array):
        raise ValueError(
            f"{function}: {data} has {len(array)} entries, but {indices} has {len(index)}"
        )
    if shape is None:
        shape = (max(len(pointers) - 1, 0), backend.inferred_size(index))
        shape = shape[::-1] if format == "csc" else shape
    check_compressible(function, format, shape)
    major = major_size(format, shape)
    if len(pointers) != major + 1:
        raise ValueError(
            f"{function}: {indptr} has {len(pointers)} entries, "
            f"but the shape {shape} needs {major + 1}"
        )
    pointers = backend.checked_indptr(function, indptr, pointers, len(array), copy is False)
    axis = 0 if format == "csc" else len(shape) - 1
    index_dtype = coordinate_dtype([shape[axis]])
    index = _checked_index(
        function, indices, index, shape, axis, index_dtype, copy is False, backend
    )
    storage = Compressed(format, array, index, pointers, shape)
    if copy is None and backend.SHARES_WITH_SCIPY and storage.order != CANONICAL:
        # SciPy sorts and merges such values in place, even in calls that only read.
        return storage.with_data(copy_array(array))
    return storage
