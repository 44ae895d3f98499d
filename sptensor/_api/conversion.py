"""Recognising sptensor's arrays, and making one without naming its class."""

from typing import Any, TypeGuard, cast

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.shapes import as_shape, is_integer, is_shape
from sptensor._arguments.values import as_dtype
from sptensor._arrays.base import sparray
from sptensor._arrays.coo import coo_array
from sptensor._arrays.holder import FORMAT_CLASSES, unwrap, wrap
from sptensor._backend import transfer
from sptensor._backend.devices import is_device_array
from sptensor._core.checks import Arg
from sptensor._ops.construct import foreign, parse, validate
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
    """Return whether an object is one of sptensor's arrays.

    Parameters
    ----------
    x : object
        Anything.

    Returns
    -------
    bool
        True for an instance of `sparray`. The sparse arrays of other libraries, SciPy's included,
        give False.

    See Also
    --------
    asarray : Convert another library's array.

    Examples
    --------
    >>> issparse(csr_array([[0, 1]])), issparse(np.eye(2))
    (True, False)
    """
    return isinstance(x, sparray)


def asarray(
    x: Any,
    *,
    format: str | None = None,
    dtype: Any = None,
    device: object = None,
    copy: bool | None = None,
) -> sparray:
    """Convert a dense or sparse array to one of sptensor's.

    Parameters
    ----------
    x : array_like or sparse array
        The nonzero elements of a dense array become entries. The sparse arrays of SciPy, PyTorch
        and pydata/sparse are accepted too, and are validated in full.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
        The format of the result. By default sptensor's arrays keep theirs, as do other libraries'
        CSR and CSC and PyTorch's BSR, and anything else becomes COO. Converting COO to another
        format sums duplicates.
    dtype : dtype, optional
        The dtype of the result, by default that of `x`. Each stored value is cast before
        duplicates are summed, whereas `~sparray.astype` sums them first.
    device : str or int, optional
        "cpu", "cuda", "cuda:N" or the number of a GPU. By default, the device of `x`.
    copy : bool, optional
        None, the default, shares with sptensor's arrays, but not with another library's. True
        shares nothing. False shares with any library where it can, and `x` must then keep its
        indices: SciPy changes them when it sorts, merges or drops entries.

    Returns
    -------
    sparray
        `x` itself, if it is one of sptensor's arrays, already fits, and `copy` is not True.

    See Also
    --------
    coo_array, csr_array, csc_array : Also build an array from values and indices.

    Notes
    -----
    All of SciPy's formats are taken, as arrays or matrices; all of PyTorch's layouts, of which
    batched and hybrid ones become COO; and pydata/sparse's COO, GCXS and DOK. A tensor with a
    gradient or a tangent to lose is refused. So is a fill value other than zero, which needs a
    `sptensor.array_api.Array`. The zeros in blocks and diagonals do not become entries.

    pandas' sparse frames and Series are read without being made dense. Their elements are kept, so
    a fill value such as NaN becomes entries. As an operand, a frame gives the result that a dense
    one would, and ``a @ frame`` and ``a * frame`` read only its entries.

    Operators take the same arrays on either side, without copying their values. But a few never
    defer to sptensor, so convert their left operand first: ``*`` of SciPy's matrix classes, ``+=``
    of its LIL, and ``@`` and the in-place operators of pydata/sparse.

    Examples
    --------
    >>> a = asarray([[0, 3], [0, 0]], format="csr")
    >>> a
    <csr_array: shape=(2, 2), dtype=int64, nnz=1, device=cpu>
    >>> asarray(a) is a
    True
    """
    if format is not None:
        formats.check_format_name("asarray", "argument #2 'format'", format)
    if dtype is not None:
        dtype = as_dtype("asarray", "argument #3 'dtype'", dtype)
    if format is None and (isinstance(x, sparray) or foreign.is_torch_bsr(x)):
        format = getattr(x, "format", "bsr")
    if format is not None and format not in formats.STORAGE_FORMATS:
        return _as_converted(x, format, dtype, device, copy)
    source, copy = unwrap(x), None if copy is None else bool(copy)

    def make(array: Any) -> AnyStorage:
        return parse.from_array("asarray", "argument #1 'x'", array, dtype, copy, format)

    def finish(storage: AnyStorage) -> AnyStorage:
        return convert.convert("asarray", storage, format or storage.format)

    storage = transfer.construct("asarray", source, device, make, finish)
    return x if storage is source and x.format == format else wrap(storage)


def _as_converted(x: Any, format: str, dtype: Any, device: object, copy: bool | None) -> sparray:
    with relabel_errors("asarray"):
        fits = isinstance(x, sparray) and x.format == format and (dtype is None or dtype == x.dtype)
        if fits and not copy:
            return x.to_device(device)
        source = list(x) if isinstance(x, tuple) else x  # A constructor would take it apart.
        return FORMAT_CLASSES[format](source, dtype=dtype, copy=copy, device=device)


def sparse_tensor(*args: Any, dtype: Any = None, device: object = None) -> coo_array:
    """Build a `coo_array` from arguments in PyTorch's order.

    Parameters
    ----------
    *args : int, tuple of int or array_like
        One of six forms:

        ``()``
            An empty array of shape ``(0,)``.
        ``(5)``, ``(3, 4, 5)`` or ``((3, 4))``
            An empty array of that shape.
        ``(indices, values)`` or ``(indices, values, shape)``
            `indices` has shape ``(ndim, nnz)`` and `values` has shape ``(nnz, *tail)``, where
            ``tail`` is the shape of the dense block that each entry holds. Without `shape`, each
            sparse axis is as long as its largest index plus one.
    dtype : dtype, optional
        The dtype of the result. By default that of `values`, or float64 for an empty array.
    device : str or int, optional
        "cpu", "cuda", "cuda:N" or the number of a GPU. By default, the device of the inputs.

    Returns
    -------
    coo_array
        The entries in the order given. Duplicates are kept, and stand for their sum. The indices
        are copied, and the values are shared where their dtype and layout allow.

    Raises
    ------
    TypeError
        If the arguments match none of the six forms.
    ValueError
        If an index is outside the shape, or `indices` and `values` differ in length.

    See Also
    --------
    coo_array : The same from ``(values, indices)``, which is SciPy's order.

    Examples
    --------
    >>> sparse_tensor(3, 4)
    <coo_array: shape=(3, 4), dtype=float64, nnz=0, device=cpu>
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
    elif (
        len(args) in (2, 3)
        and all(map(_is_array_like, args[:2]))
        and all(map(_is_shape_like, args[2:]))
    ):
        given_shape = as_shape(function, "argument #3 'shape'", args[2]) if len(args) == 3 else None

        def make(parts: tuple[Any, Any]) -> AnyStorage:
            values, indices = Arg(parts[0], "values", 2), Arg(parts[1], "indices", 1)
            return validate.coordinates(function, values, indices, given_shape, dtype, floats=True)

        parts = args[1], args[0]
        labels = ("values", 2), ("indices", 1)
        storage = transfer.construct(function, parts, device, make, lambda x: x, labels, dtype)
    else:
        got = ", ".join(repr(a) if is_integer(a) else type(a).__name__ for a in args)
        raise TypeError(f"{function}: got ({got}), but expected one of:\n{_SIX_FORMS}")
    return cast(coo_array, wrap(storage))


def _is_shape_like(value: object) -> bool:
    return is_shape(value.tolist() if isinstance(value, np.ndarray) else value)


def _is_array_like(value: object) -> bool:
    dense = hasattr(value, "__array__") and not isinstance(value, (np.generic, sparray))
    return dense or is_device_array(value) or isinstance(value, (list, tuple, range))
