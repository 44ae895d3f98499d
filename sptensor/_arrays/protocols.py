"""The protocols through which NumPy and Dask use an array."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, ClassVar

import numpy as np

from sptensor._arguments.messages import dense_advice, relabel_errors
from sptensor._arguments.values import as_values, optional_dtype
from sptensor._arrays.gate import (
    as_element_operand,
    is_element_operand,
    matrix_product,
    write_to_out,
)
from sptensor._arrays.holder import ArrayBase
from sptensor._backend.transfer import to_device
from sptensor._ops.elementwise import ufuncs
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array, DType

# Our implementation of each NumPy function. `_interop.numpy`, a higher layer, registers them.
NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

# Registered by `_interop`. Each returns True if `__array__` was called by another library's
# operator, which only tests the operand's type and does not want the dense array.
OPERAND_PROBES: list[Callable[[], bool]] = []

_REDUCTION_METHODS = {
    np.add: "sum",
    np.minimum: "min",
    np.maximum: "max",
    np.fmin: "nanmin",
    np.fmax: "nanmax",
    np.logical_or: "any",
    np.logical_and: "all",
}


def _unsupported(name: str, array: ArrayBase) -> TypeError:
    return TypeError(
        f"{name} does not take a sparse array like this. For a library that takes SciPy's sparse "
        f"arrays, call to_scipy(); {dense_advice(array.shape, array.dtype)}"
    )


def _cast_operands(ufunc: np.ufunc, operands: list[Any], dtype: DType, casting: Any) -> list[Any]:
    """Cast the operands to the input dtypes of the ufunc loop whose output is `dtype`."""
    operand_dtypes = [
        x.data.dtype if isinstance(x, AnyStorage) else getattr(x, "dtype", type(x))
        for x in operands
    ]
    dtypes = (*(np.dtype(bool) if x is bool else x for x in operand_dtypes), *[None] * ufunc.nout)
    loop_dtypes = ufunc.resolve_dtypes(
        dtypes, signature=(*[None] * ufunc.nin, *[dtype] * ufunc.nout), casting=casting
    )
    return [
        cast_storage(x, target)
        if isinstance(x, AnyStorage)
        else as_values(ufunc.__name__, "an operand", x, target)[()]
        for x, target in zip(operands, loop_dtypes, strict=False)
    ]


class Protocols(ArrayBase):
    """NumPy's ufunc and function dispatch, and Dask's size and token."""

    __slots__ = ()
    __array_priority__ = 10.1
    # A slice is never a view. Dask reads this attribute when it rechunks on a cluster.
    base: ClassVar[None] = None

    def __sizeof__(self) -> int:
        # Dask uses this to decide what to move between workers and what to spill.
        return object.__sizeof__(self) + self.nbytes

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        from dask.base import normalize_token

        storage = to_device("tokenize", self._storage, "cpu")
        buffers = [normalize_token(array) for array in (storage.data, *storage.index_arrays)]
        return normalize_token(type(self)), self.shape, self.dtype.name, self.device, buffers

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        if not all(issubclass(kind, ArrayBase | np.ndarray) for kind in types):
            return NotImplemented
        if function not in NUMPY_FUNCTIONS:
            raise _unsupported(f"{function.__module__}.{function.__name__}", self)
        with relabel_errors(function.__name__):
            return NUMPY_FUNCTIONS[function](*args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if not all(map(is_element_operand, inputs)):
            return NotImplemented
        outs = options.pop("out", (None,) * ufunc.nout)
        if method == "reduce" and ufunc in _REDUCTION_METHODS and inputs[0] is self:
            keywords = {
                key: value for key, value in options.items() if key != "dtype" or value is not None
            }
            with relabel_errors(f"{name}.reduce"):
                return getattr(self, _REDUCTION_METHODS[ufunc])(
                    **{"axis": 0, **keywords}, out=outs[0]
                )
        if "axes" in options and all(axes in ((-1,), (-2, -1)) for axes in options["axes"]):
            del options["axes"]  # `dense @= sparse` spells out the default.
        if ufunc is np.matmul and method == "__call__" and not options:
            return matrix_product(name, inputs[0], inputs[1], outs[0])

        operands = [as_element_operand(name, x, self) for x in inputs]
        dtype = optional_dtype(name, options.pop("dtype", None))
        casting = options.pop("casting", "same_kind")
        has_sparse = any(isinstance(x, AnyStorage) for x in operands)
        if method != "__call__" or options or ufunc.signature or ufunc.nin > 2 or not has_sparse:
            raise _unsupported(
                f"np.{name}" if method == "__call__" else f"np.{name}.{method}", self
            )
        if dtype is not None:
            operands = _cast_operands(ufunc, operands, dtype, casting)
        if ufunc.nin == 1:
            results: list[Any] = ufuncs.unary(name, ufunc, operands[0])
        else:
            parts = (np.floor_divide, np.remainder) if ufunc is np.divmod else (ufunc,)
            results = [ufuncs.binary(name, part, *operands) for part in parts]
        if dtype is not None:  # Some quotients come back as float64, as in SciPy.
            results = [
                x.astype(dtype, copy=False) if isinstance(x, np.ndarray) else cast_storage(x, dtype)
                for x in results
            ]
        outputs = [write_to_out(name, *pair, casting) for pair in zip(results, outs, strict=True)]
        return outputs[0] if ufunc.nout == 1 else tuple(outputs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if any(is_probing() for is_probing in OPERAND_PROBES):
            return np.empty((), object)
        raise TypeError(
            f"a {type(self).__name__} is never made dense unasked. For a library that takes "
            f"SciPy's sparse arrays, call to_scipy(); {dense_advice(self.shape, self.dtype)}"
        )
