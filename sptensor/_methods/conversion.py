"""Changing an array's format, dtype or device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._ops import dense, devices, formats, forms
from sptensor._ops.cautions import reported_as
from sptensor._ops.operands import with_dtype
from sptensor._ops.transfer import moved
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
    storage = self._storage
    gpu = storage.gpu if device is None else devices.gpu_named("to_device", device)
    return self if gpu == storage.gpu else self._with(moved("to_device", storage, gpu))


def asformat(self: sparray, format: str | None, copy: bool = False) -> sparray:
    """Return the array as "coo", "csr" or "csc". Without `copy`, values may be shared."""
    format = self.format if format is None else format
    formats.check_format_name("asformat", "argument #1 'format'", format)
    return _converted("asformat", self, format, copy)


def _converted(function: str, array: sparray, format: str, copy: bool) -> Any:
    storage = array._storage
    if format == storage.format:
        return array.copy() if copy else array
    result = formats.convert(function, storage, format)
    return wrap(result.apart_from(storage) if copy else result)


def tocoo(self: sparray, copy: bool | None = None) -> coo_array:
    """Return the array in COO format. By default, values are copied unless it is COO."""
    return _converted("tocoo", self, "coo", self.format != "coo" if copy is None else copy)


def tocsr(self: sparray, copy: bool = False) -> csr_array:
    """Return the array in CSR format. Coming from COO, duplicates are merged."""
    return _converted("tocsr", self, "csr", copy)


def tocsc(self: sparray, copy: bool = False) -> csc_array:
    """Return the array in CSC format. Coming from COO, duplicates are merged."""
    return _converted("tocsc", self, "csc", copy)


def toarray(self: sparray, order: str | None = None, out: Array | None = None) -> Array:
    """Return the dense array, which on a GPU is CuPy's.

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
    if devices.on_any_gpu(storage, out):
        with devices.gpu_call("toarray", Arg(storage, "self", 0), arg) as call:
            target = call.writable(arg)
            _check_fits(self, Arg(target, "out", 2))
            target[...] = dense.to_dense(storage)
    else:
        check_writable("toarray", arg)
        _check_fits(self, arg)
        dense.overwrite(out, storage)
    return out


def todense(self: sparray, order: str | None = None, out: Array | None = None) -> Array:
    """Return `toarray`."""
    with reported_as("todense"):
        return self.toarray(order, out)


def _check_fits(array: sparray, out: Arg) -> None:
    check_size("toarray", out, array.shape)
    check_dtype("toarray", out, array.dtype)


def _parts(storage: formats.AnyStorage) -> tuple[Any, ...]:
    """Return the constructor's first argument."""
    indices = tuple(index.view() for index in storage.index_arrays)
    return storage.data.view(), *((indices,) if storage.format == "coo" else indices)


def check_format(self: sparray, full_check: bool = True) -> None:
    """Validate the storage again, and raise ValueError if it is not sound.

    Only changing indices that were shared with ``copy=False`` can make it so. The check is
    always the full one.
    """
    storage = self._storage
    fresh = forms.build("check_format", self.format, _parts(storage), storage.shape, None, False)
    if storage.known_order not in (None, fresh.order):
        raise ValueError("check_format: the indices have changed since the array was made")
