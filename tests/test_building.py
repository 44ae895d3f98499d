import numpy as np
import pytest
from samples import assert_equals, assert_sound, dense_of, every_dtype, every_format, exact_array

import sptensor as st


def test_reshape_past_int32():
    a = st.coo_array(([3], np.array([[69999], [69998]], "i4")), (70000, 70000))
    flat = a.reshape(4_900_000_000, 1)
    assert [index.tolist() for index in flat.coords] == [[4_899_999_998], [0]]
    assert st.array_equal(flat.reshape(a.shape), a)
    assert st.coo_array(([1], [[0], [2**30]]), (1, 2**31)).reshape(2, -1).row == [1]


@pytest.mark.parametrize("shape", [(3**25, 2**60, 3**5), (6**20, 6**10, 2**30), (2**60, 3**30)])
def test_reshape_past_int64(shape):
    a = st.coo_array(([1], [[2**60 - 5], [3**30 - 7]]), (2**60, 3**30))
    b, offset = a.reshape(shape), 0
    assert_sound(b)
    for index, size in zip(b.coords, shape, strict=True):
        offset = offset * size + int(index[0])
    assert offset == (2**60 - 5) * 3**30 + 3**30 - 7


@pytest.mark.parametrize("format", ["coo", "csr"])
def test_stacking_past_int32(format):
    h = st.coo_array(([1], [[0], [2**30 + 4]]), (1, 2**30 + 5)).asformat(format)
    joined = st.hstack([h, h])
    assert_sound(joined)
    assert joined.tocoo().col.tolist() == [1073741828, 2147483657]
    assert (
        st.kron([[1, 1]], h).col.tolist()
        == st.block_diag([h, h]).col.tolist()
        == [1073741828, 2147483657]
    )


def test_results_with_too_long_an_axis_are_refused():
    a = st.coo_array((2**62, 2))
    for call in (lambda: st.vstack([a, a]), lambda: st.kron(a, a), lambda: a.reshape(-1)):
        with pytest.raises(ValueError, match=r"2\*\*63 - 1"):
            call()


@every_format
@pytest.mark.parametrize("axis", [0, 1])
def test_large_joins(any_threads, format, axis):
    blocks = [
        exact_array((300, 300), count, format=format, seed=count) for count in (40_000, 0, 900)
    ]
    assert_equals(st.concatenate(blocks, axis), np.concatenate(list(map(dense_of, blocks)), axis))


def test_joins_merge_duplicates_before_they_promote():
    wrapping = st.coo_array((np.array([100, 100], "i1"), ([0, 0],)))
    assert st.concatenate([wrapping, [0.5]]).toarray().tolist() == [-56, 0.5]


@every_dtype
@every_format
def test_bands(any_threads, dtype, format):
    offsets, shape = [0, 290, -3, 1, -599], (600, 300)
    values = [np.arange(min(600 + k, 300 - k, 300)) % 3 for k in offsets]
    expected = np.zeros(shape, dtype)
    for k, band in zip(offsets, values, strict=True):
        expected[np.arange(len(band)) + max(-k, 0), np.arange(len(band)) + max(k, 0)] = band
    got = st.diags_array(values, offsets=offsets, shape=shape, format=format, dtype=dtype)
    assert_equals(got, expected)
    assert got.data.astype(bool).all()
    assert_equals(
        st.eye_array(3, 5, k=1, dtype=dtype, format=format), np.eye(3, 5, 1).astype(dtype)
    )


def test_defaults():
    assert (st.eye_array(2).format, st.diags_array([1, 2]).dtype) == ("csr", np.float64)
    assert st.eye_array(2**50, 3, format="coo").nnz == 3
    assert_equals(st.zeros((2, 3), "i1", format="csc"), np.zeros((2, 3), "i1"))
    assert st.zeros(4).shape == (4,)


@pytest.mark.parametrize(
    "rng", [None, 3, np.random.RandomState(3)], ids=["global", "seed", "legacy"]
)
@pytest.mark.parametrize("side", [10**6, 10**12])
def test_random_cost_follows_the_entries(rng, side):
    a = st.random_array((side, side), density=1000 / side**2, rng=rng, dtype="f4")
    assert_sound(a)
    assert a.nnz == a.coalesce().nnz == 1000
    assert 0.4 < a.row.mean() / side < 0.6
    assert 0.4 < a.data.mean() < 0.6


def test_random_follows_the_global_seed():
    state, arrays = np.random.get_state(), []  # noqa: NPY002
    for _ in range(2):
        np.random.set_state(state)  # noqa: NPY002
        arrays.append(st.random_array((30, 30), density=0.1))
    assert st.array_equal(*arrays)
    assert not st.array_equal(arrays[0], st.random_array((30, 30), density=0.1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: st.concatenate([]), ValueError, "at least one"),
        (lambda a: st.concatenate(a), TypeError, "sequence of arrays"),
        (lambda a: st.concatenate([a, a.T]), ValueError, r"array 1 has shape \(3, 2\)"),
        (lambda a: st.stack([a, a], 3), np.exceptions.AxisError, "'axis' is 3"),
        (lambda a: st.vstack([a], format="dia"), ValueError, "'format' is 'dia'"),
        (lambda a: st.block_array([[None]]), ValueError, "at least one"),
        (lambda a: st.block_diag([a[None]]), ValueError, "must be a matrix"),
        (lambda a: st.broadcast_to(a, (3, 3)), ValueError, "does not broadcast"),
        (lambda a: st.broadcast_to(a, (2**60, 2, 3)), MemoryError, "no room"),
        (lambda a: st.squeeze(a, 0), ValueError, "'axis' is 0"),
        (lambda a: st.moveaxis(a, (0, 1), 0), ValueError, "'destination' has 1"),
        (lambda a: st.random_array((2**40, 2**40)), MemoryError, "no room"),
        (
            lambda a: st.random_array((9,), density=1, data_sampler=lambda size: [1]),
            ValueError,
            "9 values",
        ),
        (lambda a: st.diags_array([[1], [2]], offsets=[0, 0]), ValueError, "distinct offsets"),
        (lambda a: a.reshape(6, order="K"), ValueError, "'order'"),
        (lambda a: a.resize(2, 3, 4), ValueError, "csr format"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(st.csr_array(np.ones((2, 3))))


def test_resizing_to_another_rank_keeps_offsets():
    a = st.coo_array([[1, 2, 3], [4, 5, 6]])
    a.resize(2, 1, 2)
    assert a.toarray().ravel().tolist() == [1, 2, 3, 4]
    a.resize(5)
    assert a.toarray().tolist() == [1, 2, 3, 4, 0]
