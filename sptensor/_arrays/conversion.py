"""Changing an array's format, dtype or device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.messages import errors_named
from sptensor._arguments.values import as_dtype
from sptensor._arrays.gate import on_cpu
from sptensor._arrays.holder import Holder, wrap
from sptensor._backend import devices, transfer
from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._ops.construct import export, parse
from sptensor._structure import convert
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray
    from sptensor._arrays.compressed import csc_array, csr_array
    from sptensor._arrays.coo import coo_array


def _converted(function: str, array: Conversion, format: str, copy: bool) -> Any:
    storage = array._storage
    if format == storage.format:
        return array.copy() if copy else array
    result = convert.convert(function, storage, format)
    return wrap(result.unshared(storage) if copy else result)


def _parts(storage: AnyStorage) -> tuple[Any, ...]:
    """Return the constructor's first argument."""
    indices = tuple(index.view() for index in storage.index_arrays)
    return storage.data.view(), *((indices,) if storage.format == "coo" else indices)


class Conversion(Holder):
    __slots__ = ()

    def copy(self) -> Self:
        """Return an array that shares no memory with this one."""
        return self._with(self._storage.copy())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Self:
        """Return the array with another dtype. Duplicates are merged before the cast."""
        dtype = as_dtype("astype", "argument #1 'dtype'", dtype)
        if dtype == self.dtype:
            return self.copy() if copy else self
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"astype: cannot cast {self.dtype} to {dtype} by the rule {casting!r}")
        result = cast_storage(self._storage, dtype)
        return self._with(result.unshared(self._storage) if copy else result)

    def to_device(self, device: object) -> Self:
        """Return the array on `device`: itself, if it is there already."""
        storage = transfer.to_device("to_device", self._storage, device)
        return self if storage is self._storage else self._with(storage)

    def asformat(self, format: str | None, copy: bool = False) -> sparray:
        """Return the array as "coo", "csr" or "csc". Without `copy`, values may be shared."""
        format = self.format if format is None else format
        formats.check_format_name("asformat", "argument #1 'format'", format)
        return _converted("asformat", self, format, copy)

    def tocoo(self, copy: bool | None = None) -> coo_array:
        """Return the array in COO format. By default, values are copied unless it is COO."""
        return _converted("tocoo", self, "coo", self.format != "coo" if copy is None else copy)

    def tocsr(self, copy: bool = False) -> csr_array:
        """Return the array in CSR format. Coming from COO, duplicates are merged."""
        return _converted("tocsr", self, "csr", copy)

    def tocsc(self, copy: bool = False) -> csc_array:
        """Return the array in CSC format. Coming from COO, duplicates are merged."""
        return _converted("tocsc", self, "csc", copy)

    def toarray(self, order: str | None = None, out: Array | None = None) -> Array:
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
            fortran = order in ("F", "f") if order else self.format == "csc"
            return storage.backend.to_dense(storage, fortran)
        if order is not None:
            raise ValueError("toarray: give argument #1 'order' or argument #2 'out', not both")
        arg = Arg(out, "out", 2)
        with devices.open_call("toarray", Arg(storage, "self", 0), arg) as call:
            target = Arg(call.writable(arg), "out", 2)
            check_size("toarray", target, self.shape)
            check_dtype("toarray", target, self.dtype)
            call.backend.overwrite(target.value, storage)
        return out

    def todense(self, order: str | None = None, out: Array | None = None) -> Array:
        """Return `toarray`."""
        with errors_named("todense"):
            return self.toarray(order, out)

    def check_format(self, full_check: bool = True) -> None:
        """Validate the storage again, and raise ValueError if it is not sound.

        Only changing indices that were shared with ``copy=False`` can make it so. The check is
        always the full one.
        """
        storage = self._storage
        fresh = parse.build(
            "check_format", self.format, _parts(storage), storage.shape, None, False
        )
        if storage.known_order not in (None, fresh.order):
            raise ValueError("check_format: the indices have changed since the array was made")

    def to_scipy(self, copy: bool | None = None) -> Any:
        """Return SciPy's sparse array of the same format.

        SciPy has neither half types nor dense tails. The first become float32 or complex64, and each
        element of the second becomes an entry.

        Parameters
        ----------
        copy : bool, optional
            None shares the values and copies the indices. True shares nothing. False shares both
            where it can, and the indices stay read-only. CSR or CSC that is not canonical is merged
            into new memory, since SciPy would sort it in place.
        """
        return export.to_scipy(on_cpu("to_scipy", self), copy)

    def to_torch(self, copy: bool | None = None) -> Any:
        """Return PyTorch's sparse tensor of the same format, on the same device.

        A dense tail becomes its dense dimensions. CSR of one dimension becomes COO.

        Parameters
        ----------
        copy : bool, optional
            None shares the values and copies the indices. True shares nothing. False also shares the
            indices of CSR and CSC, which the caller must then leave alone. Where those are not
            canonical they are merged into new memory, since PyTorch requires it.
        """
        return export.to_torch(self._storage, copy)
