"""The products that have GPU kernels: a sparse matrix or vector with a dense one, and samples."""

from typing import Any

import numpy as np

from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._core.storage import Compressed, Coordinates, Storage
from sptensor._gpu import arrays, binding
from sptensor._gpu.arrays import GpuArray
from sptensor._gpu.calls import Call
from sptensor._gpu.fold import as_slabs, fold
from sptensor._gpu.sort import Runs
from sptensor._ops.devices import no_kernel
from sptensor._ops.formats import AnyStorage, to_compressed, to_coordinates, transpose, widen_sparse
from sptensor._ops.matmul import result_shape
from sptensor._ops.operands import promoted, with_dtype
from sptensor._ops.sampled import positions
from sptensor._ops.sort import sort_entries


def operand(call: Call, arg: Arg) -> Any:
    return arg.value if isinstance(arg.value, Storage) else call.values(arg, arg.value)


def matmul(call: Call, first: Arg, second: Arg, given: Arg) -> Any:
    function = call.function
    a: Any = operand(call, first)
    b: Any = operand(call, second)
    shape, dtype = result_shape(function, a.shape, b.shape), promoted(a, b)
    if isinstance(a, Storage) == isinstance(b, Storage) or max(len(a.shape), len(b.shape)) > 2:
        raise no_kernel(function)
    out = None if given.value is None else call.writable(given)
    if out is not None:
        check_size(function, Arg(out, given.name, given.position), shape)
        check_dtype(function, Arg(out, given.name, given.position), dtype)

    flip = not isinstance(a, Storage)
    if flip:
        a, b = transpose(b, (1, 0)) if len(b.shape) == 2 else b, a.T
        out, shape = None if out is None else out.T, shape[::-1]
    matrix, b = _by_rows(function, with_dtype(a, dtype)), arrays.plain(arrays.cast(b, dtype))
    read = (b, matrix.data, *matrix.index_arrays)
    direct = out is not None and out.flags.c_contiguous and not arrays.overlaps(out, read)
    result: Any = out if direct else arrays.result(function, shape, dtype)
    if result.size:
        _times_dense(result, matrix, b)
    if out is None:
        return result.T if flip else result
    if not direct:
        out[...] = result
    return given.value


def _by_rows(function: str, a: AnyStorage) -> Compressed:
    """Return it as CSR. Duplicates stay apart, so that half types round only once."""
    if not isinstance(a, Coordinates) or not a.data.size:
        return to_compressed(function, a, "csr")
    a = widen_sparse(a, len(a.shape))
    if len(a.shape) == 1:
        indptr = arrays.upload(np.array([0, len(a.data)]))
        return Compressed("csr", a.data, a.coords[0], indptr, a.shape)
    by_row = sort_entries(a.coords[:1], a.shape[:1], distinct=False, compress=True)
    data, columns = (arrays.take(x, by_row.items) for x in (a.data, a.coords[1]))
    assert by_row.indptr is not None
    return Compressed("csr", data, columns, by_row.indptr, a.shape)


def _times_dense(out: GpuArray, a: Compressed, b: GpuArray) -> None:
    if out.size == a.lines:
        binding.matvec(arrays.stream(), out, a.data, a.indices, a.indptr, b, arrays.scratch)
    else:
        rows = as_slabs(out.reshape(a.lines, b.shape[1]))
        fold("dot", "fresh", rows, as_slabs(b), Runs(None, a.indptr, a.indices), weights=a.data)


def sampled_product(function: str, pattern: AnyStorage, a: GpuArray, b: GpuArray) -> AnyStorage:
    pattern, dtype = positions(function, pattern, a, b), promoted(a, b)
    rows, columns = to_coordinates(pattern).coords
    left, right = (_aligned(arrays.plain(arrays.cast(x, dtype))) for x in (a, b.T))
    out = arrays.result(function, rows.shape, dtype)
    binding.dot_rows(arrays.stream(), out, left, rows, right, columns)
    return pattern.with_data(out)


def _aligned(matrix: GpuArray) -> GpuArray:
    """Loads of 16 bytes set the order of addition, which must not depend on an address."""
    return arrays.copy(matrix) if matrix.data.ptr % 16 else matrix
