import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.samples import (
    BFLOAT16,
    DTYPES,
    added_at,
    assert_same_bits,
    awkward_layouts,
    every_dtype,
    every_layout,
    random_coords,
    random_values,
)

import sptensor as st

planned_or_not = pytest.mark.parametrize("prepare", [np.asarray, st.ScatterPlan])


@every_dtype
@planned_or_not
@pytest.mark.parametrize("tail", [(), (3,), (32,), (4, 16), (71,), (1100,)])
def test_matches_add_at_bit_for_bit(any_threads, dtype, prepare, tail):
    count = 5000 if tail == () else 300
    (index,), values = random_coords([37], count), random_values((count, *tail), dtype)
    expected = added_at(np.zeros((40, *tail), dtype), index, values)
    assert_same_bits(st.sparse_to_dense(prepare(index), values, 40), expected)


@pytest.mark.parametrize("pattern", ["uniform", "skewed", "sorted", "one row"])
@pytest.mark.parametrize(("size", "width"), [(300_000, 1), (70_000, 5), (80_000, 40)])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_large_inputs_of_each_kind(on_each_thread_count, pattern, size, width, dtype):
    rng, count = np.random.default_rng(0), 90_000
    index = {
        "uniform": rng.integers(0, size, count),
        "skewed": rng.zipf(1.3, count) % size,
        "sorted": np.sort(rng.integers(0, size, count, "i4")),
        "one row": np.full(count, size - 1),
    }[pattern]
    out, values = random_values((size, width), dtype), random_values((count, width), dtype, 1)
    expected = added_at(out, index, values)
    for got in on_each_thread_count(lambda: st.scatter_add(out.copy(), index, values)):
        assert_same_bits(got, expected)


@given(
    shape=some.lists(some.integers(1, 6), min_size=1, max_size=4),
    entries=some.sampled_from([(), (0,), (9,), (700,), (2, 5)]),
    dtype=some.sampled_from(DTYPES),
    layout=some.sampled_from([None, "strided", "reversed", "fortran", "unaligned", "big-endian"]),
    data=some.data(),
)
def test_any_axes_layout_and_broadcast(any_threads, shape, entries, dtype, layout, data):
    axis = data.draw(some.integers(0, len(shape) - 1))
    stop = data.draw(some.integers(axis + 1, len(shape)))
    index = random_coords(shape[axis:stop], entries)
    full = (*shape[:axis], *entries, *shape[stop:])
    values = random_values([size if data.draw(some.booleans()) else 1 for size in full], dtype, 1)
    out = random_values(shape, dtype)
    expected = added_at(out, (slice(None),) * axis + index, np.broadcast_to(values, full))
    out = awkward_layouts(out)[layout] if layout else out
    assert st.scatter_add(out, index, values, axis=axis - len(shape)) is out
    assert_same_bits(out.astype(dtype), expected)


@every_layout
def test_layout_of_the_inputs_makes_no_difference(layout):
    (index,), values = random_coords([7], 50), random_values((50, 3), "f4")
    expected = added_at(np.zeros((7, 3), "f4"), index, values)
    index, values = awkward_layouts(index)[layout], awkward_layouts(values)[layout]
    assert_same_bits(st.sparse_to_dense(index, values, 7), expected)
    assert_same_bits(st.scatter_add(np.zeros((7, 3), "f4"), index, values), expected)


@pytest.mark.parametrize(
    ("target", "source"),
    [
        ("f4", "f8"),
        ("f4", "i8"),
        ("f8", "f4"),
        ("c8", "c16"),
        ("c8", "f8"),
        ("i1", "i8"),
        ("u2", "?"),
        ("f2", "f4"),
        (BFLOAT16, "f8"),
    ],
)
@pytest.mark.parametrize("tail", [(), (40,)])
def test_values_of_another_dtype(any_threads, target, source, tail):
    (index,), values = random_coords([5], 900), random_values((900, *tail), source)
    out = random_values((5, *tail), target)
    expected = added_at(out, index, values)
    assert_same_bits(st.scatter_add(out, index, values), expected)


@pytest.mark.parametrize("number", [1.0, 0.1, 2**24 + 1, 1e300])
@pytest.mark.parametrize("dtype", ["f2", "f4", "c8"])
def test_python_number_rounds_as_in_add_at(number, dtype):
    (index,), out = random_coords([50], 900), random_values(50, dtype)
    expected = added_at(out, index, number)
    assert_same_bits(st.scatter_add(out, index, number), expected)


def test_index_arrays_broadcast():
    out = st.scatter_add(np.zeros((2, 3), int), ([[0], [1]], [2, 2, 0]), 1)
    assert out.tolist() == [[1, 0, 2], [1, 0, 2]]


@pytest.mark.parametrize(
    ("options", "rows"), [({}, 3), ({"size": 5}, 5), ({"like": np.empty((4, 9), "i1")}, 4)]
)
@planned_or_not
def test_number_of_rows(options, rows, prepare):
    out = st.sparse_to_dense(prepare([2, 0]), np.ones((2, 2), "f4"), **options)
    assert (out.shape, out.dtype) == ((rows, 2), "f4")


@planned_or_not
def test_no_indices(prepare):
    assert st.sparse_to_dense(prepare([]), np.ones((0, 3))).shape == (0, 3)
    assert st.sparse_to_dense(prepare([]), [], 2).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_half_sums_do_not_stall(dtype):
    out = st.sparse_to_dense(np.zeros(3000, int), np.ones(3000, dtype))
    assert out[0] == np.array(3000, dtype)


def test_strided_target():
    b = np.zeros((2, 2))
    st.scatter_add(b[:, 1], [1], [9.0])
    assert b.tolist() == [[0, 0], [0, 9]]


def test_values_and_index_may_overlap_out():
    x = np.array([1.0, 2, 3])
    assert st.scatter_add(x, np.array([1, 2, 0]), x).tolist() == [4, 3, 5]
    x = np.array([1, 2, 0])
    assert st.scatter_add(x, x, np.full(3, 1000)).tolist() == [1001, 1002, 1000]


def test_memory_mapped_arrays(tmp_path):
    for name, array in {"out": np.zeros(3), "index": [2, 2], "values": [1.0, 2]}.items():
        np.save(tmp_path / name, array)
    index, values = (np.load(tmp_path / f"{name}.npy", "r") for name in ("index", "values"))
    st.scatter_add(np.load(tmp_path / "out.npy", "r+"), index, values).flush()
    assert np.load(tmp_path / "out.npy").tolist() == [0, 0, 3]


def test_the_message_for_an_index_out_of_range():
    with pytest.raises(IndexError) as caught:
        st.scatter_add(np.zeros(10), [0] * 7 + [12], 1)
    expected = "scatter_add: argument #2 'index' holds 12 at position 7, but 'out' has 10 rows"
    assert str(caught.value) == expected


@pytest.mark.parametrize("bad", [-1, 50, 2**32, -(2**63)])
@pytest.mark.parametrize("tail", [(), (64,), (0,)])
@pytest.mark.parametrize("dtype", ["f2", "f8"])
@pytest.mark.parametrize("ascending", [False, True])
def test_bad_index_writes_nothing(any_threads, bad, tail, dtype, ascending):
    index = np.append(random_coords([50], 999)[0], bad)
    index = np.sort(index) if ascending else index
    out, values = np.zeros((50, *tail), dtype), np.ones((1000, *tail), dtype)
    message = f"holds {bad} at position {np.argmax(index == bad)},"
    with pytest.raises(IndexError, match=message):
        st.scatter_add(out, index, values)
    with pytest.raises(IndexError, match=message):
        st.sparse_to_dense(index, values, 50)
    assert not out.any()


@pytest.mark.parametrize(
    ("index", "values", "options", "error", "message"),
    [
        ([0.0], 1, {}, TypeError, "'index' must hold integers"),
        ([True, False], 1, {}, TypeError, "'index' must hold integers"),
        (np.array([2**63], "u8"), 1, {}, IndexError, "holds 9223372036854775808"),
        ([[0, 1], [5, 0]], 1, {}, IndexError, r"holds 5 at position \(1, 0\)"),
        (([0], [3]), 1, {}, IndexError, "'out' has size 3 along axis 1"),
        (([0], [0], [0]), 1, {}, IndexError, "addresses 3 axes"),
        (([0, 0], [0, 0, 0]), 1, {}, ValueError, "do not broadcast"),
        ([0], [1, 2], {}, ValueError, r"'values' has shape \(2,\)"),
        ([0], 1, {"axis": 2}, ValueError, "'axis' is 2"),
        ([0], 1, {"axis": 0.0}, TypeError, "'axis' must be an integer"),
        ([0], np.ones(3), {}, TypeError, "float64, which cannot be added to the uint8"),
        ([0], 300, {}, OverflowError, "300, which uint8 cannot hold"),
        ([0], 1j, {}, TypeError, "complex"),
        (st.ScatterPlan([0], 5), 1, {}, ValueError, "plan for 5 rows, but 'out' has 2"),
        (st.ScatterPlan([0, 4]), 1, {}, IndexError, "holds 4 at position 1"),
    ],
)
def test_bad_scatter_add(index, values, options, error, message):
    out = np.zeros((2, 3), "u1")
    with pytest.raises(error, match=f"^scatter_add: .*{message}"):
        st.scatter_add(out, index, values, **options)
    assert not out.any()


@pytest.mark.parametrize(
    ("out", "error"),
    [([0.0], TypeError), (np.broadcast_to(0.0, 1), ValueError), (np.zeros(1, object), TypeError)],
)
def test_bad_out(out, error):
    with pytest.raises(error, match="argument #1 'out'"):
        st.scatter_add(out, [0], 1)


@pytest.mark.parametrize(
    ("index", "values", "options", "error", "message"),
    [
        ([0], [1], {"size": 1, "like": np.ones(1)}, ValueError, "not both"),
        ([0], [1], {"size": -1}, ValueError, "'size' is -1"),
        ([0], [1], {"size": 1.0}, TypeError, "'size' must be an integer"),
        ([0], [1], {"size": 0}, IndexError, "'size' is 0"),
        ([0], [1], {"like": 3}, ValueError, "'like'"),
        ([-2], [1], {}, IndexError, "holds -2 at position 0"),
        ([2**62], [1], {}, MemoryError, "too large"),
        ([[0]], [1], {}, ValueError, "'index' must have 1 dimension"),
        ([0, 1], [1], {}, ValueError, "'index' has length 2"),
        ([0], 1, {}, ValueError, r"has shape \(\)"),
    ],
)
def test_bad_sparse_to_dense(index, values, options, error, message):
    with pytest.raises(error, match=f"^sparse_to_dense: .*{message}"):
        st.sparse_to_dense(np.array(index), np.array(values), **options)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("wrong", [-1, 3, 2**40])
def test_small_vectors_of_floats(dtype, wrong):
    index, values = np.array([2, 0, 2, 2]), random_values(4, dtype)
    assert_same_bits(st.sparse_to_dense(index, values), added_at(np.zeros(3, dtype), index, values))
    index[1] = wrong
    with pytest.raises(IndexError, match="at position 1"):
        st.sparse_to_dense(index, values, 3)


@planned_or_not
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_unused_rows_of_a_large_result_are_cleared(any_threads, prepare, dtype):
    index, values = random_coords([20_000], 4000)[0] + 50, random_values((4000, 64), dtype)
    expected = added_at(np.zeros((20_100, 64), dtype), index, values)
    st.sparse_to_dense(index, values, 20_100).fill(1)  # The next result reuses this memory.
    assert_same_bits(st.sparse_to_dense(prepare(index), values, 20_100), expected)


def test_wide_rows(any_threads):
    index = np.random.default_rng(0).integers(0, 9000, 20_000)
    values, out = random_values((20_000, 130), "f4"), random_values((9000, 130), "f4", 1)
    expected = added_at(out, index, values)
    assert_same_bits(st.scatter_add(out, index, values), expected)
    index[-1] = 9000
    with pytest.raises(IndexError, match="holds 9000 at position 19999"):
        st.sparse_to_dense(index, values, 9000)
