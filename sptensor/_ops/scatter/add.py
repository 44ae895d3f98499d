"""Scatter-add into the caller's array: checking the index and the values against it."""

from __future__ import annotations

from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axis
from sptensor._arguments.values import is_python_value
from sptensor._backend.cpu import scatter_add
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._backend.protocol import Call
from sptensor._core.dtypes import kind, supported_dtype
from sptensor._core.storage import Coordinates, backend_of
from sptensor._ops.scatter.index import take_index
from sptensor._structure.broadcast import broadcast_to, can_broadcast
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries
from sptensor._typing import AnyStorage, Array, DType, Shape


def add_at(
    call: Call, target: Array, parts: list[Any], values: Any, axis: int, deterministic: bool
) -> None:
    """Add `values` to `target` at the index that `parts` make up, after checking everything."""
    function = call.function
    dtype = supported_dtype(function, "argument #1 'out'", target.dtype)
    axis = as_axis(function, "argument #4 'axis'", axis, target.ndim)
    axes = _addressed_axes(call, target, parts, axis)
    try:
        entries = np.broadcast_shapes(*(targets.given.shape for targets in axes))
    except ValueError:
        shapes = " and ".join(str(targets.given.shape) for targets in axes)
        raise ValueError(
            f"{function}: argument #2 'index' has arrays of shapes {shapes}, which do not broadcast"
        ) from None
    shape = (*target.shape[:axis], *entries, *target.shape[axis + len(axes) :])
    if isinstance(values, AnyStorage):
        _add_sparse(call, target, axis, axes, entries, _broadcast(function, values, shape))
        return
    array = _checked_values(call, values, dtype, shape, target)
    if array.size:
        call.backend.scatter_add(target, axis, axes, entries, array, deterministic)


def _broadcast(function: str, values: AnyStorage, shape: Shape) -> Coordinates:
    if not can_broadcast(values.shape, shape):
        raise ValueError(
            f"{function}: argument #3 'values' has shape {values.shape}, which does not broadcast "
            f"to {shape}"
        )
    return scalar_entries(broadcast_to(function, coalesce(values), shape))


def _add_sparse(
    call: Call, out: Array, axis: int, axes: list[ScatterIndex], entries: Shape, values: Coordinates
) -> None:
    """Add each entry at its own position. Canonical order is the dense array's order."""
    coords, end = values.coords, axis + len(entries)
    at = coords[axis:end] if entries else np.zeros(len(values.data), int)
    indices = [targets.broadcast(entries).reshape(entries or 1)[at] for targets in axes]
    add_at(call, out, [*coords[:axis], *indices, *coords[end:]], values.data, 0, True)


def _addressed_axes(call: Call, out: Array, parts: list[Any], axis: int) -> list[ScatterIndex]:
    """Return the checked index of each axis that the parts address."""
    function = call.function
    if not 0 < len(parts) <= out.ndim - axis:
        raise IndexError(
            f"{function}: argument #2 'index' addresses {len(parts)} axes from axis {axis} on, "
            f"but 'out' has shape {out.shape}"
        )
    axes = [take_index(call, "argument #2 'index'", part, any_rank=True) for part in parts]
    for along, targets in enumerate(axes, axis):
        bound = f"'out' has size {{}} along axis {along}" if along else "'out' has {} rows"
        targets.check(targets.rows(out.shape[along], bound))
    return axes


def _checked_values(call: Call, values: Any, dtype: DType, shape: Shape, out: Array) -> Array:
    """Return the values on the call's device, ready to add, and sharing no memory with `out`."""
    function, backend, what = call.function, call.backend, "argument #3 'values'"
    checked = is_python_value(values) and kind(dtype) in "biu"
    array = call.borrow(what, values)
    array = backend_of(array).as_values(function, what, array, dtype if checked else None)
    array = call.values(what, array, scatter_add.addend_dtype(function, dtype, array))
    if backend.overlaps(array, [out]):
        array = backend.copy_array(array)
    try:
        return array if array.shape == shape else backend.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{function}: {what} has shape {array.shape}, which does not broadcast to {shape}"
        ) from None
