"""Bringing the operands of a product to one dtype."""

from typing import Any, TypeAlias, cast

import numpy as np

from sptensor._core.dtypes import accumulator
from sptensor._core.storage import Compressed, Coordinates, Storage
from sptensor._ops import foreign, forms
from sptensor._ops.canonical import S, coalesce
from sptensor._ops.devices import gpu_of
from sptensor._ops.formats import AnyStorage
from sptensor._ops.values import as_values, is_python_value, with_type
from sptensor._typing import Array, DType

Operand: TypeAlias = AnyStorage | Array


def is_operand(value: object) -> bool:
    """Whether an operator should take `value`, or leave it the chance to answer for itself."""
    known = isinstance(value, np.ndarray | Coordinates | Compressed) or is_python_value(value)
    dense = known or hasattr(value, "__array__") or gpu_of(value) is not None
    return dense or foreign.is_sparse(value)


def as_operand(function: str, what: object, value: Any) -> Operand:
    """Take a dense array, another library's sparse one, or the storage of one of ours."""
    if isinstance(value, Coordinates | Compressed):
        return value
    if type(value) is not np.ndarray and foreign.is_sparse(value):
        return forms.from_array(function, what, value)
    return as_values(function, what, value)


def promoted(*operands: Operand) -> DType:
    dtypes = [x.data.dtype if isinstance(x, Storage) else x.dtype for x in operands]
    if len(set(dtypes)) == 1:
        return dtypes[0]
    try:
        return np.result_type(*dtypes)
    except TypeError:  # Before 0.6, ml_dtypes does not promote bfloat16 with every dtype.
        return np.result_type(*map(accumulator, dtypes))


def with_dtype(storage: S, dtype: DType) -> S:
    """Cast the values, after merging duplicates, whose sum may wrap or round in the old dtype."""
    if storage.data.dtype == dtype:
        return storage
    merged = coalesce(storage)
    return cast(S, merged.with_data(with_type(merged.data, dtype)))


def rounded(array: Array, dtype: DType) -> Array:
    """Round sums from their accumulator's dtype. As in a kernel, overflow is silent."""
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(dtype)
