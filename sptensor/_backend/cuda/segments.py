"""Segmented reduction on a GPU: in input order, but for "dot", "total" and "mean"."""

from typing import NamedTuple

from sptensor._backend.cuda import arrays, binding
from sptensor._backend.cuda.arrays import GpuArray, on_its_device
from sptensor._backend.cuda.binding import Batches


class Runs(NamedTuple):
    """Row targets[r] takes the values order[runs[r]:runs[r + 1]]. None stands for 0, 1, 2, ...

    A sum may have `labels` instead: the row of each value, which every thread then reads in full.
    """

    targets: GpuArray
    runs: GpuArray
    order: GpuArray
    labels: GpuArray = None


def as_batches(array: GpuArray, start: int = 0, stop: int = 1) -> Batches:
    """Take the axes from `start` up to `stop` as rows, copying if the strides require it."""
    return Batches(array, start, stop, arrays.copy_array)


def reduce_segments(
    op: str,
    start: str,
    out: Batches,
    values: Batches,
    runs: Runs,
    fill: bytes = b"",
    weights: GpuArray = None,
) -> None:
    """Reduce each run into its row of `out`.

    `start` is one of:

    - "update": add to the row.
    - "fresh": overwrite the row, with `fill` or zero if the run is empty.
    - "merge": as "fresh", but a run of one value is copied bit for bit.
    """
    if out.array.size:
        parts = runs.runs, runs.order, runs.targets, runs.labels, weights
        binding.fold(arrays.stream(), op, start, out, values, *parts, fill, arrays.scratch)


@on_its_device
def sum_runs(values: GpuArray, runs: GpuArray, order: GpuArray) -> GpuArray:
    """Return a new array with the sum of each run of values[order]."""
    if runs is None:
        return arrays.copy_array(values) if order is None else arrays.take(values, order)
    out = arrays.uninitialised((len(runs) - 1, *values.shape[1:]), values.dtype)
    reduce_segments("sum", "merge", as_batches(out), as_batches(values), Runs(None, runs, order))
    return out
