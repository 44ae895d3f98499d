"""Scatter-add into the caller's array, whatever its layout and dtype."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sptensor._backend.cpu.dense import flat_index
from sptensor._backend.cpu.groups import group, run_labels
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._backend.cpu.scatter_rows import scatter_rows
from sptensor._core.dtypes import accumulator, kind, supported_dtype
from sptensor._core.runtime.threads import uninterrupted
from sptensor._typing import Array, DType, Shape


def addend_dtype(function: str, out: DType, addends: Array) -> DType:
    """Return the dtype to cast the values to, so that the sums round as in np.add.at."""
    values = addends.dtype
    rank = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
    if rank[kind(values)] > rank[kind(out)]:
        raise TypeError(
            f"{function}: argument #3 'values' has dtype {values}, "
            f"which cannot be added to the {out} of argument #1 'out'"
        )
    if values == out or kind(out) in "iu":
        return out
    common = np.result_type(accumulator(out), accumulator(values))
    if addends.size == 1 and isinstance(addends, np.ndarray):
        # A scalar that `out` holds exactly, such as 1.0, gives the same sums in either dtype.
        # The narrower one gains 2.5x for adding 1.0 to float32 at 2 M indices.
        with np.errstate(over="ignore"):
            if addends.astype(out).astype(common) == addends.astype(common):
                return out
    return common


def merged_stride(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """Return the stride of these axes merged into one, or None. A single element gives 0."""
    steps = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size != 1]
    for (_, outer), (size, inner) in pairwise(steps):
        if outer != size * inner:
            return None
    return steps[-1][1] if steps else 0


def _as_batches(array: Array, start: int, stop: int) -> Array | None:
    """View as (batch, row, column), with axes `start` to `stop` as rows, if the strides allow."""
    parts = slice(start), slice(start, stop), slice(stop, None)
    if any(merged_stride(array.shape[part], array.strides[part]) is None for part in parts):
        return None
    return array.reshape([math.prod(array.shape[part]) for part in parts])


def _has_contiguous_rows(batches: Array) -> bool:
    return batches.flags.aligned and (
        batches.shape[2] == 1 or batches.strides[2] == batches.itemsize
    )


def _with_contiguous_rows(batches: Array) -> Array:
    if _has_contiguous_rows(batches):
        return batches
    # Broadcast axes stay broadcast, so each repeated row is copied only once.
    distinct = batches[tuple(slice(None if step else 1) for step in batches.strides[:2])]
    return np.broadcast_to(np.array(distinct, order="C"), batches.shape)


def scatter_add(
    out: Array,
    axis: int,
    axes: Sequence[ScatterIndex],
    entries: Shape,
    values: Array,
    deterministic: bool,
) -> None:
    """Add `values`, shaped as out[..., *coords, ...] is, to `out` at checked coordinates."""
    coords = [axis_index.broadcast(entries) for axis_index in axes]
    groups = axes[0].groups if len(axes) == 1 else None
    stop, count = axis + len(coords), len(coords[0])
    sizes = out.shape[axis:stop]
    index = flat_index(coords, sizes, count)
    before, after = math.prod(out.shape[:axis]), math.prod(out.shape[stop:])
    rows, source = _as_batches(out, axis, stop), values.reshape(before, count, after)
    if rows is not None and before == 1 and not _has_contiguous_rows(rows):
        rows, source = rows.T, source.T  # Each column is then a batch.
    sum_dtype = accumulator(supported_dtype("scatter_add", "'out'", out.dtype))
    direct = out.dtype in (values.dtype, sum_dtype)
    if rows is not None and direct and _has_contiguous_rows(rows):
        with uninterrupted():
            scatter_rows("sum", rows, index, _with_contiguous_rows(source), groups)
        return

    # Kernels cannot work on this `out`, so they get a copy of just the rows that change.
    groups = groups or group(index, math.prod(sizes))
    touched = (slice(None),) * axis + np.unravel_index(groups.targets, sizes)
    copy = out[touched].astype(sum_dtype, "C", copy=False)
    slots = run_labels(groups.runs, groups.order)
    source = _with_contiguous_rows(values.reshape(before, count, after))
    scatter_rows("sum", copy.reshape(before, -1, after), slots, source)
    with np.errstate(over="ignore", invalid="ignore"):
        out[touched] = copy
