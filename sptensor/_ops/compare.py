"""Whether two arrays stand for the same dense array."""

import numpy as np

from sptensor._ops.canonical import coalesce
from sptensor._ops.filters import without_zeros
from sptensor._ops.formats import AnyStorage, to_coordinates, widen_sparse


def equal(first: AnyStorage, second: AnyStorage, equal_nan: bool) -> bool:
    if first.shape != second.shape:
        return False
    sparse_ndim = max(len(first.sparse_shape), len(second.sparse_shape))
    a, b = (
        without_zeros(widen_sparse(coalesce(to_coordinates(storage)), sparse_ndim))
        for storage in (first, second)
    )
    if len(a.data) != len(b.data) or not all(map(np.array_equal, a.coords, b.coords)):
        return False
    same = a.data == b.data
    if equal_nan:
        same |= (a.data != a.data) & (b.data != b.data)
    return bool(same.all())
