"""Where the fills lie among a group's entries, for results that depend on the elements' order.

The storage must be canonical with no dense tail, and COO if several axes are reduced.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.groups import argsort_with_indptr, run_labels
from sptensor._ops.reduce.groups import GroupedValues, ReductionGroups
from sptensor._ops.reduce.ordering import blocks
from sptensor._typing import Array


def _offsets(groups: ReductionGroups, which: Array | slice = slice(None)) -> Array:
    """Return the position in its group of each chosen entry of the storage."""
    offsets = np.zeros_like(groups.values[which], np.int64 if groups.length < 2**63 else object)
    for axis in sorted(groups.axes):
        offsets *= groups.storage.shape[axis]
        offsets += groups.storage.indices_along(axis)[which]
    return offsets


def has_early_gaps(groups: ReductionGroups, count: int) -> bool:
    """Whether no group starts with `count` entries in a row."""
    if not (is_long := groups.stored() >= count).any():
        return True
    if groups.runs is not None:
        return bool((_offsets(groups, groups.runs[:-1][is_long] + count - 1) >= count).all())
    return bool(groups.tally(_offsets(groups) < count).max() < count)


class Offsets(NamedTuple):
    """The entries, sorted by group and then by their position in it."""

    # Each entry's position, as a Python int if int64 is too small.
    offsets: Array
    # The bounds of each group's entries.
    runs: Array
    # Where each entry is in the storage, or None if they were in this order already.
    order: Array | None

    @classmethod
    def of(cls, groups: ReductionGroups) -> "Offsets":
        runs, order, offsets = groups.runs, None, _offsets(groups)
        if runs is None:
            runs, order = argsort_with_indptr(groups.owners, groups.count)
        return cls(offsets if order is None else offsets[order], runs, order)

    def first_gaps(self) -> Array:
        """Return the offset in each group of its first fill, or its length if it has none."""
        ranks = np.arange(len(self.offsets)) - take(self.runs, run_labels(self.runs))
        # Up to the first fill, a group's k-th entry is at offset k.
        is_packed = np.equal(self.offsets, ranks).astype(bool, copy=False)
        return GroupedValues("", is_packed, len(self.runs) - 1, runs=self.runs).tally(is_packed)


def reduce_in_order(
    ufunc: np.ufunc, groups: ReductionGroups, values: Array, copies: Callable[[Array], list[Array]]
) -> Array:
    """Reduce each group from its first element to its last, so as to overflow as NumPy does.

    ``copies(counts)`` gives a few operands that together stand for so many fills in a row.
    """
    offsets, runs, order = Offsets.of(groups)
    values, owners = values if order is None else take(values, order), run_labels(runs)
    results = np.full(groups.count + 1, ufunc.identity, values.dtype)
    # Where the gap before each entry starts, and where the gap at the end of each group does.
    starts, ends = np.roll(offsets, 1) + 1, np.zeros(groups.count, offsets.dtype)
    used = runs[1:] > runs[:-1]
    starts[runs[:-1][used]], ends[used] = 0, offsets[runs[1:][used] - 1] + 1
    for part in blocks(len(values)):
        before = (offsets[part] - starts[part]).astype(float)
        operands = np.stack([*copies(before), values[part]], 1)
        targets = owners[part].repeat(operands.shape[1]).reshape(operands.shape)
        # An empty gap goes to a spare result: a complex 1 would change signs of zero and infinity.
        targets[:, :-1] = np.where(before, owners[part], groups.count)[:, None]
        ufunc.at(results, targets.ravel(), operands.ravel())
    after, results = (groups.length - ends).astype(float), results[:-1]
    return np.where(after, reduce(ufunc, copies(after), results), results)
