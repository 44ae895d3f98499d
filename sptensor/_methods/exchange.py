"""Handing an array to SciPy or PyTorch."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor._core.dtypes import accumulator
from sptensor._core.order import CANONICAL
from sptensor._core.storage import Compressed, Coordinates
from sptensor._extras import require
from sptensor._methods.arguments import on_cpu
from sptensor._ops import foreign, formats, tensors
from sptensor._ops.allocate import dense_advice
from sptensor._ops.canonical import coalesce
from sptensor._ops.formats import AnyStorage
from sptensor._ops.operands import with_dtype
from sptensor._ops.values import copy_of
from sptensor._typing import Array

if TYPE_CHECKING:
    from sptensor._base import sparray


def __array__(self: sparray, dtype: Any = None, copy: bool | None = None) -> Array:
    if foreign.is_scipy_operator(sys._getframe().f_back):
        return np.empty((), object)
    raise TypeError(
        f"a {type(self).__name__} is never made dense unasked. For a library that takes SciPy's "
        f"sparse arrays, call to_scipy(); {dense_advice(self.shape, self.dtype)}"
    )


def _lent_values(storage: AnyStorage, own: AnyStorage, copy: bool | None) -> Array:
    """Return values that the other library may write to."""
    data = storage.data
    if storage.on_gpu:
        return copy_of(data) if copy else data.view()
    if not data.flags.writeable or (copy and np.may_share_memory(data, own.data)):
        return copy_of(data)
    return data.view()


def _lent_indices(storage: AnyStorage, copy: bool | None) -> list[Array]:
    shares = copy is not None and not copy
    return [index.view() if shares else copy_of(index) for index in storage.index_arrays]


def to_scipy(self: sparray, copy: bool | None = None) -> Any:
    """Return SciPy's sparse array of the same format.

    SciPy has neither half types nor dense tails. The first become float32 or complex64, and each
    element of the second becomes an entry.

    Parameters
    ----------
    copy : bool, optional
        None shares the values and copies the indices. True shares nothing. False shares both
        where it can, and the indices stay read-only. CSR or CSC that is not canonical is merged
        into new memory, since SciPy would sort it in place.
    """
    sparse = require("scipy.sparse", "scipy")
    own = on_cpu("to_scipy", self)
    if not own.shape:
        raise ValueError("to_scipy: the array has no axes, but SciPy's have at least one")
    storage = with_dtype(own, accumulator(own.data.dtype))
    if isinstance(storage, Coordinates):
        storage = formats.widen_sparse(storage, len(own.shape))
    else:
        storage = coalesce(storage)
    data, indices = _lent_values(storage, own, copy), _lent_indices(storage, copy)
    parts = (data, tuple(indices)) if storage.format == "coo" else (data, *indices)
    result = getattr(sparse, f"{storage.format}_array")(parts, shape=storage.shape)
    result.has_canonical_format = storage.order == CANONICAL
    return result


def to_torch(self: sparray, copy: bool | None = None) -> Any:
    """Return PyTorch's sparse tensor of the same format, on the same device.

    A dense tail becomes its dense dimensions. CSR of one dimension becomes COO.

    Parameters
    ----------
    copy : bool, optional
        None shares the values and copies the indices. True shares nothing. False also shares the
        indices of CSR and CSC, which the caller must then leave alone. Where those are not
        canonical they are merged into new memory, since PyTorch requires it.
    """
    torch = require("torch", "torch")
    own = self._storage
    if math.prod(max(size, 1) for size in own.shape) >= 2**63:
        raise ValueError(f"to_torch: the shape {own.shape} has more elements than PyTorch counts")
    is_matrix = isinstance(own, Compressed) and len(own.shape) == 2
    storage = coalesce(own) if is_matrix else formats.to_coordinates(own)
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
    if own.on_gpu:  # CuPy may reuse the memory of indices that PyTorch has yet to copy.
        torch.cuda.current_stream(data.device).synchronize()
    return result
