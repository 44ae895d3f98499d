"""Calls of every family of operations, which the benchmarks define."""

import hashlib
import sys
from pathlib import Path

import numpy as np

import sptensor as st

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "asv_bench"))
from benchmarks import contests, direct, inputs, measure, operations

__all__ = ["ALL", "READING", "contests", "digest", "direct", "inputs", "measure", "operations"]

ALL = operations.NAMES + operations.OTHER_NAMES


def _only_reads(operation):
    try:
        compile(operation, operation, "eval")
    except SyntaxError:
        return False
    return not any(word in operation for word in ("write", "save"))


READING = list(filter(_only_reads, ALL))


def digest(value):
    """Return a hash of every bit of an array, or of several."""
    if isinstance(value, tuple | list):
        return [digest(part) for part in value]
    if isinstance(value, st.array_api.Array):
        return value.shape, digest([value.data, *value.coords, value.fill_value])
    if st.issparse(value):
        value = value if value.format in ("csr", "csc") else value.tocoo()
        indices = value.coords if value.format == "coo" else (value.indices, value.indptr)
        return value.shape, digest([value.data, *indices])
    if isinstance(value, np.ndarray | np.generic):
        return hashlib.sha1(np.ascontiguousarray(value)).hexdigest()
    return repr(value)
