"""Type promotion, and casting a sparse array's values."""

from typing import cast

import numpy as np

from sptensor._core.dtypes import accumulator
from sptensor._core.storage import Storage
from sptensor._structure.coalesce import coalesce
from sptensor._typing import DType, Operand, S


def result_dtype(*operands: Operand) -> DType:
    dtypes = [x.data.dtype if isinstance(x, Storage) else x.dtype for x in operands]
    if dtypes.count(dtypes[0]) == len(dtypes):
        return dtypes[0]
    try:
        return np.result_type(*dtypes)
    except TypeError:  # Before 0.6, ml_dtypes does not promote bfloat16 with every dtype.
        return np.result_type(*map(accumulator, dtypes))


def cast_storage(storage: S, dtype: DType) -> S:
    """Cast the values, after merging duplicates, whose sum may wrap or round in the old dtype."""
    if storage.data.dtype == dtype:
        return storage
    merged = coalesce(storage)
    return cast(S, merged.with_data(merged.backend.cast_dense(merged.data, dtype)))
