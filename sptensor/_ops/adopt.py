"""Storage from the parts that users give. This is where they are validated, once and fully."""

from functools import partial
from typing import Any

import numpy as np

from sptensor import _gpu
from sptensor._core.checks import Arg, check_dim, check_size
from sptensor._core.order import CANONICAL, UNSORTED, order_of
from sptensor._core.storage import Compressed, Coordinates, Storage, coordinate_dtype, index_dtype
from sptensor._ops import devices
from sptensor._ops import indices as index_arrays
from sptensor._ops.allocate import new_indptr
from sptensor._ops.cautions import reported_as
from sptensor._ops.values import as_values, copy_of, plain
from sptensor._typing import Array, DType, Shape


def _index_functions(on_gpu: bool) -> Any:
    """Return the module that checks and stores indices. On a GPU, that must be the current one."""
    return _gpu.indices if on_gpu else index_arrays


def _as_integers(function: str, what: object, index: Any, on_gpu: bool, floats: bool) -> Array:
    if floats and devices.gpu_of(index) is None:
        return index_arrays.as_integers(function, what, index, floats)
    return _index_functions(on_gpu).as_integers(function, what, index)


def values(function: str, what: object, data: Any, dtype: DType | None, copy: bool | None) -> Array:
    if devices.gpu_of(data) is None:
        array = as_values(function, what, data, dtype)
    else:
        with devices.gpu_call(function, Arg(data, "data", 0)) as call:
            array = call.values(what, data, dtype)
    if array.ndim == 0:
        raise ValueError(f"{function}: {what} must have a value for each entry, but is a scalar")
    # A view, so that the caller cannot reshape our array object under us.
    return copy_of(array) if copy else plain(array).view()


def with_values(function: str, storage: Storage, data: Any) -> Storage:
    """Return `storage` with other values, as many as it had."""
    if storage.on_gpu or devices.gpu_of(data) is not None:
        with devices.gpu_call(function, Arg(storage, "self", 0), Arg(data, "data", 0)) as call:
            array = values(function, "'data'", call.values("'data'", data), None, None)
    else:
        array = values(function, "'data'", data, None, None)
    check_size(function, Arg(array, "data", 0), storage.data.shape)
    return storage.with_data(array)


def split_axes(
    function: str, what: object, coords: Any, on_gpu: bool = False, floats: bool = False
) -> tuple[list[Array], int | None]:
    """Return one integer vector for each axis, and their length if anything tells it."""
    as_integers = partial(_as_integers, on_gpu=on_gpu, floats=floats)
    if not isinstance(coords, tuple | list):
        array = as_integers(function, what, coords)
        if array.ndim != 2:
            raise ValueError(
                f"{function}: {what} must be a tuple of index arrays or have shape (ndim, nnz), "
                f"but has shape {array.shape}"
            )
        return list(array), array.shape[1]
    axes = [as_integers(function, what, index) for index in coords]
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
    function: str, what: object, coords: Any, shape: Shape, on_gpu: bool
) -> tuple[list[Array], Shape]:
    """Return checked copies of index arrays, broadcast together and flat, and their own shape."""
    checks = _index_functions(on_gpu)
    if not isinstance(coords, tuple | list):
        coords = checks.as_integers(function, what, coords)
        coords = list(coords) if coords.ndim > 1 else []
    given = [checks.as_integers(function, what, index) for index in coords]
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
    broadcast_to = _gpu.arrays.broadcast_to if on_gpu else np.broadcast_to
    axes = checked_axes(function, what, given, shape, share=False, on_gpu=on_gpu)
    return [
        plain(broadcast_to(index.reshape(own), common)).reshape(-1)
        for index, own in zip(axes, shapes, strict=True)
    ], common


def checked_axes(
    function: str, what: object, axes: list[Array], shape: Shape, share: bool, on_gpu: bool = False
) -> list[Array]:
    if len(axes) > len(shape):
        raise ValueError(
            f"{function}: {what} has {len(axes)} axes, but the shape {shape} has {len(shape)}"
        )
    dtype = coordinate_dtype(shape[: len(axes)])
    return [
        _checked(function, what, index, shape, axis, dtype, share, on_gpu)
        for axis, index in enumerate(axes)
    ]


def _checked(
    function: str,
    what: object,
    index: Array,
    shape: Shape,
    axis: int,
    dtype: DType,
    share: bool,
    on_gpu: bool,
) -> Array:
    checks = _index_functions(on_gpu)
    result = checks.stored(index, shape[axis], dtype, share)
    if result is None:
        bound = f"axis {axis} has size {shape[axis]}"
        raise ValueError(checks.out_of_range(function, what, index, shape[axis], bound))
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
    on_gpu = devices.gpu_of(data.value) is not None
    axes, count = split_axes(function, coords, coords.value, on_gpu, floats)
    array = values(function, data, data.value, dtype, copy)
    if count not in (None, len(array)):
        raise ValueError(
            f"{function}: {data} has {len(array)} entries, but {coords} has {count} for each axis"
        )
    if shape is None:
        shape = (*map(_index_functions(on_gpu).inferred_size, axes), *array.shape[1:])
    elif len(axes) <= len(shape) and shape[len(axes) :] != array.shape[1:]:
        raise ValueError(
            f"{function}: with the shape {shape} and {len(axes)} axes in {coords}, {data} must "
            f"have shape {(len(array), *shape[len(axes) :])}, but has {array.shape}"
        )
    axes = checked_axes(function, coords, axes, shape, copy is False, on_gpu)
    return Coordinates(array, axes, shape)


def check_compressible(function: str, format: str, shape: Shape) -> None:
    if len(shape) != 2 and (len(shape) != 1 or format == "csc"):
        ranks = "1 or 2" if format == "csr" else "2"
        raise ValueError(
            f"{function}: the {format} format has {ranks} dimensions, but the shape is {shape}; "
            "coo takes any number"
        )


def line_count(format: str, shape: Shape) -> int:
    return 1 if len(shape) == 1 else shape[format == "csc"]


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
    on_gpu = not isinstance(array, np.ndarray)
    checks = _index_functions(on_gpu)
    index = _as_integers(function, indices, indices.value, on_gpu, floats)
    pointers = _as_integers(function, indptr, indptr.value, on_gpu, floats)
    for arg, vector in ((data, array), (indices, index), (indptr, pointers)):
        check_dim(function, Arg(vector, arg.name, arg.position), 1)
    if len(index) != len(array):
        raise ValueError(
            f"{function}: {data} has {len(array)} entries, but {indices} has {len(index)}"
        )
    if shape is None:
        shape = (max(len(pointers) - 1, 0), checks.inferred_size(index))
        shape = shape[::-1] if format == "csc" else shape
    check_compressible(function, format, shape)
    lines = line_count(format, shape)
    if len(pointers) != lines + 1:
        raise ValueError(
            f"{function}: {indptr} has {len(pointers)} entries, "
            f"but the shape {shape} needs {lines + 1}"
        )
    check_pointers = _checked_gpu_pointers if on_gpu else _checked_pointers
    pointers = check_pointers(function, indptr, pointers, len(array), copy is False)
    axis = 0 if format == "csc" else len(shape) - 1
    width = coordinate_dtype([shape[axis]])
    index = _checked(function, indices, index, shape, axis, width, copy is False, on_gpu)
    storage = Compressed(format, array, index, pointers, shape)
    if copy is None and not on_gpu and storage.order != CANONICAL:
        # SciPy sorts and merges such values in place, even in calls that only read.
        return storage.with_data(copy_of(array))
    return storage


def _checked_pointers(function: str, what: Arg, given: Array, count: int, share: bool) -> Array:
    bound = f"there are {count} entries"
    indptr = index_arrays.stored(given, count + 1, index_dtype(count), share)
    if indptr is None:
        raise ValueError(index_arrays.out_of_range(function, what, given, count + 1, bound))
    if indptr[0] != 0:
        position, rule = 0, "it must start at 0"
    elif order_of((indptr,), len(indptr)) == UNSORTED:
        position = int(np.argmax(indptr[1:] < indptr[:-1])) + 1
        rule = f"it must not fall, and held {indptr[position - 1]} before"
    elif indptr[-1] != count:
        position, rule = len(indptr) - 1, f"{bound}, and it must end there"
    else:
        return indptr
    raise ValueError(
        f"{function}: {what} holds {indptr[position]} at position {position}, but {rule}"
    )


def _checked_gpu_pointers(function: str, what: Arg, given: Array, count: int, share: bool) -> Array:
    indptr = _gpu.indices.stored(given, count + 1, index_dtype(count), share)
    if indptr is not None and _gpu.indices.are_pointers(indptr, count):
        return indptr
    # The host finds the place, and raises the error.
    on_host = _checked_pointers(function, what, _gpu.arrays.download(given), count, share)
    return _gpu.arrays.upload(on_host)


def empty(function: str, format: str, shape: Shape, dtype: DType) -> Coordinates | Compressed:
    if format != "coo":
        return empty_compressed(function, format, shape, dtype)
    coords = [np.empty(0, coordinate_dtype(shape)) for _ in shape]
    return Coordinates(np.empty(0, dtype), coords, shape, CANONICAL)


def empty_compressed(function: str, format: str, shape: Shape, dtype: DType) -> Compressed:
    check_compressible(function, format, shape)
    indices = np.empty(0, coordinate_dtype([shape[0 if format == "csc" else -1]]))
    with reported_as(function):
        indptr = new_indptr(line_count(format, shape), 0)
    return Compressed(format, np.empty(0, dtype), indices, indptr, shape, CANONICAL)
