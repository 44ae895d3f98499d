"""Handing an array to SciPy or PyTorch."""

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
from sptensor._typing import AnyStorage, Array


def _lent_values(storage: AnyStorage, own: AnyStorage, copy: bool | None) -> Array:
    """Return values that the other library may write to."""
    backend, data = storage.backend, storage.data
    if not backend.is_writable(data) or (copy and backend.overlaps(data, [own.data])):
        return backend.copy_array(data)
    return data.view()


def _lent_indices(storage: AnyStorage, copy: bool | None) -> list[Array]:
    shares = copy is not None and not copy
    return [
        index.view() if shares else storage.backend.copy_array(index)
        for index in storage.index_arrays
    ]


def to_scipy(own: AnyStorage, copy: bool | None) -> Any:
    sparse = require("scipy.sparse", "scipy")
    if not own.shape:
        raise ValueError("to_scipy: the array has no axes, but SciPy's have at least one")
    storage = cast_storage(own, accumulator(own.data.dtype))
    if isinstance(storage, Coordinates):
        storage = convert.sparsify_tail(storage, len(own.shape))
    else:
        storage = coalesce(storage)
    data, indices = _lent_values(storage, own, copy), _lent_indices(storage, copy)
    parts = (data, tuple(indices)) if storage.format == "coo" else (data, *indices)
    result = getattr(sparse, f"{storage.format}_array")(parts, shape=storage.shape)
    result.has_canonical_format = storage.order == CANONICAL
    return result


def to_torch(own: AnyStorage, copy: bool | None) -> Any:
    torch = require("torch", "torch")
    if math.prod(max(size, 1) for size in own.shape) >= 2**63:
        raise ValueError(f"to_torch: the shape {own.shape} has more elements than PyTorch counts")
    is_matrix = isinstance(own, Compressed) and len(own.shape) == 2
    storage = coalesce(own) if is_matrix else to_coordinates(own)
    data = tensors.from_array(_lent_values(storage, own, copy))
    options = {"size": own.shape, "device": data.device, "check_invariants": False}
    if not is_matrix:
        coords = data.new_empty((len(storage.index_arrays), len(data)), dtype=torch.int64)
        for axis, index in enumerate(storage.index_arrays):
            coords[axis] = tensors.from_array(index)
        is_canonical = storage.order == CANONICAL
        result = torch.sparse_coo_tensor(coords, data, is_coalesced=is_canonical, **options)
    else:
        indices, indptr = map(tensors.from_array, _lent_indices(storage, copy))
        width = torch.int32 if max(len(data), *own.shape) < 2**31 else torch.int64
        make = getattr(torch, f"sparse_{storage.format}_tensor")
        result = make(indptr.to(width), indices.to(width), data, **options)
    tensors.wait_for_gpu(data)  # CuPy may reuse the memory of indices that PyTorch has yet to copy.
    return result
