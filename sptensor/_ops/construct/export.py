"""Converting storage to a sparse array of SciPy or PyTorch."""

import math
from typing import Any

from sptensor._arguments.extras import require
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, to_coordinates
from sptensor._ops.construct import tensors
from sptensor._structure import convert
from sptensor._structure.coalesce import coalesce
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array, Shape


def shares(copy: bool | None) -> bool:
    return copy is not None and not copy


def exported_values(storage: AnyStorage, original: AnyStorage, copy: bool | None) -> Array:
    """Return values that the other library may write to, and move when it tidies its array."""
    backend, data = storage.backend, storage.data
    must_own = not shares(copy) and backend.overlaps(data, [original.data])
    if must_own or not backend.is_writable(data):
        return backend.copy_array(data)
    return data.view()


def exported_indices(storage: AnyStorage, copy: bool | None) -> list[Array]:
    return [
        index.view() if shares(copy) else storage.backend.copy_array(index)
        for index in storage.index_arrays
    ]


def to_scipy(original: AnyStorage, copy: bool | None) -> Any:
    sparse = require("scipy.sparse", "scipy")
    if not original.shape:
        raise ValueError("to_scipy: the array has no axes, but SciPy's have at least one")
    storage = cast_storage(original, accumulator(original.data.dtype))
    if isinstance(storage, Coordinates):
        storage = convert.sparsify_tail(storage, len(original.shape))
    else:
        storage = coalesce(storage)
    data, indices = exported_values(storage, original, copy), exported_indices(storage, copy)
    parts = storage.constructor_tuple(data, indices)
    result = getattr(sparse, f"{storage.format}_array")(parts, shape=storage.shape)
    result.has_canonical_format = storage.order == CANONICAL
    return result


def _check_torch_size(shape: Shape) -> None:
    if math.prod(max(size, 1) for size in shape) >= 2**63:
        raise ValueError(f"to_torch: the shape {shape} has more elements than PyTorch counts")


def to_torch(original: AnyStorage, copy: bool | None) -> Any:
    if isinstance(original, Compressed) and len(original.shape) == 2:
        return matrix_to_torch(original.format, coalesce(original), original, original.shape, copy)
    torch, storage = require("torch", "torch"), to_coordinates(original)
    data = tensors.from_array(exported_values(storage, original, copy))
    _check_torch_size(original.shape)
    coords = data.new_empty((len(storage.coords), len(data)), dtype=torch.int64)
    for axis, index in enumerate(storage.coords):
        coords[axis] = tensors.from_array(index)
    result = tensors.coo_tensor(coords, data, original.shape, storage.order == CANONICAL)
    tensors.wait_for_gpu(data)  # CuPy may reuse the memory of indices that PyTorch has yet to copy.
    return result


def matrix_to_torch(
    format: str, merged: Compressed, original: Compressed, shape: Shape, copy: bool | None
) -> Any:
    """Return a tensor in one of PyTorch's compressed layouts."""
    torch = require("torch", "torch")
    data = tensors.from_array(exported_values(merged, original, copy))
    _check_torch_size(shape)
    indices, indptr = map(tensors.from_array, exported_indices(merged, copy))
    index_dtype = torch.int32 if max(len(data), *shape) < 2**31 else torch.int64
    if not len(indices):  # NumPy gives it a stride of 0, which PyTorch 2.11 takes for a fault.
        indices = indices.new_empty(0)
    # Not the public constructor, for the reason that `tensors.coo_tensor` gives.
    result = torch.ops.aten._sparse_compressed_tensor_unsafe.default(
        indptr.to(index_dtype),
        indices.to(index_dtype),
        data,
        shape,
        dtype=data.dtype,
        layout=getattr(torch, f"sparse_{format}"),
        device=data.device,
    )
    tensors.wait_for_gpu(data)
    return result
