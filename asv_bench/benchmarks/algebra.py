"""Work that SciPy has no call for, beside the usual way to do it with SciPy and NumPy."""

from functools import cache

import numpy as np
import scipy.sparse

import sptensor as st

from . import inputs, programs


def _top_sums(a, k):
    rows = np.split(a.data, a.indptr[1:-1])
    return [np.partition(x, -k)[-k:].sum() if len(x) > k else x.sum() for x in rows]


def _least_sums(a, v):
    least, used = np.full(len(v), 99.0), np.flatnonzero(np.diff(a.indptr))
    least[used] = np.minimum.reduceat(a.data + v[a.indices], a.indptr[used])
    return least


def _group_means(labels, a):
    weights = (1 / np.bincount(labels).clip(1))[labels].astype(a.dtype)
    return scipy.sparse.csr_array((weights, (labels, np.arange(len(labels))))) @ a


# For each: our call, and SciPy's.
PROGRAMS = {
    "the graph's triangles, by `mask`": (
        "st.matmul(lower, lower, mask=lower).sum()",
        "((lower @ lower) * (lower != 0)).sum()",
    ),
    "the graph times a vector, by `min_plus`": (
        "st.matmul(graph, v, semiring='min_plus').clip(None, 99)",
        "_least_sums(graph, v)",
    ),
    "10 neighbours of 1,000 cells, by `topk`": (
        "st.matmul(few, few.T, topk=10).sum(1)",
        "_top_sums(few @ few.T, 10)",
    ),
    "the Gram matrix of 2,000 genes, by `out`": (
        "st.matmul(narrow.T, narrow, out=np.empty((narrow.shape[1],) * 2, 'f4'))",
        "(narrow.T @ narrow).toarray()",
    ),
    "`topk` of each cell": ("st.topk(counts, 20).sum(1)", "_top_sums(counts, 20)"),
    "`normalize` each cell": (
        "st.normalize(counts, 'l1').sum(0)",
        "(counts / abs(counts).sum(1).clip(1e-9)[:, None]).sum(0)",
    ),
    "a `quantile` of 2,000 genes": (
        "narrow.quantile(0.99, 0)",
        "np.quantile(narrow.toarray(), 0.99, 0)",
    ),
    "the means of 30 groups of cells": (
        "st.scatter_reduce(labels, counts, 'mean').toarray()",
        "_group_means(labels, counts).toarray()",
    ),
}


@cache
def _operands(library):
    m, counts, graph = (
        programs.LIBRARIES[library],
        programs.counts_matrix(),
        programs.graph_matrix(),
    )
    matrices = {
        "graph": graph,
        "lower": scipy.sparse.tril(graph, -1),
        "counts": counts,
        "few": counts[:1000],
        "narrow": counts[:, :2000],
    }
    vectors = {
        "v": inputs.values(graph.shape[0], dtype="f8"),
        "labels": np.arange(counts.shape[0]) % 30,
    }
    return {name: m.csr_array(x, copy=True) for name, x in matrices.items()} | vectors


def prepared(name, library):
    """Return the program as a call with no arguments."""
    return eval(
        f"lambda: {PROGRAMS[name][library == 'scipy']}",
        {**globals(), "st": st, **_operands(library)},
    )


class Algebra(programs.Programs):
    params = (list(PROGRAMS), list(programs.LIBRARIES))
    prepared = staticmethod(prepared)
