"""Reshaping, resizing and joining arrays, and building them from blocks or bands."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from support.samples import (
    assert_equals,
    assert_sound,
    dense_of,
    every_dtype,
    every_format,
    exact_array,
    small_integers,
)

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
        (lambda a: st.vstack([a], format="ell"), ValueError, "'format' is 'ell'"),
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


def small_blocks(shapes, forms):
    dense = [small_integers(shape, "if"[k % 2], k) for k, shape in enumerate(shapes)]
    makers = {"dense": np.asfortranarray, "list": np.ndarray.tolist}
    return dense, [
        makers[form](x) if form in makers else st.asarray(x, format=form)
        for x, form in zip(dense, itertools.cycle(forms), strict=False)
    ]


@pytest.mark.parametrize(
    "forms", ["dense", "list", "coo", "csr", "csc", "dense dense csr list coo"]
)
def test_many_small_blocks(forms):
    forms = forms.split()
    dense, blocks = small_blocks([(1 + k % 3, k % 4) for k in range(12)], forms)
    assert_equals(st.block_diag(blocks), scipy.linalg.block_diag(*dense))
    assert_equals(st.concatenate(blocks, None), np.concatenate(dense, None))
    dense, blocks = small_blocks([(2, k % 4) for k in range(12)], forms)
    assert_equals(st.hstack(blocks), np.hstack(dense))
    assert_equals(st.block_array([blocks] * 2), np.block([dense] * 2))
    dense, blocks = small_blocks([(2, 3)] * 12, forms)
    assert_equals(st.vstack(blocks, dtype="f4"), np.vstack(dense).astype("f4"))
    assert_equals(st.block_array([[x] for x in blocks]), np.vstack(dense))
    for axis in range(3):
        assert_equals(st.stack(blocks, axis), np.stack(dense, axis))


@every_dtype
def test_many_numbers_and_vectors(dtype):
    values = small_integers((10, 3), dtype)
    assert_equals(st.vstack(list(values)), values)
    assert_equals(st.stack([x[..., 0] for x in values]), values[:, 0])
    assert_equals(st.block_diag([x[:1] for x in values]), np.diag(values[:, 0]))


def test_many_blocks_past_int32():
    joined = st.hstack([st.coo_array(([1], [[0], [7]]), (1, 2**30))] * 6 + [[[0, 1]]] * 3)
    assert_sound(joined)
    assert joined.col.tolist() == [k * 2**30 + 7 for k in range(6)] + [
        6 * 2**30 + k for k in (1, 3, 5)
    ]


def test_kron_merges_duplicates_before_an_infinity():
    a = st.coo_array(([2.0, -1.0], [[0, 0]]))
    assert st.kron(a, [np.inf]).item() == st.kron([np.inf], a).item() == np.inf


def test_resizing_a_tail_far_makes_it_sparse():
    a = st.coo_array(([[1, 2]], [[1]]), (3, 2))
    a.resize(3, 2**40)
    assert_sound(a)
    assert a[:, :3].toarray().tolist() == [[0, 0, 0], [1, 2, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "args", "error"),
    [
        ("swapaxes", ("text", 0, 1), TypeError),
        ("moveaxis", ("text", 0, 1), TypeError),
        ("expand_dims", ("text",), TypeError),
        ("squeeze", ("text",), TypeError),
        ("permute_dims", ("text",), TypeError),
        ("permute_dims", ([[1]], 0), TypeError),
        ("permute_dims", ([[1]], [0]), ValueError),
        ("permute_dims", ([[1]], [0, 0]), ValueError),
        ("permute_dims", ([[1]], [0, 2]), np.exceptions.AxisError),
        ("concatenate", ([st.zeros((2**40, 2**40))], None), ValueError),
        ("stack", ([[1], [1, 2]],), ValueError),
        ("block_diag", ([[1]] * 9 + [["text"]],), TypeError),
        ("kronsum", (st.zeros((2**40, 2**40)),) * 2, ValueError),
    ],
)
def test_errors_name_the_function(name, args, error):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(st, name)(*args)
