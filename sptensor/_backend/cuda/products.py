"""CSR times dense (SpMV and SpMM), and the sampled dense product (SDDMM), on a GPU."""

from sptensor._backend.cuda import arrays, binding
from sptensor._backend.cuda.arrays import GpuArray
from sptensor._backend.cuda.segments import Runs, as_batches, reduce_segments
from sptensor._core.storage import Compressed, to_coordinates
from sptensor._typing import AnyStorage, DType


def csr_times_dense(out: GpuArray, a: Compressed, b: GpuArray) -> None:
    rows = as_batches(out.reshape(a.major_size, out.size // a.major_size))
    runs = Runs(None, a.indptr, a.indices)
    reduce_segments("dot", "fresh", rows, as_batches(b), runs, weights=a.data)


def sddmm(function: str, pattern: AnyStorage, a: GpuArray, b: GpuArray, dtype: DType) -> GpuArray:
    rows, columns = to_coordinates(pattern).coords
    left, right = (_aligned(arrays.as_contiguous(arrays.cast_dense(x, dtype))) for x in (a, b.T))
    out = arrays.empty(function, rows.shape, dtype)
    binding.dot_rows(arrays.stream(), out, left, rows, right, columns)
    return out


def _aligned(matrix: GpuArray) -> GpuArray:
    """Align to 16 bytes, since vector loads set the order of addition, which must not vary."""
    return arrays.copy_array(matrix) if matrix.data.ptr % 16 else matrix
