"""Scatter on a GPU, by an index that is checked before any value is written."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._backend.cpu.scatter_reduce import longest_group, may_overflow
from sptensor._backend.cuda import arrays, binding, indices, sort
from sptensor._backend.cuda.arrays import GpuArray
from sptensor._backend.cuda.scatter_index import GpuScatterIndex
from sptensor._backend.cuda.segments import as_slabs, reduce_segments
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.scalars import store
from sptensor._typing import Shape


def _has_atomics(out: GpuArray, values: GpuArray) -> bool:
    """Half types are left out, since they must round only once."""
    return out.dtype == values.dtype and out.itemsize >= 4 and kind(out.dtype) != "c"


def scatter_add(
    out: GpuArray,
    axis: int,
    axes: Sequence[GpuScatterIndex],
    entries: Shape,
    values: GpuArray,
    deterministic: bool,
) -> None:
    """Add `values`, which are apart from `out` and shaped as indexing it would give."""
    sizes = out.shape[axis : axis + len(axes)]
    target = as_slabs(out, axis, axis + len(axes))
    source = as_slabs(values, axis, axis + len(entries))
    runs = axes[0].groups if len(axes) == 1 else None
    if runs is None:
        coords = [targets.broadcast(entries) for targets in axes]
        index = coords[0] if len(axes) == 1 else indices.flatten(coords, sizes)
        if deterministic or not _has_atomics(out, values):
            runs = sort.group(index, math.prod(sizes))
        else:
            index = arrays.copy_array(index) if arrays.overlaps(index, [out]) else index
            binding.add_atomically(arrays.stream(), target, source, index)
    if runs is not None:
        reduce_segments("sum", "update", target, source, runs)
    if target.array is not out:
        out[...] = target.array


def scatter_sum(
    targets: GpuScatterIndex, values: GpuArray, size: int, deterministic: bool
) -> GpuArray:
    """Return the sum of each group of rows."""
    targets.check(size)
    if deterministic or targets.groups or not _has_atomics(values, values):
        return scatter_reduce("sum", targets, values, size, 0, 0)
    out = arrays.empty(targets.function, (size, *values.shape[1:]), values.dtype, zeroed=True)
    if values.size:
        scatter_add(out, 0, [targets], values.shape[:1], values, deterministic)
    return out


def scatter_reduce(
    op: str, targets: GpuScatterIndex, values: GpuArray, size: int, axis: int, fill: object
) -> GpuArray:
    """Reduce the slices of `values` along `axis`."""
    if op == "mean" and kind(values.dtype) in "biu":
        values = arrays.cast_dense(values, np.dtype(np.float64))
    if op.startswith("arg"):
        filler = np.array(-1, np.int64)
    else:
        filler = store(targets.function, "argument #6 'fill'", fill, values.dtype)
    shape = (*values.shape[:axis], size, *values.shape[axis + 1 :])
    runs, element = targets.runs(size), filler.tobytes()
    # Where every row has a run, the kernel fills the empty ones itself.
    unfilled = runs.targets is not None or len(runs.runs) - 1 < size
    out = arrays.empty(targets.function, shape, filler.dtype, unfilled and not any(element))
    if unfilled and any(element):
        out[...] = arrays.upload(filler)
    slabs = as_slabs(out, axis, axis + 1), as_slabs(values, axis, axis + 1)
    reduce_segments(op, "fresh", *slabs, runs, element)
    if op == "mean" and values.size and longest_group(values.dtype) < math.inf:
        _redo_as_doubles(out, axis, targets.index, values, runs)
    return out


def _by_rows(array: GpuArray, axis: int) -> GpuArray:
    return array.transpose(axis, *range(axis), *range(axis + 1, array.ndim))


def _unsafe_groups(means: GpuArray, runs: sort.Runs) -> GpuArray:
    """Mark the rows of `means` that overflowed, or had too many values for single precision."""
    if may_overflow(means.dtype):
        parts = arrays.as_contiguous(arrays.cast_dense(means, accumulator(means.dtype)))
        sizes = arrays.evaluate(np.absolute, parts.reshape(len(means), -1).view(np.float32))
        marks = arrays.nonzero_rows(arrays.evaluate(np.greater, sizes, np.finfo(np.float32).max))
    else:
        marks = arrays.empty("scatter_reduce", means.shape[:1], np.dtype(bool), zeroed=True)
    if runs.runs is not None:
        lengths = arrays.evaluate(np.negative, runs.runs[:-1])
        each = sort.Runs(None, indices.arange(len(lengths) + 1), None)
        reduce_segments("sum", "update", as_slabs(lengths), as_slabs(runs.runs[1:]), each)
        long = arrays.evaluate(np.greater, lengths, longest_group(means.dtype))
        reduce_segments(
            "sum", "update", as_slabs(marks), as_slabs(long), each._replace(targets=runs.targets)
        )
    return marks


def _redo_as_doubles(
    out: GpuArray, axis: int, index: GpuArray, values: GpuArray, runs: sort.Runs
) -> None:
    """Take again, in double precision, the means for which the CPU does so."""
    marks = _unsafe_groups(_by_rows(out, axis), runs)
    positions = indices.true_positions(arrays.take(marks, index))
    if not len(positions):
        return
    single = accumulator(values.dtype)
    terms = arrays.take(arrays.as_contiguous(_by_rows(values, axis)), positions)
    terms = arrays.cast_dense(terms, np.promote_types(single, np.float64))
    chosen = sort.sort_entries([arrays.take(index, positions)], [len(marks)], distinct=True)
    (rows,) = chosen.coords
    each = sort.Runs(rows, indices.arange(len(rows) + 1), None)
    groups = sort.Runs(None, each.runs if chosen.runs is None else chosen.runs, chosen.items)
    means = arrays.uninitialised((len(rows), *terms.shape[1:]), terms.dtype)
    reduce_segments("mean", "fresh", as_slabs(means), as_slabs(terms), groups)
    means = arrays.cast_dense(arrays.cast_dense(means, single), out.dtype)
    source = means.transpose(*range(1, axis + 1), 0, *range(axis + 1, means.ndim))
    reduce_segments(
        "sum", "merge", as_slabs(out, axis, axis + 1), as_slabs(source, axis, axis + 1), each
    )
