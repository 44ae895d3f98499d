"""The base class of all formats, which combines the mixins."""

from __future__ import annotations

from collections.abc import Sequence
from types import GenericAlias
from typing import Any, Self

from sptensor._arrays.conversion import Conversion
from sptensor._arrays.display import Display
from sptensor._arrays.docstrings import CONSTRUCTOR_DOC, from_template
from sptensor._arrays.holder import FORMAT_CLASSES, unwrap
from sptensor._arrays.indexing import Indexing
from sptensor._arrays.minmax import MinMax
from sptensor._arrays.operators import Operators
from sptensor._arrays.pickling import Pickling
from sptensor._arrays.products import Products
from sptensor._arrays.protocols import Protocols
from sptensor._arrays.quantiles import Quantiles
from sptensor._arrays.reductions import Reductions
from sptensor._arrays.shaping import Shaping
from sptensor._core.kernels.indices import CANONICAL
from sptensor._ops.construct import parse, validate
from sptensor._structure import coalesce, filters
from sptensor._typing import Array


class _Format:
    """A read-only descriptor for `format`, so that an instance attribute cannot shadow it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, array: object, owner: type) -> str:
        return self.name

    def __set__(self, array: object, value: object) -> None:
        raise AttributeError("'format' cannot be set; call asformat()")


@from_template(CONSTRUCTOR_DOC)
class sparray(
    Conversion,
    Display,
    Indexing,
    MinMax,
    Operators,
    Pickling,
    Products,
    Protocols,
    Quantiles,
    Reductions,
    Shaping,
):
    """The base class of `coo_array`, `csr_array` and the other formats.

    It defines the methods and operators that all formats share. Use it in ``isinstance`` and in
    annotations; to make an array, call one of its subclasses.

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        The contents, in one of the forms that the subclass lists.
    $template

    See Also
    --------
    coo_array : Any number of axes, with coordinates for each entry.
    csr_array : A vector or a matrix, stored row by row.
    csc_array : A matrix, stored column by column.
    bsr_array, dia_array : A matrix of dense blocks, or of whole diagonals.
    dok_array, lil_array : For filling an element at a time.

    Notes
    -----
    An *element* is the value at any position, and an *entry* is what the array stores. An element
    with no entry is zero. Several entries at one position are *duplicates*, and mean their sum, or
    their OR for bool. An array is *canonical* if its entries are sorted and have no duplicates.

    Operators and indexing follow NumPy: ``*`` is element-wise, and ``@`` is the matrix product.
    Operations that would make every zero nonzero, such as ``a + 1`` and ``np.exp(a)``, raise an
    error, as does ``np.asarray(a)``. Call `toarray` for a dense array.

    Reading never changes an array, so threads may share one. On a GPU, a method that has no GPU
    kernel raises NotImplementedError; call ``to_device("cpu")`` first.

    **Element-wise results.** A function of one array keeps its format, and so does arithmetic with
    a number. Two sparse arrays give CSC if the left one is CSC, otherwise CSR, and COO beyond two
    axes; so do comparisons, `maximum` and `minimum` with a number. COO stands in for CSR or CSC
    where they would lose a dense tail, or need over ``2**24`` pointers for few entries. With a
    dense array, ``*``, ``&``, ``np.logical_and`` and ``/`` by it give COO. Between two sparse
    arrays, NaN or infinity times an unstored zero is NaN.

    **In place.** ``*=`` and ``/=`` by a number, and assignment to stored elements, write to the
    values where they are, so arrays that share them see it. Read-only values are copied first, as
    are duplicates that must be merged. On integers, ``/=`` by a number is a TypeError. Other
    augmented assignments make a new array. The methods that change the structure put new buffers in
    place and never write into yours, and a refused call changes nothing.

    **Selections** have values of their own. One from CSR or CSC keeps the format if it keeps the
    rank, and is otherwise COO. As in SciPy, a vector picked from such a matrix by two index arrays,
    or by a full mask, is dense. Iteration goes over the first axis.

    **Assignment** takes a number, a dense array or a sparse one. Zeros add no entries, and
    assigning them costs only what is stored, however large the selection. CSR, CSC and dense tails
    keep the entries that become zero, until `eliminate_zeros`. A value from ``np.broadcast_to``
    costs its distinct elements and the entries that they make. A Python number that the dtype
    cannot hold is refused, also in ``np.where``, ``np.nan_to_num`` and lists given with `dtype`. A
    float in range is truncated or rounded, and arrays are cast as NumPy casts them.

    **Inputs** may be strided, Fortran-ordered, unaligned or big-endian, but are shared only if they
    are contiguous, aligned and already of the stored dtype.

    **Pickles** hold the public class and its constructor's arguments, so loading validates them and
    later releases can open them. Attributes that you set are kept, by ``copy.deepcopy`` too, and a
    subclass's own ``__init__`` is not called again.

    Examples
    --------
    >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
    >>> isinstance(a, sparray), a.format
    (True, 'csr')
    >>> (2 * a)[:, 1:].toarray()
    array([[0, 4],
           [0, 8]])
    """

    __module__ = "sptensor"
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __init_subclass__(cls) -> None:
        # The first class with a format is the one that `wrap` uses, not a user's subclass.
        if hasattr(cls, "format") and FORMAT_CLASSES.setdefault(cls.format, cls) is cls:
            cls.format = _Format(cls.format)  # type: ignore[assignment]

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
        if not hasattr(self, "format"):
            raise TypeError(f"{function}: make a coo_array, csr_array or csc_array instead")
        self._storage = parse.build(function, self.format, unwrap(arg1), shape, dtype, copy, device)
        if maxprint is not None:
            self.maxprint = maxprint

    __class_getitem__: Any = classmethod(GenericAlias)

    @property
    def data(self) -> Array:
        """The stored values, as an array of shape ``(nnz, *tail)``.

        This is a view, so writing to it changes this array and any that shares its values. It is
        writable unless the array was made from read-only values. Assigning an array of the same
        shape replaces the values without a copy where possible, and may change the dtype.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.data[0] = 9
        >>> a.data
        array([9, 2, 4])
        >>> a.data = a.data / 2
        >>> a.dtype
        dtype('float64')
        """
        return self._storage.data.view()

    @data.setter
    def data(self, value: Any) -> None:
        self._storage = validate.with_values(f"{type(self).__name__}.data", self._storage, value)

    @property
    def has_canonical_format(self) -> bool:
        """Whether the entries are sorted and have no duplicates.

        The order is row by row, or for CSC column by column. Explicit zeros are allowed. The flag
        is computed from the indices, so assignment cannot change it: assigning True raises
        ValueError unless the array is canonical, and assigning False does nothing.

        Examples
        --------
        >>> a = coo_array(([1, 2, 4], ([1, 0, 1], [0, 2, 0])))
        >>> a.has_canonical_format, a.coalesce().has_canonical_format
        (False, True)
        """
        return self._order() == CANONICAL

    @has_canonical_format.setter
    def has_canonical_format(self, value: bool) -> None:
        if value and not self.has_canonical_format:
            raise ValueError(
                "has_canonical_format: the indices are unsorted or hold duplicates; "
                "call sum_duplicates()"
            )

    def _order(self) -> int:
        return self._storage.order

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: the array has no axes")
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"bool: the truth of an array of shape {self.shape} is ambiguous")
        return bool(self.item())

    def sum_duplicates(self) -> None:
        """Sort the entries and add up those at the same position, in place.

        The elements do not change. Duplicates are added in the order in which they are stored, and
        a sum of zero stays as an explicit zero. The result goes into new buffers, so arrays that
        shared the old ones are not affected. A canonical array is left as it is.

        See Also
        --------
        coalesce : Return the result as a copy.
        eliminate_zeros : Drop explicit zeros.

        Examples
        --------
        >>> a = coo_array(([1, 2, 4], ([1, 0, 1], [0, 2, 0])))
        >>> a.sum_duplicates()
        >>> a.data, a.row
        (array([2, 5]), array([0, 1], dtype=int32))
        """
        self._storage = coalesce.coalesce(self._storage)

    def coalesce(self) -> Self:
        """Return a copy with the entries sorted and the duplicates added up.

        Returns
        -------
        sparse array
            A canonical array of the same format and dtype, which shares no memory with this one.

        See Also
        --------
        sum_duplicates : The same, in place.

        Examples
        --------
        >>> a = coo_array(([1, 2, 4], ([1, 0, 1], [0, 2, 0])))
        >>> a.coalesce().data, a.data
        (array([2, 5]), array([1, 2, 4]))
        """
        return self._map_values("cast", lambda x: coalesce.coalesce(x).unshared(x))

    def eliminate_zeros(self) -> None:
        """Drop the entries whose stored value is zero, in place.

        An entry with a dense tail is dropped only if all of it is zero. The other entries keep
        their order. If any is dropped they move to new buffers, so arrays that shared the old ones
        are not affected. Duplicates are not merged: to drop those that cancel, call
        `sum_duplicates` first.

        Examples
        --------
        >>> a = coo_array(([1, 0, 4], ([0, 1, 2],)))
        >>> a.eliminate_zeros()
        >>> a.data
        array([1, 4])
        """
        self._storage = filters.drop_zeros(self._storage)
