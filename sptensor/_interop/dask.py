"""What Dask must be told before our arrays can be its chunks.

Dask has no plugin point that runs after `dask.array` is loaded, so this waits for that import.
It then holds in either order of imports, and in workers, which import only what a task names.
"""

import math
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._arrays.base import sparray
from sptensor._interop.dask_moments import MomentCounts
from sptensor._interop.import_hook import after_import
from sptensor._typing import Array

_SHUFFLE = "distributed.shuffle._core"


class _Counts(np.ndarray[Any, Any]):
    """The divisors of a sparse mean, left to broadcast so that they cost less than a dense one."""

    __array_priority__ = 1.0  # Dask joins arrays in the way of the one that has the highest.


def _join_counts(counts: Sequence[Array], axis: int) -> Array:
    parts = [np.moveaxis(part, axis, 0) for part in counts]
    common = np.broadcast_shapes(*(part.shape[1:] for part in parts))
    joined = np.concatenate([np.broadcast_to(part, (len(part), *common)) for part in parts])
    return np.moveaxis(joined, 0, axis).view(_Counts)


def _count_elements(
    chunk: sparray, axis: Any = None, dtype: Any = np.float64, keepdims: bool = False
) -> Array:
    axes = as_axes("mean", "'axis'", axis, chunk.ndim)
    count = np.array(math.prod([chunk.shape[k] for k in axes]), np.float64).astype(dtype)
    shape = [1 if k in axes else n for k, n in enumerate(chunk.shape) if keepdims or k not in axes]
    if chunk.ndim - len(axes) > 1:
        return count.reshape([1] * len(shape)).view(_Counts)
    return np.broadcast_to(count, shape)


def _count_numbers(chunk: sparray, **options: Any) -> Any:
    """Count what is not NaN. Dask's own way inverts a mask, which would fill it."""
    counts, missing = _count_elements(chunk, **options), np.isnan(chunk)
    if not missing.any():
        return counts
    return np.asarray(counts - missing.sum(**options)).view(type(counts))


def _numel(chunk: sparray, skip_nan: bool = False, **options: Any) -> Any:
    counts = (_count_numbers if skip_nan else _count_elements)(chunk, **options)
    # A mean names a dtype and a moment does not. With no axes, Dask never joins the counts.
    for_moment = "dtype" not in options and options.get("keepdims") and options.get("axis")
    return MomentCounts(counts, skip_nan) if for_moment else counts


def _join_moment_counts(parts: Sequence[Any], axis: int) -> Array:
    counts = [part.counts if isinstance(part, MomentCounts) else part for part in parts]
    is_sparse = any(isinstance(part, _Counts) for part in counts)
    return _join_counts(counts, axis) if is_sparse else np.concatenate(counts, axis)


def _register() -> None:
    import_module("dask.array").register_chunk_type(sparray)
    dispatch = import_module("dask.array.dispatch")
    dispatch.numel_lookup.register(sparray, _numel)
    dispatch.nannumel_lookup.register(sparray, partial(_numel, skip_nan=True))
    dispatch.concatenate_lookup.register(MomentCounts, _join_moment_counts)
    dispatch.concatenate_lookup.register(_Counts, _join_counts)


def _let_shards_be_weighed() -> None:
    """A large rechunk on a cluster weighs its pieces by memoryview, and offers no hook for that.

    Being a buffer would let NumPy misread our arrays, so this extends the private function that
    makes a buffer of a piece. Other pieces go through it as before.
    """
    shuffle: Any = import_module(_SHUFFLE)
    if as_buffer := getattr(shuffle, "_handle_datetime", None):
        shuffle._handle_datetime = lambda piece: (
            piece.data.reshape(-1).view(np.uint8)
            if isinstance(piece, sparray)
            else as_buffer(piece)
        )


after_import("dask.array", _register)
after_import(_SHUFFLE, _let_shards_be_weighed)
