"""The block sparse row format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sptensor._arguments.shapes import is_shape
from sptensor._arrays.base import sparray
from sptensor._arrays.compressed import _array_with_indptr
from sptensor._arrays.converted import bsr_layout
from sptensor._arrays.converted.base import check_cpu
from sptensor._arrays.converted.structured import _structured_array
from sptensor._arrays.holder import wrap
from sptensor._core.checks import Arg
from sptensor._ops.construct import foreign, parse
from sptensor._typing import Array, Shape


class bsr_array(_structured_array, _array_with_indptr):
    """A sparse matrix of dense blocks, in block sparse row (BSR) format.

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        A dense array, a sparse array, a shape, ``(data, (row, col))`` as for `csr_array`, or
        ``(data, indices, indptr)``. In the last form, `data` has the shape ``(blocks, R, C)``, and
        the indices count blocks.
    shape : tuple of int, optional
        The numbers of rows and columns, which the blocks must tile.
    dtype : dtype, optional
        The dtype of the values, by default that of the input.
    copy : bool, optional
        What is shared with blocks that are given, as for `csr_array`. Other input is copied.
    blocksize : tuple of int, optional
        The shape ``(R, C)`` of a block. By default it is that of the given blocks, or else a square
        of side 6, 4, 3, 2 or 1 that the entries fill to over 70%, chosen as in SciPy.
    device : str, optional
        Only "cpu".
    maxprint : int, optional
        How many entries `str` shows. The default is 10.

    See Also
    --------
    csr_array : The format in which most operations on this one run.

    Notes
    -----
    ``a @ dense`` reads one index for each block, so it is faster than with CSR where the blocks are
    full, as in finite elements with several unknowns at each node. The zeros in a block are only
    padding: no operation takes them for entries, though `nnz` counts them.

    That product is for float32, float64, complex64 and complex128, with a NumPy operand that the
    array's dtype can hold. Scaling, functions of one operand, transposing and adding two BSR arrays
    need no conversion to CSR either.

    The format is kept by `copy`, `astype`, `T`, arithmetic with a scalar, functions of one operand,
    and ``+``, ``-``, ``*`` and ``@`` with a sparse array. Any other result has the format that it
    would have for CSR.

    Examples
    --------
    >>> a = bsr_array(([[[1, 2], [3, 4]]], [1], [0, 1]), shape=(2, 4))
    >>> a.toarray()
    array([[0, 0, 1, 2],
           [0, 0, 3, 4]])
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "bsr"
    _index_names = ("indices", "indptr")
    _from_parts = staticmethod(bsr_layout.from_parts)
    _layout: bsr_layout.Blocks
    _from_storage = staticmethod(bsr_layout.from_storage)

    def __init__(
        self,
        arg1: Any,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        copy: bool | None = None,
        blocksize: Sequence[int] | None = None,
        *,
        device: object = None,
        maxprint: int | None = None,
    ) -> None:
        function = type(self).__name__
        check_cpu(function, self.format, device)
        sizes, dtype, copy = parse.keywords(function, shape, dtype, copy)
        wanted = bsr_layout.as_blocksize(function, blocksize)
        ours = isinstance(arg1, bsr_array)
        parts = arg1._parts() if ours else foreign.block_parts(function, "argument #1", arg1)
        if parts is not None and wanted in (None, parts[0].shape[1:]):
            parse.check_shape(function, sizes, tuple(arg1.shape))
            if copy is None and not ours:
                copy = True
            arg1, sizes = parts, tuple(arg1.shape)
        if isinstance(arg1, tuple) and len(arg1) == 3 and not is_shape(arg1):
            data, indices, indptr = map(Arg, arg1, ("data", "indices", "indptr"), (1, 1, 1))
            self._layout = bsr_layout.from_parts(
                function, data, indices, indptr, sizes, dtype, copy
            )
            if wanted not in (None, self.blocksize):
                raise ValueError(
                    f"{function}: 'blocksize' is {wanted}, but the blocks are {self.blocksize}"
                )
        else:
            storage = self._parse(arg1, sizes, dtype, device)
            self._layout = bsr_layout.from_storage(function, storage, wanted)
        if maxprint is not None:
            self.maxprint = maxprint

    def _keeps_format(self, operation: str, other: Any) -> bool:
        if operation in ("add", "subtract", "multiply", "matmul") and isinstance(other, sparray):
            return True
        return super()._keeps_format(operation, other)

    def _try_add(self, ufunc: np.ufunc, other: bsr_layout.Blocks) -> Any:
        if other.blocksize != self.blocksize:
            return None
        first, second = (wrap(x.as_entries(ufunc.__name__)) for x in (self._layout, other))
        return self._from_layout(bsr_layout.from_entries(first._binary(ufunc, second)._storage))

    def _set_parts(self, name: str, *parts: Any) -> None:
        data, indices, indptr = map(Arg, parts, ("data", "indices", "indptr"), (0, 0, 0))
        layout = bsr_layout.from_parts(f"bsr_array.{name}", data, indices, indptr, self.shape)
        self._layout = layout if name == "data" else layout.with_data(data.value)

    @property
    def data(self) -> Array:
        """The blocks, as a writable view of shape ``(blocks, R, C)``.

        Examples
        --------
        >>> bsr_array(np.eye(4), blocksize=(2, 2)).data.shape
        (2, 2, 2)
        """
        return self._layout.data.view()

    @data.setter
    def data(self, value: Any) -> None:
        self._set_parts("data", value, self.indices, self.indptr)

    @property
    def indices(self) -> Array:
        """The column of each block, counted in blocks. The array is read-only.

        Examples
        --------
        >>> bsr_array(np.eye(4), blocksize=(2, 2)).indices
        array([0, 1], dtype=int32)
        """
        return self._layout.grid.indices.view()

    @indices.setter
    def indices(self, value: Any) -> None:
        self._set_parts("indices", self.data, value, self.indptr)

    @property
    def indptr(self) -> Array:
        """The offset in `data` at which each row of blocks starts, and then their number.

        Examples
        --------
        >>> bsr_array(np.eye(4), blocksize=(2, 2)).indptr
        array([0, 1, 2], dtype=int32)
        """
        return self._layout.grid.indptr.view()

    @indptr.setter
    def indptr(self, value: Any) -> None:
        self._set_parts("indptr", self.data, self.indices, value)

    @property
    def blocksize(self) -> Shape:
        """The shape of each block.

        Examples
        --------
        >>> bsr_array(kron(eye_array(2), np.ones((3, 3)))).blocksize
        (3, 3)
        """
        return self._layout.blocksize

    def sort_indices(self) -> None:
        """Sort the blocks of each row by index, in place.

        Examples
        --------
        >>> a = bsr_array((np.ones((2, 2, 2)), [1, 0], [0, 2]))
        >>> a.sort_indices()
        >>> a.indices
        array([0, 1], dtype=int32)
        """
        if not self.has_sorted_indices:
            self._layout = self._layout.sorted()

    def sorted_indices(self) -> Self:
        """Return a copy with the blocks of each row sorted by index.

        Returns
        -------
        bsr_array
            An array that shares no memory with this one.

        Examples
        --------
        >>> bsr_array((np.ones((2, 2, 2)), [1, 0], [0, 2])).sorted_indices().indices
        array([0, 1], dtype=int32)
        """
        result = self.copy()
        result.sort_indices()
        return result

    def _order(self) -> int:
        return self._layout.grid.order

    def _edit(self, name: str, *args: Any) -> None:
        """Call a mutator with the padding in place, so that blocks of zeros are kept."""
        padded = wrap(self._layout.padded(name))
        getattr(padded, name)(*args)
        self._storage = padded._storage

    def __setitem__(self, key: Any, value: Any) -> None:
        self._edit("__setitem__", key, value)

    def setdiag(self, values: Any, k: int = 0) -> None:
        self._edit("setdiag", values, k)

    def resize(self, *shape: Any) -> None:
        self._edit("resize", *shape)

    def sum_duplicates(self) -> None:
        self._layout = self._layout.merged("sum_duplicates")

    def to_scipy(self, copy: bool | None = None) -> Any:
        return self._layout.to_scipy(copy)

    def to_torch(self, copy: bool | None = None) -> Any:
        return self._layout.to_torch(copy)
