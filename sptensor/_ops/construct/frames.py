"""pandas' sparse columns, read without making them dense. pandas is never imported here."""

import sys
from typing import Any

import numpy as np

from sptensor._arguments.values import as_values
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._structure.coalesce import coalesce
from sptensor._structure.filters import drop_zeros
from sptensor._typing import Array, DType


class FrameEntries(Coordinates):
    """The nonzero elements of a frame. As an operand, it gives the result of a dense array."""


def has_sparse_columns(value: Any) -> bool:
    """Whether `value` is a sparse Series or array of pandas, or a frame with such a column."""
    if type(value) is np.ndarray or (pandas := sys.modules.get("pandas")) is None:
        return False
    is_frame = isinstance(value, pandas.DataFrame)
    dtypes = value.dtypes if is_frame else [getattr(value, "dtype", None)]
    return any(isinstance(dtype, pandas.SparseDtype) for dtype in dtypes)


def _rows_and_values(column: Any) -> tuple[Array, Array]:
    """Return some elements of a column, among them all that are not zero."""
    column = getattr(column, "array", column)
    # pandas' NA compares as neither equal nor unequal, and is not a number of Python's or NumPy's.
    fill = getattr(column, "fill_value", None)
    if isinstance(fill, (int, float, complex, np.number, np.bool_)) and fill == 0:
        return column.sp_index.to_int_index().indices, column.sp_values
    values = np.asarray(column)
    rows = np.flatnonzero(values != 0)
    return rows, values[rows]


def from_columns(function: str, what: object, table: Any, dtype: DType | None) -> Coordinates:
    """Return the nonzero elements, as for the dense equivalent."""
    columns = [table] if table.ndim == 1 else (column for _, column in table.items())
    rows, values = zip(*map(_rows_and_values, columns), strict=True)
    data = np.concatenate([as_values(function, what, part, dtype) for part in values])
    index_dtype = coordinate_dtype(table.shape)
    coords = [np.concatenate(rows, dtype=index_dtype)]
    if table.ndim == 2:
        coords.append(np.arange(len(rows), dtype=index_dtype).repeat([*map(len, rows)]))
    return coalesce(drop_zeros(Coordinates(data, coords, table.shape)))
