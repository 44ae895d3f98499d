import gc
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
from support.accelerated import described
from support.system import HAS_LONG_DOUBLE

import sptensor as st
from sptensor.linalg._direct import methods

sp = pytest.importorskip("scipy.sparse")
la = pytest.importorskip("scipy.sparse.linalg")

pytestmark = pytest.mark.usefixtures("any_size")

SIDE = 24
SIZE = SIDE**2


def grid(side=SIDE, drift=0.3, shift=1.0):
    line = sp.diags_array(
        [-1 - drift, 2.0 + shift, -1 + drift], offsets=[-1, 0, 1], shape=(side,) * 2
    )
    return sp.kronsum(line, line, "csc")


def with_duplicates(a):
    parts = np.repeat(a.data / 2, 2), np.repeat(a.indices, 2), 2 * a.indptr
    return type(a)(parts, shape=a.shape)


def with_entry(a, value):
    a = a.copy()
    (a.data if sp.issparse(a) else a)[7] = value
    return a


def dependent(diagonals, row):
    """Return a band in which one row is the sum of the next two. No pivot need be small."""
    a = sum(value * np.eye(400, k=k) for k, value in enumerate(diagonals, -2))
    a[row] = a[row + 1] + a[row + 2]
    return sp.csc_array(a.astype(float))


def operator(matvec):
    return la.LinearOperator((SIZE, SIZE), matvec, dtype=float)


def operands():
    rng, a = np.random.default_rng(0), grid()
    links = sp.csc_array(grid(drift=0, shift=-2))
    return {
        "a": a,
        "s": grid(drift=0),
        "z": a + 1j * sp.diags_array(rng.random(SIZE)),
        "twice": with_duplicates(a),
        "lower": with_duplicates(sp.tril(a, format="csr")),
        "neumann": sp.csc_array(links - sp.diags_array(links.sum(axis=0))),
        "eye": sp.eye_array(SIZE, format="csc"),
        "b": rng.random(SIZE),
        "c": rng.random((SIZE, 3)),
    }


def seen(solve, a, *args, watches_products=False, **options):
    """Return a solver's result, and all that it showed to the program's own code."""
    log = []
    if watches_products:
        a = la.LinearOperator(a.shape, lambda x, a=a: log.append(x.shape) or a @ x, dtype=a.dtype)
    x, info = solve(a, *args, callback=lambda value: log.append(value.copy()), **options)
    return x, info, *log


def outcome(call, names):
    modules = {name: import_module(name) for name in ("copy", "pickle")}
    names = {**vars(la), **vars(import_module("scipy.integrate")), **globals(), **modules, **names}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = eval(compile(call, "<call>", "eval"), names)
        except Exception as error:
            result = error
    said = {(w.category, str(w.message), w.filename, w.lineno) for w in caught}
    results = result if isinstance(result, tuple) else [result]
    return said, [described(x) for x in (*results, names["twice"], names["lower"], names["b"])]


def assert_like_scipy(call):
    """Return the functions of `scipy.sparse.linalg` that sptensor answered."""
    expected_warnings, expected = outcome(call, operands())
    names = operands()
    with st.accelerate() as acceleration:
        said, results = outcome(call, names)
    assert said == expected_warnings
    for (facts, numbers), (expected_facts, wanted) in zip(results, expected, strict=True):
        assert facts == expected_facts
        tolerance = 1e-3 if numbers.dtype.char in "fF" else 1e-8
        scale = abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=1e-6)
        np.testing.assert_allclose(numbers, wanted, tolerance, tolerance * scale)
    rows = [line.split() for line in acceleration.report().splitlines()]
    return {row[0] for row in rows if row and row[-1] == "sptensor" and hasattr(la, row[0])}


TAKEN = """
spsolve(a, b), spsolve(s.tocsr(), c), spsolve(z, c[:, :1]), spsolve(twice, list(b))
spsolve(a, 1j * b), spsolve(a.astype('f'), b), spsolve(a.astype('f'), b.astype('f'))
spsolve((10 * s).astype('i2'), b > 0.5), spsolve(sp.csr_matrix(a), np.asmatrix(c), 'MMD_ATA')
spsolve(a.tocoo(), b)
spsolve(a.tolil(), sp.csr_array(c[:, :1]), use_umfpack=False)
spsolve(sp.csc_matrix(a), eye[:, :40]), spsolve(a, sp.csc_array(1j * c))
inv(sp.csc_matrix(sp.block_diag([grid(12), grid(12)])))
inv(sp.csr_array(grid(16)))
tuple(spsolve(k * a, b + i) for i, k in enumerate([1, 1, 1, 2, 2, 2, 1j, 1]))
tuple(spsolve(sp.triu(a, format='csc'), b + i) for i in range(3))
tuple(splu(z).solve(c, trans) for trans in 'NTHnth')
(f := splu(twice)).solve(rhs=c[::-1], trans='T'), f.solve(np.asmatrix(c)), f.solve(b > 0.5)
(f := splu(a.tocsr())).L, f.U, f.perm_r, f.perm_c, f.nnz, f.shape, f.L is f.L, dir(f), f.solve(b)
(f := splu(a, 'MMD_AT_PLUS_A', 0, options={'SymmetricMode': True})).perm_c, f.U
splu(a, diag_pivot_thresh=np.float64(4), relax=1, panel_size=10, permc_spec=3).solve(b)
[f := splu(a), a.data.fill(1), a.indices.fill(0)] and (f.U, f.solve(b))
splu(a).perm_c, isinstance(splu(a), SuperLU), type(splu(a)).__name__
type(f := splu(a)).solve(f, b, trans='T')
splu(a).solve(1j * b)
splu(a).solve(list(b))
splu(a).solve(b[1:])
splu(a).solve(b, 'x')
splu(a).solve(b, rhs=b)
splu(a).solve(c[:, :0]), splu(a).solve(with_entry(b, np.inf))
pickle.dumps(splu(a))
(f := splu(a)).solve == f.solve, f.solve.__name__, factorized(a).__self__.shape
splu(a).solve(b).flags.owndata, spsolve_triangular(lower, b).flags.owndata
spsolve(a, k := sp.csc_array((c > 0.5).astype(int))), k
setattr(splu(a), 'x', 1)
copy.deepcopy(factorized(a.tocsr()))(b)
eigsh(s, 2, sigma=2, v0=b)[0], abs(eigs(s, 1, sigma=2, v0=b)[0])
solve_ivp(lambda t, y: -a @ y, (0, 1), b, 'Radau', jac=-a, t_eval=[1]).y
spsolve_triangular(lower, b), spsolve_triangular(lower.T, c, False, True, True)
spsolve_triangular(lower.astype('f'), 1j * c, unit_diagonal=True)
cg(s, b) + cg(s.tocoo(), c[:, :1], b, M=eye / 6) + cg(s, 1j * b, rtol=0, atol=1e-3)
cg(s.astype('f'), b.astype('f'), rtol=1e-3) + cg((10 * s).astype(int), b > 0.5)
seen(cg, s, b, watches_products=True)
cg(eye, b, maxiter=1) + cg(eye, b, maxiter=2) + cg(eye, b, b)
seen(cg, 0 * eye, b, maxiter=3)
seen(cg, eye, b, rtol=0, maxiter=4)
seen(bicgstab, z, b, c[:, 0], M=aslinearoperator(eye / 6), watches_products=True)
bicgstab(a, b, M=operator(lambda x: np.divide(x, 6, out=x)))
cg(k := s.tocsr(), b, maxiter=3, callback=lambda x: setattr(k, 'data', 2 * k.data))
cg(operator(lambda x: 1j * x), b)
gmres(operator(lambda x: a @ x + 0j), b, maxiter=1)
bicgstab(eye, b, maxiter=1) + bicgstab(a, b, maxiter=2) + bicgstab(0 * eye, b)
bicgstab(a, 1e-18 * b) + bicgstab(a, 1e-15 * b) + bicgstab(1e40 * a, b)
gmres(a, b) + gmres(z, b, b, restart=3, maxiter=2, M=eye / 6) + gmres(eye, b, b)
seen(gmres, a, b, restart=4, callback_type='x', watches_products=True)
seen(gmres, z, b, restart=4, callback_type='pr_norm', M=eye / 6)
seen(gmres, a, b, restart=4, maxiter=6, callback_type='legacy')
seen(gmres, 0 * eye, b, callback_type='pr_norm')
type(seen(gmres, a.astype('f'), b.astype('f'), maxiter=1, callback_type='pr_norm')[2])
"""
LEFT = """
spsolve(0 * a, b)
spsolve(neumann, b), spsolve(neumann, b), spsolve(neumann, b)
spsolve(with_entry(a, np.nan), b), spsolve(a, with_entry(b, np.inf))
spsolve(a, b[1:])
spsolve(a[1:], b[1:])
spsolve(a.toarray(), b)
spsolve(a, b, 'best')
spsolve(a.astype(np.longdouble), b)
splu(0 * a.tocsr())
splu(neumann).solve(b)
splu(dependent([-4, -4, 8, 3, 4], 3))
[spsolve(dependent([2, 1, 5, -3, 2], 3).astype('D'), b[:400]) for _ in range(3)][-1]
gmres(a, b, M=0 * eye, maxiter=1)
splu(a, 'NATURAL').U
splu(a, relax=1.5)
splu(a, options={'Speed': 1})
spsolve_triangular(a, b)
spsolve_triangular(0 * lower, b)
spsolve_triangular(lower.tocoo(), b)
cg(s, 0 * b) + cg(s, b, 'Mb') + cg(s, b, maxiter=0)
cg(0 * eye, b, maxiter=3) + gmres(with_entry(a, np.nan), b, maxiter=1)
cg(s, b, atol=-1)
cg(s, b, M=1j * eye)
bicgstab(a, b[1:])
seen(gmres, a, b, maxiter=3)
"""


@pytest.mark.parametrize("call", TAKEN.strip().splitlines())
def test_calls_that_we_answer(call):
    assert assert_like_scipy(call)


def test_solution_owns_its_memory_after_a_breakdown():
    with st.accelerate(), np.errstate(all="ignore"):
        x, _ = la.cg(0 * grid(), np.ones(SIZE), maxiter=2, callback=id)
    assert x.flags.owndata


@pytest.mark.parametrize("call", LEFT.strip().splitlines())
def test_calls_that_scipy_answers(call):
    if "longdouble" in call and not HAS_LONG_DOUBLE:
        pytest.skip("long double is only double")
    assert not assert_like_scipy(call)


@pytest.fixture
def steps(monkeypatch):
    """Log each analysis as "a", and each factorisation as "f"."""
    log = []
    for name, letter in ("analyse", "a"), ("Supernodal", "f"):
        own = getattr(methods, name)
        monkeypatch.setattr(methods, name, lambda *x, f=own, k=letter: log.append(k) or f(*x))
    return log


@pytest.mark.parametrize("solve", [la.spsolve, lambda a, b: la.splu(a).solve(b)])
def test_what_is_reused(solve, steps, monkeypatch):
    monkeypatch.setattr(
        "sptensor.linalg._accelerated.reuse._checksum", lambda a: 0
    )  # A collision must do no harm.
    a, b = grid(40), np.ones(1600)

    def work():
        steps.clear()
        np.testing.assert_allclose(a @ solve(a, b), b)
        return "".join(steps)

    with st.accelerate():
        assert [work(), work(), work()] == ["af", "af", ""]
        a.data[-1] += 1e-3
        assert [work(), work(), work()] == ["f", "f", ""]
        a.indices[2] += 1
        assert [work(), work(), work()] == ["af", "f", ""]
    with st.accelerate():
        assert work() == "af"
        a.data[0] += 1
        assert work() == "af"


def test_a_program_that_reads_the_factors_pays_for_ours_once(steps):
    with st.accelerate():
        pivots = [la.splu(k * grid(40)).U.diagonal() for k in (1, 2, 4)]
    assert steps == ["a", "f"]
    np.testing.assert_array_equal(4 * pivots[0], pivots[2])


def test_memory_is_held_only_for_a_matrix_that_came_twice():
    a, b = grid(60), np.ones(3600)

    def held():
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / a.data.nbytes

    with st.accelerate():
        la.spsolve(a, b)  # For the imports.
    tracemalloc.start()
    try:
        with st.accelerate():
            before = held()
            la.spsolve(a, b)
            assert held() - before < 0.2
            la.spsolve(a, b)
            assert held() - before > 1
        assert held() - before < 0.2
    finally:
        tracemalloc.stop()


def test_a_wrapper_of_splu_is_not_called_by_the_solver(monkeypatch):
    a, b, own = sp.triu(grid(), format="csc"), np.ones(SIZE), la.splu
    with st.accelerate():
        monkeypatch.setattr(la, "splu", lambda *args, **options: own(*args, **options))
        np.testing.assert_allclose(a @ la.splu(a).solve(b), b)


def test_threads_get_their_own_solutions():
    matrices, b = [grid(40), 2 * grid(40), grid(40).T], np.ones(1600)
    order = [matrices[k // 5 % 3] for k in range(60)]
    with st.accelerate(), ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(lambda a: la.spsolve(a, b), order))
    np.testing.assert_allclose([a @ x for a, x in zip(order, solutions, strict=True)], 1)
