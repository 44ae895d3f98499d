"""The diagonal format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sptensor._arguments.messages import SparseEfficiencyWarning, warn
from sptensor._arguments.shapes import is_shape
from sptensor._arrays.converted import dia_layout
from sptensor._arrays.converted.base import ARITHMETIC, check_cpu
from sptensor._arrays.converted.structured import _structured_array, values_of
from sptensor._core.checks import Arg
from sptensor._ops.construct import foreign, parse
from sptensor._ops.elementwise import ufuncs
from sptensor._ops.indexing.diagonals import Band, diagonal_length
from sptensor._typing import AnyStorage, Array, DType, Shape

_MANY_DIAGONALS = 100  # SciPy warns above this.


class dia_array(_structured_array):
    """A sparse matrix that stores whole diagonals (DIA).

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        A dense array, a sparse array, a shape, or ``(data, offsets)``. In the last form,
        ``data[k, j]`` is the element in column ``j`` of the diagonal ``offsets[k]``. Values that
        fall outside the matrix are ignored.
    shape : tuple of int, optional
        The numbers of rows and columns, which ``(data, offsets)`` needs.
    dtype : dtype, optional
        The dtype of the values, by default that of the input.
    copy : bool, optional
        What is shared with diagonals that are given, as for `csr_array`. Other input is copied.
    device : str, optional
        Only "cpu".
    maxprint : int, optional
        How many entries `str` shows. The default is 10.

    Warns
    -----
    SparseEfficiencyWarning
        If converting the input gives over 100 diagonals.

    See Also
    --------
    diags_array : Build a matrix from diagonals that are not padded.

    Notes
    -----
    ``a @ dense`` reads no indices, so this is the fastest format for a stencil on a regular grid.
    The zeros are only padding: no operation takes them for entries, though `nnz` counts them.

    That product and ``dense @ a`` are for float32, float64, complex64 and complex128, with a NumPy
    operand that the array's dtype can hold. Scaling, functions of one operand, transposing and
    adding two DIA arrays need no conversion to CSR either.

    The format is kept by `copy`, `astype`, `T`, arithmetic with a scalar, functions of one operand,
    ``+``, ``-``, ``*`` and ``@`` with DIA, and ``*`` and ``/`` with a dense array. Any other result
    has the format that it would have for CSR.

    Examples
    --------
    >>> dia_array(([[1, 2, 3], [4, 5, 6]], [0, 1]), shape=(3, 3)).toarray()
    array([[1, 5, 0],
           [0, 2, 6],
           [0, 0, 3]])
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "dia"
    _index_names = ("offsets",)
    _from_parts = staticmethod(dia_layout.from_parts)
    _layout: dia_layout.Diagonals

    def __init__(
        self,
        arg1: Any,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        copy: bool | None = None,
        *,
        device: object = None,
        maxprint: int | None = None,
    ) -> None:
        function = type(self).__name__
        check_cpu(function, self.format, device)
        sizes, dtype, copy = parse.keywords(function, shape, dtype, copy)
        if isinstance(arg1, dia_array) or (foreign.is_scipy(arg1) and arg1.format == "dia"):
            parse.check_shape(function, sizes, arg1.shape)
            if copy is None and foreign.is_scipy(arg1):
                copy = True
            arg1, sizes = (arg1.data, arg1.offsets), arg1.shape
        if isinstance(arg1, tuple) and len(arg1) == 2 and not is_shape(arg1):
            if sizes is None:
                raise ValueError(f"{function}: (data, offsets) needs argument #2 'shape'")
            data, offsets = Arg(arg1[0], "data", 1), Arg(arg1[1], "offsets", 1)
            self._layout = dia_layout.from_parts(function, data, offsets, sizes, dtype, copy)
        else:
            self._layout = self._from_storage(function, self._parse(arg1, sizes, dtype, device))
        if maxprint is not None:
            self.maxprint = maxprint

    @staticmethod
    def _from_storage(function: str, storage: AnyStorage) -> dia_layout.Diagonals:
        layout = dia_layout.from_storage(function, storage)
        if (count := len(layout.offsets)) > _MANY_DIAGONALS:
            message = f"{function}: the dia format stores all of {count} diagonals; csr would not"
            warn(message, SparseEfficiencyWarning)
        return layout

    @classmethod
    def _from_bands(cls, function: str, bands: list[Band], shape: Shape, dtype: DType) -> Self:
        lengths = [diagonal_length(shape[0], shape[1], k) for k, _ in bands]
        whole = [(k, np.broadcast_to(x, n)) for (k, x), n in zip(bands, lengths, strict=True) if n]
        return cls._from_layout(dia_layout.from_bands(function, whole, shape, dtype))

    def _keeps_format(self, operation: str, other: Any) -> bool:
        if operation in ARITHMETIC:
            return getattr(other, "format", "dia") == "dia"
        return super()._keeps_format(operation, other)

    def _set_parts(self, name: str, data: Any, offsets: Any) -> None:
        parts = Arg(data, "data", 0), Arg(offsets, "offsets", 0)
        self._layout = dia_layout.from_parts(f"dia_array.{name}", *parts, self.shape)

    @property
    def data(self) -> Array:
        """The diagonals, as a writable view with a row for each offset.

        Examples
        --------
        >>> dia_array([[1, 5], [0, 2]]).data
        array([[1, 2],
               [0, 5]])
        """
        return self._layout.data.view()

    @data.setter
    def data(self, value: Any) -> None:
        self._set_parts("data", value, self.offsets)

    @property
    def offsets(self) -> Array:
        """How far above the main diagonal each row of `data` lies. The array is read-only.

        Examples
        --------
        >>> dia_array([[1, 0], [5, 2]]).offsets
        array([-1,  0], dtype=int32)
        """
        return self._layout.offsets.view()

    @offsets.setter
    def offsets(self, value: Any) -> None:
        self._set_parts("offsets", self.data, value)

    def _try_dense_times(self, function: str, dense: Any) -> Array | None:
        product = (
            self._try_times_dense(function, dense.T, True) if type(dense) is np.ndarray else None
        )
        return None if product is None else product.T

    def _try_add(self, ufunc: np.ufunc, other: dia_layout.Diagonals) -> Any:
        name = ufunc.__name__
        first = self._layout.aligned_with(name, other)
        second = other.aligned_with(name, self._layout)
        return self._try_on_values(
            first, lambda x: ufuncs.binary(name, ufunc, x, values_of(second))
        )

    def sum_duplicates(self) -> None:
        pass

    def to_scipy(self, copy: bool | None = None) -> Any:
        return self._layout.to_scipy(copy)
