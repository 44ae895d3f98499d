"""Changing an array's format, dtype or device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._ops import dense, formats, forms
from sptensor._ops.devices import require_cpu
from sptensor._ops.operands import with_dtype
from sptensor._ops.values import as_dtype, check_writable
from sptensor._typing import Array
from sptensor._wrapping import A, wrap

if TYPE_CHECKING:
    from sptensor._base import sparray
    from sptensor._compressed import csc_array, csr_array
    from sptensor._coo import coo_array


def copy(self: A) -> A:
    """Return an array that shares no memory with this one."""
    return self._with(self._storage.copy())


def astype(self: A, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> A:
    """Return the array with another dtype. Duplicates are merged before the cast."""
    dtype = as_dtype("astype", "argument #1 'dtype'", dtype)
    if dtype == self.dtype:
        return self.copy() if copy else self
    if not np.can_cast(self.dtype, dtype, casting):
        raise TypeError(f"astype: cannot cast {self.dtype} to {dtype} by the rule {casting!r}")
    result = with_dtype(self._storage, dtype)
    return self._with(result.apart_from(self._storage) if copy else result)


def to_device(self: A, device: object) -> A:
    """Return the array on `device`: itself, if it is there already."""
    require_cpu("to_device", device)
    return self


def asformat(self: sparray, format: str | None, copy: bool = False) -> sparray:
    """Return the array as "coo", "csr" or "csc". Without `copy`, values may be shared."""
    if format is None or format == self.format:
        return self.copy() if copy else self
    formats.check_format_name("asformat", "argument #1 'format'", format)
    storage = self._storage
    result = formats.convert(f"to{format}", storage, format)
    return wrap(result.apart_from(storage) if copy else result)


def tocoo(self: sparray, copy: bool | None = None) -> coo_array:
    """Return the array in COO format. By default, values are copied unless it is COO."""
    return cast("coo_array", self.asformat("coo", self.format != "coo" if copy is None else copy))


def tocsr(self: sparray, copy: bool = False) -> csr_array:
    """Return the array in CSR format. Coming from COO, duplicates are merged."""
    return cast("csr_array", self.asformat("csr", copy))


def tocsc(self: sparray, copy: bool = False) -> csc_array:
    """Return the array in CSC format. Coming from COO, duplicates are merged."""
    return cast("csc_array", self.asformat("csc", copy))


def toarray(self: sparray, order: str | None = None, out: Array | None = None) -> Array:
    """Return the dense array.

    Parameters
    ----------
    order : {"C", "F"}, optional
        Its memory order. The default is "F" for CSC and "C" otherwise.
    out : ndarray, optional
        An array of the same shape and dtype to overwrite and return.
    """
    storage = self._storage
    if order not in (None, "C", "F", "c", "f"):
        raise ValueError(f"toarray: argument #1 'order' is {order!r}, but must be 'C' or 'F'")
    if out is None:
        return dense.to_dense(storage, order in ("F", "f") if order else self.format == "csc")
    if order is not None:
        raise ValueError("toarray: give argument #1 'order' or argument #2 'out', not both")
    arg = Arg(out, "out", 2)
    check_writable("toarray", arg)
    check_size("toarray", arg, storage.shape)
    check_dtype("toarray", arg, self.dtype)
    dense.overwrite(out, storage)
    return out


def __reduce__(self: sparray) -> tuple[Any, ...]:
    # Pickles go through the public constructor, which validates them and outlives any layout.
    storage = self._storage
    indices = tuple(index.view() for index in storage.index_arrays)
    parts = (indices,) if self.format == "coo" else indices
    return type(self), ((storage.data.view(), *parts), storage.shape)


def check_format(self: sparray, full_check: bool = True) -> None:
    """Validate the storage again, and raise ValueError if it is not sound.

    Only changing indices that were shared with ``copy=False`` can make it so. The check is
    always the full one.
    """
    storage = self._storage
    parts, shape = self.__reduce__()[1]
    fresh = forms.build("check_format", self.format, parts, shape, None, False)
    if storage.known_order not in (None, fresh.order):
        raise ValueError("check_format: the indices have changed since the array was made")
