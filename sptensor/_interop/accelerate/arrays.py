"""SciPy's arrays as storage on the same buffers, and our results as SciPy's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sptensor._arguments.indices import checked_index
from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu.arrays import cast_indices, copy_array, overlaps
from sptensor._core.interceptor import ARGUMENTS as ARGUMENTS
from sptensor._core.interceptor import MALFORMED as MALFORMED
from sptensor._core.interceptor import NO_GAIN as NO_GAIN
from sptensor._core.interceptor import WARNS as WARNS
from sptensor._core.interceptor import Declined
from sptensor._core.kernels.indices import UNSORTED, order_of
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, index_dtype
from sptensor._typing import AnyStorage, Array, DType, Shape

# Two of C's integer types have one size. Their dtypes compare equal, but their scalars differ in
# class, and our results would have the wrong one: for long long, and on Windows for int and long.
_SHARED_CODES = "?bBhHfdFD" + ("iIlL" if np.dtype("l").itemsize == 8 else "qQ")
_SHARED_DTYPES = frozenset(map(np.dtype, _SHARED_CODES))
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def require(condition: object, reason: str = ARGUMENTS) -> None:
    """Leave the call to SciPy unless `condition` holds. The reason appears in the report."""
    if not condition:
        raise Declined(reason)


def require_dtype(dtype: DType) -> DType:
    if dtype not in _SHARED_DTYPES or dtype.char not in _SHARED_CODES:
        raise Declined(f"dtype {dtype}")
    return dtype


def require_copy_flag(copy: object) -> None:
    """SciPy passes the flag on to NumPy, which refuses some other values."""
    require(copy is None or type(copy) is bool)


def is_matrix(a: object) -> bool:
    return not isinstance(a, scipy.sparse.sparray)


def class_like(a: Any, format: str) -> Any:
    return getattr(scipy.sparse, f"{format}_{'matrix' if is_matrix(a) else 'array'}")


def index_arrays(a: Any) -> tuple[Array, ...]:
    return tuple(a.coords) if a.format == "coo" else (a.indices, a.indptr)


def buffers(a: Any) -> tuple[Array, Array, Array]:
    """Return a matrix's values and two index arrays. All is checked but what those hold inside."""
    data, indices, shape = a.data, index_arrays(a), a.shape
    require(len(shape) == 2 == len(indices) and 0 not in shape, "not a matrix")
    for part in (data, *indices):
        if type(part) is not np.ndarray or part.ndim != 1 or not is_contiguous(part):
            raise Declined("strided or unusual buffers")
    require_dtype(data.dtype)
    first, second = indices
    require(first.dtype == second.dtype and first.dtype in (_INT32, _INT64), "the index dtype")
    require(len(data), "no entries")
    if a.format == "coo":
        require(len(first) == len(second) == len(data), MALFORMED)
    else:
        require(len(second) == shape[a.format == "csc"] + 1, MALFORMED)
        require(second.item(0) == 0 and second.item(-1) == len(first) == len(data), MALFORMED)
    return data, first, second


def view(a: Any) -> AnyStorage:
    """Return storage on a matrix's buffers. All is checked but the range of the indices."""
    data, first, second = buffers(a)
    # Storage makes its index arrays read-only, so it gets views.
    if a.format == "coo":
        return Coordinates(data, [first.view(), second.view()], a.shape)
    require(order_of((second,), len(second)) != UNSORTED, MALFORMED)
    return Compressed(a.format, data, first.view(), second.view(), a.shape)


def checked(storage: AnyStorage, narrow: bool = True) -> AnyStorage:
    """Check the range of the indices, and `narrow` them to the dtype that our operations expect."""

    def check(index: Array, size: int, dtype: DType) -> Array:
        result = checked_index(index, size, dtype if narrow else index.dtype, share=True)
        if result is None:
            raise Declined(MALFORMED)
        return result

    data, shape = storage.data, storage.shape
    if isinstance(storage, Coordinates):
        pairs = zip(storage.coords, shape, strict=True)
        return Coordinates(data, [check(*pair, coordinate_dtype(shape)) for pair in pairs], shape)
    size = storage.minor_size
    indices = check(storage.indices, size, coordinate_dtype([size]))
    indptr = cast_indices(storage.indptr, index_dtype(len(data))) if narrow else storage.indptr
    return Compressed(storage.format, data, indices, indptr, shape)


def borrow(a: Any) -> AnyStorage:
    return checked(view(a))


def merged_in_place(a: Any) -> Any:
    """Merge a matrix's duplicates, as many of SciPy's methods do as a side effect."""
    buffers(a)  # An array that we cannot handle is declined before it is changed.
    a.sum_duplicates()
    return a


def promoted(storage: AnyStorage, dtype: DType) -> AnyStorage:
    """Cast the values. SciPy does that before it adds duplicates, where we would merge first."""
    return storage.with_data(storage.data.astype(require_dtype(dtype), copy=False))


def in_one_format(a: Any, b: Any) -> tuple[Any, Any, Compressed, Compressed]:
    """Convert two operands as SciPy does. Return them, and their storages in one dtype."""
    require(b.ndim == 2 == a.ndim, "not a matrix")
    dtype = np.result_type(require_dtype(a.dtype), require_dtype(b.dtype))
    a = a.tocsr() if a.format == "coo" else a
    b = b if type(b) is type(a) else type(a)(b)
    # The *_matrix classes narrow a result's int64 indices if they fit. That test also reads
    # uninitialised spare capacity, so we cannot predict its outcome.
    is_narrow = (
        a.indices.dtype == b.indices.dtype == index_dtype(a.data.size + b.data.size) == _INT32
    )
    require(is_narrow or not is_matrix(a), "the index dtype")
    left = promoted(borrow(a), dtype)
    right = left if b is a else promoted(borrow(b), dtype)
    assert isinstance(left, Compressed)
    assert isinstance(right, Compressed)
    return a, b, left, right


def _writable(array: Array) -> Array:
    """Make an array of ours writable again. Storage has made its index arrays read-only."""
    for part in (array.base, array):
        if isinstance(part, np.ndarray):
            part.setflags(write=True)
    return array


def own_buffers(result: AnyStorage, dtype: DType, operands: Sequence[Any]) -> list[Array]:
    """Return the values and the indices as `dtype`, in writable memory that no operand shares."""
    theirs = [part for x in operands for part in (x.data, *index_arrays(x))]
    parts = result.data, *(cast_indices(index, dtype) for index in result.index_arrays)
    return [copy_array(part) if overlaps(part, theirs) else _writable(part) for part in parts]


def trimmed(data: Array, indices: Array, indptr: Array) -> tuple[Array, Array, Array]:
    """Copy a kernel's result if its views would keep much unused memory alive, as SciPy does."""
    if data.base is not None and 2 * len(data) < len(data.base):
        return copy_array(data), copy_array(indices), indptr
    return data, indices, indptr


def as_scipy(result: AnyStorage, *operands: Any, bound: int = 0) -> Any:
    """Return the result as an array or a matrix of SciPy's, whichever the first operand is.

    SciPy's indices are int64 if the shape or the `bound` on the entries needs that. Its array
    classes also keep int64 from the operands, while its matrix classes narrow them.
    """
    shape, largest = result.shape, max(len(result.data), *result.shape)
    if not is_matrix(operands[0]):
        keeps_wide = any(index_arrays(x)[0].dtype == _INT64 for x in operands)
        largest = 2**31 if keeps_wide else max(largest, bound)
    data, *indices = own_buffers(result, index_dtype(largest), operands)
    return assemble(class_like(operands[0], result.format), data, indices, shape)


def owned(array: Array) -> Array:
    """Return an array that owns its memory, so that a program may resize it in place."""
    return array if array.flags.owndata else array.copy()


def assemble(cls: Any, data: Array, indices: Sequence[Array], shape: Shape) -> Any:
    """Call SciPy's constructor, but spare a COO array its serial check of every coordinate."""
    if not cls.__name__.startswith("coo"):
        result = cls((data, *indices), shape=shape)
        # The constructor makes views. SciPy's own `indptr` owns its memory, and so may the rest.
        result.data, result.indptr = data, owned(result.indptr)
        if result.indices.dtype == indices[0].dtype:
            result.indices = indices[0]
        return result
    result = cls(shape, dtype=data.dtype)
    result.data, result.coords, result.has_canonical_format = data, tuple(indices), False
    return result


def as_dense(a: Any, result: Array) -> Array:
    return result.view(np.matrix) if is_matrix(a) else result
