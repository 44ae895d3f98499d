"""Importing this module installs the support for each library, but imports no optional one."""

from importlib import import_module

from sptensor._interop import distributed, numpy, scipy, threadpoolctl, torch  # noqa: F401
from sptensor._interop.import_hook import after_import

# Dask's support is slow to import, so it waits for Dask too.
after_import("dask.array", lambda array: import_module("sptensor._interop.dask").register(array))
