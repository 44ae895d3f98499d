"""`matmul` with a semiring, a mask, a threshold, top-k, or a dense `out` for sparse operands.

Operands of any format and size become matrices that `semiring.py` takes. Where an axis is far
longer than the number of entries, its unused positions are left out, so that cost follows entries.
"""

import numbers
from typing import Any, TypeVar

import numpy as np

from sptensor._arguments.shapes import as_size
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, cast_indices
from sptensor._backend.cpu.dense import from_dense
from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import (
    Compressed,
    Coordinates,
    Storage,
    coordinate_dtype,
    index_dtype,
    require_cpu,
    to_coordinates,
)
from sptensor._ops.products import matmul, sddmm, semiring
from sptensor._ops.products.renumber import renumbered, used_indices
from sptensor._ops.products.semiring import SEMIRINGS, Filters
from sptensor._ops.shape.reshape import as_matrix, reshape
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail, to_compressed, transpose
from sptensor._structure.lookup import locate
from sptensor._structure.promote import cast_storage, result_dtype
from sptensor._tuning.products import (
    MIN_ELEMENTS_PER_SAMPLE,
    ROWS_PER_ENTRY_TO_GATHER,
)
from sptensor._tuning.structure import affords_pointers, affords_table
from sptensor._typing import AnyStorage, Array, DType, Operand

Right = TypeVar("Right", bound=Operand)


def matmul_into(function: str, a: Operand, b: Operand, out: Array) -> Operand:
    """Write the ordinary product to `out`."""
    if not isinstance(a, Storage) or not isinstance(b, Storage):
        return matmul.matmul(function, a, b, out)
    return matmul_with(
        function, require_cpu(function, a), b, out, None, False, "plus_times", None, None
    )


def matmul_with(
    function: str,
    a: Operand,
    b: Operand,
    out: Array | None,
    mask: Operand | None,
    complement: bool,
    name: str,
    topk: Any,
    threshold: Any,
) -> Operand:
    """Return a @ b over the semiring `name`, for operands that have passed the gate."""
    shape = matmul.result_shape(function, a.shape, b.shape)
    dtype = _result_dtype(function, name, a, b)
    keep = _filters(function, dtype, complement, topk, threshold)
    if mask is not None:
        check_size(function, Arg(mask, "mask", 0), shape)
    elif complement:
        raise ValueError(f"{function}: 'complement' needs a 'mask'")
    if out is not None:
        check_size(function, Arg(out, "out", 3), shape)
        check_dtype(function, Arg(out, "out", 3), dtype)
    is_filtered = mask is not None or topk is not None or threshold is not None
    if max(len(a.shape), len(b.shape)) > 2:
        if is_filtered or name != "plus_times" or out is None:
            raise ValueError(
                f"{function}: the shapes are {a.shape} and {b.shape}, but a mask, a semiring, "
                "'topk' and 'threshold' take only vectors and matrices"
            )
        whole: Any = matmul.matmul(function, a, b)
        whole.backend.overwrite(out, whole)
        return out

    is_sparse = is_filtered or (isinstance(a, Storage) and isinstance(b, Storage) and shape != ())
    if not is_filtered and (out is not None or not is_sparse):
        result = allocate.empty(function, shape, dtype) if out is None else out
        _fill_dense(function, result, name, a, b)
        return result
    product = _sparse_product(function, name, a, b, dtype, mask, keep)
    if out is None:
        return product
    entries = to_coordinates(product)
    out[...] = semiring.identity_of(name, dtype)
    out[None][(np.zeros(len(entries.data), int), *entries.coords)] = entries.data
    return out


def _result_dtype(function: str, name: object, a: Operand, b: Operand) -> DType:
    if not isinstance(name, str) or name not in SEMIRINGS:
        names = ", ".join(map(repr, SEMIRINGS))
        raise ValueError(f"{function}: 'semiring' is {name!r}, but must be one of {names}")
    dtype = np.dtype(bool) if name == "or_and" else result_dtype(a, b)
    if (kind(dtype) == "c" and name != "plus_times") or (
        kind(dtype) == "b" and name.endswith("plus")
    ):
        raise TypeError(f"{function}: the semiring {name!r} needs real numbers, not {dtype}")
    return dtype


def _filters(function: str, dtype: DType, complement: Any, topk: Any, threshold: Any) -> Filters:
    if kind(dtype) == "c" and (topk is not None or threshold is not None):
        raise TypeError(f"{function}: 'topk' and 'threshold' need real numbers, not {dtype}")
    threshold = threshold.item() if isinstance(threshold, np.generic) else threshold
    if threshold is not None and not isinstance(threshold, numbers.Real):
        raise TypeError(f"{function}: 'threshold' must be a real number, not {threshold!r}")
    if threshold != threshold:
        raise ValueError(f"{function}: 'threshold' is NaN")
    topk = None if topk is None else as_size(function, "'topk'", topk)
    return Filters(None, bool(complement), threshold, topk)


def _transposed(x: Any) -> Any:
    return x.T if isinstance(x, np.ndarray) else transpose(x, (1, 0))


def _as_matrix(function: str, x: Operand, is_column: bool = False) -> Operand:
    """Return a matrix with no dense tail. A vector becomes a row or a column."""
    if isinstance(x, np.ndarray):
        matrix: Operand = np.atleast_2d(x)
    elif x.major_axis is not None:
        matrix = x
    else:
        matrix = as_matrix(function, sparsify_tail(to_coordinates(x), len(x.shape)))
    return _transposed(matrix) if is_column and len(x.shape) == 1 else matrix


def _all_stored(function: str, x: Operand) -> AnyStorage:
    """Return storage in which every element of a dense matrix takes part."""
    if not isinstance(x, np.ndarray):
        return x
    rows, columns = x.shape
    indices = allocate.empty(function, x.shape, coordinate_dtype([columns]))
    indices[...] = np.arange(columns)
    indptr = np.arange(rows + 1, dtype=index_dtype(x.size)) * columns
    parts = as_contiguous(x).reshape(-1), indices.reshape(-1), indptr
    return Compressed("csr", *parts, x.shape, CANONICAL)


def _has_pointers(matrix: AnyStorage, axis: int) -> bool:
    """Whether an indptr along this axis exists already, or is small beside the entries."""
    return axis == matrix.major_axis or affords_table(matrix.shape[axis], len(matrix.data))


def _without_unused_terms(function: str, a: AnyStorage, b: Right) -> tuple[AnyStorage, Right]:
    """Leave out the rows of `b` that `a` never reaches, if those are most of them."""
    if ROWS_PER_ENTRY_TO_GATHER * len(a.data) >= b.shape[0]:
        return a, b
    used = used_indices(a, 1)
    rest: Any = b[used] if isinstance(b, np.ndarray) else renumbered(function, b, 0, used)
    return renumbered(function, a, 1, used), rest


def _canonical(function: str, matrix: AnyStorage, dtype: DType) -> Compressed:
    return coalesce(to_compressed(function, cast_storage(matrix, dtype), "csr"))


def _fill_dense(function: str, out: Array, name: str, a: Operand, b: Operand) -> None:
    left, right = _as_matrix(function, a), _as_matrix(function, b, is_column=True)
    dtype = out.dtype.newbyteorder("=")
    out = out[..., None] if len(b.shape) == 1 else out
    out = out[None] if len(a.shape) == 1 else out
    if isinstance(left, np.ndarray) and isinstance(right, Storage):
        left, right, out = _transposed(right), left.T, out.T  # Every multiplication commutes.
    left = _all_stored(function, left)
    if isinstance(right, np.ndarray):
        if not _has_pointers(left, 1):
            used = used_indices(left, 1)
            left, right = renumbered(function, left, 1, used), right[used]
        dense = right.astype(dtype, copy=False)
        semiring.fill_dense(out, name, _canonical(function, left, dtype), dense)
        return
    if out.shape[1] > 2**31:
        raise ValueError(f"{function}: 'out' has {out.shape[1]} columns, but may have 2**31")
    mirrored = _transposed(left)
    is_symmetric = (mirrored.format, mirrored.shape) == (right.format, right.shape) and all(
        x is y
        for x, y in zip(
            (mirrored.data, *mirrored.index_arrays), (right.data, *right.index_arrays), strict=True
        )
    )
    first, second = (
        _canonical(function, x, dtype) for x in _without_unused_terms(function, left, right)
    )
    semiring.fill_dense(out, name, first, second, is_symmetric)


def _sparse_product(
    function: str,
    name: str,
    a: Operand,
    b: Operand,
    dtype: DType,
    mask: Operand | None,
    keep: Filters,
) -> AnyStorage:
    shape = (*a.shape[:-1], *b.shape[1:])
    left, right = _as_matrix(function, a), _as_matrix(function, b, is_column=True)
    is_csc = isinstance(a, Storage) and a.major_axis == 1 and len(shape) == 2
    # A vector is computed as one row. CSC is computed by columns, unless `topk` needs the rows.
    flips = len(b.shape) == 1 or (is_csc and keep.topk is None)
    pattern = None if mask is None else _as_matrix(function, mask, len(b.shape) == 1)
    if flips:
        left, right = _transposed(right), _transposed(left)
        pattern = None if pattern is None else _transposed(pattern)
    product: AnyStorage
    are_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray) and right.size > 0
    if are_dense and name == "plus_times" and kind(dtype) == "f" and right.shape[1] < 2**31:
        product = _from_factors(function, left, right, dtype, pattern, keep)
    else:
        product = _by_rows(function, name, _all_stored(function, left), right, dtype, pattern, keep)
    product = _transposed(product) if flips else product
    if len(shape) < 2:
        return coalesce(to_coordinates(reshape(function, product, shape)))
    entries = sum(x.size if isinstance(x, np.ndarray) else len(x.data) for x in (left, right))
    if affords_pointers(shape[is_csc], entries + len(product.data)):
        return to_compressed(function, product, "csc" if is_csc else "csr")
    return product


def _from_factors(
    function: str, a: Any, b: Any, dtype: DType, mask: Operand | None, keep: Filters
) -> Compressed:
    """Return what is kept of the ordinary product of two dense matrices of floats."""
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    keep = keep._replace(mask=None if mask is None else _mask_for(function, mask, None, None))
    shape = len(a), b.shape[1]
    pattern: Any = None if keep.complement else keep.mask
    if pattern is None or MIN_ELEMENTS_PER_SAMPLE * len(pattern.data) > shape[0] * shape[1]:
        # One row does not repay packing a transposed `b`: 1.26x for 20,000 vectors of rank 64.
        if len(a) > 1 or not b.flags.f_contiguous:
            return semiring.product(function, "plus_times", a, b, keep)
        pattern = _all_stored(function, np.ones(shape, bool))
    # SDDMM computes these few elements. Multiplying them by the identity then applies the filters.
    samples = pattern.with_data(pattern.backend.sddmm(function, pattern, a, b, dtype))
    steps = np.arange(len(a) + 1)
    eye = Compressed("csr", np.ones(len(a), dtype), steps[:-1], steps, (len(a), len(a)), CANONICAL)
    return semiring.product(function, "plus_times", eye, samples, keep)


def _by_rows(
    function: str,
    name: str,
    a: AnyStorage,
    b: Operand,
    dtype: DType,
    mask: Operand | None,
    keep: Filters,
) -> AnyStorage:
    shape = a.shape[0], b.shape[1]
    a, b = _without_unused_terms(function, a, b)
    rows = None if _has_pointers(a, 0) else used_indices(a, 0)
    columns = None
    if isinstance(b, Storage) and not (affords_table(shape[1], len(b.data)) and shape[1] < 2**31):
        columns = used_indices(b, 1)
        b = renumbered(function, b, 1, columns)
    if b.shape[1] >= 2**31:
        raise ValueError(f"{function}: {b.shape[1]} columns have entries, but under 2**31 may")
    a = a if rows is None else renumbered(function, a, 0, rows)
    if mask is not None:
        keep = keep._replace(mask=_mask_for(function, mask, rows, columns))
    right = (
        _canonical(function, b, dtype) if isinstance(b, Storage) else b.astype(dtype, copy=False)
    )
    product = semiring.product(function, name, _canonical(function, a, dtype), right, keep)
    if rows is None and columns is None:
        return product
    pairs = zip(to_coordinates(product).coords, (rows, columns), strict=True)
    coords = [index if used is None else used[index] for index, used in pairs]
    return Coordinates(
        product.data, [cast_indices(x, coordinate_dtype(shape)) for x in coords], shape
    )


def _mask_for(
    function: str, mask: Operand, rows: Array | None, columns: Array | None
) -> Compressed:
    """Return the mask's pattern on these rows and columns. None stands for all."""
    if isinstance(mask, np.ndarray):
        mask = mask if rows is None else mask[rows]
        return to_compressed(
            function, from_dense(mask if columns is None else mask[:, columns]), "csr"
        )
    if mask.shape[0] == 1 and columns is not None and rows is None:
        # Look up the columns in use, so that the cost does not follow the mask's size. In a
        # breadth-first search, the mask is every node visited so far.
        entries = coalesce(mask)
        found = locate(entries, [np.zeros_like(columns), columns], len(columns))
        is_marked = found >= 0
        if kind(entries.data.dtype) == "b":
            is_marked[is_marked] = entries.data[found[is_marked]]
        return to_compressed(function, from_dense(is_marked[None]), "csr")
    for axis, used in enumerate((rows, columns)):
        mask = mask if used is None else renumbered(function, mask, axis, used)
    return sddmm.marked_entries(to_compressed(function, mask, "csr"))
