"""What BSR and DIA share: their values are one dense array, and they have their own products.

The methods here avoid converting. Each gives its gain over converting, for BSR with 18,000 blocks
of 3 x 3 and for DIA with 5 diagonals of 90,000 elements.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.converted.base import _converted_array, is_scalar
from sptensor._arrays.holder import wrap
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates
from sptensor._ops.elementwise import ufuncs
from sptensor._tuning.structure import affords_table
from sptensor._typing import AnyStorage, Array


def values_of(layout: Any) -> Coordinates:
    """Return the values as the dense tail of one entry, for element-wise operations to work on."""
    return Coordinates(layout.data[None], (), layout.data.shape, CANONICAL)


class _structured_array(_converted_array):
    __slots__ = ()

    # The attributes that follow `data` in the constructor's tuple, and go by these names in files.
    _index_names: ClassVar[tuple[str, ...]]
    # Validates the function's name, `data`, those indices and the shape, and makes the layout.
    _from_parts: ClassVar[Any]

    def _parts(self) -> tuple[Array, ...]:
        return tuple(getattr(self, name) for name in ("data", *self._index_names))

    def _own_kernel(self) -> Callable[[Array, Array], Any]:
        return self._layout.times_dense

    def _keeps_format(self, operation: str, other: Any) -> bool:
        if operation in ("negative", "unary") or (operation == "power" and is_scalar(other)):
            return True
        return super()._keeps_format(operation, other)

    def _map_values(self, operation: str, change: Callable[[AnyStorage], AnyStorage]) -> Self:
        result = self._try_on_values(self._layout.merged(operation), change)
        return super()._map_values(operation, change) if result is None else result

    def _binary(self, ufunc: np.ufunc, other: Any, reflected: bool = False) -> Any:
        result, scales = None, ufunc is np.multiply or (ufunc is np.divide and not reflected)
        if ufunc in (np.add, np.subtract) and type(other) is type(self):
            if other.shape == self.shape and not reflected:
                result = self._try_add(ufunc, other._layout)
        elif scales and self._keeps_padding(ufunc, other):
            layout = self._layout.merged(ufunc.__name__)
            result = self._try_on_values(
                layout, lambda x: wrap(x)._binary(ufunc, other, reflected)._storage
            )
        return super()._binary(ufunc, other, reflected) if result is None else result

    def _scale(self, ufunc: np.ufunc, scalar: Any) -> None:
        if self._keeps_padding(ufunc, scalar):
            layout = self._layout.merged(ufunc.__name__)
            scaled = ufuncs.scale_in_place(ufunc, values_of(layout), scalar)
            self._layout = layout.with_data(scaled.data[0])
        else:
            super()._scale(ufunc, scalar)

    def _keeps_padding(self, ufunc: np.ufunc, other: Any) -> bool:
        """Whether `other` is a scalar for which ufunc(0, other) is zero."""
        if not is_scalar(other) or isinstance(other, (str, bytes)):
            return False
        scalar: Any = other[()] if isinstance(other, np.ndarray) else other
        return bool(ufuncs.on_zero(ufunc, self.dtype, scalar, 1) == 0)

    def _try_on_values(self, layout: Any, change: Callable[[AnyStorage], Any]) -> Self | None:
        """Change the values and keep the pattern: 7x for BSR times a scalar, and 29x for DIA."""
        data = change(values_of(layout)).data
        # An operation that drops zeros leaves no entry if all the values become zero.
        return self._from_layout(layout.with_data(data[0])) if len(data) else None

    def _try_add(self, ufunc: np.ufunc, other: Any) -> Any:
        """Add or subtract a layout of this format and shape: 3.9x for BSR, and 17x for DIA."""
        raise NotImplementedError

    @property
    def T(self) -> Self:
        return self._from_layout(self._layout.transposed("transpose"))

    def transpose(self, axes: Any = None, *more: Any, copy: bool = False) -> sparray:
        return self.T if axes is None and not more else super().transpose(axes, *more, copy=copy)

    def sum(
        self, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
    ) -> Any:
        is_plain = dtype is None and out is None and not keepdims
        if is_plain and (result := self._try_sum(axis)) is not None:
            return result
        return super().sum(axis, dtype, out, keepdims=keepdims)

    def _try_sum(self, axis: Any) -> Array | None:
        """Sum the rows or the columns as a product with ones: 7x for BSR, and 8x for DIA."""
        # Like any sum, it must be in double precision.
        if type(axis) is not int or not -2 <= axis < 2 or self.dtype.char not in "dD":
            return None
        if not affords_table(self.shape[axis], self._layout.data.size):
            return None
        product = self._try_times_dense if axis % 2 else self._try_dense_times
        return product("sum", np.ones(self.shape[axis], self.dtype))

    def _try_times_dense(self, function: str, dense: Any, *transposes: bool) -> Array | None:
        """Multiply with the format's own kernel: 5x for BSR times a vector, and 6x for DIA."""
        layout = self._layout
        rows, inner = layout.shape[::-1] if transposes else layout.shape
        is_plain = type(dense) is np.ndarray and 0 < dense.ndim < 3 and 0 not in dense.strides
        if not is_plain or len(dense) != inner or not rows * dense.size:
            return None
        dtype = layout.dtype
        if dtype.char not in "fdFD" or not (
            dense.dtype is dtype or np.can_cast(dense.dtype, dtype)
        ):
            return None
        out = allocate.empty(function, (rows, *dense.shape[1:]), dtype)
        dense = as_contiguous(dense.astype(dtype, copy=False))
        has_nan = layout.times_dense(out, dense, *transposes)
        if not has_nan:
            return out
        # A NaN may be spurious: padding times NaN or infinity, or duplicates that overflow. The
        # general product has no padding, and merges duplicates.
        return out if np.isfinite(dense).all() and layout.merged(function) is layout else None
