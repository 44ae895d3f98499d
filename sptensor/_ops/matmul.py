"""`@`, `dot` and `tensordot`: their shapes and result formats."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._core.dtypes import kind
from sptensor._core.scalars import store
from sptensor._core.storage import Compressed, Coordinates, index_dtype
from sptensor._core.threads import uninterrupted
from sptensor._ops import allocate, labels
from sptensor._ops.contract import contract
from sptensor._ops.devices import all_on_cpu, on_any_gpu
from sptensor._ops.formats import (
    AnyStorage,
    affords_pointers,
    to_compressed,
    transpose,
    widen_sparse,
)
from sptensor._ops.operands import Operand, promoted, with_dtype
from sptensor._ops.times_dense import times_dense
from sptensor._ops.times_sparse import times_sparse
from sptensor._ops.ufuncs import evaluate
from sptensor._ops.values import check_writable, is_plain
from sptensor._typing import Array, DType, Shape

_QUICK_POINTERS = 1 << 16


def result_shape(function: str, a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ValueError(f"{function}: the shapes are {a} and {b}, but neither may be a scalar's")
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise ValueError(f"{function}: the shapes {a} and {b} do not match: {a[-1]} != {inner}")
    batch: Shape = ()
    if len(a) > 2 or len(b) > 2:
        sizes = labels.sizes_of(function, labels.for_matmul(len(a), len(b)).inputs, [a, b])
        batch = tuple(sizes[label] for label in sorted(sizes) if label < 0)
    return (*batch, *a[-2:-1], *b[1:][-1:])


def matmul(function: str, a: Operand, b: Operand, out: Array | None = None) -> Operand:
    if on_any_gpu(a, b):
        all_on_cpu(function, Arg(a, "a", 1), Arg(b, "b", 2))
    shape, dtype = result_shape(function, a.shape, b.shape), promoted(a, b)
    sparse = bool(shape) and not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray)
    if out is not None:
        arg = Arg(out, "out", 3)
        if sparse:
            raise TypeError(f"{function}: {arg} cannot take the sparse product of sparse arrays")
        check_writable(function, arg)
        check_size(function, arg, shape)
        check_dtype(function, arg, dtype)
    result = None
    if len(a.shape) <= 2 and len(b.shape) <= 2:
        result = _without_batches(function, a, b, shape, dtype, out)
    if result is None:
        result = contract(function, [a, b], labels.for_matmul(len(a.shape), len(b.shape)), sparse)
    if out is None:
        return result
    out[...] = result  # NumPy notices if the product was written there already.
    return out


def _without_batches(
    function: str, a: Operand, b: Operand, shape: Shape, dtype: DType, out: Array | None
) -> Operand | None:
    """Return the product if a kernel takes these operands as they are."""
    if isinstance(a, np.ndarray):
        if isinstance(b, np.ndarray):
            return None
        flipped = transpose(b, (1, 0)) if len(b.shape) == 2 else b
        target = None if out is None else out.T
        return _with_dense(function, with_dtype(flipped, dtype), a.T, shape[::-1], target).T
    if isinstance(b, np.ndarray):
        return _with_dense(function, with_dtype(a, dtype), b, shape, out)
    if len(b.shape) == 1:
        return None
    a, b = with_dtype(a, dtype), with_dtype(b, dtype)
    format = "csc" if a.format == "csc" else "csr"
    entries = a.data.size + b.data.size
    if max(_new_pointers(a, format), _new_pointers(b, format)) > max(16 * entries, _QUICK_POINTERS):
        # `contract` renumbers the rows and columns, so that only those in use get pointers.
        joined = contract(function, [a, b], labels.for_matmul(len(a.shape), 2), True)
        assert not isinstance(joined, np.ndarray)
        lines = _new_pointers(b if format == "csc" else a, format)
        if len(shape) == 2 and affords_pointers(lines, max(entries, len(joined.data))):
            return to_compressed(function, joined, format)
        return joined
    if format == "csc":
        left, right = (transpose(to_compressed(function, x, "csc"), (1, 0)) for x in (b, a))
        return transpose(times_sparse(function, left, right), (1, 0))
    product = times_sparse(function, _as_matrix(a), b)
    if len(shape) == 2:
        return product
    return Coordinates(product.data, [product.indices], shape)


def _new_pointers(storage: AnyStorage, format: str) -> int:
    """How many pointers converting it to this format would make."""
    if storage.format == format or len(storage.shape) == 1:
        return 0
    return storage.shape[format == "csc"]


def _as_matrix(storage: AnyStorage) -> AnyStorage:
    """Return it with no dense tail, and a vector as one row."""
    if isinstance(storage, Coordinates):
        storage = widen_sparse(storage, len(storage.shape))
    if len(storage.shape) == 2:
        return storage
    indices, count = storage.index_arrays[0], len(storage.data)
    indptr = np.array([0, count], index_dtype(count))
    return Compressed("csr", storage.data, indices, indptr, (1, *storage.shape))


def _with_dense(function: str, a: AnyStorage, b: Array, shape: Shape, out: Array | None) -> Array:
    """Return a @ b, in `out` if a kernel can write there."""
    guard: AbstractContextManager[None] = uninterrupted()
    if (
        out is None
        or not (is_plain(out) and out.dtype.isnative)
        or any(np.may_share_memory(out, x) for x in (b, a.data, *a.index_arrays))
    ):
        out, guard = allocate.empty(function, shape, a.data.dtype), nullcontext()
    matrix = _as_matrix(a)
    with guard:
        times_dense(np.asarray(out).reshape(matrix.shape[0], *b.shape[1:]), matrix, b)
    return out


def tensordot(function: str, a: Operand, b: Operand, axes: Any) -> Operand:
    contraction = labels.from_axes(function, axes, a.shape, b.shape)
    dense = isinstance(a, np.ndarray) or isinstance(b, np.ndarray) or not contraction.output
    return contract(function, [a, b], contraction, not dense)


def dot(function: str, a: AnyStorage, b: Operand) -> Operand:
    """As np.dot: the last axis of `a` against the second-to-last of `b`."""
    if not a.shape or not b.shape:
        return tensordot(function, a, b, 0)
    if len(b.shape) <= 2:
        return matmul(function, a, b)
    return tensordot(function, a, b, (-1, -2))


def scaled(function: str, a: AnyStorage, number: Any) -> AnyStorage:
    """Return the array times a scalar. A Python number is weak in promotion, as in NumPy."""
    dtype = np.result_type(a.data.dtype, number)
    a = with_dtype(a, dtype)
    factor = store(function, "argument #1 'other'", number, dtype)
    return a.with_data(evaluate(np.multiply, a.data, factor))


def adjoint_times(function: str, a: AnyStorage, x: Operand) -> Operand:
    """Return conj(a).T @ x, conjugating whichever side is the smaller."""
    flipped = transpose(a, tuple(reversed(range(len(a.shape)))))
    if kind(a.data.dtype) != "c":
        return matmul(function, flipped, x)
    if not isinstance(x, np.ndarray) or x.size > a.data.size:
        return matmul(function, flipped.with_data(flipped.data.conj()), x)
    product = matmul(function, flipped, x.conj())
    assert isinstance(product, np.ndarray)
    return product.conj()
