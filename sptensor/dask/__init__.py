"""Making, storing and summing Dask arrays whose chunks are sparse. It needs the `dask` extra.

Dask sees a chunk's stored bytes, as ``sys.getsizeof`` does, and a token of what it stores. Pickle
protocol 5 hands over every buffer without a copy. Loading shares the values, and copies the indices
as it validates them.

Chunked sums repeat exactly for a given chunking and ``split_every`` setting, on any scheduler and
number of workers. Half types are rounded at every step of Dask's reductions, but only once in
`sparse_to_dense`. ``var``, ``std``, ``moment``, ``nanvar`` and ``nanstd`` cost what the stored
entries and the result cost.

**Limits.**

- ``median`` and ``topk`` raise an error.
- If a chunk holds NaN, its counts are dense in ``nanmean``, ``nanvar`` and ``nanstd``, and in
  xarray's ``mean``, ``var`` and ``std``. They have the shape of its result.
- The product of two sparse vectors is a `~sptensor.coo_array` with no axes. Call ``item()``.
- ``x + 1``, ``exp``, ``prod`` and ``cumsum`` raise as on one array, but only at ``compute()``.

**What is wrapped.** Importing sptensor does not import Dask. Element-wise results have the dtype
that Dask declares, which is NumPy's: float32 ``x / 2`` is float32, where one array gives SciPy's
float64. Dask has no hook for that, so once it holds one of sptensor's arrays,
``dask.array.core.blockwise`` is wrapped. So is one private function of ``distributed.shuffle``,
since peer-to-peer rechunking measures each piece as a buffer. Other arrays pass through both.
"""

from sptensor.dask._file import read
from sptensor.dask._folder import load, save
from sptensor.dask._scatter import sparse_to_dense
from sptensor.dask._split import from_sparse

__all__ = ["from_sparse", "load", "read", "save", "sparse_to_dense"]
