"""Making, storing and summing Dask arrays whose chunks are sparse. It needs the `dask` extra."""

from sptensor.dask._file import read
from sptensor.dask._folder import load, save
from sptensor.dask._scatter import sparse_to_dense
from sptensor.dask._split import from_sparse

__all__ = ["from_sparse", "load", "read", "save", "sparse_to_dense"]
