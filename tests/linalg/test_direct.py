"""`cholesky`, `lu`, and the functions of SciPy's that choose among the same methods."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.linalg import LinAlgError

import sptensor as st
from sptensor.linalg import Factorization, cholesky, lu
from sptensor.linalg._direct import memory, methods, plan
from sptensor.linalg._direct.matrix import Matrix

sp, sla = pytest.importorskip("scipy.sparse"), pytest.importorskip("scipy.sparse.linalg")
L = st.linalg
SIDE = 18
SIZE = SIDE**2


def chain(size, below=-1.0, diagonal=2.0, above=-1.0):
    return sp.diags_array([below, diagonal, above], offsets=[-1, 0, 1], shape=(size, size)).tocsr()


def grid(**stencil):
    return sp.kronsum(chain(SIDE, **stencil), chain(SIDE, **stencil), "csr")


def shuffled(a):
    order = np.random.default_rng(0).permutation(a.shape[0])
    return sp.csr_array(a)[order][:, order]


def scales(seed, size=SIZE):
    return sp.diags_array(10 ** np.random.default_rng(seed).uniform(-6, 6, size))


def saddle(block, corner=0.0):
    ties = sp.csr_array(grid()[::5] != 0, dtype=float)
    return sp.block_array([[block, ties.T], [ties, corner * sp.eye_array(ties.shape[0])]])


def laplacian():
    return grid() - sp.diags_array(grid().sum(1))


def scattered(seed):
    return sp.random_array((SIZE, SIZE), density=0.015, rng=seed)


EYE, ONES = sp.eye_array(SIZE), np.ones((1, SIZE))
MODE = 4 - 2 * np.cos(np.pi * 2 / (SIDE + 1)) - 2 * np.cos(np.pi * 5 / (SIDE + 1))
TURN = sp.triu(grid(), 1) * 0.1j
# Partial pivoting doubles its last column at each step.
WILKINSON = np.tril(np.full((14, 14), -0.99), -1) + np.eye(14) + 1e-3
WILKINSON[:, -1] = 1
# Each matrix, and the methods that `lu` may end with.
MATRICES = {
    "definite": (grid, "hermitian"),
    "negative": (lambda: -grid(), "hermitian"),
    "hermitian": (lambda: grid() + TURN + TURN.conj().T + EYE, "hermitian"),
    "indefinite": (lambda: grid(diagonal=1.71), "hermitian"),
    "near a mode": (lambda: grid() - (MODE + 1e-11) * EYE, "hermitian"),
    "waves": (lambda: grid() - (0.7 + 0.1j) * EYE, "symmetric"),
    "flow": (lambda: grid(below=-1.5, above=-0.5), "general"),
    "complex flow": (lambda: grid() + TURN, "general"),
    "fast flow": (lambda: grid(below=-50.0, above=48.0), "general"),
    "saddle": (lambda: saddle(grid()), "hermitian"),
    "weak saddle": (lambda: saddle(grid(), -1e-11), "hermitian"),
    "flow saddle": (lambda: saddle(grid(below=-1.5)), "general"),
    "scaled rows": (lambda: scales(0) @ grid(), "general"),
    "scaled columns": (lambda: grid() @ scales(1), "general"),
    "shuffled rows": (lambda: (scales(2) @ grid())[::-1], "general"),
    "dense row": (lambda: sp.vstack([ONES, grid()[1:]]), "general"),
    "border": (lambda: sp.block_array([[laplacian(), ONES.T], [ONES, None]]), "hermitian general"),
    "two blocks": (lambda: sp.block_diag([grid(), -1e-9 * grid()]), "hermitian"),
    "digraph": (lambda: scattered(0) + 4 * EYE, "general"),
    "chain": (lambda: chain(600, diagonal=0.0), "Banded"),
    "shuffled chain": (lambda: shuffled(scales(3, 500) @ chain(500, -1.5 + 1j)), "Banded"),
    "growing blocks": (lambda: sp.kron(sp.eye_array(30), WILKINSON, "csr"), "Banded"),
    "strip": (lambda: sp.kronsum(chain(100, -1.2), chain(3)), "Banded"),
    "triangle": (lambda: sp.tril(scattered(1) + scattered(2)) + 4 * EYE, "Pivoted"),
    "circuit": (lambda: (scattered(3) + 4 * EYE)[::-1], "Pivoted"),
    "cancelling": (lambda: grid(diagonal=1e-9), "Pivoted"),
    "tiny": (lambda: chain(5, 3.0), "Pivoted"),
}
every_matrix = pytest.mark.parametrize("name", MATRICES)


@cache
def matrix(name):
    return sp.csr_array(MATRICES[name][0]())


def draw(shape, dtype=float):
    real, imaginary = np.random.default_rng(1).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def backward_error(a, x, b):
    """In units of rounding, and for each row against its own size."""
    wide = np.promote_types(x.dtype, float)
    a, columns, b = a.astype(wide), x.reshape(len(x), -1), b.reshape(len(b), -1)
    bounds = abs(a).sum(1)[:, None] * abs(columns).max(0) + abs(b)
    return (abs(a @ columns - b) / bounds).max() / np.finfo(x.dtype).eps


def method_of(f):
    factors = f._solver.factors
    return factors.factors.kind if factors.plan else type(factors).__name__


@every_matrix
@pytest.mark.parametrize("format", ["csr", "csc"])
def test_solves(name, format):
    a = matrix(name)
    ours = st.asarray(a, format=format)
    f, b = lu(ours), draw((a.shape[0], 5), a.dtype)
    assert method_of(f) in MATRICES[name][1].split()
    for trans, m in ("N", a), ("T", a.T), ("H", a.conj().T):
        most = max(32, 2 * backward_error(m, sla.splu(a.tocsc()).solve(b, trans), b))
        assert backward_error(m, f.solve(b, trans), b) <= most
        assert backward_error(m, f.solve(b[:, 1], trans), b[:, 1]) <= most
    most = max(32, 2 * backward_error(a, sla.spsolve(a.tocsc(), b), b))
    for x in L.spsolve(ours, b), L.splu(ours).solve(b), L.factorized(ours)(b):
        assert backward_error(a, x, b) <= most


@every_matrix
def test_factors_multiply_to_the_matrix(name):
    a = matrix(name).toarray()
    f = lu(matrix(name))
    for g in f, L.splu(matrix(name)):
        lower, upper = g.L.toarray(), g.U.toarray()
        assert (g.L.format, g.U.format, g.shape) == ("csc", "csc", a.shape)
        assert np.array_equal(np.triu(lower), np.eye(len(a)))
        assert not np.tril(upper, -1).any()
        assert g.nnz >= np.count_nonzero(lower) + np.count_nonzero(upper)
        place = np.ix_(g.perm_r, g.perm_c)
        bound = 1e-13 * (abs(lower) @ abs(upper))[place]
        assert (abs((lower @ upper)[place] - a) <= bound).all()
    with np.errstate(all="ignore"):  # On aarch64, NumPy warns even for a complex identity.
        expected = np.linalg.slogdet(a)
    np.testing.assert_allclose(f.slogdet(), expected, 1e-5)


@pytest.mark.parametrize("name", ["definite", "indefinite", "flow", "saddle", "chain", "circuit"])
@pytest.mark.parametrize("dtype", "fFD")
def test_dtypes(name, dtype):
    a = matrix(name).astype(dtype)
    b = draw((a.shape[0],), dtype)
    for x in lu(a).solve(b), L.spsolve(a, b):
        assert x.dtype == dtype
        assert backward_error(a, x, b) < 32


@pytest.mark.parametrize(("given", "dtype"), [("i1", "f8"), ("f2", "f4"), ("bfloat16", "f4")])
def test_promotion(given, dtype):
    a = st.asarray(grid()).astype(given)
    assert cholesky(a).dtype == lu(a).L.dtype == L.spsolve(a, np.ones(SIZE, "f4")).dtype == dtype


@pytest.mark.parametrize("dtype", "fdF")
@pytest.mark.parametrize("unit", [1, 1e200, 1e-200j])
def test_wider_right_hand_side(dtype, unit):
    b = draw((SIZE, 2), type(unit) if unit != 1 else float)
    x = cholesky(grid().astype(dtype)).solve(b * unit)
    assert x.dtype == np.result_type(dtype, b.dtype)
    np.testing.assert_allclose(grid() @ (x / unit), b, atol=1e-4)


@pytest.mark.parametrize("name", ["definite", "waves", "saddle", "shuffled rows", "strip"])
def test_same_bits_on_any_threads(name, on_each_thread_count):
    a = matrix(name)
    b = draw((a.shape[0], 35))
    results = on_each_thread_count(lambda: lu(a).solve(b).tobytes() + L.spsolve(a, b).tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize("name", ["indefinite", "strip"])
def test_shared_among_threads_and_independent_of_the_matrix(name):
    a = st.asarray(matrix(name))
    f, b = lu(a), draw((a.shape[0],))
    expected = f.solve(b)
    a.data[:] = f.L.data[:] = 7
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(x, expected) for x in pool.map(f.solve, [b] * 30))
    assert copy.copy(f) is copy.deepcopy(f) is f
    assert not f.perm_r.flags.writeable
    assert abs(f.U.diagonal() - 7).min() > 0
    for change in lambda: setattr(f, "shape", 1), lambda: pickle.dumps(f), Factorization:
        with pytest.raises((AttributeError, TypeError)):
            change()


@pytest.mark.parametrize("make", [cholesky, lu])
@pytest.mark.parametrize("ordering", ["amd", "natural", np.arange(SIZE)[::-1]])
def test_orderings(make, ordering):
    f = make(grid(), ordering=ordering)
    assert np.array_equal(f.perm_r, f.perm_c)
    assert (f.nnz < SIDE * SIZE * 1.9) == (str(ordering) == "amd")
    root = (f.L * np.sqrt(f.U.diagonal())).toarray()[f.perm_r]
    np.testing.assert_allclose(root @ root.T, grid().toarray(), atol=1e-13)


@pytest.mark.parametrize("make", [cholesky, lu])
def test_empty(make):
    f = make(st.csr_array((0, 0)))
    assert f.solve(np.ones(0)).shape == (0,)
    assert f.slogdet() == (1, 0)
    assert f.L.shape == (0, 0)
    assert make(grid()).solve(np.ones((SIZE, 0))).shape == (SIZE, 0)


def test_definite_solves_are_not_checked(monkeypatch):
    monkeypatch.setattr(methods, "try_refined", None)
    b = draw((SIZE,))
    for solve in cholesky(grid()).solve, lu(-grid()).solve, L.factorized(grid()):
        np.testing.assert_allclose(abs(grid() @ solve(b)), abs(b), atol=1e-12)


def test_asymmetry_from_rounding_is_solved_for():
    a = grid() + sp.triu(grid(), 1) * 1e-13
    assert backward_error(a, cholesky(a).solve(ONES[0]), ONES[0]) < 16


@pytest.mark.parametrize(("dtype", "penalty"), [("f", 1e14), ("d", 1e30)])
def test_penalty_does_not_hide_asymmetry(dtype, penalty):
    is_fixed = np.arange(SIZE) % 7 == 0
    a = sp.diags_array(1.0 * ~is_fixed) @ grid() + sp.diags_array(penalty * is_fixed)
    a, b = a.astype(dtype), np.where(is_fixed, penalty, 1).astype(dtype)
    for trans, m in ("N", a), ("T", a.T):
        assert backward_error(m, lu(a).solve(b, trans), b) < 32
        assert backward_error(m, L.spsolve(m, b), b) < 32
    with pytest.raises(ValueError, match="not symmetric"):
        cholesky(a)


@pytest.mark.parametrize("seed", range(8))
def test_column_that_depends_on_two_others(seed):
    a = sp.kronsum(chain(8), chain(8), "csr")
    a.data = np.random.default_rng(seed).integers(1, 9, a.nnz) * np.sign(a.data)
    a = a.toarray()
    a[:, 20] = 3 * a[:, 21] - a[:, 22]
    with pytest.raises(LinAlgError, match="singular"):
        lu(a)


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("copies", [1, 300])
def test_large_row_does_not_win_the_pivot(copies, dtype):
    a = sp.block_diag([sp.coo_array([[1e5, 1e25], [1, 1]], dtype=dtype)] * copies, "csr")
    f, x = lu(a), np.ones(2 * copies, dtype)
    np.testing.assert_allclose(f.solve(a @ x), x, 1e-6)
    np.testing.assert_allclose(a.T @ f.solve(a.T @ x, "T"), a.T @ x, 1e-6)
    product = (f.L @ f.U).toarray()[f.perm_r][:, f.perm_c]
    np.testing.assert_allclose(product, a.toarray(), 1e-6)
    np.testing.assert_allclose([L.spsolve(a, a @ x), L.splu(a).solve(a @ x)], 1, 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_repeated_row_among_rows_of_any_size(seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        a = grid()
        a.data *= 2.0 ** rng.integers(-10, 10, a.nnz)
        a = a[np.r_[1, 1:SIZE]]
        with pytest.raises(LinAlgError, match="singular"):
            lu(sp.diags_array(2.0 ** rng.integers(-40, 40, SIZE)) @ a)


def test_solve_falls_back_to_superlu(monkeypatch):
    f = lu(a := matrix("indefinite"))
    monkeypatch.setattr(f._solver.factors, "solve", lambda b, _: b.copy())
    assert backward_error(a, f.solve(ONES[0]), ONES[0]) < 32


def test_nan_stays_in_its_column():
    b = draw((SIZE, 3))
    b[5, 0], b[:, 2] = np.nan, 0
    x = lu(a := matrix("indefinite")).solve(b)
    assert np.isnan(x[:, 0]).any()
    assert backward_error(a, x[:, 1], b[:, 1]) < 16
    assert not x[:, 2].any()


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [
        (cholesky, "definite", "hermitian"),
        (lu, "definite", "flow"),
        (lu, "flow", "waves"),
        (lu, "scaled rows", "indefinite"),
        (lu, "saddle", "flow saddle"),
        (lu, "shuffled rows", "shuffled rows"),
    ],
)
def test_refactor_needs_no_analysis(make, first, second, monkeypatch):
    f, a = make(matrix(first)), matrix(second)
    b = draw((a.shape[0],))
    before = f.solve(b)
    monkeypatch.setattr(plan, "choose_ordering", None)
    assert backward_error(a, f.refactor(a.tocoo()).solve(b), b) < 32
    assert np.array_equal(f.solve(b), before)


def test_refactor_finds_new_pivots():
    a = matrix("cancelling")
    assert backward_error(a, lu(grid()).refactor(a).solve(ONES[0]), ONES[0]) < 32


def test_plan_serves_another_solve():
    first, second = (Matrix.of("f", st.asarray(x)._storage) for x in (grid(), matrix("flow")))
    b = ONES.T.copy()
    made = methods.factorise(first, "auto", None).factors.plan
    solver = methods.factorise(second, "auto", made)
    x, used = solver.solve(b), solver.factors.plan
    assert used is made
    assert backward_error(matrix("flow"), x, b) < 16


def with_entry(a, place, value):
    a = a.tolil()
    a[place] = value
    return a.tocsr()


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("cholesky(matrix('flow'))", ValueError, r"not symmetric or Hermitian: it holds -0.5 at"),
        ("cholesky(matrix('waves'))", ValueError, "not symmetric or Hermitian"),
        ("cholesky(with_entry(grid(), (7, 7), -1))", LinAlgError, "row 7 is not positive"),
        ("cholesky(laplacian())", LinAlgError, "not positive definite"),
        ("cholesky(st.csr_array((3, 3)))", LinAlgError, "not positive definite"),
        ("lu(laplacian())", LinAlgError, "singular"),
        ("lu(scales(0) @ laplacian())", LinAlgError, "singular"),
        ("lu(chain(500) - sp.diags_array(chain(500).sum(1)))", LinAlgError, "singular"),
        ("lu(sp.vstack([grid()[[9]], grid()[1:]]))", LinAlgError, "singular"),
        ("lu(with_entry(grid(), 3, 0))", LinAlgError, "singular, by its pattern"),
        ("lu(grid() * 0)", LinAlgError, "singular"),
        ("lu(with_entry(grid(), (4, 5), np.nan))", ValueError, r"lu: 'a' holds nan at \(4, 5\)"),
        ("cholesky(with_entry(grid(), (4, 4), np.inf))", ValueError, "holds inf"),
        ("lu(grid()[1:])", ValueError, "must be a square matrix"),
        ("cholesky(st.coo_array((2, 2, 2)))", ValueError, "must be a square matrix"),
        ("lu(st.coo_array((2**40, 2**40)))", ValueError, "the limit is"),
        ("lu(chain(3), ordering='best')", ValueError, "'ordering' must be"),
        ("lu(grid()).solve(np.ones(3))", ValueError, "'b' has shape"),
        ("lu(grid()).solve(ONES[0], 'C')", ValueError, "'trans' is 'C'"),
        ("lu(grid()).refactor(chain(5))", ValueError, "has shape"),
        ("lu(grid()).refactor(with_entry(grid(), (9, 99), 1))", ValueError, "pattern .* row 9"),
        ("lu(grid()).refactor(shuffled(grid()))", ValueError, "another pattern"),
        ("lu(np.eye(2)).refactor(np.eye(2)[::-1])", ValueError, "pattern .* row 0"),
        ("cholesky(grid()).refactor(-grid())", LinAlgError, "refactor: .* not positive definite"),
        ("L.splu(grid() * 0)", RuntimeError, "Factor is exactly singular"),
        ("L.inv(grid() * 0)", RuntimeError, "Factor is exactly singular"),
        ("L.splu(grid()).solve(ONES[0] * 1j)", TypeError, "cast"),
        ("L.spsolve(grid(), np.ones(3))", ValueError, "mismatch"),
    ],
)
def test_errors(code, error, message):
    with pytest.raises(error, match=message):
        eval(code)


@pytest.mark.parametrize("call", [cholesky, lu, L.splu, lambda a: L.spsolve(a, ONES[0])])
def test_factors_that_do_not_fit(call, monkeypatch):
    monkeypatch.setattr(memory, "_MIN_BYTES", 0)
    call(grid())
    monkeypatch.setattr(memory, "_room", lambda: 10_000)
    monkeypatch.setattr(plan, "Analysis", None)
    with pytest.raises(MemoryError, match=r"would have \d,\d{3} entries and take .* GB"):
        call(grid())


@pytest.mark.parametrize(
    "a", [grid() * 0, with_entry(grid(), (3, 3), np.nan), chain(601, diagonal=0.0)]
)
def test_spsolve_warns_as_scipy_does(a):
    results = []
    for module in sla, L:
        with warnings.catch_warnings(record=True, action="always") as caught:
            x = module.spsolve(a, np.ones(a.shape[0]))
        results.append(([(w.category, str(w.message)) for w in caught], np.isnan(x).all(), x.shape))
    assert results[0] == results[1]


@pytest.mark.parametrize("name", ["definite", "complex flow", "strip", "tiny"])
def test_sparse_right_hand_sides(name):
    a = st.asarray(matrix(name))
    inverse = np.linalg.inv(a.toarray())
    assert L.inv(a).format == "csc"
    np.testing.assert_allclose(L.inv(a).toarray(), inverse, atol=1e-11)
    np.testing.assert_allclose(L.spsolve(a, a[:, :3]).toarray(), np.eye(len(a), 3), atol=1e-11)
    for column in a[:, [0]], a[:, [0]].toarray():
        np.testing.assert_allclose(L.spsolve(a, column), np.eye(len(a))[0], atol=1e-11)


@pytest.mark.parametrize("options", [{"permc_spec": "NATURAL"}, {"diag_pivot_thresh": 0.0}])
def test_superlu_answers_for_its_own_options(options):
    expected = sla.splu(grid().tocsc(), **options)
    assert np.array_equal(L.splu(grid(), **options).perm_c, expected.perm_c)


def test_serves_as_an_operator():
    f = cholesky(grid())
    assert L.cg(grid(), ONES[0], M=f, maxiter=2)[1] == sla.bicg(grid(), ONES[0], M=f)[1] == 0
    for module in sla, L:
        found = module.eigsh(grid(), 1, sigma=0, OPinv=f)[0]
        assert found == pytest.approx(4 - 4 * np.cos(np.pi / (SIDE + 1)))


@pytest.mark.parametrize("row", [5, 100, 300])
@pytest.mark.parametrize("diagonals", [(1, 2, 9, 3, 1), (3, -2, 1, 4, 5), (1, -4, 7, -4, 1)])
def test_band_with_a_row_that_depends_on_two_others(diagonals, row):
    a = sum(value * np.eye(400, k=k) for k, value in enumerate(diagonals, -2))
    a[row] = a[row + 1] + a[row + 2]
    with pytest.raises(LinAlgError, match="singular"):
        lu(a)


@pytest.mark.parametrize("dtype", "fdFD")
def test_row_or_column_that_depends_on_any_two_others(dtype):
    rng = np.random.default_rng(0)
    for trial in range(60):
        a = grid()
        a.data = rng.integers(1, 9, a.nnz) * np.sign(a.data)
        a, (i, j, k) = a.toarray().astype(dtype), rng.choice(SIZE, 3, replace=False)
        a[i] = 3 * a[j] - a[k]
        with pytest.raises(LinAlgError, match="singular"):
            lu(a.T if trial % 2 else a)
