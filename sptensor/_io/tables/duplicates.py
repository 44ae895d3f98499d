"""Merging the values of rows that have the same ids. Sorting has made each such group a run."""

import numpy as np

from sptensor._api.scatter import scatter_reduce
from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.entries import sum_runs
from sptensor._backend.cpu.groups import run_labels
from sptensor._core.dtypes import kind
from sptensor._typing import Array

RULES = ("sum", "mean", "min", "max", "first", "last", "error")


def merge(rule: str, values: Array | None, runs: Array) -> Array:
    """Return a new array with a value for each run. With no `values`, each row is worth 1."""
    if values is None:
        if rule == "sum":
            return np.subtract(runs[1:], runs[:-1], dtype=np.int64)
        return np.ones(len(runs) - 1, np.float64 if rule == "mean" else np.int64)
    if rule in ("first", "last", "error"):
        return take(values, runs[1:] - 1 if rule == "last" else runs[:-1])
    # Values that need no widening can skip the scatter: 1.1x for a table of 3 M rows.
    if rule == "sum" and values.dtype in (np.float64, np.int64):
        return sum_runs(values, runs, None)
    return scatter_reduce(run_labels(runs), values, rule, size=len(runs) - 1)


def first_overflow(merged: Array, values: Array, runs: Array) -> int | None:
    """Return the first run whose sum wrapped around, or became infinite from finite values."""
    if kind(merged.dtype) in "fc":
        if (is_finite := np.isfinite(merged)).all():
            return None
        is_wrong = ~is_finite & merge("min", np.isfinite(values), runs)
    else:
        if max(-int(values.min(initial=0)), int(values.max(initial=0))) * len(values) < 2**63:
            return None
        # A wrapped sum differs from the sum in floats by a multiple of 2**64.
        is_wrong = abs(merge("sum", values.astype(np.float64), runs) - merged) > 2.0**63
    return int(is_wrong.argmax()) if is_wrong.any() else None


def first_repeat(rows: Array, runs: Array) -> tuple[int, int, int]:
    """Find the earliest row that repeats another. Return (its run, the other row, the row)."""
    repeated = np.flatnonzero(np.diff(runs) > 1)
    run = int(repeated[rows[runs[repeated] + 1].argmin()])
    return run, int(rows[runs[run]]), int(rows[runs[run] + 1])
