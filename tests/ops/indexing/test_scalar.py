"""Reading and writing one element."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.samples import (
    BFLOAT16,
    assert_holds,
    assert_same_bits,
    dense_of,
    every_dtype,
    every_format,
    random_array,
    wide,
)

import sptensor as st

half_types = pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)


def stored(value, dtype):
    a = st.coo_array(np.ones(1, dtype))
    a[0] = value
    return a


@every_format
@every_dtype
@pytest.mark.parametrize("merged", [False, True])
def test_read(format, dtype, merged):
    a = random_array((3, 4), 14, dtype, format)
    a = a.coalesce() if merged else a
    dense = dense_of(a)
    assert_same_bits(np.array([[a[i, j] for j in range(-4, 0)] for i in range(3)]), dense)
    expected = dense.astype(wide(dtype)).ravel().tolist()
    assert [a.item(k) for k in range(12)] == expected
    assert type(a.item(1, 2)) is type(a.item((0, 0))) is type(expected[0])


@given(
    layout=some.sampled_from(["coo", "csr", "csc", "tail"]),
    count=some.integers(0, 12),
    merged=some.booleans(),
    writes=some.lists(some.tuples(some.integers(-3, 2), some.integers(-4, 3), some.integers(0, 2))),
)
def test_write(layout, count, merged, writes):
    if layout == "tail":
        a = random_array((3,), count, tail=(4,))
    else:
        a = random_array((3, 4), count, format=layout)
    a = a.coalesce() if merged else a
    dense = dense_of(a)
    for i, j, value in writes:
        a[i, j] = dense[i, j] = value
        assert a[i, j] == value
    assert_holds(a, dense)
    assert a.has_canonical_format or not merged


@every_format
def test_writing_zero_adds_no_entry(format):
    a = st.asarray(np.zeros((2, 2)), format=format)
    a[1, 1] = 0
    assert a.nnz == 0


def test_writing_to_read_only_values_takes_a_copy():
    data = np.frombuffer(np.ones(2).tobytes())
    a = st.coo_array((data, ([0, 1],)))
    a[1] = 5
    assert (a.data.tolist(), data.tolist()) == ([1, 5], [1, 1])


def test_element_of_a_huge_array():
    a = st.coo_array((2**40,) * 3)
    a[-1, 5, 2**35] = 2
    assert a.item(2**40 - 1, 5, 2**35) == a.item((2**40 - 1) * 2**80 + 5 * 2**40 + 2**35) == 2


@pytest.mark.parametrize("key", [(2, 0), (0, -4), (0, 0, 0), (0.0, 0), (2**70, 0)])
def test_bad_subscript(key):
    a = st.csr_array((2, 3))
    for attempt in (lambda: a[key], lambda: a.item(*key), lambda: a.__setitem__(key, 1)):
        with pytest.raises(IndexError, match=r"axis|integers"):
            attempt()


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (255, "u1", 255),
        (-128, "i1", -128),
        (255.9, "u1", 255),
        (-0.9, "u1", 0),
        (-2.9, "i4", -2),
        (2**64 - 1, "u8", 2**64 - 1),
        (-(2**63), "i8", -(2**63)),
        (np.uint64(2**60 + 1), "i8", 2**60 + 1),
        (7, "?", True),
        (True, "f4", 1.0),
        (math.inf, "f4", math.inf),
        (1 + 2j, "c8", 1 + 2j),
        (BFLOAT16.type(1.5), "f8", 1.5),
    ],
)
def test_scalar_that_fits(value, dtype, expected):
    assert stored(value, dtype).item() == expected


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (300, "uint8", OverflowError),
        (-1, "uint64", OverflowError),
        (128, "int8", OverflowError),
        (256.0, "uint8", OverflowError),
        (2**63, "int64", OverflowError),
        (2.0**63, "int64", OverflowError),
        (math.inf, "int32", OverflowError),
        (math.nan, "int32", ValueError),
        pytest.param(10**5000, "float64", OverflowError, id="5000 digits"),
        (1e300, "float32", OverflowError),
        (1j, "float32", TypeError),
        (1 + 0j, "int16", TypeError),
    ],
)
def test_scalar_that_does_not_fit(value, dtype, error):
    a = st.coo_array(np.ones(1, dtype))
    with pytest.raises(error, match=dtype):
        a[0] = value
    assert a.item() == 1
    with pytest.raises(error, match=dtype):
        st.coo_array([0, value], dtype=dtype)


@pytest.mark.parametrize("value", ["1", None, {1}])
def test_not_a_number(value):
    with pytest.raises(TypeError, match="must be a number"):
        stored(value, "f8")


@half_types
def test_every_half_pattern_loads_and_stores(dtype):
    halves = np.arange(65536, dtype="u2").view(dtype)
    a = st.coo_array(np.ones(1, dtype))
    loaded, back = np.empty(65536), np.empty_like(halves)
    for k in range(65536):
        a.data[:] = halves[k : k + 1]
        a[0] = loaded[k] = a.item()
        back[k : k + 1] = a.data
    with np.errstate(invalid="ignore"):
        expected = halves.astype("f8")
        numbers = ~np.isnan(expected)
        assert np.isnan(back[~numbers].astype("f8")).all()
    np.testing.assert_array_equal(loaded, expected)
    assert_same_bits(back[numbers], halves[numbers])


@half_types
def test_halves_round_once_and_to_even(dtype):
    top = int(np.array(np.inf, dtype).view("u2"))
    for bits in [*range(0, top - 1, 37), 1, 1023, 1024]:
        low, high = np.array([bits, bits + 1], "u2").view(dtype).astype("f8")
        tie = (low + high) / 2
        cases = math.nextafter(tie, 0), tie, math.nextafter(tie, math.inf)
        got = [stored(value, dtype).data.view("u2")[0] for value in cases]
        assert got == [bits, bits + bits % 2, bits + 1]


@half_types
@pytest.mark.parametrize("width", [1, 16])
def test_every_half_pattern_in_the_kernels(dtype, width):
    halves = np.arange(65536, dtype="u2").view(dtype).reshape(-1, width)
    values, rows = np.concatenate([halves, np.roll(halves, 12_345)]), len(halves)
    got = st.sparse_to_dense(st.ScatterPlan(np.tile(np.arange(rows), 2)), values, 3 * rows)[:rows]
    with np.errstate(all="ignore"):
        expected = (values[:rows].astype("f4") + values[rows:].astype("f4")).astype(dtype)
        np.testing.assert_array_equal(got.astype("f4"), expected.astype("f4"))
