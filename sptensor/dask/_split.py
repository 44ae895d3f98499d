"""Splitting a sparse array into chunks."""

import math
from collections.abc import Iterator
from typing import Any

from sptensor._arrays.base import sparray
from sptensor._arrays.holder import wrap
from sptensor._io.access.arguments import sparse_storage
from sptensor._typing import DType, Shape
from sptensor.dask._graphs import Chunks, array_from_tasks, as_chunks, chunk_grid, da, dask


def from_sparse(a: Any, chunks: Any = "auto") -> Any:
    """Split a sparse array into the chunks of a Dask array.

    Parameters
    ----------
    a : sparse array or array_like
        The array to split, on the CPU.
    chunks : int, tuple, dict or str, default: "auto"
        As in Dask, except that "auto" and sizes such as "64MB" count stored bytes, as if the
        entries were evenly spread. A string alone splits only axis 0, or for CSC axis 1.

    Returns
    -------
    dask.array.Array
        An array whose chunks are copies of the parts of `a`, in its format. They are made at once,
        so later changes to `a` do not reach them.

    Raises
    ------
    TypeError
        If `a` is a Dask array already.
    ValueError
        If `chunks` does not fit the shape.

    See Also
    --------
    load : Open chunks from disk, without holding them all in memory.

    Examples
    --------
    >>> import sptensor
    >>> x = from_sparse(sptensor.eye_array(5), (2, -1))
    >>> x.chunks
    ((2, 2, 1), (5,))
    >>> x.sum(axis=0).compute()
    array([1., 1., 1., 1., 1.])
    """
    if isinstance(a, da.Array):
        raise TypeError("from_sparse: argument #1 'a' is a Dask array already; call rechunk()")
    array = wrap(sparse_storage("from_sparse", "argument #1 'a'", a))
    described = array.shape, array.dtype, array.format, array.nbytes
    sizes = chunks_by_stored_bytes("from_sparse", "argument #2 'chunks'", chunks, *described)
    name = f"from-sparse-{dask.base.tokenize(array, sizes)}"
    parts = zip(chunk_grid(sizes), _split(array, sizes), strict=True)
    tasks = {(name, *position): part for (position, _), part in parts}
    return array_from_tasks(name, tasks, sizes, array)


def chunks_by_stored_bytes(
    function: str, what: str, chunks: Any, shape: Shape, dtype: DType, format: str, nbytes: int
) -> Chunks:
    limit = dask.config.get("array.chunk-size")
    if isinstance(chunks, str):
        limit = limit if chunks == "auto" else chunks
        major = int(format == "csc")
        chunks = tuple("auto" if axis == major else -1 for axis in range(len(shape)))
    # Dask counts dense bytes, so scale the limit by the ratio of dense to stored bytes.
    dense_limit = dask.utils.parse_bytes(limit) * math.prod(shape) * dtype.itemsize
    return as_chunks(function, what, chunks, shape, dtype, max(dense_limit // max(nbytes, 1), 1))


def _split(array: sparray, chunks: Chunks, is_original: bool = True) -> Iterator[sparray]:
    """Yield n chunks in C order. Recursive bisection reads each entry log(n) times, not n."""
    axis = next((axis for axis, sizes in enumerate(chunks) if len(sizes) > 1), None)
    if axis is None:
        yield array.copy() if is_original else array
        return
    count = len(chunks[axis]) // 2
    middle = sum(chunks[axis][:count])
    halves = (slice(middle), chunks[axis][:count]), (slice(middle, None), chunks[axis][count:])
    for half, sizes in halves:
        part = array[(slice(None),) * axis + (half,)]
        yield from _split(part, (*chunks[:axis], sizes, *chunks[axis + 1 :]), is_original=False)
