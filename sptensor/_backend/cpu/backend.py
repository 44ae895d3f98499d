"""The CPU implementation of `protocol.Backend`."""

from numpy import broadcast_to, zeros_like

from sptensor._arguments.indices import (
    as_integers,
    checked_index,
    checked_indptr,
    inferred_size,
    out_of_range,
)
from sptensor._arguments.values import as_values
from sptensor._backend.cpu.allocate import empty
from sptensor._backend.cpu.arrays import (
    as_contiguous,
    cast_dense,
    copy_array,
    is_writable,
    overlaps,
    round_decimals,
    take,
    to_device_of,
    to_host,
)
from sptensor._backend.cpu.dense import from_dense, overwrite, tail_coords, to_dense
from sptensor._backend.cpu.entries import (
    compress,
    expand_indptr,
    nonzero_rows,
    sum_runs,
    try_transpose,
)
from sptensor._backend.cpu.index_views import readonly_view
from sptensor._backend.cpu.products import csr_times_dense, sddmm
from sptensor._backend.cpu.scatter_add import scatter_add
from sptensor._backend.cpu.scatter_index import as_scatter_index
from sptensor._backend.cpu.scatter_reduce import scatter_reduce, scatter_sum
from sptensor._backend.cpu.sort import (
    argsort_entries,
    compress_rows,
    distinct_positions,
    sort_entries,
)
from sptensor._backend.cpu.ufuncs import any_exceeds, copy_strided, evaluate
from sptensor._backend.protocol import VectorSum
from sptensor._core.kernels.indices import order_of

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

HAS_SOFTMAX = True
MULTIPLIES_ANY_FORMAT = True
SHARES_WITH_SCIPY = True

sum_to_vector: VectorSum | None = None
