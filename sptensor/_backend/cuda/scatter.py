"""Scatter on a GPU, by an index that is checked before any value is written."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._backend.cpu.scatter_reduce import max_accurate_group_size, may_overflow
from sptensor._backend.cuda import arrays, binding, indices, sort
from sptensor._backend.cuda.arrays import GpuArray
from sptensor._backend.cuda.scatter_index import GpuScatterIndex
from sptensor._backend.cuda.segments import as_batches, reduce_segments
from sptensor._backend.cuda.ufuncs import evaluate
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.scalars import store
from sptensor._tuning.backend import MAX_GPU_SCAN_STEPS, MAX_GPU_SCANNED_ENTRIES
from sptensor._typing import Shape


def _has_atomics(out: GpuArray, values: GpuArray) -> bool:
    """Whether atomic addition applies. Half types are excluded, since they must round only once."""
    return out.dtype == values.dtype and out.itemsize >= 4 and kind(out.dtype) != "c"


def _grouped(op: str, index: GpuArray, size: int, values: GpuArray) -> tuple[sort.Runs, GpuArray]:
    """Return runs for a checked index that has no plan, and the values to reduce by them."""
    if op.startswith("arg"):
        return sort.group(index, size), values
    is_small = (
        0 < len(index) <= MAX_GPU_SCANNED_ENTRIES and size * values.size <= MAX_GPU_SCAN_STEPS
    )
    if op == "sum" and is_small:
        return sort.Runs(None, None, None, index), values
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
        return scatter_reduce("sum", index, values, size, 0, 0)
    out = arrays.empty(index.function, (size, *values.shape[1:]), values.dtype, zeroed=True)
    if values.size:
        scatter_add(out, 0, [index], values.shape[:1], values, deterministic)
    return out


def scatter_reduce(
    op: str, index: GpuScatterIndex, values: GpuArray, size: int, axis: int, fill: object
) -> GpuArray:
    """Reduce the slices of `values` along `axis`."""
    if op == "mean" and kind(values.dtype) in "biu":
        values = arrays.cast_dense(values, np.dtype(np.float64))
    if op.startswith("arg"):
        fill_value = np.array(-1, np.int64)
    else:
        fill_value = store(index.function, "argument #6 'fill'", fill, values.dtype)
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
    if op == "mean" and values.size and max_accurate_group_size(values.dtype) < math.inf:
        _recompute_in_double(out, axis, index.index, values, runs)
    return out


def _axis_first(array: GpuArray, axis: int) -> GpuArray:
    return array.transpose(axis, *range(axis), *range(axis + 1, array.ndim))


def _needs_double(means: GpuArray, runs: sort.Runs) -> GpuArray:
    """Mark the rows of `means` that overflowed, or had too many values for single precision."""
    if may_overflow(means.dtype):
        parts = arrays.as_contiguous(arrays.cast_dense(means, accumulator(means.dtype)))
        sizes = evaluate(np.absolute, parts.reshape(len(means), -1).view(np.float32))
        mask = arrays.nonzero_rows(evaluate(np.greater, sizes, np.finfo(np.float32).max))
    else:
        mask = arrays.empty("scatter_reduce", means.shape[:1], np.dtype(bool), zeroed=True)
    if runs.runs is not None:
        lengths = evaluate(np.negative, runs.runs[:-1])
        singletons = sort.Runs(None, indices.arange(len(lengths) + 1), None)
        reduce_segments("sum", "update", as_batches(lengths), as_batches(runs.runs[1:]), singletons)
        too_long = evaluate(np.greater, lengths, max_accurate_group_size(means.dtype))
        reduce_segments(
            "sum",
            "update",
            as_batches(mask),
            as_batches(too_long),
            singletons._replace(targets=runs.targets),
        )
    return mask


def _recompute_in_double(
    out: GpuArray, axis: int, index: GpuArray, values: GpuArray, runs: sort.Runs
) -> None:
    """Recompute in double precision the same means that the CPU backend does."""
    mask = _needs_double(_axis_first(out, axis), runs)
    positions = indices.true_positions(arrays.take(mask, index))
    if not len(positions):
        return
    single = accumulator(values.dtype)
    terms = arrays.take(arrays.as_contiguous(_axis_first(values, axis)), positions)
    terms = arrays.cast_dense(terms, np.promote_types(single, np.float64))
    chosen = sort.sort_entries([arrays.take(index, positions)], [len(mask)], distinct=True)
    (rows,) = chosen.coords
    singletons = sort.Runs(rows, indices.arange(len(rows) + 1), None)
    groups = sort.Runs(None, singletons.runs if chosen.runs is None else chosen.runs, chosen.items)
    means = arrays.uninitialised((len(rows), *terms.shape[1:]), terms.dtype)
    reduce_segments("mean", "fresh", as_batches(means), as_batches(terms), groups)
    means = arrays.cast_dense(arrays.cast_dense(means, single), out.dtype)
    source = means.transpose(*range(1, axis + 1), 0, *range(axis + 1, means.ndim))
    reduce_segments(
        "sum",
        "merge",
        as_batches(out, axis, axis + 1),
        as_batches(source, axis, axis + 1),
        singletons,
    )
