"""Methods that change the shape or the order of the axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.shapes import as_axis, as_shape, is_integer, squeezed_axes
from sptensor._arrays.gate import cpu_storage
from sptensor._arrays.holder import ArrayBase, wrap
from sptensor._ops.indexing import resize
from sptensor._ops.shape import reshape
from sptensor._structure import convert

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray


def _shape_argument(function: str, args: tuple[Any, ...]) -> Any:
    """Return a shape that was given as one argument or as separate sizes."""
    if not args:
        raise TypeError(f"{function}: give a shape")
    return args[0] if len(args) == 1 else args


class Shaping(ArrayBase):
    """Transposing, reshaping and resizing."""

    __slots__ = ()

    def transpose(self, axes: Any = None, *more: Any, copy: bool = False) -> sparray:
        """Return the array with its axes permuted.

        Parameters
        ----------
        axes : sequence of int or int, optional
            Axis ``i`` of the result is axis ``axes[i]`` of this array. By default, the axes are
            reversed.
        *more : int
            The remaining axes, if they are given one by one, as in ``a.transpose(2, 0, 1)``.
        copy : bool, default False
            If True, the result shares no memory with this array.

        Returns
        -------
        sparse array
            Swapping the axes of a matrix turns CSR into CSC, and CSC into CSR. COO stays COO.

        Raises
        ------
        ValueError
            If `axes` is not a permutation of the array's axes.

        See Also
        --------
        T, mT, moveaxis

        Notes
        -----
        Without `copy` or a dense tail, no entry is moved: the result shares the values and the
        indices, and takes constant time. An axis of a dense tail that would come before a sparse
        axis becomes sparse.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).transpose().toarray()
        array([[1, 0],
               [0, 0],
               [2, 4]])
        >>> coo_array((2, 3, 4)).transpose(2, 0, 1).shape
        (4, 2, 3)
        """
        if is_integer(axes):
            axes = (axes, *more)
        elif len(more) > 1:
            raise TypeError(f"transpose: after {axes!r} it takes only 'copy', but got {more}")
        elif more:
            copy = more[0]  # SciPy takes `copy` by position.
        storage = self._storage
        ndim, what = len(storage.shape), "argument #1 'axes'"
        if axes is None:
            order = tuple(range(ndim - 1, -1, -1))
        elif not np.iterable(axes):
            raise TypeError(f"transpose: {what} must be a sequence of axes, not {axes!r}")
        else:
            order = tuple(as_axis("transpose", f"an axis in {what}", a, ndim) for a in axes)
            if sorted(order) != list(range(ndim)):
                raise ValueError(f"transpose: {what} is {axes}, not an order of {ndim} axes")
        result = convert.transpose(storage, order)
        return self._finish("transpose", wrap(result.unshared(storage) if copy else result))

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = False) -> sparray:
        """Return an array with the same elements in another shape.

        Parameters
        ----------
        *shape : int or tuple of int
            The new shape, as one tuple or as separate sizes. One size may be -1, and is then
            inferred from the others.
        order : {"C", "F"}, default "C"
            Whether elements are read and placed with the last axis changing fastest ("C") or the
            first ("F").
        copy : bool, default False
            If True, the result shares no memory with this array. Otherwise it shares the values.

        Returns
        -------
        sparse array
            A `coo_array`, unless the shape is unchanged. Then it is this array, or a copy of it.

        Raises
        ------
        ValueError
            If the new shape has a different number of elements.

        See Also
        --------
        resize : Crop or pad, in place.

        Notes
        -----
        Only the coordinates are recomputed, so the cost depends on the entries and not on the
        shape. Duplicates and explicit zeros stay.

        Examples
        --------
        >>> csr_array([[1, 0, 0], [0, 0, 2]]).reshape(-1, 2).toarray()
        array([[1, 0],
               [0, 0],
               [0, 2]])
        """
        storage = cpu_storage("reshape", self)
        if order not in ("C", "F"):
            raise ValueError(f"reshape: 'order' is {order!r}, but must be 'C' or 'F'")
        new_shape = reshape.as_new_shape(
            "reshape", "the new shape", _shape_argument("reshape", shape), storage.shape
        )
        result = reshape.reshape("reshape", storage, new_shape, order == "F")
        if result is storage and not copy:
            return cast("sparray", self)
        return self._finish("reshape", wrap(result.unshared(storage) if copy else result))

    def ravel(self, order: str = "C") -> sparray:
        """Return the array flattened to one axis.

        Parameters
        ----------
        order : {"C", "F"}, default "C"
            Whether the last axis changes fastest ("C") or the first ("F").

        Returns
        -------
        sparse array
            The same as ``reshape(-1, order=order)``: a `coo_array` that shares the values, or this
            array itself if it has one axis.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).ravel().toarray()
        array([1, 0, 2, 0, 0, 4])
        """
        with relabel_errors("ravel"):
            return self.reshape(-1, order=order)

    def squeeze(self, axis: Any = None) -> sparray:
        """Return the array without axes of size 1.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to remove. By default, all that have size 1.

        Returns
        -------
        sparse array
            A `coo_array` that shares the values, or this array itself if no axis is removed.

        Raises
        ------
        ValueError
            If a given axis does not have size 1.

        See Also
        --------
        expand_dims : Insert an axis of size 1.

        Examples
        --------
        >>> a = coo_array((1, 3, 1))
        >>> a.squeeze().shape, a.squeeze(axis=0).shape
        ((3,), (3, 1))
        """
        axes = squeezed_axes(self.shape, axis)
        with relabel_errors("squeeze"):
            return self.reshape([size for k, size in enumerate(self.shape) if k not in axes])

    def resize(self, *shape: Any) -> None:
        """Crop or pad the array to another shape, in place.

        Entries keep their coordinates. Those outside the new shape are dropped, and new elements
        are zero. If the number of axes changes, the elements keep their offsets in the flattened
        array instead. The format does not change.

        Parameters
        ----------
        *shape : int or tuple of int
            The new shape, as one tuple or as separate sizes.

        Raises
        ------
        ValueError
            If a size is negative, or the format cannot have that number of axes.

        See Also
        --------
        reshape : Rearrange the same elements.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.resize(3, 2)
        >>> a.toarray()
        array([[1, 0],
               [0, 0],
               [0, 0]])
        """
        new_shape = as_shape("resize", "the new shape", _shape_argument("resize", shape))
        self._storage = resize.resize("resize", cpu_storage("resize", self), new_shape)

    @property
    def T(self) -> sparray:
        """The array with its axes reversed.

        As with `transpose`, memory is shared, and CSR and CSC matrices swap formats.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).T
        <csc_array: shape=(3, 2), dtype=int64, nnz=3, device=cpu>
        """
        storage = self._storage
        axes = tuple(range(len(storage.shape)))[::-1]
        return self._finish("transpose", wrap(convert.transpose(storage, axes)))

    @property
    def mT(self) -> sparray:
        """The array with its last two axes swapped.

        This transposes each matrix in a batch. With fewer than two axes it raises ValueError.

        Examples
        --------
        >>> coo_array((5, 2, 3)).mT.shape
        (5, 3, 2)
        """
        if self.ndim < 2:
            raise ValueError(
                f"mT: the array must have at least two axes, but the shape is {self.shape}"
            )
        return self.transpose([*range(self.ndim - 2), -1, -2])
