"""The solvers and matrix functions, against dense linear algebra in double precision."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
from support.samples import DTYPES, wide
from sweep.inputs import CASES
from sweep.results import densified
from sweep.table import Table

import sptensor as st
from sptensor._tuning import direct
from sptensor.linalg._direct.metis import has_metis

L = st.linalg
SIZE = 6
# Positive definite, also as bool, where it is the identity.
BANDS = np.diag([4, 5, 7, 9, 12, 16]) + np.eye(SIZE, k=2) + np.eye(SIZE, k=-2)
RHS = np.array([1, 2, 0, 3, 1, 1], "f4")
REAL = [dtype for dtype in DTYPES if wide(dtype).kind != "c"]
SOLVABLE = ["plain", "stored zeros", "duplicates", "huge", "tiny"]
BOTH = [False, True]


@pytest.fixture(autouse=True)
def own_factors(monkeypatch):
    """SuperLU would otherwise get matrices as small as these."""
    monkeypatch.setattr(direct, "MIN_ENTRIES", 0)


def definite(s, part=np.asarray):
    matrix = np.eye(SIZE) if s.dtype == bool else part(BANDS)
    if wide(s.dtype).kind in "fc" and s.case in ("huge", "tiny"):
        power = {2: 10, 4: 80, 8: 600}[s.dtype.itemsize // (2 if wide(s.dtype).kind == "c" else 1)]
        matrix = matrix * 2.0 ** (power if s.case == "huge" else -power)
    return s.holding(matrix)


def working(a):
    """The dtype in which a solver works with this matrix and `RHS`."""
    kind = wide(a.dtype).kind
    single = kind in "fc" and a.dtype.itemsize <= (8 if kind == "c" else 4)
    return np.dtype({"f": "f4", "c": "c8"}[kind] if single else "c16" if kind == "c" else "f8")


def double(a):
    return a.astype("c16" if wide(a.dtype).kind == "c" else "f8")


def is_close(got, expected):
    """Require the dtype, and each element to within the solvers' tolerance of the largest."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert abs(got - expected).max(initial=0) <= 1e-4 * abs(expected).max(initial=0)


row = Table(cases=SOLVABLE, slow=True, check=is_close)


def function(names, call, reference, dtype=working, part=np.asarray, **options):
    def expected(m, which=None, trans=None):
        return np.asarray(reference(double(m), *filter(None, (which, trans)))).astype(dtype(m))

    row(
        " ".join(f"linalg.{name}" for name in names.split()),
        call,
        expected,
        operands={"m": lambda s: definite(s, part)},
        **options,
    )


def solution(m):
    return np.linalg.solve(m, RHS)


def converged(result):
    assert result[1] == 0
    return result[0]


def in_double(m):
    return double(m).dtype


def as_real(m):
    return np.finfo(working(m)).dtype


for name in "cg", "bicgstab", "bicg", "cgs", "qmr", "tfqmr", "lgmres":
    function(name, lambda m, name=name: converged(getattr(L, name)(m, RHS)), solution)
function(
    "gmres",
    lambda m, callback_type: converged(L.gmres(m, RHS, callback=id, callback_type=callback_type)),
    solution,
    callback_type=["x", "pr_norm", "legacy"],
)
function(
    "gcrotmk",
    lambda m, truncate: converged(L.gcrotmk(m, RHS, m=1, k=2, truncate=truncate)),
    solution,
    truncate=["oldest", "smallest"],
)
function("minres", lambda m: converged(L.minres(m, RHS)), solution, in_double, dtypes=REAL)
function("lsqr", lambda m: L.lsqr(m, RHS)[0], solution, in_double)
function("lsmr", lambda m: L.lsmr(m, RHS, maxiter=20)[0], solution, in_double)
function(
    "spsolve",
    lambda m, permc_spec: L.spsolve(m, RHS, permc_spec),
    solution,
    permc_spec=[None, "NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD"],
)
function("splu SuperLU", lambda m: L.splu(m).solve(RHS), solution)
function("spilu", lambda m: L.spilu(m, drop_tol=0).solve(RHS), solution)
function("factorized use_solver", lambda m: L.use_solver() or L.factorized(m)(RHS), solution)
function("inv", lambda m: L.inv(m), np.linalg.inv)


def factors_of(m, name, ordering="auto"):
    return getattr(L, name)(m, ordering=ordering)


def multiplied(factors):
    assert (factors.shape, factors.dtype) == (factors.L.shape, factors.U.dtype)
    assert factors.nnz >= factors.U.nnz
    assert str(factors.shape) in repr(factors)
    return (factors.L @ factors.U).toarray()[np.ix_(factors.perm_r, factors.perm_c)]


ATTRIBUTES = ["L", "U", "perm_r", "perm_c", "shape", "dtype", "nnz", "__repr__"]
ORDERINGS = ["auto", "amd", *["metis"] * has_metis(), "natural", [3, 1, 4, 0, 5, 2]]
# `lu` gets a matrix that is not symmetric, so that `trans` matters.
for name, part in ("cholesky", np.asarray), ("lu", lambda x: x + np.eye(SIZE, k=1)):
    function(
        f"{name} Factorization Factorization.solve",
        lambda m, ordering, trans, name=name: factors_of(m, name, ordering).solve(RHS, trans),
        lambda m, trans: solution({"N": m, "T": m.T, "H": m.conj().T}[trans]),
        part=part,
        ordering=ORDERINGS,
        trans=["N", "T", "H"],
    )
    function(
        " ".join(f"Factorization.{attribute}" for attribute in ATTRIBUTES),
        lambda m, name=name: multiplied(factors_of(m, name)),
        lambda m: m,
        part=part,
    )
    function(
        "Factorization.matvec Factorization.rmatvec",
        lambda m, name=name: np.stack([(f := factors_of(m, name)).matvec(RHS), f.rmatvec(RHS)]),
        lambda m: [solution(m), solution(m.conj().T)],
        part=part,
    )
    function(
        "Factorization.refactor",
        lambda m, name=name: factors_of(m, name).refactor(m).solve(np.eye(SIZE, dtype="f4")),
        np.linalg.inv,
        part=part,
    )
    function(
        "Factorization.slogdet",
        lambda m, name=name: np.array(factors_of(m, name).slogdet(), "c16"),
        np.linalg.slogdet,
        lambda m: "c16",
        part=part,
    )
for lower, part in (True, np.tril), (False, np.triu):
    function(
        "spsolve_triangular",
        lambda m, **options: L.spsolve_triangular(m, RHS, **options),
        solution,
        part=part,
        lower=[lower],
        overwrite_A=BOTH,
        overwrite_b=BOTH,
        unit_diagonal=[False],
    )
function(
    "spsolve_triangular",
    lambda m, unit_diagonal: L.spsolve_triangular(m, RHS, unit_diagonal=unit_diagonal),
    lambda m: solution(np.tril(m, -1) + np.eye(SIZE)),
    lambda m: np.result_type(m.dtype if m.dtype.kind in "biu" else working(m), "f4"),
    part=np.tril,
    unit_diagonal=[True],
    cases=SOLVABLE[:3],
)

MODERATE = {"cases": SOLVABLE[:3]}
function("expm", lambda m: L.expm(m), scipy.linalg.expm, **MODERATE)
function(
    "expm_multiply",
    lambda m: L.expm_multiply(m, RHS.astype("f8")),
    lambda m: scipy.linalg.expm(m) @ RHS,
    in_double,
    **MODERATE,
)
function(
    "funm_multiply_krylov",
    lambda m: L.funm_multiply_krylov(scipy.linalg.expm, m, RHS.astype("f8")),
    lambda m: scipy.linalg.expm(m) @ RHS,
    in_double,
    dtypes=DTYPES[1:],
    **MODERATE,
)
function(
    "matrix_power",
    lambda m: L.matrix_power(m, 2),
    lambda m: m @ m,
    lambda m: m.dtype if m.dtype.kind in "iu" else working(m),
    dtypes=[dtype for dtype in DTYPES if dtype.itemsize > 1],
    **MODERATE,
)
function(
    "onenormest",
    lambda m: np.float64(L.onenormest(m, t=SIZE)),
    lambda m: np.linalg.norm(m, 1),
    lambda m: "f8",
)


def only(norm, keepdims):
    norm = np.asarray(densified(norm), "f8")
    assert norm.shape == (1, 1) * keepdims
    return norm.reshape(())


for order in "fro", 1, -1, np.inf, 2:
    function(
        "norm",
        lambda m, keepdims, order=order: only(L.norm(m, order, keepdims=keepdims), keepdims),
        lambda m, order=order: np.linalg.norm(m / abs(m).max(), order) * abs(m).max(),
        lambda m: "f8",
        dtypes=[dtype for dtype in DTYPES if dtype.isbuiltin == 1 and dtype != "f2"],
        keepdims=BOTH,
    )


def largest(m):
    return np.linalg.eigvalsh(m / abs(m).max())[-1:] * abs(m).max()


SPECTRAL = {"dtypes": DTYPES[1:]}  # ARPACK needs distinct eigenvalues.
function(
    "eigs",
    lambda m: L.eigs(m, 1)[0],
    largest,
    lambda m: np.result_type(working(m), "c8"),
    **SPECTRAL,
)
function(
    "eigs",
    lambda m, OPpart: L.eigs(m, 1, sigma=17 + 0.5j, OPpart=OPpart)[0].real.astype("f8"),
    largest,
    lambda m: "f8",
    OPpart=["r", "i"],
    dtypes=REAL[1:],
    **MODERATE,
)
function(
    "svds",
    lambda m, **options: L.svds(m, 1, rng=0, **options)[1],
    lambda m, which: np.linalg.svdvals(m)[[0 if which == "LM" else -1]],
    as_real,
    which=["LM", "SM"],
    return_singular_vectors=[True, "u", "vh"],
    **SPECTRAL,
)
function("eigsh", lambda m: L.eigsh(m, 1)[0], largest, as_real, **SPECTRAL)
function(
    "eigsh",
    lambda m, mode: L.eigsh(m, 1, sigma=17, mode=mode)[0],
    largest,
    as_real,
    mode=["normal", "buckling", "cayley"],
    dtypes=REAL[1:],
    **MODERATE,
)
function(
    "svds",
    lambda m, solver: np.float64(L.svds(m, 1, solver=solver, rng=0)[1]).reshape(1),
    largest,
    lambda m: "f8",
    solver=["arpack", "propack", "lobpcg"],
    warns=UserWarning,
    **SPECTRAL,
)
function(
    "lobpcg",
    lambda m: L.lobpcg(m, np.ones((SIZE, 1)), maxiter=99)[0].astype("f8"),
    largest,
    lambda m: "f8",
    warns=UserWarning,
    cases=[*SOLVABLE[:3], "tiny"],
    **SPECTRAL,
)


def bandwidths(a, a_stored):
    rows, columns = (a if a.dtype == bool else a_stored).nonzero()
    return int((rows - columns).max(initial=0)), int((columns - rows).max(initial=0))


EXACT = {"check": None, "cases": [case for case in CASES if case != "no elements"]}
row(
    "linalg.is_sptriangular",
    lambda square: [bool(x) for x in L.is_sptriangular(square)],
    lambda square, square_stored: [not x for x in bandwidths(square, square_stored)[::-1]],
    **EXACT,
)
row(
    "linalg.spbandwidth",
    lambda square: [int(x) for x in L.spbandwidth(square)],
    lambda square, square_stored: bandwidths(square, square_stored),
    **EXACT,
)
function(
    "aslinearoperator LinearOperator",
    lambda m: L.LinearOperator(m.shape, L.aslinearoperator(m).rmatvec) @ RHS.astype("f8"),
    lambda m: m @ RHS,
    in_double,
)
row(
    "linalg.LaplacianNd linalg.LaplacianNd.tosparse",
    lambda **options: L.LaplacianNd((2, 3), **options).tosparse(),
    lambda **options: scipy.sparse.linalg.LaplacianNd((2, 3), **options).toarray(),
    boundary_conditions=["neumann", "dirichlet", "periodic"],
    dtype=[np.dtype("i1"), np.dtype("f8")],
    check=None,
    gives="sparse",
)

test_row = row.test()
