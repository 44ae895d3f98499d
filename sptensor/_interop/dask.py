"""Registering our arrays as chunks of `dask.array`, through Dask's public dispatch tables.

The tables exist only once `dask.array` is imported, and none of Dask's entry points runs then:
`dask.sizeof` is loaded earlier, and `dask.array.backends` only for a backend chosen by name. So a
post-import hook registers them. That works in either order of imports, and on workers, which import
only what a task names.
"""

import math
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._arrays.base import sparray
from sptensor._interop.dask_dtypes import wrap_blockwise
from sptensor._interop.dask_moments import MomentCounts
from sptensor._interop.import_hook import on_first_read
from sptensor._typing import Array


class _BroadcastCounts(np.ndarray[Any, Any]):
    """The divisors of a mean with a sparse result. Axes of length 1 stand for repeated counts."""

    __array_priority__ = 1.0  # Dask's concatenation dispatches on the highest priority.


def _concatenate_counts(counts: Sequence[Array], axis: int) -> Array:
    parts = [np.moveaxis(part, axis, 0) for part in counts]
    common = np.broadcast_shapes(*(part.shape[1:] for part in parts))
    joined = np.concatenate([np.broadcast_to(part, (len(part), *common)) for part in parts])
    return np.moveaxis(joined, 0, axis).view(_BroadcastCounts)


def _count_elements(
    chunk: sparray, axis: Any = None, dtype: Any = np.float64, keepdims: bool = False
) -> Array:
    """Count the elements that each output of a reduction over `axis` covers."""
    axes = as_axes("mean", "'axis'", axis, chunk.ndim)
    count = np.array(math.prod([chunk.shape[k] for k in axes]), np.float64).astype(dtype)
    shape = [1 if k in axes else n for k, n in enumerate(chunk.shape) if keepdims or k not in axes]
    if chunk.ndim - len(axes) > 1:
        return count.reshape([1] * len(shape)).view(_BroadcastCounts)
    return np.broadcast_to(count, shape)


def _count_non_nan(chunk: sparray, **options: Any) -> Any:
    """Count the elements that are not NaN. Dask's ``~isnan(chunk)`` would store all of them."""
    counts, missing = _count_elements(chunk, **options), np.isnan(chunk)
    if not missing.any():
        return counts
    return np.asarray(counts - missing.sum(**options)).view(type(counts))


def _numel(chunk: sparray, skip_nan: bool = False, **options: Any) -> Any:
    counts = (_count_non_nan if skip_nan else _count_elements)(chunk, **options)
    # Dask passes a dtype for a mean, but not for a moment. If no axis is reduced, it never
    # concatenates the counts, so they must be an array already.
    for_moment = "dtype" not in options and options.get("keepdims") and options.get("axis")
    return MomentCounts(counts, skip_nan) if for_moment else counts


def _concatenate_moment_counts(parts: Sequence[Any], axis: int) -> Array:
    counts = [part.counts if isinstance(part, MomentCounts) else part for part in parts]
    is_sparse = any(isinstance(part, _BroadcastCounts) for part in counts)
    return _concatenate_counts(counts, axis) if is_sparse else np.concatenate(counts, axis)


def register(dask_array: Any) -> None:
    dask_array.register_chunk_type(sparray)
    dispatch = import_module("dask.array.dispatch")
    dispatch.numel_lookup.register(sparray, _numel)
    dispatch.nannumel_lookup.register(sparray, partial(_numel, skip_nan=True))
    dispatch.concatenate_lookup.register(MomentCounts, _concatenate_moment_counts)
    dispatch.concatenate_lookup.register(_BroadcastCounts, _concatenate_counts)
    # Dask reads `_meta` from any chunk that it builds an array from, so this is the first use.
    on_first_read(sparray, "_meta", partial(wrap_blockwise, dask_array.core))
