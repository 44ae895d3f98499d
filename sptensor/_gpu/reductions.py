"""Sums over axes on a GPU, which are duplicates merged once those axes are dropped."""

from typing import Any

from sptensor._core.dtypes import kind
from sptensor._core.storage import Coordinates
from sptensor._gpu.arrays import cast
from sptensor._ops.canonical import coalesce
from sptensor._ops.dense import to_dense
from sptensor._ops.filters import without_zeros
from sptensor._ops.formats import AnyStorage, to_coordinates, widen_sparse
from sptensor._ops.operands import with_dtype
from sptensor._ops.reductions import TOTAL_DTYPES
from sptensor._typing import DType


def sum_over(function: str, storage: AnyStorage, axes: tuple[int, ...], dtype: DType) -> Any:
    """Return the sum in `dtype` over distinct axes, counted from 0, with values of its own.

    It is a dense array if at most one axis is left, and canonical `Coordinates` otherwise.
    """
    entries = widen_sparse(to_coordinates(with_dtype(storage, dtype)), max(axes, default=-1) + 1)
    # As on the CPU, in double precision: a long sum of singles would stall.
    wide = TOTAL_DTYPES[kind(dtype)] if kind(dtype) in "fc" else dtype
    coords = [index for axis, index in enumerate(entries.coords) if axis not in axes]
    shape = tuple(size for axis, size in enumerate(entries.shape) if axis not in axes)
    terms = Coordinates(cast(entries.data, wide), coords, shape)
    if len(shape) <= 1:
        return cast(to_dense(terms, function=function), dtype)
    return without_zeros(with_dtype(coalesce(terms), dtype)).apart_from(storage)
