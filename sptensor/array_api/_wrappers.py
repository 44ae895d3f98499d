"""An Array inside Dask and xarray. Nothing here changes what they do with other arrays."""

import math
from functools import wraps
from importlib import import_module
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._interop.import_hook import after_import
from sptensor._ops.construct.foreign import is_lazy
from sptensor.array_api._array import ON_FIRST_USE, Array, constant, convert
from sptensor.array_api._fills import without_fill


def _count_elements(x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    """Dask's `numel`: the number of elements that go into each result of a reduction."""
    axes = as_axes("mean", "'axis'", axis, x.ndim)
    length = math.prod(x.shape[k] for k in axes)
    if dtype is None and length >= 2**63:  # Dask gives no dtype for a moment, and casts to int64.
        raise OverflowError(f"var: Dask counts the {length} elements in int64, which is too small")
    count = np.array(float(length)).astype(float if dtype is None else dtype)[()]
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
    return constant(count, tuple(shape))


def _register_with_dask(dask_array: Any) -> None:
    dask_array.register_chunk_type(Array)
    import_module("dask.array.dispatch").numel_lookup.register(Array, _count_elements)


def _has_our_chunks(data: Any) -> bool:
    return is_lazy(data) and isinstance(data._meta, Array)


def _stored_series(labelled: Any) -> Any:
    """Return the elements that are not the fill, which is NaN or zero."""
    pandas, x = import_module("pandas"), labelled.data
    entries = without_fill(x._entries("to_series"), x.fill_value, signed=False)
    indexes = [
        labelled.get_index(dim)[at] for dim, at in zip(labelled.dims, entries.coords, strict=True)
    ]
    levels = [index.get_level_values(k) for index in indexes for k in range(index.nlevels)]
    index = pandas.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return pandas.Series(entries.data, index, name=labelled.name, copy=True)


def _extend_xarray(xarray: Any) -> None:
    """Three functions of xarray know pydata/sparse by name, and have no hook for other arrays."""
    named: Any = import_module("xarray.namedarray.core").NamedArray
    indexing: Any = import_module("xarray.core.indexing")
    to_series, create_mask = xarray.DataArray.to_series, indexing.create_mask
    to_numpy = named.to_numpy

    @wraps(to_numpy)
    def chunks_to_numpy(self: Any) -> Any:
        return self._data.compute().toarray() if _has_our_chunks(self._data) else to_numpy(self)

    @wraps(to_series)
    def sparse_to_series(self: Any) -> Any:
        labelled = self.compute() if _has_our_chunks(self.variable._data) else self
        x = labelled.variable._data
        if not isinstance(x, Array):
            return to_series(labelled)
        # Any other fill is an ordinary value, which the user may never have chosen to leave out.
        is_missing = x.ndim and (x.fill_value == 0 or x.fill_value != x.fill_value)
        return _stored_series(labelled) if is_missing else to_series(labelled.as_numpy())

    @wraps(create_mask)
    def sparse_mask(indexer: Any, shape: Any, data: Any = None) -> Any:
        """Mark the labels that reindexing adds. xarray would allocate the whole shape."""
        keys = indexer.tuple
        is_outer = isinstance(data, Array) and isinstance(indexer, indexing.OuterIndexer)
        if not is_outer or data.ndim != len(keys):
            return create_mask(indexer, shape, data)
        mask = constant(np.False_, data.shape)
        for axis, key in enumerate(keys):
            if not isinstance(key, slice):
                mask = mask | convert("reindex", key == -1)[(..., *[None] * (len(keys) - axis - 1))]
        return mask

    xarray.DataArray.to_series, indexing.create_mask = sparse_to_series, sparse_mask
    named.to_numpy = chunks_to_numpy


after_import("dask.array", _register_with_dask)
# An import alone must change nothing in another library.
ON_FIRST_USE.append(lambda: after_import("xarray", _extend_xarray))
