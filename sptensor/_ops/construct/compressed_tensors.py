"""PyTorch's compressed tensors that only COO can hold: those with batches, blocks or a tail."""

import math
from typing import Any

import numpy as np

from sptensor._backend import devices
from sptensor._core.checks import Arg
from sptensor._core.storage import to_coordinates
from sptensor._ops.construct import foreign, validate
from sptensor._typing import Array, Shape

_INT64 = np.dtype(np.int64)


def _joined_indptr(function: str, indptr: Array, batch: Shape, count: int) -> Array:
    """Return the pointers of all the batches' entries in one row, given `count` in each."""
    rows = indptr.reshape(math.prod(batch), indptr.shape[-1]).astype(_INT64)
    if len(wrong := np.flatnonzero((rows[:, 0] != 0) | (rows[:, -1] != count))):
        position, (start, stop) = np.unravel_index(wrong[0], batch), rows[wrong[0], [0, -1]]
        raise ValueError(
            f"{function}: argument #1 'indptr' goes from {start} to {stop} in batch "
            f"{tuple(map(int, position))}, but must go from 0 to {count}"
        )
    return np.append([0], rows[:, 1:] + count * np.arange(len(rows))[:, None])


def as_coordinates(function: str, parts: foreign.Parts) -> tuple[Any, list[Any]]:
    """Return the values and coordinates of each stored element, in the order of the values."""
    format, data, (indices, indptr), shape = parts
    batch, rank = tuple(indices.shape[:-1]), indices.ndim
    block = tuple(data.shape[rank : rank + 2]) if format in ("bsr", "bsc") else ()
    sizes, tail = shape[rank - 1 : rank + 1], shape[rank + 1 :]
    height, width = block or (1, 1)
    if (
        (batch, tuple(indptr.shape[:-1])) != (shape[: rank - 1],) * 2
        or tuple(data.shape) != (*indices.shape, *block, *tail)
        or not height * width * indptr.shape[-1]
        or sizes[0] % height
        or sizes[1] % width
    ):
        raise ValueError(
            f"{function}: argument #1 has shape {shape}, which its values, indices and indptr do "
            f"not fit, with shapes {tuple(data.shape)}, {tuple(indices.shape)} and "
            f"{tuple(indptr.shape)}"
        )
    step = 1 if format in ("csr", "bsr") else -1
    majors, minors = (sizes[0] // height, sizes[1] // width)[::step]
    with devices.open_call(function, Arg(data, "data", 1), Arg(indices, "indices", 1)) as call:
        # The index arithmetic is done on the host.
        indices, indptr = (
            call.backend.to_host(call.borrow("an index", x)) for x in (indices, indptr)
        )
    if batch:
        indptr = _joined_indptr(function, indptr, batch, indices.shape[-1])
    flat = Arg(indices.ravel(), "indices", 1)
    grid = validate.compressed(
        function, "csr", flat, flat, Arg(indptr, "indptr", 1), (math.prod(batch) * majors, minors)
    )
    major, minor = (index.astype(_INT64) for index in to_coordinates(grid).coords)
    *leading, major = np.unravel_index(major, (*batch, majors)) if len(major) else [major] * rank
    coords = [*leading, *(major, minor)[::step]]
    if block:
        rows, columns = np.indices(block).reshape(2, -1)
        *leading, i, j = (index[:, None] for index in coords)
        coords = [
            x.ravel() for x in np.broadcast_arrays(*leading, i * height + rows, j * width + columns)
        ]
    return data.reshape(len(coords[0]), *tail), coords
