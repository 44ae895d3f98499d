"""What BSR and DIA share: their values are one dense array, and they have their own products."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.converted import Rule, _converted_array, always, with_scalar
from sptensor._arrays.holder import wrap
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates
from sptensor._ops.elementwise.ufuncs import on_zero
from sptensor._tuning.structure import affords_table
from sptensor._typing import Array


def values_of(layout: Any) -> sparray:
    """Return the values as the dense tail of one entry, so that element-wise methods take them."""
    return wrap(Coordinates(layout.data[None], (), layout.data.shape, CANONICAL))


class _structured_array(_converted_array):
    __slots__ = ()

    _KEEPS: ClassVar[Mapping[str, Rule]] = {
        **_converted_array._KEEPS,
        **dict.fromkeys(["negative", "unary"], always),
        "power": with_scalar,
    }

    def _operate(self, operation: str, name: str, *args: Any, **options: Any) -> Any:
        is_binary = len(args) == 1 and not options
        result: Any
        if name in ("__matmul__", "dot", "matvec", "matmat") and is_binary:
            result = self._try_times_dense(name.strip("_"), args[0])
        elif operation in ("add", "subtract") and is_binary and type(args[0]) is type(self):
            result = self._try_add(name, args[0]._layout) if args[0].shape == self.shape else None
        elif name == "sum" and self.dtype.char in "dD":
            result = self._try_sum(*args, **options)
        elif operation == "transpose" and not args and not options:
            result = self._from_layout(self._layout.transposed("transpose"))
        elif operation in ("negative", "unary", "cast") or (
            operation in ("multiply", "divide") and is_binary and self._keeps_padding(name, args[0])
        ):
            result = self._try_on_values(self._layout.merged(name), name, *args, **options)
        else:
            result = None
        return super()._operate(operation, name, *args, **options) if result is None else result

    def _keeps_padding(self, name: str, other: Any) -> bool:
        """Whether `other` is a scalar by which the method `name` scales zero to zero."""
        if not with_scalar(self, other) or isinstance(other, (str, bytes)):
            return False
        ufunc = np.divide if "div" in name else np.multiply
        scalar: Any = other[()] if isinstance(other, np.ndarray) else other
        return bool(on_zero(ufunc, self.dtype, scalar, 1) == 0)

    def _try_add(self, name: str, other: Any) -> Any:
        """Add or subtract a layout of this format and shape, without converting either."""
        raise NotImplementedError

    def _try_dense_times(self, function: str, dense: Any) -> Array | None:
        return None

    def _try_sum(self, axis: Any = None, *others: Any, **options: Any) -> Array | None:
        """Sum the rows or the columns, as a product with ones."""
        if others or options or type(axis) is not int or not -2 <= axis < 2:
            return None
        if not affords_table(self.shape[axis], self._layout.data.size):
            return None
        product = self._try_times_dense if axis % 2 else self._try_dense_times
        return product("sum", np.ones(self.shape[axis], self.dtype))

    def _try_on_values(self, layout: Any, name: str, *args: Any, **options: Any) -> Any:
        """Apply an element-wise method that maps 0 to 0, and keep the pattern."""
        values = values_of(layout)
        result = getattr(values, name)
        result = result(*args, **options) if callable(result) else result
        if result is values:
            return self
        if not isinstance(result, sparray) or result.data.shape != values.data.shape:
            return None
        return self._from_layout(layout.with_data(result.data[0]))

    def _in_place(self, name: str, other: Any) -> Any:
        if not self._keeps_padding(name, other):
            return super()._in_place(name, other)
        layout = self._layout.merged(name)
        values = values_of(layout)
        if getattr(values, name)(other) is NotImplemented:
            return NotImplemented
        self._layout = layout.with_data(values.data[0])
        return self

    def _try_times_dense(self, function: str, dense: Any, *transposes: bool) -> Array | None:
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
        # It may come from padding times NaN or infinity, or from duplicates that overflow. The
        # general product has no padding, and merges those.
        return out if np.isfinite(dense).all() and layout.merged(function) is layout else None
