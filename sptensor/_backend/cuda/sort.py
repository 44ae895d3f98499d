"""The stable radix sort on a GPU, behind coalescing, format conversion and grouping."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._backend.cpu.sort import Duplicates, EntryOrder, SortedEntries
from sptensor._backend.cuda import arrays, binding, indices
from sptensor._backend.cuda.arrays import GpuArray, on_its_device, take, uninitialised
from sptensor._backend.cuda.segments import Runs, sum_runs
from sptensor._core.storage import coordinate_dtype, index_dtype
from sptensor._tuning.backend import MAX_ROWS_PER_ENTRY


def _sort(
    coords: Sequence[GpuArray], sizes: Sequence[int], items: GpuArray = None
) -> tuple[GpuArray, GpuArray]:
    """Return the sorted offsets of one or more entries, and their `items` or else positions."""
    span, count = math.prod(sizes), len(coords[0])
    dtype = np.promote_types(coordinate_dtype([span]), index_dtype(count))
    keys, result = indices.flatten(coords, sizes, dtype), uninitialised(count, dtype)
    order = uninitialised(count, index_dtype(count) if items is None else items.dtype)
    bits = max((span - 1).bit_length(), 1)
    binding.sort(arrays.stream(), result, order, keys, items, bits, arrays.scratch)
    return result, order


def _argsort(coords: Sequence[GpuArray], sizes: Sequence[int]) -> GpuArray:
    """Return the order of the entries, sorting first by the last axes if one key is too short."""
    split = next(k for k in range(len(sizes)) if math.prod(sizes[k:]) <= MAX_AXIS_SIZE)
    order = _sort(coords[split:], sizes[split:])[1]
    if not split:
        return order
    return take(order, _argsort([take(index, order) for index in coords[:split]], sizes[:split]))


def distinct_positions(coords: Sequence[GpuArray]) -> tuple[list[GpuArray], GpuArray]:
    """Return each position of sorted entries once, and their runs or None if all are distinct."""
    runs = indices.true_positions(indices.compare_neighbours(coords))
    if len(runs) > len(coords[0]):
        return list(coords), None
    return [take(index, runs[:-1]) for index in coords], runs


@on_its_device
def argsort_entries(
    coords: Sequence[GpuArray],
    sizes: Sequence[int],
    *,
    distinct: bool,
    compress: bool = False,
    last_is_sorted: bool = False,
) -> EntryOrder:
    """Find the stable order of entries by position, with CUB's radix sort."""
    runs, dtype = None, coordinate_dtype(sizes)
    if last_is_sorted or math.prod(sizes) > MAX_AXIS_SIZE:
        used = len(sizes) - last_is_sorted
        order = _argsort(coords[:used], sizes[:used])
        axes = [take(index, order) for index in coords]
        if distinct:
            axes, runs = distinct_positions(axes)
    else:
        keys, order = _sort(coords, sizes)
        if distinct:
            (keys,), runs = distinct_positions([keys])
        axes = indices.unflatten(keys, sizes)
    indptr = None
    if compress:
        indptr, dtype = indices.lower_bound(axes.pop(0), sizes[0] + 1), coordinate_dtype(sizes[1:])
    return EntryOrder([arrays.cast_dense(index, dtype) for index in axes], indptr, runs, order)


@on_its_device
def sort_entries(
    coords: Sequence[GpuArray],
    sizes: Sequence[int],
    values: GpuArray,
    *,
    duplicates: Duplicates,
    compress: bool = False,
    last_is_sorted: bool = False,
) -> SortedEntries:
    distinct = duplicates != "keep"
    axes, indptr, runs, order = argsort_entries(
        coords, sizes, distinct=distinct, compress=compress, last_is_sorted=last_is_sorted
    )
    if duplicates == "sum":
        return SortedEntries(axes, indptr, None, sum_runs(values, runs, order))
    return SortedEntries(axes, indptr, runs, take(values, order))


@on_its_device
def group(index: GpuArray, size: int, items: GpuArray = None) -> Runs:
    """Group the positions of a trusted index by its values, or in their place these `items`."""
    if not len(index):
        return Runs(index, None, index)
    keys, order = _sort([index], [size], items)
    if size <= MAX_ROWS_PER_ENTRY * len(index):
        return Runs(None, indices.lower_bound(keys, size + 1), order)
    (targets,), runs = distinct_positions([keys])
    return Runs(targets, runs, order)


def group_values(index: GpuArray, size: int, values: GpuArray) -> tuple[Runs, GpuArray]:
    """Return the groups of a trusted index, and the values to reduce by them.

    Single numbers move with their keys, which spares a gather at random.
    """
    count = len(index)
    if not 0 < count == values.size < 2**31 or values.itemsize not in (4, 8):
        return group(index, size), values
    runs = group(index, size, arrays.as_contiguous(values).reshape(count))
    return runs._replace(order=None), runs.order.reshape(values.shape)
