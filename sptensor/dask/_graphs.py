"""Importing Dask, and building its arrays from grids of chunks."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._typing import DType, Shape

dask = require("dask", "dask")
da = require("dask.array", "dask")

# The sizes of the chunks along each axis.
Chunks = tuple[Shape, ...]


def chunk_grid(chunks: Chunks) -> Iterator[tuple[tuple[int, ...], Shape]]:
    """Yield each chunk's position in the grid and its shape, in C order."""
    return zip(product(*(range(len(sizes)) for sizes in chunks)), product(*chunks), strict=True)


def known_chunks(function: str, what: str, array: Any) -> Chunks:
    if any(np.isnan(size) for size in array.shape):
        raise ValueError(
            f"{function}: {what} has chunks of unknown size; call compute_chunk_sizes() first"
        )
    return tuple(tuple(map(int, sizes)) for sizes in array.chunks)


def as_chunks(
    function: str, what: str, chunks: Any, shape: Shape, dtype: DType, limit: int | None = None
) -> Chunks:
    """Normalise any of Dask's chunk specifications. `limit` is the dense bytes for "auto"."""
    if 0 in shape and isinstance(chunks, tuple):  # Dask would divide by the empty axis.
        chunks = tuple(-1 if isinstance(sizes, str) else sizes for sizes in chunks)
    try:
        normalized = da.core.normalize_chunks(chunks, shape, limit, dtype)
        if any(size < 0 for sizes in normalized for size in sizes):
            raise ValueError("a size is negative")
        return tuple(tuple(map(int, sizes)) for sizes in normalized)
    except (ValueError, ZeroDivisionError) as error:
        raise ValueError(f"{function}: {what} does not fit the shape {shape}: {error}") from None


def array_from_tasks(
    name: str, tasks: dict[Any, Any], chunks: Chunks, meta: Any, inputs: Sequence[Any] = ()
) -> Any:
    """Return the Dask array whose chunk at `position` is the task (name, *position)."""
    graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, tasks, inputs)
    return da.Array(graph, name, chunks, meta=meta)
