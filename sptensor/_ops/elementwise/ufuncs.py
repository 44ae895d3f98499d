"""A ufunc of sparse arrays, alone or with scalars or dense arrays.

A result is sparse if the ufunc keeps zero, or if it is a product or quotient, in which unstored
entries take no part.
"""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sptensor._arguments.formats import affordable_format, major_size
from sptensor._arguments.messages import SparseEfficiencyWarning, warn
from sptensor._arguments.values import unbroadcast
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.allocate import check_fits
from sptensor._backend.cpu.arrays import as_contiguous, take
from sptensor._backend.cpu.dense import dense_plus_sparse, from_dense, to_dense
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind, supported_dtype
from sptensor._core.runtime.threads import uninterrupted
from sptensor._core.storage import Compressed, Coordinates, require_cpu, to_coordinates
from sptensor._ops.construct.frames import FrameEntries
from sptensor._ops.elementwise import broadcast, duplicates
from sptensor._ops.elementwise.broadcast import ZERO_ABSORBING
from sptensor._structure import convert, union
from sptensor._structure.broadcast import broadcast_dense_rows, broadcast_to, common_shape
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries, sparsify_tail
from sptensor._structure.filters import drop_zeros
from sptensor._tuning.operations import MAX_BROADCAST_GROWTH, SMALL_BROADCAST_COPIES
from sptensor._typing import AnyStorage, Array, DType, Operand, Shape

# These can be applied to duplicates one by one.
_LINEAR = {np.negative, np.positive, np.conjugate}
# For these SciPy returns a compressed array, even if that has to store every element.
_COMPARING: set[np.ufunc] = {np.maximum, np.minimum, np.equal, np.not_equal}
_COMPARING |= {np.less, np.less_equal, np.greater, np.greater_equal}


def _fill_error(
    function: str, ufunc: np.ufunc, storage: AnyStorage, sparse_first: bool = True
) -> Exception:
    as_in_scipy = ufunc in (np.add, np.subtract) or (ufunc is np.power and sparse_first)
    return (NotImplementedError if as_in_scipy else TypeError)(
        broadcast.fill_message(function, storage)
    )


@cache
def _on_zeros(ufunc: np.ufunc, *dtypes: DType) -> Any:
    with np.errstate(all="ignore"):
        return ufunc(*(np.zeros(1, dtype) for dtype in dtypes))


@lru_cache(typed=True)
def on_zero(ufunc: np.ufunc, dtype: DType, scalar: Any, side: int) -> Any:
    with np.errstate(all="ignore"):
        return ufunc(*(np.zeros(1, dtype), scalar)[::side])[0]


def _with_values(function: str, storage: AnyStorage, values: Array) -> AnyStorage:
    supported_dtype(function, "the result", values.dtype)
    return storage.with_data(values)


def unary(function: str, ufunc: np.ufunc, storage: AnyStorage) -> list[AnyStorage]:
    """Return each output of the ufunc."""
    zeros = _on_zeros(ufunc, storage.data.dtype)
    if any(zeros) if ufunc.nout == 1 else any(map(any, zeros)):
        raise _fill_error(function, ufunc, storage)
    if ufunc not in _LINEAR or zeros.dtype != storage.data.dtype:
        storage = coalesce(storage)
    values = storage.backend.evaluate(ufunc, storage.data)
    if ufunc.nout > 1:
        return [_with_values(function, storage, part) for part in values]
    result = _with_values(function, storage, values)
    return [drop_zeros(result) if values.dtype.kind == "b" else result]


def negative(storage: AnyStorage) -> AnyStorage:
    if storage.data.dtype.kind == "b":
        raise NotImplementedError("negative: the array has dtype bool, which has no negatives")
    return unary("negative", np.negative, storage)[0]


def complex_part(storage: AnyStorage, imaginary: bool) -> AnyStorage:
    """Return the real or imaginary parts, in new memory."""
    backend, data = storage.backend, storage.data
    if kind(data.dtype) != "c":
        return storage.with_data(
            backend.zeros_like(data) if imaginary else backend.copy_array(data)
        )
    # Through a view, since NumPy's own `real` and `imag` are wrong for complex32.
    part = data.view(f"f{data.itemsize // 2}").reshape(*data.shape, 2)[..., int(imaginary)]
    return storage.with_data(backend.copy_strided(part))


def scale_in_place(ufunc: np.ufunc, storage: AnyStorage, scalar: Any) -> AnyStorage:
    """Multiply or divide the values in place, unless they are read-only."""
    storage = duplicates.for_scaling(storage, ufunc, scalar, storage.data.dtype)
    if not storage.backend.is_writable(storage.data):
        storage = storage.with_data(storage.backend.copy_array(storage.data))
    with uninterrupted():
        storage.backend.evaluate(ufunc, storage.data, scalar, out=storage.data)
    return storage


def binary(function: str, ufunc: np.ufunc, x: Any, y: Any) -> Operand:
    """Each operand is storage, a dense array with an axis, or a scalar. At least one is storage."""
    x_is_sparse = isinstance(x, AnyStorage) and type(x) is not FrameEntries
    storage, other = (x, y) if x_is_sparse else (y, x)
    if not isinstance(other, (Coordinates, Compressed, np.ndarray)):
        return _with_scalar(function, ufunc, storage, other, x_is_sparse)
    require_cpu(function, storage)
    if isinstance(other, np.ndarray):
        return _with_dense(function, ufunc, storage, other, x_is_sparse)
    if isinstance(other, FrameEntries):  # Only multiplication asks for these.
        return broadcast.at_entries(function, ufunc, storage, other)
    return _with_sparse(function, ufunc, x, y)


def _result_format(storage: AnyStorage, shape: Shape, entries: int) -> str:
    """Return SciPy's format, unless that would lose a dense tail or cost more than the entries."""
    if not 0 < len(shape) <= 2 or storage.data.ndim > 1:
        return "coo"
    format = convert.compressed_format(storage)
    if isinstance(storage, Compressed) and (
        shape == storage.shape or major_size(format, shape) <= storage.major_size
    ):
        return format
    return affordable_format(format, shape, entries)


def _with_scalar(
    function: str, ufunc: np.ufunc, storage: AnyStorage, scalar: Any, sparse_first: bool
) -> AnyStorage:
    backend, dtype = storage.backend, storage.data.dtype
    if ufunc in (np.add, np.subtract) and scalar == 0:
        if ufunc is np.add or sparse_first:
            return storage.with_data(backend.copy_array(storage.data))
        return negative(storage)
    if ufunc is np.divide and sparse_first and (dtype.kind in "biu" or dtype == np.float32):
        scalar = np.result_type(np.float64, scalar).type(scalar)  # SciPy divides these as doubles.
    side = 1 if sparse_first else -1
    zero = on_zero(ufunc, dtype, scalar, side)
    if ufunc is np.multiply or (ufunc is np.divide and sparse_first):
        storage = duplicates.for_scaling(storage, ufunc, scalar, zero.dtype)
        return _with_values(
            function, storage, backend.evaluate(ufunc, *(storage.data, scalar)[::side])
        )

    # As in SciPy, a negative power is taken of the stored entries only.
    keeps_pattern = ufunc is np.power and sparse_first and scalar != 0
    fills = zero != 0 and not keeps_pattern
    if fills and ufunc not in _COMPARING:
        raise _fill_error(function, ufunc, storage, sparse_first)
    format = storage.format
    if ufunc in _COMPARING and not (fills and zero.dtype.kind != "b"):
        format = _result_format(storage, storage.shape, len(storage.data))
    if fills:
        require_cpu(function, storage)
        dense = to_dense(storage, function=function)
        return _store_filled_result(function, np.asarray(ufunc(*(dense, scalar)[::side])), format)
    storage = coalesce(convert.convert(function, storage, format))
    result = _with_values(
        function, storage, backend.evaluate(ufunc, *(storage.data, scalar)[::side])
    )
    return result if keeps_pattern else drop_zeros(result)


def _store_filled_result(function: str, dense: Array, format: str) -> AnyStorage:
    warn(
        f"{function}: the result is not zero where nothing is stored, so it has an entry for each "
        "such element; the opposite test would not",
        SparseEfficiencyWarning,
    )
    return convert.convert(function, from_dense(dense), format)


def _with_dense(
    function: str, ufunc: np.ufunc, storage: AnyStorage, dense: Array, sparse_first: bool
) -> Operand:
    shape, side = common_shape(function, storage.shape, dense.shape), 1 if sparse_first else -1
    dtype = _on_zeros(ufunc, *(storage.data.dtype, dense.dtype)[::side]).dtype
    if ufunc in ZERO_ABSORBING or (ufunc is np.divide and sparse_first):
        if dense.size == 1 and shape == storage.shape:  # SciPy gives this a compressed format.
            format = _result_format(storage, shape, len(storage.data))
            storage = coalesce(convert.convert(function, storage, format))
            return storage.with_data(evaluate(ufunc, storage.data, dense.reshape(())))
        return _scale_by_dense(function, ufunc, storage, dense, shape, dtype)
    # Adding the entries to a copy of `dense` gains 1.7x for 1,500 x 1,500 with 75,000 entries.
    if ufunc is np.add and shape == storage.shape and dtype == storage.data.dtype:
        return dense_plus_sparse(function, dense, duplicates.for_adding(storage))
    own = to_dense(storage, function=function)
    # For 1,500 x 1,500, reusing `own` gains 1.2x, and running on all threads 1.35x.
    out = (
        own if (own.shape, own.dtype) == (shape, dtype) else allocate.empty(function, shape, dtype)
    )
    apply = evaluate if dense.shape == own.shape else lambda f, *both, out: f(*both, out=out)
    if ufunc is not np.divide:
        return apply(ufunc, *(own, dense)[::side], out=out)
    with np.errstate(all="ignore"):  # The user cannot avoid dividing by unstored zeros.
        return apply(ufunc, dense, own, out=out)


def _scale_by_dense(
    function: str, ufunc: np.ufunc, storage: AnyStorage, dense: Array, shape: Shape, dtype: DType
) -> AnyStorage:
    """Return ufunc(storage, dense) at the stored positions."""
    dense = unbroadcast(dense)
    if dense.size > len(storage.data) or shape != storage.shape:
        # Cheaper than looking through `dense` for infinities, or than copying duplicates.
        storage = coalesce(storage)
    else:
        storage = duplicates.for_scaling(storage, ufunc, dense, dtype)
    entries = to_coordinates(broadcast_to(function, storage, shape))
    data = entries.data
    if not data.size:
        return entries.with_data(np.empty(data.shape, dtype))
    padded = dense.reshape((1,) * (len(shape) - dense.ndim) + dense.shape)
    # A factor for each CSR row needs no lookup for each entry: 1.2x for rows of 300 entries.
    if (
        isinstance(storage, Compressed)
        and storage.shape == shape
        and storage.major_first(padded.shape) == (storage.major_size, 1)
    ):
        factors = as_contiguous(padded.reshape(-1))
        return entries.with_data(evaluate(ufunc, data, factors, runs=storage.indptr))
    rows, row_index = broadcast_dense_rows(padded, entries.coords, len(data))
    if data.ndim == 1:
        return entries.with_data(evaluate(ufunc, data, rows, index=row_index))
    return entries.with_data(
        as_contiguous(ufunc(data, rows if len(rows) == 1 else take(rows, row_index)))
    )


def _try_scale(function: str, a: AnyStorage, b: AnyStorage) -> AnyStorage | None:
    """Return canonical a * b for a matrix and a row or column whose dense form is affordable.

    That gains 3.7x over pairing the entries, for CSR with 1 M entries times a row.
    """
    if not isinstance(a, Compressed) or len(a.shape) != 2 or not len(a.data):
        return None
    length, (rows, columns) = math.prod(b.shape), a.shape
    if b.shape not in ((columns,), (1, columns), (rows, 1)) or length > len(a.data):
        return None
    if b.data.dtype != a.data.dtype or not np.isfinite(b.data).all():
        return None
    factors = to_dense(b).reshape(-1)
    with np.errstate(all="ignore"):
        if (b.shape == (rows, 1)) == (a.major_axis == 0):
            products = evaluate(np.multiply, a.data, factors, runs=a.indptr)
        else:
            products = evaluate(np.multiply, a.data, factors, index=a.indices)
    return drop_zeros(a.with_data(products))


def _with_sparse(function: str, ufunc: np.ufunc, a: AnyStorage, b: AnyStorage) -> Operand:
    shape = common_shape(function, a.shape, b.shape)
    if ufunc is np.subtract and a.data.dtype.kind == b.data.dtype.kind == "b":
        ufunc = np.not_equal  # SciPy's answer, where NumPy has none.
    zero = _on_zeros(ufunc, a.data.dtype, b.data.dtype)
    format = _result_format(a, shape, len(a.data) + len(b.data))
    if zero[0] != 0:
        if ufunc is not np.divide and ufunc not in _COMPARING:
            raise _fill_error(function, ufunc, a)
        try:
            check_fits(function, math.prod(shape), zero.itemsize)
            x, y = to_dense(a, function=function), to_dense(b, function=function)
        except MemoryError:
            if ufunc is not np.divide:
                raise
            raise MemoryError(
                f"{function}: the quotient of two sparse arrays is dense, and its shape {shape} is "
                "too large; to divide each line by its sum or its norm, call normalize()"
            ) from None
        wide = ufunc is np.divide and (x.dtype.kind in "biu" or x.dtype == np.float32)
        with np.errstate(all="ignore"):
            dense = np.asarray(ufunc(x.astype(np.float64) if wide else x, y))
        return dense if ufunc is np.divide else _store_filled_result(function, dense, format)
    if a.shape != b.shape:
        a, b = coalesce(a), coalesce(b)
        if ufunc is np.multiply and (scaled := _try_scale(function, a, b)) is not None:
            return convert.convert(function, scaled, format)
        # Either copy both operands out to `shape`, or pair their entries and copy only those that
        # give a nonzero result without a partner.
        stored = a.data.size + b.data.size
        copied = broadcast.broadcast_size(a, shape) + broadcast.broadcast_size(b, shape)
        if (
            ufunc in ZERO_ABSORBING
            or copied > MAX_BROADCAST_GROWTH * stored + SMALL_BROADCAST_COPIES
        ):
            both = scalar_entries(a), scalar_entries(b)
            alone = broadcast.unpaired(ufunc, *both)
            needed = sum(broadcast.broadcast_size(entries, shape) for entries in alone)
            if ufunc in ZERO_ABSORBING or copied > MAX_BROADCAST_GROWTH * (stored + needed):
                supported_dtype(function, "the result", zero.dtype)
                result = broadcast.combine(function, ufunc, *both, alone, shape)
                return convert.convert(function, result, format)
        a, b = broadcast_to(function, a, shape), broadcast_to(function, b, shape)
    a, b = convert.convert(function, a, format), convert.convert(function, b, format)
    if a.data.ndim != b.data.ndim:
        a, b = sparsify_tail(a, len(b.sparse_shape)), sparsify_tail(b, len(a.sparse_shape))
    return union.combine(function, ufunc, coalesce(a), coalesce(b), zero.dtype)
