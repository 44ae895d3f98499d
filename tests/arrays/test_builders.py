"""DOK and LIL, filled and read by element and by selection."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs
from support.samples import assert_equals, every_dtype, random_values, small_integers

import sptensor as st
from sptensor._arrays.converted import builder_layouts


def lil_in_lists(*args, **options):
    a = st.lil_array(*args, **options)
    assert len(a.rows) == len(a)
    return a


every_builder = pytest.mark.parametrize("make", [st.dok_array, st.lil_array, lil_in_lists])
D = small_integers((5, 6))
KEYS = [
    *np.s_[1, -1, :, ..., None, 1:3, ::-2, 3:1, [4, 0], [], D[:, 0] > 0, D > 0],
    *(np.s_[2, 1:], np.s_[:, 3], np.s_[1::2, ::-1], np.s_[[3, 1], 2:], np.s_[1:, [5, 0]]),
    *(np.s_[[0, 4], [1, -1]], np.s_[[1], 2], np.s_[2, None], np.s_[np.array(1), 2, ...]),
    *(np.ix_([4, 0, 2], [1, 5]), np.s_[[[0], [2]], [[1, 2], [3, 4]]], np.s_[:: 2**70, 1]),
]


@pytest.fixture(params=[0, 1000], ids=["filtered", "listed"])
def either_route(request, monkeypatch):
    for layout in builder_layouts.Dictionary, builder_layouts.ByRows:
        monkeypatch.setattr(layout, "prefers_listing", lambda _, count: count <= request.param)


@every_builder
@given(
    steps=hs.lists(
        hs.tuples(hs.integers(-4, 3), hs.integers(-9, 8), hs.integers(-1, 1)), max_size=99
    )
)
def test_updates_of_elements(make, steps):
    a, expected = make((4, 9), dtype="i2"), np.zeros((4, 9), "i2")
    for i, j, step in steps:
        a[i, np.int32(j)] += step
        expected[i, j] += step
    assert_equals(a, expected)
    assert a.nnz == np.count_nonzero(expected)


@every_builder
@every_dtype
def test_element_keeps_its_dtype(make, dtype):
    a, values = make((1, 5), dtype=dtype), random_values(5, dtype)
    for j, value in enumerate(values):
        a[0, j] = value
        assert type(a[0, j]) is dtype.type
        assert_equals(np.array(a[0, j]), np.array(value))
    assert_equals(a, values[None])


@every_builder
@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        ((0, 0), 300, OverflowError),
        ((0, 0), -1, OverflowError),
        ((0, 0), np.nan, ValueError),
        ((0, 0), 1j, TypeError),
        ((0, 0), "1", TypeError),
        ((0, 0), [1, 2], ValueError),
        ((2, 0), 1, IndexError),
        ((0, -3), 1, IndexError),
        ((0, 2**64), 1, IndexError),
        ((0, 0.0), 1, IndexError),
        ((0, 0, 0), 1, IndexError),
        (0, [1, 300], OverflowError),
    ],
)
def test_refused_assignment_changes_nothing(make, key, value, error):
    a = make(np.eye(2, dtype="u1"))
    with pytest.raises(error, match="__setitem__: "):
        a[key] = value
    assert_equals(a, np.eye(2, dtype="u1"))


@every_builder
@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_selection(make, key):
    assert_equals(make(D)[key], D[key])


@every_builder
@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("form", [np.asarray, st.coo_array, np.max, lambda x: 0])
@pytest.mark.parametrize("key", [key for key in KEYS if D[key].size], ids=lambda _: "")
def test_assignment(make, key, form):
    a, expected, value = make(D), D.copy(), form(small_integers(D[key].shape, seed=1))
    a[key], expected[key] = value, value.toarray() if st.issparse(value) else value
    assert_equals(a, expected)
    assert a.nnz == np.count_nonzero(expected)


@every_builder
def test_long_axis(make):
    a = make((3, 2**62))
    a[1, [2**61, 5]] = 1, 2
    a[2] = a[1]
    a[1, : 2**60] = 0
    assert (a.nnz, a[2].sum(), a[1:].sum()) == (3, 3, 4)


@every_builder
def test_threads_fill_one_array(make):
    a = make((8, 500))

    def fill(row):
        for column in range(500):
            a[row, column] += row

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(8)))
    assert_equals(a, np.repeat(np.arange(8.0), 500).reshape(8, 500))


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("shape", [(), (7,), (3, 4, 5), (2,) * 6])
def test_dok_of_any_rank(shape):
    expected = small_integers(shape)
    a = st.dok_array(expected)
    a[(1,) * len(shape)] = expected[(1,) * len(shape)] = 9
    assert_equals(a + a, 2 * expected)
    if shape:
        a[..., 0] = expected[..., 0] = 4
        assert_equals(a[::-1], expected[::-1])
    assert (a * 2).format == "dok"


@given(hs.lists(hs.tuples(hs.integers(0, 3), hs.integers(0, 40)), max_size=300))
def test_dok_is_an_ordered_dict(steps):
    a, expected = st.dok_array((41,), dtype=int), {}
    for action, key in steps:
        if action == 0:
            assert a.pop(key, None) == expected.pop(key, None)
        elif action == 1 and expected:
            assert a.popitem() == expected.popitem()
        else:
            a[key] = expected[key] = key + action + 1
    assert list(a.items()) == list(expected.items())
    assert a.tocoo().coords[0].tolist() == list(expected)


@pytest.mark.parametrize(
    "code",
    [
        *("list(a.keys())", "list(a.values())", "len(a.items())", "(0, 1) in a.keys()"),
        *("(0, 1) in a", "(0, 0) in a", "(-2, 1) in a", "(9, 9) in a", "'x' in a"),
        *("a.get((0, 1))", "a.get((0, 0))", "a.get((-2, 1))", "a.get((0, 0), 'none')"),
        *("a.pop((0, 1))", "a.pop((0, 0), 3)", "a.popitem()", "a.clear()", "a.__delitem__((0, 1))"),
        *("a.setdefault((0, 1), 9)", "a.setdefault((0, 0), 9)"),
    ],
)
def test_dict_method(code):
    ours, theirs = (module.dok_array(np.array([[0, 5], [6, 0]])) for module in (st, sp))
    assert eval(code, {"a": ours}) == eval(code, {"a": theirs})
    assert dict(ours.items()) == dict(theirs.items())


def test_dict_errors():
    a = st.dok_array((2, 2), dtype="u1")
    for call in a.popitem, lambda: a.pop((0, 0)), lambda: a.__delitem__((0, 0)):
        with pytest.raises(KeyError):
            call()
    with pytest.raises(IndexError, match="update: the index is 2, but axis 0 has size 2"):
        a.update({(0, 0): 1, (2, 0): 1})
    with pytest.raises(IndexError, match="get: a key is 2 integers, but got 0"):
        a.get(0)
    with pytest.raises(OverflowError):
        a.update([((0, 0), 1), ((0, 1), 256)])
    a.update({})
    assert a.nnz == 0


def test_lil_lists_can_be_edited():
    a = st.lil_array((2, 3))
    rows, data = a.rows, a.data
    a[0, 1] = 2
    rows[1], data[1] = [np.int32(0), 2], [3, np.float32(4)]
    a[1, 1] = 5
    assert (rows.tolist(), a.nnz) == ([[1], [0, 1, 2]], 4)
    assert_equals(a, np.array([[0.0, 2, 0], [3, 5, 4]]))
    a.rows, a.data = rows[::-1], data[::-1]
    assert_equals(a.getrow(0), np.array([[3.0, 5, 4]]))


@pytest.mark.parametrize(
    ("columns", "values", "message"),
    [
        ([3], [1], "'rows' holds 3 at position 0, but axis 1 has size 3"),
        ([-1], [1], r"rows\[0\] holds -1"),
        ([2**70], [1], r"rows\[0\] holds"),
        ([1.0], [1], r"rows\[0\] holds 1.0"),
        ([0, 1], [1], "must be lists of one length"),
        (None, [], "must be lists of one length"),
        ([0], [None], "'data' must be a number"),
    ],
)
def test_malformed_lists(columns, values, message):
    a = st.lil_array((2, 3))
    a.rows[0], a.data[0] = columns, values
    with pytest.raises((ValueError, TypeError), match=message):
        a.tocsr()
    with pytest.raises(ValueError, match="expected an array of 2 lists"):
        a.rows = a.rows[:1]
