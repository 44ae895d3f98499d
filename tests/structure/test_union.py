"""Merging two patterns that take many chunks."""

import numpy as np
import pytest
from support.samples import assert_same_bits, assert_sound, random_coords, random_values

import sptensor as st

LAYOUTS = [
    ("csr", (900, 700)),
    ("csr", (3, 40_000)),
    ("csr", (30_000, 50)),
    ("csr", (900, 2**50)),
    ("csr", (900, 2**50 + 1)),
    ("coo", (10**6,)),
    ("coo", (2**31, 2**31)),
    ("coo", (90, 1, 2**31)),
    ("coo", (50, 2**40, 7)),
]
# The positions that the first and the second operand hold, among all in ascending order.
OVERLAPS = {
    "none": lambda k, draw: (draw < 0.5, draw >= 0.5),
    "some": lambda k, draw: (draw < 0.7, draw > 0.4),
    "nearly all": lambda k, draw: (draw < 0.999, draw > 0.001),
    "in stretches": lambda k, draw: (k // 700 % 3 != 0, k // 700 % 3 != 1),
    "one after the other": lambda k, draw: (k > 9000, k <= 9000),
    "a few in many": lambda k, draw: (draw < 0.001, k >= 0),
}


@pytest.mark.parametrize(("format", "shape"), LAYOUTS)
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_difference(any_threads, format, shape, overlap):
    coords = np.array(
        st.coo_array((np.ones(20_000), random_coords(shape, 20_000))).coalesce().coords
    )
    count = coords.shape[1]
    masks = OVERLAPS[overlap](np.arange(count), np.random.default_rng(1).random(count))
    values = (3 * random_values((2, count), "f8")).round() * masks
    a, b = (
        st.coo_array((row[mask], coords[:, mask]), shape=shape).asformat(format)
        for row, mask in zip(values, masks, strict=True)
    )
    result, expected = a - b, values[0] - values[1]
    assert_sound(result)
    np.testing.assert_array_equal(result.tocoo().coords, coords[:, expected != 0])
    assert_same_bits(result.data, expected[expected != 0])
