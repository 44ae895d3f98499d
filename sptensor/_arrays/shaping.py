"""Methods that change the shape or the order of the axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sptensor._arguments.messages import errors_named
from sptensor._arguments.shapes import as_axes, as_axis, as_shape, is_integer
from sptensor._arrays.gate import on_cpu
from sptensor._arrays.holder import Holder, wrap
from sptensor._ops.indexing import resize
from sptensor._ops.shape import reshape
from sptensor._structure import convert

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray


def _sizes(function: str, args: tuple[Any, ...]) -> Any:
    if not args:
        raise TypeError(f"{function}: give a shape")
    return args[0] if len(args) == 1 else args


class Shaping(Holder):
    __slots__ = ()

    def transpose(self, axes: Any = None, *more: Any, copy: bool = False) -> sparray:
        """Return the array with its axes permuted, or by default reversed.

        The axes come in a sequence, or one by one. CSR becomes CSC and the other way round. An axis of
        the dense tail that would come before a sparse axis becomes sparse.
        """
        if is_integer(axes):
            axes = (axes, *more)
        elif len(more) > 1:
            raise TypeError(f"transpose: after {axes!r} it takes only 'copy', but got {more}")
        elif more:
            copy = more[0]
        ndim, what = self.ndim, "argument #1 'axes'"
        if axes is None:
            order = tuple(range(ndim - 1, -1, -1))
        elif not np.iterable(axes):
            raise TypeError(f"transpose: {what} must be a sequence of axes, not {axes!r}")
        else:
            order = tuple(as_axis("transpose", f"an axis in {what}", a, ndim) for a in axes)
            if sorted(order) != list(range(ndim)):
                raise ValueError(f"transpose: {what} is {axes}, not an order of {ndim} axes")
        result = convert.transpose(self._storage, order)
        return wrap(result.unshared(self._storage) if copy else result)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = False) -> sparray:
        """Return a `coo_array` of another shape, or this array if it has that shape.

        One size may be -1. `order` is "C" or "F". Without `copy`, the values are shared.

        Examples
        --------
        >>> csr_array([[1, 0, 0], [0, 0, 2]]).reshape(-1, 2).toarray()
        array([[1, 0],
               [0, 0],
               [0, 2]])
        """
        storage = on_cpu("reshape", self)
        if order not in ("C", "F"):
            raise ValueError(f"reshape: 'order' is {order!r}, but must be 'C' or 'F'")
        wanted = reshape.as_new_shape(
            "reshape", "the new shape", _sizes("reshape", shape), storage.shape
        )
        result = reshape.reshape("reshape", storage, wanted, order == "F")
        if copy:
            return wrap(result.unshared(storage))
        return cast("sparray", self) if result is storage else wrap(result)

    def ravel(self, order: str = "C") -> sparray:
        """Return ``reshape(-1, order=order)``."""
        with errors_named("ravel"):
            return self.reshape(-1, order=order)

    def squeeze(self, axis: Any = None) -> sparray:
        """Return the `reshape` without some axes of size 1, or by default without all of them."""
        axes = as_axes("squeeze", "'axis'", axis, self.ndim)
        if axis is not None and any(self.shape[k] != 1 for k in axes):
            raise ValueError(f"squeeze: 'axis' is {axis}, but the shape is {self.shape}")
        with errors_named("squeeze"):
            return self.reshape(
                [size for k, size in enumerate(self.shape) if size != 1 or k not in axes]
            )

    def resize(self, *shape: Any) -> None:
        """Take another shape, dropping the entries that lie outside it.

        If the number of axes changes, the elements keep their order in the flattened array instead.
        """
        wanted = as_shape("resize", "the new shape", _sizes("resize", shape))
        self._storage = resize.resize("resize", on_cpu("resize", self), wanted)

    @property
    def T(self) -> sparray:
        """The array with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> sparray:
        """The array with its last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT: it takes two axes, but the shape is {self.shape}")
        return self.transpose([*range(self.ndim - 2), -1, -2])
