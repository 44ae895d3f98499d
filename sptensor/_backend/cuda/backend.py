"""The CUDA implementation of `protocol.Backend`."""

from sptensor._backend.cuda.arrays import (
    as_contiguous,
    broadcast_to,
    cast_dense,
    copy_array,
    empty,
    is_writable,
    nonzero_rows,
    overlaps,
    take,
    to_device_of,
    to_host,
    zeros_like,
)
from sptensor._backend.cuda.calls import as_gpu_values as as_values
from sptensor._backend.cuda.dense import from_dense, overwrite, tail_coords, to_dense
from sptensor._backend.cuda.indices import (
    as_integers,
    checked_index,
    checked_indptr,
    compress,
    compress_rows,
    expand_indptr,
    inferred_size,
    order_of,
    out_of_range,
    try_transpose,
)
from sptensor._backend.cuda.products import csr_times_dense, sddmm
from sptensor._backend.cuda.scatter import scatter_add, scatter_reduce, scatter_sum
from sptensor._backend.cuda.scatter_index import as_scatter_index
from sptensor._backend.cuda.segments import sum_runs
from sptensor._backend.cuda.sort import argsort_entries, distinct_positions, sort_entries
from sptensor._backend.cuda.totals import sum_to_vector as _sum_to_vector
from sptensor._backend.cuda.ufuncs import any_exceeds, evaluate, round_decimals
from sptensor._backend.protocol import VectorSum

__all__ = [
    "HAS_SOFTMAX",
    "MULTIPLIES_ANY_FORMAT",
    "SHARES_WITH_SCIPY",
    "any_exceeds",
    "argsort_entries",
    "as_contiguous",
    "as_integers",
    "as_scatter_index",
    "as_values",
    "broadcast_to",
    "cast_dense",
    "checked_index",
    "checked_indptr",
    "compress",
    "compress_rows",
    "copy_array",
    "copy_strided",
    "csr_times_dense",
    "distinct_positions",
    "empty",
    "evaluate",
    "expand_indptr",
    "from_dense",
    "inferred_size",
    "is_writable",
    "nonzero_rows",
    "order_of",
    "out_of_range",
    "overlaps",
    "overwrite",
    "readonly_view",
    "round_decimals",
    "scatter_add",
    "scatter_reduce",
    "scatter_sum",
    "sddmm",
    "sort_entries",
    "sum_runs",
    "sum_to_vector",
    "tail_coords",
    "take",
    "to_dense",
    "to_device_of",
    "to_host",
    "try_transpose",
    "zeros_like",
]

HAS_SOFTMAX = False
MULTIPLIES_ANY_FORMAT = False
SHARES_WITH_SCIPY = False

sum_to_vector: VectorSum | None = _sum_to_vector
copy_strided = copy_array
readonly_view = copy_array  # CuPy has no read-only arrays.
