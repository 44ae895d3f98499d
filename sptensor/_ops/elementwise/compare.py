"""Whether two arrays stand for the same dense array."""

import numpy as np

from sptensor._core.storage import to_coordinates
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.filters import drop_zeros
from sptensor._typing import AnyStorage


def equal(first: AnyStorage, second: AnyStorage, equal_nan: bool) -> bool:
    if first.shape != second.shape:
        return False
    sparse_ndim = max(len(first.sparse_shape), len(second.sparse_shape))
    a, b = (
        drop_zeros(sparsify_tail(coalesce(to_coordinates(storage)), sparse_ndim))
        for storage in (first, second)
    )
    if len(a.data) != len(b.data) or not all(map(np.array_equal, a.coords, b.coords)):
        return False
    same = a.data == b.data
    if equal_nan:
        same |= (a.data != a.data) & (b.data != b.data)
    return bool(same.all())
