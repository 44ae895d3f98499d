"""Scatter on a GPU, by an index that is checked before any value is written."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._backend.cpu.scatter_reduce import result_dtype
from sptensor._backend.cuda import arrays, binding, indices, sort
from sptensor._backend.cuda.arrays import GpuArray
from sptensor._backend.cuda.scatter_index import GpuScatterIndex
from sptensor._backend.cuda.segments import Runs, as_batches, reduce_segments
from sptensor._core.dtypes import kind
from sptensor._core.scalars import store
from sptensor._tuning.backend import MAX_GPU_SCAN_STEPS, MAX_GPU_SCANNED_ENTRIES
from sptensor._typing import Array, Shape


def _has_atomics(out: GpuArray, values: GpuArray) -> bool:
    """Whether atomic addition applies. Half types are excluded, since they must round only once."""
    return out.dtype == values.dtype and out.itemsize >= 4 and kind(out.dtype) != "c"


def _grouped(op: str, index: GpuArray, size: int, values: GpuArray) -> tuple[Runs, GpuArray]:
    """Return runs for a checked index that has no plan, and the values to reduce by them."""
    if op.startswith("arg"):
        return sort.group(index, size), values
    is_small = (
        0 < len(index) <= MAX_GPU_SCANNED_ENTRIES and size * values.size <= MAX_GPU_SCAN_STEPS
    )
    if op == "sum" and is_small:
        return Runs(None, None, None, index), values
    return sort.group_values(index, size, values)


def scatter_add(
    out: GpuArray,
    axis: int,
    axes: Sequence[GpuScatterIndex],
    entries: Shape,
    values: GpuArray,
    deterministic: bool,
) -> None:
    """Add `values`, which do not overlap `out` and are shaped as out[..., *coords, ...] is."""
    sizes = out.shape[axis : axis + len(axes)]
    target = as_batches(out, axis, axis + len(axes))
    runs = axes[0].groups if len(axes) == 1 else None
    if runs is None:
        coords = [axis_index.broadcast(entries) for axis_index in axes]
        index = coords[0] if len(axes) == 1 else indices.flatten(coords, sizes)
        index = arrays.copy_array(index) if arrays.overlaps(index, [out]) else index
        if deterministic or not _has_atomics(out, values):
            runs, values = _grouped("sum", index, math.prod(sizes), values)
    source = as_batches(values, axis, axis + len(entries))
    if runs is None:
        binding.add_atomically(arrays.stream(), target, source, index)
    else:
        reduce_segments("sum", "update", target, source, runs)
    if target.array is not out:
        out[...] = target.array


def scatter_sum(
    index: GpuScatterIndex, values: GpuArray, size: int, deterministic: bool
) -> GpuArray:
    """Return the sum of each group of rows."""
    index.check(size)
    if deterministic or index.groups or not _has_atomics(values, values):
        return _reduce("sum", index, values, size, 0, np.zeros((), values.dtype))
    out = arrays.empty(index.function, (size, *values.shape[1:]), values.dtype, zeroed=True)
    if values.size:
        scatter_add(out, 0, [index], values.shape[:1], values, deterministic)
    return out


def scatter_reduce(
    op: str, index: GpuScatterIndex, values: GpuArray, size: int, axis: int, fill: object
) -> GpuArray:
    """Reduce the slices of `values` along `axis`."""
    dtype = result_dtype(op, values.dtype)
    if op.startswith("arg"):
        return _reduce(op, index, values, size, axis, np.array(-1, dtype))
    fill_value = store(index.function, "argument #6 'fill'", fill, dtype)
    values = arrays.cast_dense(values, dtype)
    return _reduce("total" if op == "sum" else op, index, values, size, axis, fill_value)


def _reduce(
    op: str, index: GpuScatterIndex, values: GpuArray, size: int, axis: int, fill_value: Array
) -> GpuArray:
    """Apply an operation of `reduce_segments`. The result has the dtype of `fill_value`."""
    shape = (*values.shape[:axis], size, *values.shape[axis + 1 :])
    runs, terms = (
        (index.groups, values) if index.groups else _grouped(op, index.index, size, values)
    )
    fill_bytes = fill_value.tobytes()
    # Where every row has a run, the kernel fills the empty ones itself.
    unfilled = runs.labels is None and (runs.targets is not None or len(runs.runs) - 1 < size)
    out = arrays.empty(index.function, shape, fill_value.dtype, unfilled and not any(fill_bytes))
    if unfilled and any(fill_bytes):
        out[...] = arrays.upload(fill_value)
    batches = as_batches(out, axis, axis + 1), as_batches(terms, axis, axis + 1)
    reduce_segments(op, "fresh", *batches, runs, fill_bytes)
    return out
