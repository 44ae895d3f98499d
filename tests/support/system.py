"""Marks for tests that need what some systems lack."""

import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest


def _can_link():
    """Windows lets only some users make symbolic links, and Wine only pretends to."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to("target")
        except OSError:
            return False
        return Path(folder, "link").is_symlink()


def _can_cap_memory():
    """Only Linux enforces a limit on address space, and QEMU only pretends to set one."""
    if sys.platform != "linux":
        return False
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (2**62 if soft < 0 else soft, hard))
    is_set = resource.getrlimit(resource.RLIMIT_AS)[0] >= 0
    resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    return is_set


HAS_SYMLINKS = _can_link()
HAS_LONG_DOUBLE = np.dtype(np.longdouble).itemsize > 8

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_long_double = pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="long double is only double")
needs_memory_cap = pytest.mark.skipif(not _can_cap_memory(), reason="needs a limit on memory")
needs_rlimits = pytest.mark.skipif(not importlib.util.find_spec("resource"), reason="needs rlimits")
needs_symlinks = pytest.mark.skipif(not HAS_SYMLINKS, reason="needs symbolic links")
