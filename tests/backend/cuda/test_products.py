import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.gpus import calls_of, every_gpu_dtype, skewed_index
from support.samples import (
    FORMATS,
    assert_equals,
    every_format,
    exact_array,
    random_values,
    small_integers,
)

import sptensor as st


def skewed_matrix(dtype, values=small_integers, count=9000, rows=400):
    """A matrix with empty, short and very long rows."""
    rng = np.random.default_rng(1)
    indptr = np.searchsorted(np.sort(skewed_index(count, rows)), np.arange(rows + 1))
    parts = values(count, dtype), rng.integers(0, 50, count), indptr
    return st.csr_array(parts, shape=(rows, 50))


@every_gpu_dtype
@pytest.mark.parametrize("tail", [(), (1,), (5,), (16,)], ids=str)
def test_csr_times_dense(gpu, dtype, tail):
    a, b = skewed_matrix(dtype), small_integers((50, *tail), dtype, 2)
    assert_equals(gpu.get(gpu.put(a) @ gpu.put(b)), a @ b)


@pytest.mark.parametrize("per_row", [1, 6, 12, 24, 48, 100, 700])
def test_teams_of_every_size_agree_with_numpy_and_repeat(gpu, per_row):
    a, x = skewed_matrix("f4", random_values, 10 * per_row, 10), random_values(50, "f4")
    got = gpu.put(a) @ gpu.put(x)
    np.testing.assert_allclose(gpu.get(got), a.astype("f8").toarray() @ x, rtol=1e-4, atol=1e-3)
    gpu.assert_matches(gpu.put(a) @ gpu.put(x), gpu.get(got))


@given(some.data())
def test_shapes_formats_sides_and_dtypes(gpu, data):
    m, k, n = (data.draw(some.integers(0, 4)) for _ in range(3))
    format, flip = data.draw(some.sampled_from(FORMATS)), data.draw(some.booleans())
    shape = (m, k) if format == "csc" or data.draw(some.booleans()) else (k,)
    other = (k, n) if data.draw(some.booleans()) else (k,)
    dtypes = some.sampled_from(["i1", "f2", "f4", "c16"])
    step, count = -1 if flip else 1, data.draw(some.integers(0, 9)) if all(shape) else 0
    a = exact_array(shape[::step], count, data.draw(dtypes), format)
    b = small_integers(other[::step], data.draw(dtypes))
    expected = np.asarray(np.matmul(*(a.toarray(), b)[::step]))
    operands = gpu.put((a, b))[::step]
    assert_equals(gpu.get(st.matmul(*operands)), expected)
    out = gpu.put(np.ones(expected.shape[::-1], expected.dtype)).T
    assert st.matmul(*operands, out=out) is out
    assert_equals(gpu.get(out), expected)


def test_out_may_be_an_operand(gpu):
    a, x = exact_array((6, 6), 20, format="csr"), small_integers((6, 4))
    on_gpu = gpu.put(x)
    assert_equals(gpu.get(st.matmul(gpu.put(a), on_gpu, out=on_gpu)), a @ x)
    with pytest.raises(ValueError, match="'out' to have shape"):
        st.matmul(gpu.put(a), on_gpu, out=on_gpu[:5])
    with pytest.raises(TypeError, match="'out' to have dtype"):
        st.matmul(gpu.put(a), on_gpu, out=gpu.put(x.astype("f4")))


def test_methods_and_dense_tails(gpu):
    a, x = exact_array((5,), 9, "c8", tail=(5,)), small_integers(5, "c8")
    for name in ("dot", "matvec", "rmatvec", "__rmatmul__"):
        assert_equals(gpu.get(getattr(gpu.put(a), name)(gpu.put(x))), getattr(a, name)(x))
    assert_equals(gpu.get(gpu.put(a) @ [1, 2, 3, 4, 5]), a @ [1, 2, 3, 4, 5])
    assert_equals(gpu.get(gpu.put(a).dot(2)), 2 * a.toarray())


@pytest.mark.parametrize("tail", [(), (4,)], ids=str)
def test_unstored_entries_take_no_part(gpu, tail):
    a, b = st.csr_array([[0, 2.0], [0, 0]]), np.full((2, *tail), np.nan)
    b[1] = np.inf
    gpu.assert_matches(gpu.put(a) @ gpu.put(b), a @ b)


@pytest.mark.parametrize("tail", [(), (4,)], ids=str)
def test_duplicates_are_merged_before_they_meet_infinity(gpu, tail):
    a, b = st.csr_array(([2.0, -1.0], [0, 0], [0, 2])), np.full((1, *tail), np.inf)
    gpu.assert_matches(gpu.put(a) @ gpu.put(b), b)
    gpu.assert_matches(gpu.put(b.T) @ gpu.put(a.T), b.T)


def test_a_canonical_matrix_makes_the_host_wait_once_at_most(host_gpu):
    a, x = host_gpu.put((st.csr_array(([2.0, 1.0], [0, 1], [0, 2])), np.ones(2)))
    a @ x
    assert calls_of(lambda: a @ x) == ["allocate", "fold"]


@every_gpu_dtype
@every_format
@pytest.mark.parametrize("inner", [0, 3, 40, 131])
def test_sampled_matmul(gpu, dtype, format, inner):
    pattern = exact_array((7, 9), 30, format=format)
    a, b = small_integers((7, inner), dtype), small_integers((inner, 9), dtype, 1)
    got, expected = st.sampled_matmul(*gpu.put((pattern, a, b))), st.sampled_matmul(pattern, a, b)
    assert (got.format, got.nnz) == (format, expected.nnz)
    assert_equals(gpu.get(got), expected.toarray())


def test_bits_do_not_depend_on_alignment(gpu):
    pattern = gpu.put(exact_array((8, 8), 30, format="csr"))
    flat = random_values(8 * 64 + 1, "f4")
    shifted, aligned = gpu.put(flat)[1:].reshape(8, 64), gpu.put(flat[1:].reshape(8, 64))
    expected = gpu.get(st.sampled_matmul(pattern, aligned, aligned.T))
    gpu.assert_matches(st.sampled_matmul(pattern, shifted, shifted.T), expected)
    gpu.assert_matches(pattern @ shifted, gpu.get(pattern @ aligned))


@pytest.mark.parametrize("width", [4, 16, 200])
def test_the_tree_of_a_long_row_does_not_depend_on_alignment(gpu, width):
    a, flat = gpu.put(skewed_matrix("f4", random_values)), random_values(50 * width + 1, "f4")
    shifted, aligned = gpu.put(flat)[1:].reshape(50, width), gpu.put(flat[1:].reshape(50, width))
    gpu.assert_matches(a @ shifted, gpu.get(a @ aligned))


@pytest.mark.parametrize("width", [(), (3,), (40,), (132,)], ids=str)
def test_rows_of_many_pieces(gpu, width):
    lengths = [4096, 0, 4097, 1, 8192, 300, 3 * 4096 + 5, 4097, 4097, 257]
    indptr, rng = np.cumsum([0, *lengths]), np.random.default_rng(0)
    a = st.csr_array((small_integers(indptr[-1], "f4"), rng.integers(0, 50, indptr[-1]), indptr))
    b = small_integers((50, *width), "f4", 2)
    assert_equals(gpu.get(gpu.put(a) @ gpu.put(b)), a @ b)
