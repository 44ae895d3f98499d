"""Work in BSR, DIA, DOK and LIL, and each library's own solvers. `m` is either module."""

from functools import cache, partial

import numpy as np
import scipy.sparse

from . import inputs, programs


@cache
def _elements():
    """The nodes of each square in a grid."""
    side = max(round(inputs.scaled(1600) ** 0.5), 2)
    node = np.arange(side**2).reshape(side, side)
    return np.stack([node[:-1, :-1], node[:-1, 1:], node[1:, 1:], node[1:, :-1]], -1).reshape(-1, 4)


def _fill(format, by_block, m):
    elements, block = _elements(), np.ones((4, 4))
    make, size = getattr(m, f"{format}_array"), elements.max() + 1

    def fill():
        a = make((size, size))
        for nodes in elements.tolist():
            if by_block:
                a[np.ix_(nodes, nodes)] += block
            else:
                for i in nodes:
                    for j in nodes:
                        a[i, j] += 1.0
        return a.tocsr() @ np.arange(size)

    return fill


@cache
def _matrix(format):
    if format == "bsr":
        return scipy.sparse.kron(programs.laplacian_matrix(60_000), np.ones((3, 3)), "bsr")
    return programs.laplacian_matrix(500_000).asformat(format)


def _expression(format, code, m):
    a = getattr(m, f"{format}_array")(_matrix(format), copy=True)
    x = inputs.values(a.shape[0], 8, dtype="f8")
    names = {"a": a, "c": a.tocsr(), "x": x, "v": x[:, 0].copy()}
    return eval(f"lambda: {code}", names)


def _solve(name, unknowns, drift, m):
    laplacian = programs.laplacian_matrix(unknowns)
    shift = scipy.sparse.diags_array([0.05 + drift, -drift], offsets=(0, 1), shape=laplacian.shape)
    a, b = m.csr_array(laplacian + shift), np.ones(laplacian.shape[0])
    return lambda: getattr(m.linalg, name)(a, b, rtol=1e-8)[0]


PROGRAMS = {
    "DOK, `a[i, j] += v`": partial(_fill, "dok", False),
    "DOK, `a[np.ix_(i, i)] += block`": partial(_fill, "dok", True),
    "LIL, `a[i, j] += v`": partial(_fill, "lil", False),
    "LIL, `a[np.ix_(i, i)] += block`": partial(_fill, "lil", True),
    **{
        f"{format.upper()}, `{code}`": partial(_expression, format, code)
        for format, back in (("bsr", "c.tobsr((3, 3)).data"), ("dia", "c.todia().data"))
        for code in (
            "a @ v",
            "a @ x",
            "v @ a",
            "(a + 2 * a) @ v",
            "a.sum(1)",
            "a.tocsr() @ v",
            back,
        )
    },
    "`linalg.cg`, 20,000 unknowns": partial(_solve, "cg", 20_000, 0),
    "`linalg.cg`, 250,000 unknowns": partial(_solve, "cg", 250_000, 0),
    "`linalg.bicgstab`, 250,000 unknowns": partial(_solve, "bicgstab", 250_000, 0.3),
    "`linalg.gmres`, 60,000 unknowns": partial(_solve, "gmres", 60_000, 0.3),
}


def prepared(name, library):
    """Return the program as a call with no arguments."""
    return PROGRAMS[name](programs.LIBRARIES[library])


class Formats(programs.Programs):
    params = (list(PROGRAMS), list(programs.LIBRARIES))
    prepared = staticmethod(prepared)
