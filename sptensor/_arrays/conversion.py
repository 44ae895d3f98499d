"""Changing an array's format, dtype or device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.values import as_dtype
from sptensor._arrays.docstrings import from_template
from sptensor._arrays.gate import cpu_storage
from sptensor._arrays.holder import FORMAT_CLASSES, ArrayBase, wrap, wrap_as
from sptensor._backend import devices, transfer
from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._ops.construct import export, parse
from sptensor._structure import convert
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray
    from sptensor._arrays.compressed import csc_array, csr_array
    from sptensor._arrays.converted.bsr import bsr_array
    from sptensor._arrays.converted.dia import dia_array
    from sptensor._arrays.converted.dok import dok_array
    from sptensor._arrays.converted.lil import lil_array
    from sptensor._arrays.coo import coo_array

_COMPRESS_DOC = """
Parameters
----------
copy : bool, default False
    If True, the result shares no memory with this array.

Returns
-------
${format}_array
    This array itself if it is $own and `copy` is False. Otherwise the values are new.

Raises
------
ValueError
    If the array does not have $axes axes.

Notes
-----
Converting from COO sorts the entries and adds up duplicates, and each element of a dense
tail becomes an entry. Converting from $other keeps duplicates. Explicit zeros always stay.
Time and memory grow with the number of entries plus the number of $lines.
"""

_DENSE_DOC = """
Parameters
----------
order : {"C", "F"}, optional
    The memory layout of the result. The default is "F" for CSC and "C" otherwise.
out : ndarray, optional
    An array of the same shape and dtype to overwrite, in any layout. It cannot be combined
    with `order`.

Returns
-------
ndarray
    `out`, or a new array of the same shape and dtype. On a GPU it is a CuPy array.
"""


def _to_format(function: str, array: Conversion, format: str, copy: bool) -> Any:
    if format == array.format:
        return array.copy() if copy else array
    storage = array._as_entries()
    if format not in formats.STORAGE_FORMATS or array.format not in formats.STORAGE_FORMATS:
        return wrap_as(function, storage, format)  # These share nothing.
    result = convert.convert(function, storage, format)
    return wrap(result.unshared(storage) if copy else result)


class Conversion(ArrayBase):
    """Copies, casts, and conversions to other formats, devices and libraries."""

    __slots__ = ()

    def copy(self) -> Self:
        """Return a copy that shares no memory with this array.

        Returns
        -------
        sparse array
            An array of the same class and on the same device, with the same entries in the same
            order.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> b = a.copy()
        >>> b.data[:] = 9
        >>> a.data
        array([1, 2, 4])
        """
        return self._with_storage(self._storage.copy())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Self:
        """Return the array cast to another dtype.

        Parameters
        ----------
        dtype : dtype
            The dtype of the result.
        casting : {"no", "equiv", "safe", "same_kind", "unsafe"}, default "unsafe"
            Which casts to allow, as in `numpy.can_cast`.
        copy : bool, default True
            If False, return this array itself when it already has the dtype, and otherwise let the
            result share its indices.

        Returns
        -------
        sparse array
            An array of the same format.

        Raises
        ------
        TypeError
            If the dtype is not supported, or `casting` forbids the cast.

        Notes
        -----
        When the dtype changes, duplicates are added up before the cast, so the result equals
        ``a.toarray().astype(dtype)``. Values that become zero stay as explicit zeros.

        Examples
        --------
        >>> a = coo_array(([0.5, 0.5, 2.7], ([0, 0, 2],)))
        >>> a.astype(int).toarray()
        array([1, 0, 2])
        """
        dtype = as_dtype("astype", "argument #1 'dtype'", dtype)
        if dtype == self.dtype:
            return self.copy() if copy else self
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"astype: cannot cast {self.dtype} to {dtype} by the rule {casting!r}")

        def cast(storage: AnyStorage) -> AnyStorage:
            result = cast_storage(storage, dtype)
            return result.unshared(storage) if copy else result

        return self._map_values("cast", cast)

    def to_device(self, device: object) -> Self:
        """Return the array on the given device.

        Parameters
        ----------
        device : str, int or None
            "cpu", "cuda" for the current GPU, "cuda:1" or a GPU's number. None means the array's
            own device.

        Returns
        -------
        sparse array
            This array itself if it is already there, and otherwise a copy in the same format.

        Raises
        ------
        ValueError
            If `device` is neither the CPU nor a CUDA device.
        RuntimeError
            If the GPU cannot be used. The message says what is missing.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.to_device("cpu") is a
        True
        """
        storage = transfer.to_device("to_device", self._storage, device)
        return self if storage is self._storage else self._with_storage(storage)

    def asformat(self, format: str | None, copy: bool = False) -> sparray:
        """Return the array in the format of the given name.

        Parameters
        ----------
        format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"} or None
            The format of the result. None means the array's own.
        copy : bool, default False
            If True, the result shares no memory with this array.

        Returns
        -------
        sparse array
            The same as ``tocoo(copy)``, ``tocsr(copy)`` and so on. Without `copy`, that is this
            array itself if it already has the format.

        Raises
        ------
        ValueError
            If the format is unknown, or cannot have this number of axes.

        See Also
        --------
        tocoo, tocsr, tocsc : What each conversion merges and shares.

        Examples
        --------
        >>> coo_array([[1, 0], [0, 2]]).asformat("csc")
        <csc_array: shape=(2, 2), dtype=int64, nnz=2, device=cpu>
        """
        format = self.format if format is None else format
        formats.check_format_name("asformat", "argument #1 'format'", format)
        return _to_format("asformat", self, format, copy)

    def tocoo(self, copy: bool | None = None) -> coo_array:
        """Return the array in coordinate (COO) format.

        Parameters
        ----------
        copy : bool, optional
            True shares nothing, and False shares the values. By default, a COO array is returned as
            it is, and other formats are copied.

        Returns
        -------
        coo_array
            The same entries in the same order, duplicates and explicit zeros included. The zeros
            that pad BSR and DIA are not entries.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]]).tocoo()
        >>> a.row, a.col
        (array([0, 0, 1], dtype=int32), array([0, 2, 2], dtype=int32))
        """
        return _to_format("tocoo", self, "coo", self.format != "coo" if copy is None else copy)

    @from_template(
        _COMPRESS_DOC, format="csr", own="CSR", other="CSC", axes="one or two", lines="rows"
    )
    def tocsr(self, copy: bool = False) -> csr_array:
        """Return the array in compressed sparse row (CSR) format.

        $template

        Examples
        --------
        >>> a = coo_array(([1, 2, 4], ([1, 0, 1], [0, 2, 0])))
        >>> b = a.tocsr()
        >>> b.data, b.indptr
        (array([2, 5]), array([0, 1, 2], dtype=int32))
        """
        return _to_format("tocsr", self, "csr", copy)

    @from_template(_COMPRESS_DOC, format="csc", own="CSC", other="CSR", axes="two", lines="columns")
    def tocsc(self, copy: bool = False) -> csc_array:
        """Return the array in compressed sparse column (CSC) format.

        $template

        Examples
        --------
        >>> a = coo_array(([1, 2, 4], ([1, 0, 1], [0, 2, 0])))
        >>> b = a.tocsc()
        >>> b.data, b.indptr
        (array([5, 2]), array([0, 1, 1, 2], dtype=int32))
        """
        return _to_format("tocsc", self, "csc", copy)

    def tobsr(self, blocksize: Sequence[int] | None = None, copy: bool = False) -> bsr_array:
        """Return the array in block sparse row (BSR) format.

        Parameters
        ----------
        blocksize : tuple of int, optional
            The shape of a block, with the default of `bsr_array`.
        copy : bool, default False
            If True, an array that already has such blocks is copied. Any other always is.

        Returns
        -------
        bsr_array
            Each block that holds an entry, filled up with zeros. Duplicates are added up.

        Examples
        --------
        >>> eye_array(4).tobsr((2, 2)).nnz
        8
        """
        if blocksize is None or np.array_equal(blocksize, getattr(self, "blocksize", ())):
            return _to_format("tobsr", self, "bsr", copy)
        with relabel_errors("tobsr"):
            return FORMAT_CLASSES["bsr"](self, blocksize=blocksize)  # type: ignore[call-arg, return-value]

    def todia(self, copy: bool = False) -> dia_array:
        """Return the array in diagonal (DIA) format.

        Parameters
        ----------
        copy : bool, default False
            If True, an array that already has this format is copied. Any other always is.

        Returns
        -------
        dia_array
            Each diagonal that holds an entry, filled up with zeros. Duplicates are added up.

        Examples
        --------
        >>> eye_array(3, k=1).todia().offsets
        array([1], dtype=int32)
        """
        return _to_format("todia", self, "dia", copy)

    def todok(self, copy: bool = False) -> dok_array:
        """Return the array in dictionary of keys (DOK) format.

        Parameters
        ----------
        copy : bool, default False
            If True, an array that already has this format is copied. Any other always is.

        Returns
        -------
        dok_array
            The same entries, with duplicates added up.

        Examples
        --------
        >>> list(eye_array(2).todok().keys())
        [(0, 0), (1, 1)]
        """
        return _to_format("todok", self, "dok", copy)

    def tolil(self, copy: bool = False) -> lil_array:
        """Return the array in list of lists (LIL) format.

        Parameters
        ----------
        copy : bool, default False
            If True, an array that already has this format is copied. Any other always is.

        Returns
        -------
        lil_array
            The same entries, with duplicates added up.

        Examples
        --------
        >>> eye_array(2).tolil().rows.tolist()
        [[0], [1]]
        """
        return _to_format("tolil", self, "lil", copy)

    @from_template(_DENSE_DOC)
    def toarray(self, order: str | None = None, out: Array | None = None) -> Array:
        """Return the dense equivalent of the array.

        $template

        Raises
        ------
        MemoryError
            If the result is too large. It takes ``size * dtype.itemsize`` bytes.
        TypeError, ValueError
            If `out` has the wrong dtype or the wrong shape, respectively.

        Notes
        -----
        Duplicates are added in the order in which they are stored, so the result is the same on any
        number of threads.

        Examples
        --------
        >>> a = coo_array(([1, 2, 4], ([1, 0, 1], [0, 2, 0])))
        >>> a.toarray()
        array([[0, 0, 2],
               [5, 0, 0]])
        """
        storage = self._storage
        if order not in (None, "C", "F", "c", "f"):
            raise ValueError(f"toarray: argument #1 'order' is {order!r}, but must be 'C' or 'F'")
        if out is None:
            fortran = order in ("F", "f") if order else storage.major_axis == 1
            return storage.backend.to_dense(storage, fortran)
        if order is not None:
            raise ValueError("toarray: give argument #1 'order' or argument #2 'out', not both")
        arg = Arg(out, "out", 2)
        with devices.open_call("toarray", Arg(storage, "self", 0), arg) as call:
            target = Arg(call.writable(arg), "out", 2)
            check_size("toarray", target, storage.shape)
            check_dtype("toarray", target, storage.data.dtype)
            call.backend.overwrite(target.value, storage)
        return out

    @from_template(_DENSE_DOC)
    def todense(self, order: str | None = None, out: Array | None = None) -> Array:
        """Return the dense equivalent of the array; another name for `toarray`.

        $template

        Examples
        --------
        >>> csr_array([1, 0, 2]).todense()
        array([1, 0, 2])
        """
        with relabel_errors("todense"):
            return self.toarray(order, out)

    def check_format(self, full_check: bool = True) -> None:
        """Validate the index arrays again, as the constructor does.

        Every array is validated when it is made. It can become invalid only if index arrays that it
        shares, through ``copy=False``, are changed afterwards.

        Parameters
        ----------
        full_check : bool, default True
            Ignored, and accepted for compatibility with SciPy. The check is always complete.

        Raises
        ------
        ValueError
            If an index is out of bounds, `indptr` is invalid, or the indices no longer have the
            order that was recorded for them.

        Examples
        --------
        >>> index = np.array([0, 2], dtype=np.int32)
        >>> a = coo_array(([1, 2], (index,)), shape=(3,), copy=False)
        >>> a.check_format()
        >>> index[1] = 7
        >>> a.check_format()  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        ValueError: check_format: ... holds 7 at position 1, but axis 0 has size 3
        """
        storage = self._storage
        views = [index.view() for index in storage.index_arrays]
        parts = storage.constructor_tuple(storage.data.view(), views)
        rebuilt = parse.build("check_format", self.format, parts, storage.shape, None, False)
        if storage.known_order not in (None, rebuilt.order):
            raise ValueError("check_format: the indices have changed since the array was made")

    def to_scipy(self, copy: bool | None = None) -> Any:
        """Return the array as a SciPy sparse array of the same format.

        Parameters
        ----------
        copy : bool, optional
            None, the default, and True share nothing. False shares the values and the indices where
            it can, and the caller must then not let SciPy sort, merge or drop the entries.

        Returns
        -------
        scipy.sparse.sparray
            SciPy's class for this format, or its ``coo_array`` for DOK of more than two axes.

        Raises
        ------
        ValueError
            If the array has no axes.
        NotImplementedError
            If the array is on a GPU.

        See Also
        --------
        asarray : Convert in the other direction.

        Notes
        -----
        SciPy has no half-precision dtypes, so they become float32 or complex64. Each element of a
        dense tail becomes an entry. A CSR or CSC array that is not canonical is merged into new
        memory, because SciPy would sort it in place. Read-only values are copied.

        Examples
        --------
        >>> import scipy.sparse.linalg
        >>> a = csr_array([[2.0, 1.0], [0.0, 4.0]])
        >>> scipy.sparse.linalg.spsolve(a.to_scipy(), np.array([3.0, 4.0]))
        array([1., 1.])
        """
        return export.to_scipy(cpu_storage("to_scipy", self), copy)

    def to_torch(self, copy: bool | None = None) -> Any:
        """Return the array as a PyTorch sparse tensor of the same format and device.

        Parameters
        ----------
        copy : bool, optional
            None, the default, and True share nothing. False shares the values, and the indices of
            CSR and CSC, which the caller must then not change.

        Returns
        -------
        torch.Tensor
            A tensor with the layout ``sparse_coo``, ``sparse_csr``, ``sparse_csc`` or
            ``sparse_bsr``. A matrix in another format becomes CSR.

        Raises
        ------
        ValueError
            If the shape has 2**63 elements or more.

        See Also
        --------
        asarray : Convert in the other direction.

        Notes
        -----
        A dense tail becomes the tensor's dense dimensions, and a 1-D CSR array becomes COO. A CSR
        or CSC matrix that is not canonical is merged into new memory, as PyTorch requires.
        Read-only values are copied.

        Examples
        --------
        >>> import torch
        >>> tensor = coo_array([[1, 0], [0, 2]]).to_torch()
        >>> tensor.layout, tensor.values()
        (torch.sparse_coo, tensor([1, 2]))
        """
        return export.to_torch(self._storage, copy)
