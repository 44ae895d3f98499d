"""`@`, `dot` and `tensordot`: their shapes, their result formats and the choice of algorithm."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.formats import major_size
from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._core.dtypes import kind
from sptensor._core.scalars import store
from sptensor._core.storage import Compressed, Coordinates, Storage, require_cpu
from sptensor._ops.construct.frames import FrameEntries
from sptensor._ops.products.duplicates import as_if_merged
from sptensor._ops.products.einsum import labels
from sptensor._ops.products.renumber import renumbered
from sptensor._ops.products.spgemm import times_sparse
from sptensor._ops.products.spmm import as_matrix, times_dense
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import compressed_format, to_compressed, transpose
from sptensor._structure.promote import cast_storage, result_dtype
from sptensor._tuning.products import CHEAP_POINTERS
from sptensor._tuning.structure import MAX_POINTERS_PER_ENTRY, affords_pointers
from sptensor._typing import AnyStorage, Array, DType, Operand, Shape


def contract(
    function: str, operands: Sequence[Operand], contraction: labels.Contraction, sparse: bool
) -> Operand:
    """Run the general contraction, whose modules are too slow to import with the package."""
    import sptensor._ops.products.einsum.contract as general

    return as_if_merged(lambda *xs: general.contract(function, xs, contraction, sparse), *operands)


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
    """Return a @ b, for operands that have passed the gate and for a dense result an `out`."""
    shape, dtype = result_shape(function, a.shape, b.shape), result_dtype(a, b)
    sparse = bool(shape) and isinstance(a, Storage) and isinstance(b, Storage)
    are_matrices = len(a.shape) <= 2 and len(b.shape) <= 2
    is_spmm = are_matrices and isinstance(a, Storage) != isinstance(b, Storage)
    if not is_spmm:
        require_cpu(function, a)
    if out is not None:
        arg = Arg(out, "out", 3)
        check_size(function, arg, shape)
        check_dtype(function, arg, dtype)
    result: Operand
    if is_spmm:
        result = as_if_merged(partial(_mixed_product, function, shape, dtype, out), a, b)
    elif are_matrices and sparse:
        result = as_if_merged(partial(_sparse_product, function, shape, dtype), a, b)
    else:
        result = contract(function, [a, b], labels.for_matmul(len(a.shape), len(b.shape)), sparse)
    if isinstance(result, Storage) and FrameEntries in (type(a), type(b)):
        result = result.backend.to_dense(result)
    if out is None:
        return result
    if result is not out:
        out[...] = result
    return out


def _mixed_product(
    function: str, shape: Shape, dtype: DType, out: Array | None, a: Any, b: Any
) -> Array:
    """Multiply a sparse and a dense operand, in either order, by SpMM."""
    if isinstance(a, AnyStorage):
        return times_dense(function, cast_storage(a, dtype), b, shape, out)
    # a @ b is (b.T @ a.T).T
    transposed = cast_storage(transpose(b, (1, 0)) if len(b.shape) == 2 else b, dtype)
    target = None if out is None else out.T
    result = times_dense(function, transposed, a.T, shape[::-1], target)
    return out if out is not None and result is target else result.T


def _sparse_product(
    function: str, shape: Shape, dtype: DType, a: AnyStorage, b: AnyStorage
) -> Operand:
    """Multiply two sparse matrices, or a matrix and a vector, by SpGEMM."""
    if len(b.shape) == 1 and a.format == "csc":
        return coalesce(_vector_times_rows(function, b, transpose(a, (1, 0)), dtype))
    if len(b.shape) == 1:
        return contract(function, [a, b], labels.for_matmul(2, 1), True)
    if len(a.shape) == 1 and b.format == "csr":
        return _vector_times_rows(function, a, b, dtype)
    a, b = cast_storage(a, dtype), cast_storage(b, dtype)
    format = compressed_format(a)
    entries = a.data.size + b.data.size
    max_pointers = max(MAX_POINTERS_PER_ENTRY * entries, CHEAP_POINTERS)
    if max(_new_pointers(a, format), _new_pointers(b, format)) > max_pointers:
        # `contract` renumbers the rows and columns, so that only those in use get pointers.
        joined = contract(function, [a, b], labels.for_matmul(len(a.shape), 2), True)
        assert not isinstance(joined, np.ndarray)
        pointers = _new_pointers(b if format == "csc" else a, format)
        if len(shape) == 2 and affords_pointers(pointers, max(entries, len(joined.data))):
            return to_compressed(function, joined, format)
        return joined
    if format == "csc":
        left, right = (transpose(to_compressed(function, x, "csc"), (1, 0)) for x in (b, a))
        return transpose(times_sparse(function, left, right), (1, 0))
    product = times_sparse(function, as_matrix(a), b)
    if len(shape) == 2:
        return product
    return Coordinates(product.data, [product.indices], shape)


def _vector_times_rows(function: str, a: AnyStorage, b: AnyStorage, dtype: DType) -> Coordinates:
    """Multiply a vector by CSR, at the cost of the rows that it touches."""
    vector = as_matrix(cast_storage(a, dtype))
    assert isinstance(vector, Compressed)
    if b.data.dtype != dtype:
        used, indices = np.unique(vector.indices, return_inverse=True)
        b = cast_storage(renumbered(function, b, 0, used), dtype)
        vector = Compressed(
            "csr", vector.data, indices.astype(vector.indices.dtype), vector.indptr, (1, len(used))
        )
    product = times_sparse(function, vector, b)
    return Coordinates(product.data, [product.indices], b.shape[1:])


def _new_pointers(storage: AnyStorage, format: str) -> int:
    """Return how many pointers converting the storage to `format` would make."""
    return 0 if storage.format == format else major_size(format, storage.shape)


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
    a = cast_storage(a, dtype)
    factor = store(function, "argument #1 'other'", number, dtype)
    a = a if np.isfinite(factor) else coalesce(a)
    return a.with_data(a.backend.evaluate(np.multiply, a.data, factor))


def adjoint_times(function: str, a: AnyStorage, x: Operand) -> Operand:
    """Return conj(a).T @ x, conjugating whichever side is the smaller."""
    transposed = transpose(a, tuple(reversed(range(len(a.shape)))))
    if kind(a.data.dtype) != "c":
        return matmul(function, transposed, x)
    if not isinstance(x, np.ndarray) or x.size > a.data.size:
        return matmul(
            function, transposed.with_data(a.backend.evaluate(np.conjugate, transposed.data)), x
        )
    product = matmul(function, transposed, x.conj())
    assert isinstance(product, np.ndarray)
    return product.conj()
