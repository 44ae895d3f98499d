"""`cg`, `bicgstab` and `gmres`, against SciPy's."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from support.samples import FORMATS, FURTHER_FORMATS, assert_same_bits, random_values

import sptensor as st

every_solver = pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])


def problem(name, dtype="f8", size=300):
    """A diagonally dominant matrix, which is Hermitian for `cg`, and a right-hand side."""
    upper = 0.6 + 0.7j if np.dtype(dtype).kind == "c" else 0.9
    bands = [np.conj(upper) if name == "cg" else -0.4, np.linspace(2, 9, size), upper]
    matrix = sp.diags_array(bands, offsets=[-7, 0, 7], shape=(size, size), dtype=dtype)
    return sp.csr_array(matrix), random_values(size, dtype)


def solve(name, a, b, *args, **options):
    return getattr(st.linalg, name)(st.asarray(a) if sp.issparse(a) else a, b, *args, **options)


@every_solver
@pytest.mark.parametrize("dtype", list("fdFD"))
@pytest.mark.parametrize("preconditioned", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"maxiter": 2}, {"atol": 0.1}, {"x0": np.ones(300)}, {"x0": "Mb"}, {"rtol": 10}],
    ids=["default", "maxiter", "atol", "x0", "Mb", "rtol"],
)
def test_iterates_are_scipys(name, dtype, preconditioned, options):
    a, b = problem(name, dtype)
    options = {"rtol": 1e-4 if dtype in "fF" else 1e-10, **options}
    options["M"] = sp.diags_array(1 / np.sqrt(a.diagonal())) if preconditioned else None
    options |= {"restart": 4, "callback_type": "x"} if name == "gmres" else {}
    ours, theirs = [], []
    x, info = solve(name, a, b, callback=lambda x: ours.append(x.copy()), **options)
    y, wanted = getattr(sla, name)(a, b, callback=lambda x: theirs.append(x.copy()), **options)
    assert (info, x.dtype, len(ours)) == (wanted, y.dtype, len(theirs))
    np.testing.assert_allclose([*ours, x], [*theirs, y], atol=1e-3 if dtype in "fF" else 1e-9)


@pytest.mark.parametrize("dtype", list("dD"))
@pytest.mark.parametrize("kind", ["pr_norm", "legacy"])
@pytest.mark.parametrize(("restart", "maxiter"), [(None, None), (5, 7), (1, 3), (999, 1)])
def test_gmres_residuals_are_scipys(dtype, kind, restart, maxiter):
    (a, b), ours, theirs = problem("gmres", dtype), [], []
    options = {"rtol": 1e-11, "restart": restart, "maxiter": maxiter, "callback_type": kind}
    _, info = solve("gmres", a, b, callback=ours.append, **options)
    assert info == sla.gmres(a, b, callback=theirs.append, **options)[1]
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


def test_gmres_is_stable_on_an_ill_conditioned_matrix():
    a = st.diags_array(np.logspace(0, 10, 100))
    x, _ = st.linalg.gmres(a, np.ones(100), rtol=0, restart=100, maxiter=1)
    y, _ = sla.gmres(a.to_scipy(), np.ones(100), rtol=0, restart=100, maxiter=1)
    assert np.linalg.norm(a @ x - 1) < 10 * np.linalg.norm(a @ y - 1)


@every_solver
@pytest.mark.parametrize(
    "form",
    [
        *(lambda a, f=f: st.asarray(a, format=f) for f in FORMATS + FURTHER_FORMATS),
        *(sp.coo_matrix, sp.csr_array.toarray, sla.aslinearoperator),
        lambda a: SimpleNamespace(shape=a.shape, matvec=lambda x: (a @ x)[:, None]),
    ],
)
def test_any_operator(name, form):
    a, b = problem(name)
    inverse = sp.csr_array(sp.diags_array(1 / a.diagonal()))
    x, info = getattr(st.linalg, name)(form(a), b[:, None] * 1j, rtol=1e-9, M=form(inverse))
    assert info == 0
    np.testing.assert_allclose(a @ x, b * 1j, atol=1e-6)


@every_solver
def test_exact_preconditioner_as_a_function(name):
    a, b = problem(name)
    x, info = solve(name, a, b, M=st.linalg.factorized(a), maxiter=2)
    assert info == 0
    np.testing.assert_allclose(a @ x, b, atol=1e-9)


@every_solver
@pytest.mark.parametrize(
    ("a", "b", "x"),
    [("i1", "i8", "f8"), ("f2", "f2", "f4"), ("f4", "c16", "c16"), ("?", "f4", "f8")],
)
def test_dtype(name, a, b, x):
    found, info = solve(name, st.eye_array(3, dtype=a), np.array([1, 2, 3], b))
    assert (info, found.dtype) == (0, x)
    np.testing.assert_allclose(found, [1, 2, 3], rtol=1e-6)


@every_solver
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_threads_change_no_bit(name, dtype, on_each_thread_count):
    a, b = problem(name, dtype, 5003)
    first, *others = on_each_thread_count(lambda: solve(name, a, b)[0])
    for other in others:
        assert_same_bits(other, first)


@every_solver
@pytest.mark.parametrize("size", [0, 3])
def test_zero_right_side(name, size):
    b, x0 = np.zeros(size), np.ones(size)
    x, info = solve(name, st.eye_array(size), b, x0)
    assert (info, x.tolist(), np.shares_memory(x, b), x0.sum()) == (0, b.tolist(), False, size)


@every_solver
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e308])
@pytest.mark.parametrize("where", ["A", "b", "M", "x0"])
def test_not_finite_is_reported_at_once(name, where, bad):
    a, b = problem(name)
    M, x0 = st.eye_array(len(b)), np.ones(len(b))
    {"A": a.data, "b": b, "M": M.data, "x0": x0}[where][5] = bad
    x, info = solve(name, a, b, x0, M=M, maxiter=10**15)
    if bad == 1e308 and (where == "b" or (where, name) == ("M", "cg")):  # Nothing overflows.
        assert info == 0
        assert abs(a @ x - b).max() < 1e-4 * abs(b).max()
    else:
        assert info == -1


@every_solver
@pytest.mark.parametrize("zero", ["A", "M"])
def test_breakdown_is_reported(name, zero):
    matrices = {"A": st.eye_array(2), "M": st.eye_array(2), zero: st.csr_array((2, 2))}
    x, info = solve(name, matrices["A"], [1, 2], M=matrices["M"], maxiter=10**15)
    assert info == 10**15 if name == "gmres" else info in (-10, -11)
    assert np.isfinite(x).all()


@every_solver
def test_exact_solution_ends_it_without_a_tolerance(name):
    x, info = solve(name, st.eye_array(4), np.ones(4), rtol=0)
    assert (x.tolist(), info) == ([1] * 4, 0)


@every_solver
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"A": st.eye_array(2, 3)}, ValueError, "must be square"),
        ({"b": [1, 2, 3]}, ValueError, r"'b' has shape \(3,\)"),
        ({"b": ["1", "2"]}, TypeError, "'b'"),
        ({"x0": [1]}, ValueError, "'x0' has shape"),
        ({"x0": [1j, 0]}, TypeError, "'x0' is complex"),
        ({"x0": "b"}, ValueError, "a vector or 'Mb'"),
        ({"M": np.eye(3)}, ValueError, "'M' has shape"),
        ({"M": lambda x: x[:1]}, ValueError, "the product with 'M' has shape"),
        ({"atol": -1}, ValueError, "'atol' is -1"),
        ({"rtol": np.nan}, ValueError, "'rtol' is nan"),
        ({"maxiter": -1}, ValueError, "'maxiter'"),
    ],
)
def test_refused(name, options, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(st.linalg, name)(**{"A": st.eye_array(2), "b": [1, 2], **options})


def test_gmres_options():
    a, b = st.eye_array(2), [1, 2]
    with pytest.warns(DeprecationWarning, match="callback_type"):
        st.linalg.gmres(a, b, callback=abs)
    for option in {"restart": 0}, {"callback_type": "y"}:
        with pytest.raises(ValueError, match=f"gmres: '{next(iter(option))}'"):
            st.linalg.gmres(a, b, **option)
