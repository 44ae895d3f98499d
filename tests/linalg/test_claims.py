"""What every iterative solver promises: a true `info`, at any scale, and no step backward."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import sptensor as st

L = st.linalg
SOLVERS = ["cg", "bicgstab", "gmres", "bicg", "cgs", "qmr", "tfqmr", "minres", "lgmres", "gcrotmk"]
every_solver = pytest.mark.parametrize("name", SOLVERS)


def second_difference(size, dtype="f8", centre=2):
    return (centre * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)).astype(dtype)


def solve(name, a, b, **options):
    return getattr(L, name)(st.csr_array(a), b, **options)


def relative_residual(a, x, b):
    return np.linalg.norm(a.astype("f8") @ x - b) / np.linalg.norm(b.astype("f8"))


@every_solver
@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-5), ("f4", 1e-2), ("f8", 1e-8)])
def test_success_means_a_small_true_residual(name, dtype, rtol):
    a, b = second_difference(400, dtype), np.cos(np.arange(400) / 90).astype(dtype)
    maxiter = 12 if name.endswith(("gmres", "mk")) else 1200
    x, info = solve(name, a, b, rtol=rtol, maxiter=maxiter)
    assert (info == 0) == (relative_residual(a, x, b) <= rtol)
    assert relative_residual(a, x, b) <= 1
    assert info == 0 or name not in ("cg", "minres") or rtol == 1e-5


@every_solver
def test_no_iterations(name):
    a, b = second_difference(3), np.array([1.0, 0, 1])
    assert solve(name, a, b, maxiter=0)[1] == 1
    assert solve(name, a, b, x0=np.ones(3), maxiter=0)[1] == 0


@every_solver
def test_tolerance_is_relative_to_b_from_any_start(name):
    a, b = second_difference(30, centre=3), np.ones(30)
    x, info = solve(name, a, b, x0=1e9 * np.cos(np.arange(30)))
    assert info == 0
    assert relative_residual(a, x, b) <= 1e-5


@every_solver
@pytest.mark.parametrize(
    ("dtype", "a_power", "b_power"),
    [
        *[("f8", 0, -565), ("f8", 0, 900), ("f8", -700, 0), ("c16", 700, 700), ("f8", -20, 9)],
        *[("f4", 0, -30), ("f4", -80, -80), ("f4", 90, 20)],
    ],
)
@pytest.mark.parametrize("is_preconditioned", [False, True])
def test_same_steps_at_any_scale(name, dtype, a_power, b_power, is_preconditioned):
    if (name, dtype) == ("minres", "c16"):
        dtype = "f8"
    a = second_difference(20, dtype) + np.diag(np.linspace(1, 9, 20).astype(dtype))
    b = np.cos(np.arange(20)).astype(dtype)

    def run(a, b):
        steps = []
        options = {"callback_type": "x"} if name == "gmres" else {}
        if is_preconditioned:
            options["M1" if name == "qmr" else "M"] = st.diags_array(1 / a.diagonal())
        x, info = solve(name, a, b, callback=steps.append, **options)
        return x, info, len(steps)

    x, info, count = run(a, b)
    y, *rest = run(a * 2.0**a_power, b * 2.0**b_power)
    assert (info, *rest) == (0, 0, count)
    np.testing.assert_allclose(y * 2.0 ** (a_power - b_power), x, atol=1e-6)


@every_solver
def test_one_tiny_equation(name):
    x, info = solve(name, [[2.0]], [1e-170])
    assert (info, x[0]) == (0, pytest.approx(5e-171, rel=1e-9, abs=0))


@every_solver
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_singular_matrix_is_never_worse_than_the_start(name, seed):
    rng = np.random.default_rng(seed)
    factor, b = rng.normal(size=(8, 5)), rng.normal(size=8)
    a = factor @ factor.T
    x, info = solve(name, a, b, maxiter=30)
    assert info != 0
    assert relative_residual(a, x, b) <= 1


def test_truncated_cg_keeps_its_direction():
    a, b, iterates = second_difference(200), np.ones(200), []
    x, info = solve("cg", a, b, maxiter=5, callback=lambda x: iterates.append(x.copy()))
    assert info == 5
    assert relative_residual(a, x, b) < 1 < relative_residual(a, iterates[-1], b)
    np.testing.assert_allclose(x / x[0], iterates[-1] / iterates[-1][0])


@every_solver
@pytest.mark.parametrize("dtype", ["i8", "i1"])
@pytest.mark.parametrize("form", [st.coo_array, sp.csr_matrix, np.asarray, L.aslinearoperator])
def test_integers(name, dtype, form):
    a = second_difference(3, dtype)
    x, info = getattr(L, name)(
        form(st.csr_array(a) if form is L.aslinearoperator else a), [1, 0, 1]
    )
    assert info == 0
    np.testing.assert_allclose(x, 1, 1e-4)


def test_minres_with_a_shift():
    a, b = second_difference(40), np.cos(np.arange(40))
    x, info = solve("minres", a, b, shift=0.7, rtol=1e-9)
    assert info == 0
    assert relative_residual(a - 0.7 * np.eye(40), x, b) <= 1e-9


@pytest.mark.parametrize("name", ["lsqr", "lsmr"])
@pytest.mark.parametrize(("a_unit", "b_unit"), [(1, 1), (1, 2.0**-565), (2.0**-99, 2.0**40)])
@pytest.mark.parametrize("damp", [0, 0.5])
def test_least_squares_at_any_scale(name, a_unit, b_unit, damp):
    a, b, x0 = second_difference(9)[:, :5], np.cos(np.arange(9)), np.ones(5)
    x_unit = b_unit / a_unit
    x, *got = solve(name, a * a_unit, b * b_unit, damp=damp * a_unit, x0=x0 * x_unit)
    y, *expected = getattr(sla, name)(a, b, damp=damp, x0=x0)
    np.testing.assert_allclose(x / x_unit, y)
    assert got[:2] == expected[:2]
    np.testing.assert_allclose([got[2] / b_unit, got[4] / a_unit], expected[2:5:2])


def test_least_squares_without_iterations():
    assert L.lsqr(st.eye_array(2), [1, 2], iter_lim=0)[1] == 7
    assert L.lsmr(st.eye_array(2), [1, 2], maxiter=0)[1] == 7


@pytest.mark.parametrize("unit", [1e-200, 1e-30, 1e30])
@pytest.mark.parametrize(
    ("call", "which"),
    [
        (lambda a, unit: L.eigsh(a, 1)[0], -1),
        (lambda a, unit: L.eigs(a, 1, return_eigenvectors=False), -1),
        (lambda a, unit: L.eigsh(a, 1, sigma=0.9 * unit)[0], 0),
        (lambda a, unit: L.eigsh(a, 1, st.eye_array(30) * 1e-9)[0] * 1e-9, -1),
        (lambda a, unit: L.svds(a, 1, rng=0)[1], -1),
    ],
)
def test_spectrum_at_any_scale(call, which, unit):
    a = second_difference(30, centre=3)
    found = call(st.csr_array(a * unit), unit) / unit
    np.testing.assert_allclose(found, np.linalg.eigvalsh(a)[which], 1e-9)


@pytest.mark.parametrize(
    ("name", "options"), [("eigsh", {}), ("eigsh", {"sigma": 0}), ("eigs", {}), ("svds", {})]
)
def test_a_spectrum_repeats_to_the_bit(name, options):
    a = st.csr_array(second_difference(60))
    np.testing.assert_equal(*(getattr(L, name)(a, 2, **options) for _ in range(2)))


def test_deflation_finds_the_copy_of_a_repeated_value():
    a = np.diag([*np.linspace(0, 1, 98), 1.98, 2, 2])
    _, vector = L.eigsh(st.csr_array(a), 1)
    values, _ = L.eigsh(st.csr_array(a - 2 * vector @ vector.T), 1, tol=1e-6)
    assert values[0] == pytest.approx(2)


def test_lobpcg_on_a_small_matrix():
    start = np.cos(np.arange(30.0))[:, None]
    values, _ = L.lobpcg(st.diags_array(1e-9 * 1.5 ** -np.arange(30.0)), start)
    assert values[0] == pytest.approx(1e-9, rel=1e-9, abs=0)
    np.testing.assert_array_equal(start[:, 0], np.cos(np.arange(30)))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("L.eigsh(a, 2, v0=np.ones(3))", "'v0' has shape"),
        ("L.eigs(a.toarray(), 2, v0=np.ones(3))", "'v0' has shape"),
        ("L.svds(a * np.nan, 2)", "NaN"),
        ("L.spilu(a, fill_factor=0)", "'fill_factor'"),
        ("L.splu(a, panel_size=0)", "'panel_size'"),
        ("L.splu(a, panel_size=-1)", "'panel_size'"),
        ("L.splu(a, options={'PanelSize': 0})", "'PanelSize'"),
        ("L.splu(a, options={'Fact': 'SamePattern'})", "'Fact'"),
        ("L.spsolve(a, np.ones(9), 'MY_PERMC')", "'permc_spec'"),
    ],
)
def test_what_would_crash_scipy_is_refused(code, message):
    with pytest.raises(ValueError, match=message):
        eval(code, globals(), {"a": st.csr_array(second_difference(9))})


def test_singular_pattern_never_reaches_superlu(capfd):
    rng = np.random.default_rng(0)
    for _ in range(20):
        dense = (rng.random((25, 25)) < 0.1) * rng.random((25, 25))
        dense[:3] = np.eye(25)[0]
        a = st.csr_array(dense)
        for call in L.splu, lambda a: L.eigs(st.eye_array(25), 1, a):
            with pytest.raises(RuntimeError, match="by its pattern"):
                call(a)
        values, vectors = L.eigs(a, 1, sigma=0, rng=0)
        np.testing.assert_allclose(dense @ vectors, vectors * values, 0, 1e-9)
        with pytest.warns(sla.MatrixRankWarning):
            assert np.isnan(L.spsolve(dense, np.ones(25))).all()
    assert capfd.readouterr() == ("", "")
    assert L.spsolve(st.csr_array([[0, 2], [4, 0]]), [2, 4]).tolist() == [1, 1]


@pytest.mark.parametrize("format", ["csr", "coo", "dia"])
def test_operator(format):
    dense = np.triu(np.arange(9).reshape(3, 3) * (1 + 2j))
    a = st.asarray(dense, format=format)
    operator = pickle.loads(pickle.dumps(L.aslinearoperator(a)))
    for other in a, sp.csr_array(dense):
        np.testing.assert_array_equal((operator @ other).toarray(), dense @ dense)
        np.testing.assert_array_equal((operator.H * other).toarray(), dense.conj().T @ dense)
    np.testing.assert_array_equal((a.T @ operator).toarray(), dense.T @ dense)
    operator.A.data[...] *= 2
    np.testing.assert_array_equal(operator.rmatvec(np.ones(3)), 2 * dense.conj().sum(0))
