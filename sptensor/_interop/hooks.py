"""Importing this makes our arrays known to the libraries that can take them."""

from sptensor._interop import dask, numpy, scipy, threadpoolctl, torch  # noqa: F401
