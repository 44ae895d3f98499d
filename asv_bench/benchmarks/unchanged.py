"""Programs that know only SciPy's classes, as they are and under `accelerate`."""

import contextlib
import importlib
import warnings
from functools import partial

import numpy as np
import scipy.sparse

import sptensor as st

from . import programs


def _fit(estimator, attribute, counts, **options):
    module, _, name = f"sklearn.{estimator}".rpartition(".")
    model = getattr(importlib.import_module(module), name)(random_state=0, **options)
    with warnings.catch_warnings(action="ignore"):  # The iterations stop before they converge.
        return getattr(model.fit(counts.log1p(), np.arange(counts.shape[0]) % 8), attribute)


def _multigrid(laplacian):
    import pyamg

    return pyamg.ruge_stuben_solver(laplacian).solve(np.ones(laplacian.shape[0]), tol=1e-9)


def _scikit_learn(*names, **options):
    return partial(_fit, *names, **options), programs.counts_matrix


def _script(name):
    program, make = programs.PROGRAMS[name]
    return partial(program, scipy.sparse), make


PROGRAMS = {
    "scikit-learn's `TruncatedSVD`": _scikit_learn(
        "decomposition.TruncatedSVD", "singular_values_", n_components=40
    ),
    "`PCA`": _scikit_learn("decomposition.PCA", "singular_values_", n_components=10),
    "`NMF`": _scikit_learn(
        "decomposition.NMF", "reconstruction_err_", n_components=12, init="random", max_iter=15
    ),
    "`LogisticRegression`": _scikit_learn("linear_model.LogisticRegression", "coef_", max_iter=5),
    "`Ridge`": _scikit_learn("linear_model.Ridge", "intercept_", alpha=100),
    "PyAMG's classical multigrid": (_multigrid, partial(programs.laplacian_matrix, 250_000)),
    "variable genes": _script("variable genes"),
    "heat flow by `cg`, 250,000 unknowns": _script("heat flow by `cg`, 250,000 unknowns"),
}


def prepared(name, library):
    """Return the program as a call with no arguments."""
    program, make = PROGRAMS[name]
    matrix = make().copy()

    def call():
        with st.accelerate() if library == "sptensor" else contextlib.nullcontext():
            return program(matrix)

    return call


class UnchangedPrograms(programs.Programs):
    params = (list(PROGRAMS), list(programs.LIBRARIES))
    prepared = staticmethod(prepared)
