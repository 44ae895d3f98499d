"""Factorisations and the solvers that use them, beside SciPy's SuperLU. `m` is either module."""

from functools import cache, partial

import numpy as np
import scipy.sparse
from scipy.spatial import Delaunay

from . import inputs, programs


def _diffusion(edges, leak):
    weights = edges + edges.T
    return (scipy.sparse.diags_array(weights.sum(1) + leak) - weights).tocsr()


@cache
def plate():
    """An unstructured triangle mesh, numbered at random."""
    corners = Delaunay(inputs.values(inputs.scaled(60_000), 2, dtype="f8")).simplices
    ends = corners.ravel(), np.roll(corners, 1, 1).ravel()
    size = corners.max() + 1
    weights = inputs.values(corners.size, dtype="f8") + 0.5
    return _diffusion(scipy.sparse.csr_array((weights, ends), (size, size)), 1e-3)


@cache
def cube(side=24):
    """The seven-point stencil, with varying conductivity."""
    line = scipy.sparse.eye_array(max(round(inputs.scaled(side**3) ** (1 / 3)), 4), k=1)
    edges = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line, "csr")
    edges.eliminate_zeros()
    edges.data = inputs.values(edges.nnz, dtype="f8") + 0.5
    return _diffusion(edges, 1e-2)


def solid():
    """Three coupled unknowns at each node of a smaller cube, as in elasticity."""
    return scipy.sparse.kron(cube(15), np.eye(3) + 0.3, "csr")


def flow():
    """Convection makes the values unsymmetric."""
    return cube() + 0.5 * scipy.sparse.triu(cube(), 1) - 0.5 * scipy.sparse.tril(cube(), -1)


def saddle():
    """Constraints put a block of zeros on the diagonal."""
    ties = abs(cube()[::5])
    return scipy.sparse.block_array([[cube(), ties.T], [ties, None]])


def waves():
    """Helmholtz's equation with absorption is complex and symmetric."""
    return plate() - (0.3 + 0.01j) * scipy.sparse.eye_array(plate().shape[0])


def _solve(make, m):
    a = m.csc_array(make(), copy=True)
    return partial(m.linalg.spsolve, a, np.ones(a.shape[0]))


def _substitute(columns, m):
    a = m.csc_array(plate(), copy=True)
    return partial(m.linalg.splu(a).solve, inputs.values(a.shape[0], *columns, dtype="f8"))


def _refactor(m):
    """SciPy must order and analyse again."""
    a = m.csc_array(plate(), copy=True)
    again = m.linalg.splu if m is scipy.sparse else m.linalg.cholesky(a).refactor
    return lambda: again(a).solve(np.ones(a.shape[0]))


def _triangular(m):
    a = m.csr_array(scipy.sparse.tril(plate()))
    return partial(m.linalg.spsolve_triangular, a, np.ones(a.shape[0]))


def _modes(m):
    a = m.csc_array(cube(), copy=True)
    start = inputs.values(a.shape[0], dtype="f8")
    return lambda: m.linalg.eigsh(a, 20, sigma=0, v0=start)[0]


PROGRAMS = {
    **{
        f"`spsolve`, {make.__name__}": partial(_solve, make)
        for make in (plate, cube, flow, saddle, waves)
    },
    "the plate's factors, with a vector": partial(_substitute, ()),
    "the plate's factors, with 32 columns": partial(_substitute, (32,)),
    "`refactor` the plate": _refactor,
    "`spsolve_triangular`": _triangular,
    "20 modes of the cube, by `eigsh`": _modes,
}


def prepared(name, library):
    """Return the program as a call with no arguments."""
    return PROGRAMS[name](programs.LIBRARIES[library])


class Direct(programs.Programs):
    params = (list(PROGRAMS), list(programs.LIBRARIES))
    prepared = staticmethod(prepared)

    def peakmem_program(self, program, library):
        self.call()
