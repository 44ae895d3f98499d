"""The positions of an index, grouped by the row that they name."""

from typing import NamedTuple

import numpy as np

from sptensor._core import coordinates
from sptensor._core.order import UNSORTED, order_of
from sptensor._core.storage import index_dtype
from sptensor._ops.sort import distinct_positions, sort_entries
from sptensor._typing import Array


class Groups(NamedTuple):
    """Row targets[g] is named at the positions order[runs[g]:runs[g + 1]], which ascend."""

    targets: Array
    runs: Array
    # None if the index is sorted as it stands.
    order: Array | None


def is_sorted(index: Array) -> bool:
    return order_of((index,), len(index)) != UNSORTED


def group(index: Array, size: int) -> Groups:
    """Group a trusted index."""
    count, order = len(index), None
    if not count:
        return Groups(index, np.zeros(1, np.int32), None)
    if is_sorted(index):
        (targets,), runs = distinct_positions([index])
    else:
        (targets,), _, runs, order, _ = sort_entries([index], [size], distinct=True)
    if runs is None:
        runs = np.arange(count + 1, dtype=index_dtype(count))
    return Groups(targets, runs, order)


def run_of_each(runs: Array, order: Array | None) -> Array:
    """Return, for each position of the original index, the number of its run."""
    numbers = np.empty(runs[-1], runs.dtype)
    coordinates.expand(numbers, runs)
    if order is not None:
        numbers[order] = numbers.copy()
    return numbers
