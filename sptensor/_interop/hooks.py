"""Importing this module installs the support for each library, but imports no optional one."""

from sptensor._interop import dask, distributed, numpy, scipy, threadpoolctl, torch  # noqa: F401
