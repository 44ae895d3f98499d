"""Scatter on a GPU, by an index that has been checked."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._core.dtypes import accumulator, kind
from sptensor._core.scalars import store
from sptensor._gpu import arrays, binding, indices, sort
from sptensor._gpu.arrays import GpuArray
from sptensor._gpu.fold import as_slabs, fold
from sptensor._gpu.targets import GpuTargets
from sptensor._ops.grouped import longest_group, may_overflow
from sptensor._typing import Shape


def _has_atomics(out: GpuArray, values: GpuArray) -> bool:
    """Half types are left out, since they must round only once."""
    return out.dtype == values.dtype and out.itemsize >= 4 and kind(out.dtype) != "c"


def add_into(
    out: GpuArray,
    axis: int,
    axes: Sequence[GpuTargets],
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
        coords = [targets.spread(entries) for targets in axes]
        index = coords[0] if len(axes) == 1 else indices.flatten(coords, sizes)
        if deterministic or not _has_atomics(out, values):
            runs = sort.group(index, math.prod(sizes))
        else:
            binding.add_atomically(arrays.stream(), target, source, arrays.apart_from(index, out))
    if runs is not None:
        fold("sum", "update", target, source, runs)
    if target.array is not out:
        out[...] = target.array


def total(targets: GpuTargets, values: GpuArray, size: int, deterministic: bool) -> GpuArray:
    """Return the sum of each group of rows."""
    if deterministic or targets.groups or not _has_atomics(values, values):
        return reduce("sum", targets, values, size, 0, 0)
    out = arrays.result(targets.function, (size, *values.shape[1:]), values.dtype, zeroed=True)
    if values.size:
        add_into(out, 0, [targets], values.shape[:1], values, deterministic)
    return out


def reduce(
    op: str, targets: GpuTargets, values: GpuArray, size: int, axis: int, fill: object
) -> GpuArray:
    """Reduce the slices of `values` along `axis`."""
    if op == "mean" and kind(values.dtype) in "biu":
        values = arrays.cast(values, np.dtype(np.float64))
    if op.startswith("arg"):
        filler = np.array(-1, np.int64)
    else:
        filler = store(targets.function, "argument #6 'fill'", fill, values.dtype)
    shape = (*values.shape[:axis], size, *values.shape[axis + 1 :])
    runs, element = targets.runs(size), filler.tobytes()
    # Where every row has a run, the kernel fills the empty ones itself.
    unfilled = runs.targets is not None or len(runs.runs) - 1 < size
    out = arrays.result(targets.function, shape, filler.dtype, unfilled and not any(element))
    if unfilled and any(element):
        out[...] = arrays.upload(filler)
    slabs = as_slabs(out, axis, axis + 1), as_slabs(values, axis, axis + 1)
    fold(op, "fresh", *slabs, runs, element)
    if op == "mean" and values.size and longest_group(values.dtype) < math.inf:
        _redo_as_doubles(out, axis, targets.index, values, runs)
    return out


def _by_rows(array: GpuArray, axis: int) -> GpuArray:
    return array.transpose(axis, *range(axis), *range(axis + 1, array.ndim))


def _unsafe_groups(means: GpuArray, runs: sort.Runs) -> GpuArray:
    """Mark the rows of `means` that overflowed, or had too many values for single precision."""
    if may_overflow(means.dtype):
        parts = arrays.plain(arrays.cast(means, accumulator(means.dtype)))
        sizes = arrays.apply(np.absolute, (parts.reshape(len(means), -1).view(np.float32),))
        marks = arrays.nonzero_rows(arrays.apply(np.greater, (sizes, np.finfo(np.float32).max)))
    else:
        marks = arrays.result("scatter_reduce", means.shape[:1], np.dtype(bool), zeroed=True)
    if runs.runs is not None:
        lengths = arrays.apply(np.negative, (runs.runs[:-1],))
        each = sort.Runs(None, indices.numbers(len(lengths) + 1), None)
        fold("sum", "update", as_slabs(lengths), as_slabs(runs.runs[1:]), each)
        long = arrays.apply(np.greater, (lengths, longest_group(means.dtype)))
        fold("sum", "update", as_slabs(marks), as_slabs(long), each._replace(targets=runs.targets))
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
    terms = arrays.take(arrays.plain(_by_rows(values, axis)), positions)
    terms = arrays.cast(terms, np.promote_types(single, np.float64))
    chosen = sort.sort_entries(
        [arrays.take(index, positions)], [len(marks)], True, compress=False, last_is_sorted=False
    )
    (rows,) = chosen.coords
    each = sort.Runs(rows, indices.numbers(len(rows) + 1), None)
    groups = sort.Runs(None, each.runs if chosen.runs is None else chosen.runs, chosen.items)
    means = arrays.empty((len(rows), *terms.shape[1:]), terms.dtype)
    fold("mean", "fresh", as_slabs(means), as_slabs(terms), groups)
    means = arrays.cast(arrays.cast(means, single), out.dtype)
    source = means.transpose(*range(1, axis + 1), 0, *range(axis + 1, means.ndim))
    fold("sum", "merge", as_slabs(out, axis, axis + 1), as_slabs(source, axis, axis + 1), each)
