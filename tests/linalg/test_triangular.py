import numpy as np
import pytest

import sptensor as st
from sptensor._core.direct.triangular import substitute
from sptensor.linalg import spsolve_triangular

SIZE = 40
LOWER = np.array([[2.0, 0, 0], [1, 4, 0], [3, 0, 5]])
by_format = pytest.mark.parametrize("kind", [st.csr_array, st.csc_array])


def draw(rng, shape, dtype):
    values = rng.uniform(-1, 1, shape) + 1j * rng.uniform(-1, 1, shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def triangle(rng, dtype, lower):
    dense = draw(rng, (SIZE, SIZE), dtype) * (rng.random((SIZE, SIZE)) < 0.2) / 4
    pivots = draw(rng, SIZE, dtype)
    np.fill_diagonal(dense, 2 * pivots / abs(pivots))
    return np.tril(dense) if lower else np.triu(dense)


def untidy(kind, dense, rng):
    """Each entry as two shuffled halves, with a stored zero in each of the far corners."""
    lines = dense if kind is st.csr_array else dense.T
    is_stored = lines != 0
    is_stored[0, -1] = is_stored[-1, 0] = True
    rows = [rng.permutation(np.flatnonzero(row).repeat(2)) for row in is_stored]
    data = np.concatenate([line[row] / 2 for line, row in zip(lines, rows, strict=True)])
    indptr = np.cumsum([0, *map(len, rows)])
    return kind((data, np.concatenate(rows), indptr), shape=dense.shape)


@by_format
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("unit_diagonal", [False, True])
def test_solution_is_that_of_the_dense_matrix(kind, dtype, lower, unit_diagonal):
    rng = np.random.default_rng(0)
    dense = triangle(rng, dtype, lower)
    matrices = kind(dense), untidy(kind, dense, rng)
    if unit_diagonal:
        np.fill_diagonal(dense, 1)
    for a in matrices:
        for tail in (), (0,), (1,), (3,), (37,):
            b = np.asfortranarray(draw(rng, (SIZE, *tail), dtype))
            x = spsolve_triangular(a, b, lower, unit_diagonal=unit_diagonal)
            expected, tolerance = np.linalg.solve(dense, b), 20 * np.finfo(dtype).eps
            np.testing.assert_allclose(x, expected, tolerance, tolerance, strict=True)


@by_format
@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.usefixtures("any_threads")
def test_a_column_has_the_same_bits_alone_and_among_others(kind, dtype):
    rng = np.random.default_rng(0)
    a, b = kind(triangle(rng, dtype, True)), draw(rng, (SIZE, 53), dtype)
    alone = [spsolve_triangular(a, column) for column in b.T]
    assert np.array_equal(spsolve_triangular(a, b).T, alone)


@pytest.mark.parametrize("stored", ["?", "i1", "i4", "f4", "f8", "c8"])
@pytest.mark.parametrize("given", ["i1", "i8", "f2", "f4", "c8"])
@pytest.mark.parametrize("unit_diagonal", [False, True])
def test_result_has_scipys_dtype(stored, given, unit_diagonal):
    sparse = pytest.importorskip("scipy.sparse")
    a, b = sparse.csr_array(LOWER.astype(stored)), np.arange(3).astype(given)
    expected = sparse.linalg.spsolve_triangular(a, b, unit_diagonal=unit_diagonal)
    x = spsolve_triangular(a, b, unit_diagonal=unit_diagonal)
    np.testing.assert_allclose(x, expected, 1e-6, strict=True)


@pytest.mark.parametrize("kind", [st.csr_array, st.coo_array, st.dia_array, st.lil_array, np.array])
def test_operands_of_any_format_are_left_unchanged(kind):
    a, b = kind(LOWER), LOWER @ np.ones(3)
    assert spsolve_triangular(a, b, overwrite_A=True, overwrite_b=True).tolist() == [1, 1, 1]
    assert np.array_equal(a @ np.eye(3), LOWER)
    assert b.tolist() == [2, 5, 8]


def test_empty_systems():
    assert spsolve_triangular(st.csr_array((0, 0)), np.ones((0, 2))).shape == (0, 2)
    assert spsolve_triangular(st.csc_array((2, 2)), [1, 2], unit_diagonal=True).tolist() == [1, 2]


@pytest.mark.parametrize("pivot", [5e-324, 1e300 + 1e300j, 1e-300j])
def test_extreme_pivots_do_not_overflow(pivot):
    assert spsolve_triangular(st.csr_array([[pivot]]), [2 * pivot]) == 2


@by_format
@pytest.mark.parametrize("pieces", [[], [0.0], [1.0, -1.0]])
@pytest.mark.parametrize("shape", [(2,), (2, 0), (2, 40)])
def test_zero_on_the_diagonal_is_singular(kind, pieces, shape):
    a = kind(([1.0, *pieces], [0] + [1] * len(pieces), [0, 1, 1 + len(pieces)]), shape=(2, 2))
    with pytest.raises(np.linalg.LinAlgError, match=r"singular, .* in row 1"):
        spsolve_triangular(a, np.ones(shape))


@by_format
@pytest.mark.parametrize("unit_diagonal", [False, True])
def test_entry_in_the_other_triangle_is_refused(kind, unit_diagonal):
    dense = np.array([[1.0, 0, 7], [0, 1, 0], [0, 0, 1]])
    for a in kind(dense), untidy(kind, dense, np.random.default_rng(0)):
        with pytest.raises(np.linalg.LinAlgError, match=r"7.0 at \(0, 2\), but must be lower"):
            spsolve_triangular(a, np.ones(3), unit_diagonal=unit_diagonal)
        with pytest.raises(np.linalg.LinAlgError, match=r"7.0 at \(2, 0\), but must be upper"):
            spsolve_triangular(a.T, np.ones(3), False, unit_diagonal=unit_diagonal)


def test_duplicates_mean_their_sum():
    cancelling = st.csr_array(([1.0, 3, -3, 1], [0, 1, 1, 1], [0, 3, 4]))
    assert spsolve_triangular(cancelling, [1, 2]).tolist() == [1, 2]
    split = st.csr_array(([1.0, 2, -1, 1], [0, 0, 0, 1], [0, 1, 4]))
    assert spsolve_triangular(split, [np.inf, 0]).tolist() == [np.inf, -np.inf]


@pytest.mark.parametrize(
    ("a", "b", "name"),
    [((3, 2), (3,), "A"), ((3,), (3,), "A"), *(((3, 3), b, "b") for b in [(), (2,), (3, 1, 1)])],
)
def test_wrong_shape_is_named(a, b, name):
    with pytest.raises(ValueError, match=f"spsolve_triangular: '{name}' has shape"):
        spsolve_triangular(st.coo_array(np.ones(a)), np.ones(b))


@pytest.mark.parametrize(("indices", "indptr"), [("i4", "i8"), ("i8", "i4"), ("i8", "i8")])
def test_kernel_takes_wide_indices(indices, indptr):
    a, x = st.csr_array(LOWER), LOWER.copy()
    substitute(x, a.data, a.indices.astype(indices), a.indptr.astype(indptr), True, True, False)
    assert np.array_equal(x, np.eye(3))
