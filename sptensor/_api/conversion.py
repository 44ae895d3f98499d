"""Ways to make an array other than by naming its class."""

from typing import Any, TypeGuard, cast

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.shapes import as_shape, is_integer, is_shape
from sptensor._arguments.values import as_dtype
from sptensor._arrays.base import sparray
from sptensor._arrays.coo import coo_array
from sptensor._arrays.holder import unwrap, wrap
from sptensor._backend import transfer
from sptensor._backend.devices import is_device_array
from sptensor._core.checks import Arg
from sptensor._ops.construct import parse, validate
from sptensor._structure import convert
from sptensor._typing import AnyStorage

_SIX_FORMS = """\
  sparse_tensor()
  sparse_tensor(size)
  sparse_tensor(size, size, ...)
  sparse_tensor(shape)
  sparse_tensor(indices, values)
  sparse_tensor(indices, values, shape)"""


def issparse(x: object) -> TypeGuard[sparray]:
    """Return whether `x` is one of sptensor's arrays."""
    return isinstance(x, sparray)


def asarray(
    x: Any,
    *,
    format: str | None = None,
    dtype: Any = None,
    device: object = None,
    copy: bool | None = None,
) -> sparray:
    """Return a dense or sparse array as one of sptensor's: `x` itself, if it already fits.

    Parameters
    ----------
    x : array_like or sparse array
        The sparse arrays of SciPy, PyTorch and pydata/sparse are taken too.
    format : {"coo", "csr", "csc"}, optional
        By default that of `x`, or else "coo".
    dtype, device, copy
        As for `coo_array`.

    Examples
    --------
    >>> asarray([[0, 3], [0, 0]], format="csr")
    <csr_array: shape=(2, 2), dtype=int64, nnz=1, device=cpu>
    """
    if format is not None:
        formats.check_format_name("asarray", "argument #2 'format'", format)
    if dtype is not None:
        dtype = as_dtype("asarray", "argument #3 'dtype'", dtype)
    source = unwrap(x)

    def make(array: Any) -> AnyStorage:
        return parse.from_array("asarray", "argument #1 'x'", array, dtype, copy)

    def finish(storage: AnyStorage) -> AnyStorage:
        return convert.convert("asarray", storage, format or storage.format)

    storage = transfer.construct("asarray", source, device, make, finish)
    return x if storage is source else wrap(storage)


def sparse_tensor(*args: Any, dtype: Any = None, device: object = None) -> coo_array:
    """Return a `coo_array`, from arguments in PyTorch's order.

    ``()`` gives shape ``(0,)``. ``(5)``, ``(3, 4, 5)`` and ``((3, 4))`` give empty arrays of those
    shapes. ``(indices, values)`` and ``(indices, values, shape)`` take `indices` of shape
    ``(ndim, nnz)`` and `values` of shape ``(nnz, *tail)``.

    Examples
    --------
    >>> sparse_tensor([[0, 2]], [[1, 2], [3, 4]]).toarray()
    array([[1, 2],
           [0, 0],
           [3, 4]])
    """
    function = "sparse_tensor"
    if dtype is not None:
        dtype = as_dtype(function, "'dtype'", dtype)
    if is_shape(args) or (len(args) == 1 and is_shape(args[0])):
        sizes = (args or (0,)) if is_shape(args) else args[0]
        shape = as_shape(function, "the shape", sizes)
        storage = parse.build(function, "coo", shape, None, dtype, None, device)
    elif len(args) in (2, 3) and all(map(_is_array, args[:2])) and all(map(_is_sizes, args[2:])):
        given = as_shape(function, "argument #3 'shape'", args[2]) if len(args) == 3 else None

        def make(parts: tuple[Any, Any]) -> AnyStorage:
            values, indices = Arg(parts[0], "values", 2), Arg(parts[1], "indices", 1)
            return validate.coordinates(function, values, indices, given, dtype, floats=True)

        parts = args[1], args[0]
        labels = ("values", 2), ("indices", 1)
        storage = transfer.construct(function, parts, device, make, lambda x: x, labels, dtype)
    else:
        got = ", ".join(repr(a) if is_integer(a) else type(a).__name__ for a in args)
        raise TypeError(f"{function}: got ({got}), but expected one of:\n{_SIX_FORMS}")
    return cast(coo_array, wrap(storage))


def _is_sizes(value: object) -> bool:
    return is_shape(value.tolist() if isinstance(value, np.ndarray) else value)


def _is_array(value: object) -> bool:
    dense = hasattr(value, "__array__") and not isinstance(value, np.generic | sparray)
    return dense or is_device_array(value) or isinstance(value, list | tuple | range)
