"""Storage with no entries."""

import numpy as np

from sptensor._arguments.formats import check_compressible, major_size
from sptensor._arguments.messages import relabel_errors
from sptensor._backend.cpu.allocate import new_indptr
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype
from sptensor._typing import DType, Shape


def empty_storage(
    function: str, format: str, shape: Shape, dtype: DType
) -> Coordinates | Compressed:
    if format != "coo":
        return empty_compressed(function, format, shape, dtype)
    coords = [np.empty(0, coordinate_dtype(shape)) for _ in shape]
    return Coordinates(np.empty(0, dtype), coords, shape, CANONICAL)


def empty_compressed(function: str, format: str, shape: Shape, dtype: DType) -> Compressed:
    check_compressible(function, format, shape)
    indices = np.empty(0, coordinate_dtype([shape[0 if format == "csc" else -1]]))
    with relabel_errors(function):
        indptr = new_indptr(major_size(format, shape), 0)
    return Compressed(format, np.empty(0, dtype), indices, indptr, shape, CANONICAL)
