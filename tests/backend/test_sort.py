"""The sort gives values or their order, whether or not the values can move with their keys."""

import numpy as np
import pytest
from support.samples import added_at, assert_same_bits, random_values

from sptensor._backend.cpu.sort import argsort_entries, sort_entries


@pytest.mark.parametrize("tail", [(), (3,)])
@pytest.mark.parametrize("rows", ["random", "sorted", "clustered"])
def test_values_and_their_order(rows, tail):
    rng, count, size = np.random.default_rng(0), 1 << 18, 3000
    row = rng.integers(0, size - 8, count, "i4")
    if rows != "random":
        row = np.sort(row) + rng.integers(0, 8 if rows == "clustered" else 1, count, "i4")
    coords, shape = [row, rng.integers(0, 50, count, "i4")], (size, 50)
    values, order = random_values((count, *tail), "f8"), np.lexsort(coords[::-1])

    found = argsort_entries(coords, shape, distinct=True)
    np.testing.assert_array_equal(found.order, order)
    kept, grouped, summed = (
        sort_entries(coords, shape, values, duplicates=rule) for rule in ("keep", "group", "sum")
    )
    assert kept.runs is None
    assert summed.runs is None
    np.testing.assert_array_equal(grouped.runs, found.runs)
    assert_same_bits(kept.values, values[order])
    assert_same_bits(grouped.values, values[order])
    sums = added_at(np.zeros((*shape, *tail)), tuple(coords), values)
    np.testing.assert_array_equal(summed.values, sums[tuple(found.coords)])
