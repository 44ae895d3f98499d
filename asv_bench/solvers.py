"""Time `spsolve` beside SuperLU, SuiteSparse and PARDISO, for docs/performance.md.

Each orders, factorises and solves. The peers are told what kind of matrix it is, and we are not. It
needs the libraries in requirements.txt.
"""

import argparse
from functools import partial
from pathlib import Path

import cvxopt.cholmod
import cvxopt.umfpack
import numpy as np
import scipy.sparse.linalg
from benchmarks import direct, inputs
from pypardiso import PyPardisoSolver
from ratios import best_seconds

import sptensor as st

# PARDISO's numbers for the kinds of matrix. Its Python wrapper takes no complex ones.
DEFINITE, SYMMETRIC, GENERAL, COMPLEX = 2, -2, 11, 13
# MKL's threads spin for 0.2 s after their work, which would slow the next library.
SPIN = 0.25


def kind_of(a):
    if a.dtype.kind == "c" or (a != a.T).nnz:
        return COMPLEX if a.dtype.kind == "c" else GENERAL
    try:
        st.linalg.cholesky(st.csr_array(a))
    except np.linalg.LinAlgError:
        return SYMMETRIC
    return DEFINITE


def suitesparse(a, b, kind):
    entries = (scipy.sparse.tril(a) if kind == DEFINITE else a).tocoo()
    matrix = cvxopt.spmatrix(entries.data, entries.row.tolist(), entries.col.tolist(), a.shape)
    library = cvxopt.cholmod if kind == DEFINITE else cvxopt.umfpack

    def call():
        x = cvxopt.matrix(b)
        library.linsolve(matrix, x)
        return np.ravel(x)

    return call


def pardiso(a, b, kind):
    solver = PyPardisoSolver(mtype=kind)
    matrix = scipy.sparse.csr_matrix(a if kind == GENERAL else scipy.sparse.triu(a))
    if kind != GENERAL:
        matrix.setdiag(a.diagonal())  # It needs even the zeros of the diagonal to be stored.

    def call():
        x = solver.solve(matrix, b)
        solver.free_memory(everything=True)  # Or it would reuse the factors.
        return x

    return call


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="further matrices")
    parser.add_argument("--scale", type=float, default=2, help="multiplies the sizes of our own")
    args = parser.parse_args()
    inputs.SCALE = args.scale
    makers = direct.plate, direct.cube, direct.solid, direct.flow, direct.saddle, direct.waves
    matrices = {make.__name__: make() for make in makers}
    matrices |= {path.name.split(".")[0]: st.read(path).to_scipy() for path in args.files}
    print("| matrix | rows | ms | SuperLU | SuiteSparse | PARDISO |\n|---|" + "--:|" * 5)
    for name, matrix in matrices.items():
        a = scipy.sparse.csc_array(matrix, dtype=np.result_type(matrix.dtype, float))
        b, kind = a @ inputs.values(a.shape[0], dtype="f8"), kind_of(a)
        calls = {
            "sptensor": partial(st.linalg.spsolve, st.csc_array(a), b),
            "SuperLU": partial(scipy.sparse.linalg.spsolve, a, b),
            "SuiteSparse": suitesparse(a, b, kind),
        } | ({} if kind == COMPLEX else {"PARDISO": pardiso(a, b, kind)})
        for library, call in calls.items():
            np.testing.assert_allclose(a @ call(), b, 0, 1e-7 * abs(b).max(), err_msg=library)
        times = [f"{1e3 * seconds:,.1f}" for seconds in best_seconds(calls, 0.3, SPIN).values()]
        times += [""] * (kind == COMPLEX)
        print(f"| {name} | {a.shape[0]:,} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
