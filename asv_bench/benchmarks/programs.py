"""Whole programs, in which sparse calls alternate with NumPy's BLAS, at default settings.

Each takes `m`, which is scipy.sparse or sptensor, and a matrix of that library.
"""

import multiprocessing
import os
from functools import cache, partial

import numpy as np
import scipy.sparse
from scipy.sparse import linalg

import sptensor as st

from . import inputs

LIBRARIES = {"sptensor": st, "scipy": scipy.sparse}


@cache
def laplacian_matrix(unknowns):
    """The five-point stencil on a square grid."""
    side = max(round(inputs.scaled(unknowns) ** 0.5), 3)
    second = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=(-1, 0, 1), shape=(side, side))
    return scipy.sparse.kronsum(second, second, "csr")


@cache
def graph_matrix():
    edges = inputs.matrix("graph").to_scipy()
    return (edges + edges.T).tocsr()


@cache
def counts_matrix():
    return inputs.counts(cells=12_000, entries=4_000_000).to_scipy()


def heat_flow(m, laplacian, steps=4):
    """Backward Euler, with SciPy's conjugate gradients at each step."""
    system = m.eye_array(laplacian.shape[0], format="csr") + 4 * laplacian
    heat = np.random.default_rng(0).random(laplacian.shape[0])
    for _ in range(steps):
        heat = linalg.cg(system, heat, rtol=1e-9)[0]
    return heat


def drift(m, laplacian):
    """An unsymmetric system, by SciPy's GMRES."""
    size = laplacian.shape[0]
    system = laplacian + m.diags_array([0.3, 0.4], offsets=(0, 1), shape=(size, size), format="csr")
    return linalg.gmres(system, np.ones(size), rtol=1e-9)[0]


def spectrum(m, graph):
    return linalg.eigsh(graph, 8, which="LA", v0=np.ones(graph.shape[0]))[0]


def latent_topics(m, counts):
    return linalg.svds(counts, 10, rng=1)[1]


def hubs_and_authorities(m, graph):
    """Kleinberg's HITS."""
    hubs = np.ones(graph.shape[0])
    for _ in range(50):
        hubs = graph @ (graph.T @ hubs)
        hubs /= np.linalg.norm(hubs)
    return hubs


def subspace_iteration(m, counts):
    basis = inputs.values(counts.shape[1], 32)
    for _ in range(5):
        basis = np.linalg.qr(counts.T @ (counts @ basis)).Q
    return np.linalg.norm(counts @ basis[:, :3], axis=0)


def alternating_least_squares(m, ratings):
    items, ridge = inputs.values(ratings.shape[1], 24), np.eye(24, dtype="f4")
    for _ in range(6):
        users = ratings @ items @ np.linalg.inv(items.T @ items + ridge)
        items = ratings.T @ users @ np.linalg.inv(users.T @ users + ridge)
    return users[:50] @ items[:50].T


def variable_genes(m, counts):
    """Drop rare genes, scale each cell to the median total, and rank genes by dispersion."""
    counts = counts[:, counts.count_nonzero(axis=0) >= 5]
    totals = counts.sum(axis=1) + 1
    logs = counts.multiply((np.median(totals) / totals)[:, None]).tocsr().log1p()
    means = logs.mean(axis=0)
    return np.sort(logs.multiply(logs).mean(axis=0) / means - means)


def minibatch_network(m, features):
    """One epoch of inference through a sparse layer and a dense one."""
    first, second = inputs.values(features.shape[1], 64) - 0.5, inputs.values(64, 256)
    rows = np.random.default_rng(0).permutation(features.shape[0])
    batches = np.array_split(rows, len(rows) // 200 + 1)
    return [(np.maximum(features[batch] @ first, 0) @ second).mean() for batch in batches]


def _smooth(laplacian, seed):
    field = np.random.default_rng(seed).random(laplacian.shape[0])
    for _ in range(400):
        field -= 0.2 * (laplacian @ field)
    return field.max()


def ensemble(m, laplacian):
    """Independent runs, with a process on every core."""
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(partial(_smooth, laplacian), range(2 * os.cpu_count()), chunksize=1)


PROGRAMS = {
    "heat flow by `cg`, 20,000 unknowns": (heat_flow, partial(laplacian_matrix, 20_000)),
    "heat flow by `cg`, 250,000 unknowns": (heat_flow, partial(laplacian_matrix, 250_000)),
    "drift by `gmres`, 60,000 unknowns": (drift, partial(laplacian_matrix, 60_000)),
    "the graph's spectrum by `eigsh`": (spectrum, graph_matrix),
    "topics in counts by `svds`": (latent_topics, counts_matrix),
    "hubs and authorities of the graph": (hubs_and_authorities, graph_matrix),
    "subspace iteration with QR": (subspace_iteration, counts_matrix),
    "alternating least squares": (alternating_least_squares, counts_matrix),
    "variable genes": (variable_genes, counts_matrix),
    "minibatches through two layers": (minibatch_network, counts_matrix),
    "smoothing in a process pool": (ensemble, partial(laplacian_matrix, 40_000)),
}


def prepared(name, library):
    """Return the program as a call with no arguments."""
    (program, make), module = PROGRAMS[name], LIBRARIES[library]
    return partial(program, module, module.csr_array(make(), copy=True))


class Programs:
    params = (list(PROGRAMS), list(LIBRARIES))
    param_names = ("program", "library")
    timeout = 300
    prepared = staticmethod(prepared)

    def setup(self, program, library):
        self.call = self.prepared(program, library)

    def time_program(self, program, library):
        self.call()
