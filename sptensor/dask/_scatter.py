"""Scatter-add of chunked values by a chunked index, as a tree reduction."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from sptensor._api import scatter
from sptensor._arguments.indices import as_integers
from sptensor._arguments.shapes import as_size
from sptensor._arguments.values import as_values
from sptensor._arrays.base import sparray
from sptensor._arrays.coo import coo_array
from sptensor._core.dtypes import accumulator
from sptensor._typing import Array, DType
from sptensor.dask._graphs import array_from_tasks, as_chunks, chunk_grid, da, dask, known_chunks

_FUNCTION, _INDEX, _VALUES = "sparse_to_dense", "argument #1 'index'", "argument #2 'values'"
# How many partial sums one task adds. It is fixed, because the bits of the result depend on it.
_FAN_IN = 4


def sparse_to_dense(
    index: Any, values: Any, size: int | None = None, *, chunks: Any = "auto"
) -> Any:
    """Sum the rows of `values` that share an index, into a dense Dask array.

    Starting from zeros, ``values[i]`` is added to row ``index[i]``.

    Parameters
    ----------
    index : 1-D dask.array.Array or array_like of int
        The target row of each row of `values`, counted from 0. One that is out of range raises
        IndexError when the result is computed.
    values : dask.array.Array or array_like
        One dense row for each index. If it is not a Dask array, it is chunked as `index` is.
    size : int, optional
        The number of rows of the result. By default the largest index plus one, which is computed
        at once.
    chunks : int, tuple of int or str, default: "auto"
        The chunks of the result along axis 0.

    Returns
    -------
    dask.array.Array
        An array of shape ``(size, *values.shape[1:])``. It has the dtype of `values`, and its
        chunks along the other axes.

    Raises
    ------
    TypeError
        If `values` has sparse chunks.
    ValueError
        If `index` and `values` differ in length, or have chunks of unknown size.

    See Also
    --------
    sptensor.sparse_to_dense : The same in memory.

    Notes
    -----
    Each chunk of `values` is summed in input order. Those sums are added four at a time from left
    to right, and so are their sums, in a tree. The bits of the result therefore depend only on how
    axis 0 of `values` is chunked, and not on the scheduler or the number of workers.

    Examples
    --------
    >>> import dask.array as da
    >>> sparse_to_dense(da.from_array([2, 0, 2], 2), [1, 2, 4], 4).compute()
    array([2, 0, 5, 0])
    """
    index, values = _align_chunks(index, values)
    if size is None:
        size = max(int(index.max().compute()) + 1, 0) if index.size else 0
    size = as_size(_FUNCTION, "argument #3 'size'", size)
    dtype, shape = values.dtype.newbyteorder("="), (size, *values.shape[1:])
    out_chunks = as_chunks(_FUNCTION, "'chunks'", (chunks, *values.chunks[1:]), shape, dtype)
    token = dask.base.tokenize(index, values, out_chunks)
    name, tasks = f"sparse-to-dense-{token}", dict[Any, Any]()
    for columns, _ in chunk_grid(out_chunks[1:]):
        sums = []
        for k, start in enumerate(accumulate(values.chunks[0][:-1], initial=0)):
            sums.append((f"sum-chunk-{token}", k, *columns))
            total = partial(_sum_chunk, start=start, size=size)
            tasks[sums[-1]] = total, (index.name, k), (values.name, k, *columns)
        for k, rows in enumerate(pairwise(accumulate(out_chunks[0], initial=0))):
            position, parts = (k, *columns), sums
            if len(out_chunks[0]) > 1:
                parts = [(f"pick-rows-{token}", *position, j) for j in range(len(sums))]
                select_rows = operator.itemgetter(slice(*rows))
                for key, sum_key in zip(parts, sums, strict=True):
                    tasks[key] = select_rows, sum_key
            root = _add_reduction_tree(tasks, (f"add-sums-{token}", *position), parts)
            tasks[name, *position] = partial(_to_dense, dtype=dtype), root
    meta = np.empty((0,) * len(out_chunks), dtype)
    return array_from_tasks(name, tasks, out_chunks, meta, [index, values])


def _align_chunks(index: Any, values: Any) -> tuple[Any, Any]:
    """Return two Dask arrays that have the same chunks along axis 0."""
    if not isinstance(index, da.Array):
        index = as_integers(_FUNCTION, _INDEX, index)
    if not isinstance(values, da.Array):
        values = as_values(_FUNCTION, _VALUES, values)
    for what, array in (_INDEX, index), (_VALUES, values):
        if isinstance(array, da.Array):
            known_chunks(_FUNCTION, what, array)
    if index.ndim != 1 or values.shape[:1] != index.shape:
        raise ValueError(
            f"{_FUNCTION}: {_INDEX} must be a vector with an item for each row of {_VALUES}, "
            f"but they have shapes {index.shape} and {values.shape}"
        )
    if isinstance(getattr(values, "_meta", None), sparray):
        raise TypeError(f"{_FUNCTION}: {_VALUES} has sparse chunks, but must be dense")
    # A trial call, so that an unsupported dtype raises here and not later in a worker.
    scatter.sparse_to_dense(np.zeros(1, index.dtype), np.zeros(1, values.dtype), 1)
    if not isinstance(values, da.Array):
        rows = index.chunks[0] if isinstance(index, da.Array) else -1
        values = da.from_array(values, (rows, *values.shape[1:]))
    rechunk = da.rechunk if isinstance(index, da.Array) else da.from_array
    return rechunk(index, values.chunks[:1]), values


def _add_reduction_tree(tasks: dict[Any, Any], prefix: tuple[Any, ...], keys: Sequence[Any]) -> Any:
    """Add the tasks that sum `keys`, and return the key of the total."""
    while len(keys) > 1:
        groups = [keys[k : k + _FAN_IN] for k in range(0, len(keys), _FAN_IN)]
        keys = [(*prefix, len(groups), k) for k in range(len(groups))]
        tasks.update({key: (_add, *group) for key, group in zip(keys, groups, strict=True)})
    return keys[0]


def _sum_chunk(index: Array, values: Array, start: int, size: int) -> sparray:
    """Return the sums as sparse rows, so that a chunk's cost does not grow with `size`."""
    index, values = as_integers(_FUNCTION, _INDEX, index), as_values(_FUNCTION, _VALUES, values)
    if len(index) and not 0 <= int(index.min()) <= int(index.max()) < size:
        position = int(np.argmax((index < 0) | (index >= size)))
        raise IndexError(
            f"{_FUNCTION}: {_INDEX} holds {index[position]} at position {start + position}, "
            f"but there are {size} rows"
        )
    values = values.astype(accumulator(values.dtype), copy=False)
    shape = (size, *values.shape[1:])
    if size > len(index):
        return coo_array((values, (index,)), shape).coalesce()
    return coo_array((scatter.sparse_to_dense(index, values, size), (np.arange(size),)), shape)


def _add(*sums: sparray) -> sparray:
    with np.errstate(all="ignore"):
        return reduce(operator.add, sums)


def _to_dense(total: sparray, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        return total.toarray().astype(dtype, copy=False)
