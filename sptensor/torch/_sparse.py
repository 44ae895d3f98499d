"""Taking a sparse operand apart into dense tensors, and putting it together in a kernel.

Operators take a format and index vectors: the coordinates for COO, and otherwise the indices and
indptr. The format EDGES is COO in which a repeated position is a separate entry.
"""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sptensor._arguments import formats
from sptensor._arrays.holder import ArrayBase
from sptensor._backend.protocol import Call
from sptensor._core.checks import Arg, check_dim
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype
from sptensor._interop.torch import (
    is_differentiated,
    is_transformed,
    outside_transforms,
)
from sptensor._interop.torch_operators import untraced, untraced_property
from sptensor._ops.construct import foreign, parse, tensors
from sptensor._ops.products.pattern import EdgeList, Pattern
from sptensor._structure.filters import filter_entries
from sptensor._typing import AnyStorage, Shape
from sptensor.torch import _memos
from sptensor.torch._arguments import array_views

# The arguments with which an operator on a matrix begins.
Matrix = tuple[str, Tensor, Tensor]

EDGES = "edges"


class Unpacked(NamedTuple):
    format: str
    indices: list[Tensor]
    data: Tensor
    shape: Shape
    # True if it is known to have no duplicates. That is checked only for `needs_order`, or if
    # their sum may wrap.
    is_merged: bool

    @property
    def matrix(self) -> Matrix:
        return self.format, self.indices[0], self.indices[1]


def may_wrap(dtype: torch.dtype) -> bool:
    """Whether this is bool or a narrow integer, whose sums can differ from those in int64."""
    return not (dtype.is_floating_point or dtype.is_complex) and dtype.itemsize < 8


def transposed(format: str, first: Tensor, second: Tensor) -> Matrix:
    if format in ("coo", EDGES):
        return format, second, first
    return "csc" if format == "csr" else "csr", first, second


def _roles(format: str, shape: Sequence[int]) -> Sequence[Hashable]:
    """Return the memo's role for each index array. A matrix shares them with its transpose."""
    if format == "coo":
        return shape
    major, minor = shape if format == "csr" else shape[::-1]
    return minor, ("indptr", major)


def as_tensors(storage: AnyStorage, is_lasting: bool) -> tuple[str, list[Tensor], Tensor, Shape]:
    format, arrays, shape = storage.format, storage.index_arrays, storage.sparse_shape
    if len(shape) == 1:
        format, arrays = "coo", arrays[:1]
    indices, memo = _memos.remember(arrays, _roles(format, shape))
    memo["is_lasting"] = is_lasting
    return format, indices, tensors.from_array(storage.data), storage.shape


@untraced
def _own_tensors(array: ArrayBase) -> tuple[str, list[Tensor], Tensor, Shape]:
    with outside_transforms():
        return as_tensors(array._as_entries(), is_lasting=True)


# As attributes, so that a compiled graph reads them from the array of each call.
ArrayBase._tensors = untraced_property(_own_tensors)  # type: ignore[attr-defined]
ArrayBase._is_merged = untraced_property(  # type: ignore[attr-defined]
    lambda array: array._as_entries().order == CANONICAL
)


@untraced  # PyTorch cannot trace its own sparse tensors.
def _unpack_tensor(function: str, what: str, a: Tensor, needs_data: bool, needs_order: bool) -> Any:
    with outside_transforms():
        # A private copy of the indices, which the backward pass can trust too.
        # The zeros within blocks stay, so that the entries match the tensor's values.
        parts = foreign.parts(function, what, torch.func.debug_unwrap(a).detach())
        storage = parse.from_foreign(function, parts, None, None)
    is_coo = a.layout == torch.sparse_coo
    if needs_data and is_coo and not a.is_coalesced() and is_differentiated(a):
        # Only merged values have a gradient. Validating came first, as merging could hide a fault.
        return _unpack_tensor(function, what, a.coalesce(), True, needs_order)
    # The zeros in blocks are padding. A sum keeps them if they are to get a gradient.
    is_padded = a.layout in (torch.sparse_bsr, torch.sparse_bsc) and needs_data
    kept, stored_shape = None, storage.data.shape
    with outside_transforms():
        if is_padded and (needs_order or not is_differentiated(a)):
            is_entry = storage.backend.nonzero_rows(storage.data)
            storage, kept = filter_entries(storage, is_entry), tensors.from_array(is_entry)
        format, indices, data, shape = as_tensors(storage, is_lasting=False)
    if needs_data:
        # torch.func fails to wrap a CSR tensor that the function only captured, so bypass it.
        with nullcontext() if is_transformed(a) else outside_transforms():
            stored = a._values() if is_coo and not a.is_coalesced() else a.values()
            # A copy, because torch.compile fails on a view of a sparse tensor.
            data = stored.reshape(stored_shape)
            data = data.clone() if kept is None else data[kept]
    return Unpacked(format, indices, data, shape, needs_order and storage.order == CANONICAL)


def is_sparse(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.layout != torch.strided and foreign.is_sparse(value)
    return isinstance(value, ArrayBase)


def unpack(
    function: str, what: str, a: Any, needs_data: bool, needs_order: bool = False
) -> Unpacked:
    """Return the parts of a sparse tensor or one of our arrays, with its indices validated."""
    if not is_sparse(a):
        given = "a dense tensor" if isinstance(a, Tensor) else type(a).__name__
        raise TypeError(
            f"{function}: {what} must be a sparse tensor or one of sptensor's arrays, not {given}"
        )
    if isinstance(a, Tensor):
        return _unpack_tensor(function, what, a, needs_data, needs_order or may_wrap(a.dtype))
    format, indices, data, shape = a._tensors if torch.compiler.is_compiling() else _own_tensors(a)
    is_merged = (needs_order or may_wrap(data.dtype)) and a._is_merged
    return Unpacked(format, indices, data, shape, is_merged)


def unpack_matrix(
    function: str, name: str, a: Any, needs_data: bool, needs_order: bool = False
) -> Unpacked:
    what = f"argument #1 {name!r}"
    parts = unpack(function, what, a, needs_data, needs_order)
    if len(parts.shape) != 2:
        check_dim(function, Arg(a, name, 1), 2)
    if parts.data.ndim > 1:
        raise ValueError(f"{function}: {what} must have 2 sparse dimensions, but has dense ones")
    return parts


def _edge_list(call: Call, indices: Sequence[Tensor], shape: Shape) -> EdgeList:
    backend, ends = call.backend, []
    arrays = array_views(call, targets=indices[0], sources=indices[1])
    for row, array, size in zip((1, 0), arrays, shape, strict=True):
        index = backend.as_scatter_index(
            "propagate", f"row {row} of argument #1 'edge_index'", array
        )
        index.check(index.rows(size, "there are {} target nodes" if row else "'x' has {} rows"))
        ends.append(backend.cast_dense(index.index, coordinate_dtype(shape)))
    return EdgeList(Coordinates(ends[0], ends, shape), {}, (0, 1))


def pattern_of(
    call: Call, format: str, indices: Sequence[Tensor], shape: Shape
) -> tuple[Pattern, bool]:
    """Return a kernel's validated pattern, and whether it lasts beyond this call.

    That of one of our arrays does, so sorting it pays off in later training steps.
    """
    if format == EDGES:
        return _edge_list(call, indices, shape), True
    function = call.function
    formats.check_format_name(function, "'format'", format, formats.STORAGE_FORMATS)
    arrays = array_views(call, **{f"indices[{k}]": index for k, index in enumerate(indices)})
    memo = _memos.recall(indices, _roles(format, shape))
    storage: AnyStorage
    if memo is None:
        parts = (arrays[0], arrays) if format == "coo" else (arrays[0], *arrays)
        storage, memo = parse.build(function, format, parts, shape, None, None), {}
    elif format == "coo":
        storage = Coordinates(arrays[0], arrays, shape)
    else:
        storage = Compressed(format, arrays[0], arrays[0], arrays[1], shape)
    names: Sequence[Hashable] = ("major", "minor") if format == "csr" else ("minor", "major")
    if format == "coo":
        names = [(x.data_ptr(), x.stride(), size) for x, size in zip(indices, shape, strict=True)]
    return Pattern(storage, memo, names), memo.get("is_lasting", False)
