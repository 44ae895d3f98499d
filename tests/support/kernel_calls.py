"""Small operations that between them reach every compiled entry that takes a buffer."""

import io
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import sptensor as st
from sptensor._backend.cpu import (
    allocate,
    arrays,
    entries,
    grouped,
    groups,
    products,
    scatter_bins,
    ufuncs,
)
from sptensor._backend.cpu.scatter_index import as_scatter_index
from sptensor._core import builders
from sptensor._core.direct import band, glance, minimum_degree, residual, survey, symbolic
from sptensor._core.kernels import matching, unsorted
from sptensor._core.runtime import tier
from sptensor._core.text import files
from sptensor._ops import graphs
from sptensor._ops.products import messages
from sptensor._ops.products.pattern import EdgeList, Pattern
from sptensor.linalg import spsolve_triangular


def reach_every_kernel():
    rng = np.random.default_rng(0)
    coords = rng.integers(0, 40, (2, 3000))
    coo = st.coo_array((rng.random(3000), coords), shape=(40, 40))
    for call in structure, reductions, multiplications, substitutions, text, mutable_formats:
        call(coo, coo.tocsr(), rng)
    scatters(rng)
    long_vectors(rng)
    orderings()
    factorisations()
    matchings(coo.tocsr())
    graph_searches(coo.tocsr())


def structure(coo, csr, rng):
    cube = st.random_array((6, 7, 8), density=0.3, rng=rng)
    st.coo_array((np.ones(999), rng.integers(0, 2**40, (3, 999))), shape=(2**40,) * 3).coalesce()
    coo.coalesce(), coo.toarray(), csr.tocoo(), csr.tocsc(), csr.astype("i4").toarray()
    csr.tobsr(blocksize=(2, 4)).tocsr(), st.eye_array(9, format="csr"), csr.diagonal(1)
    csr[[3, 1, 4]], csr[:, 1::3], csr[[1, 2], [3, 4]], csr + np.ones(csr.shape), st.tril(csr)
    csr + st.tril(csr), cube + cube[::-1], cube.reshape(42, 8)
    arrays.as_contiguous(np.ones((5, 3)).T), arrays.take(np.ones((5, 3)), np.arange(4))


def reductions(_coo, csr, _rng):
    for axis in 0, 1:
        csr.sum(axis), csr.var(axis), csr.argmax(axis), csr.median(axis)
    groups.split_long_rows(np.array([0, 2**22]), 2**22)
    st.topk(csr, 2), csr.count_nonzero(), csr[:1, :1].item()


def multiplications(coo, csr, rng):
    x, matrix = rng.random(40), rng.random((40, 5))
    for a in coo, csr, csr.tocsc(), csr.tobsr(blocksize=(2, 4)), st.eye_array(40, format="dia"):
        a @ x, a @ matrix
    csr @ csr, st.sampled_matmul(csr, matrix, matrix.T)
    st.matmul(csr, csr, semiring="min_plus"), st.matmul(csr, matrix, semiring="max_times")
    st.matmul(csr, csr, mask=st.tril(csr), threshold=0.5, topk=3)
    st.matmul(matrix, matrix.T, topk=3), st.matmul(csr, csr, out=np.empty(csr.shape, csr.dtype))
    cube = st.random_array((6, 40, 40), density=0.1, rng=rng)
    st.einsum("ijk,jr,kr->ir", cube, matrix, matrix)
    st.einsum("ijk,ir,jr,kr->ijk", cube, matrix[:6], matrix, matrix)
    products._padded(matrix, 2**20, 1), tier.spmm.is_scattered(csr.indices, csr.indptr)
    tier.scatter_product.add_partials(np.empty((4, 3)), np.ones((2, 4, 3)))
    tier.guarded.csr_times_vector(np.empty(40), csr.data, csr.indices, csr.indptr, x)
    tier.guarded.csc_times_vector(np.empty((2, 40)), csr.data, csr.indices, csr.indptr, x)
    tier.guarded.add(*[(x.data, x.indices, x.indptr) for x in (csr, 2 * csr)], 1)
    unsorted.combine(*[(x.data, x.indices, x.indptr) for x in (csr, 2 * csr)], 40, 0)
    tier.guarded.compress(coo.data, *coo.coords, *coo.shape)
    vectors = rng.random((4, 9))
    tier.sweep.sweep([(vectors[0], [(2.0, vectors[1])])], [(vectors[2], vectors[3])])

    # PyTorch is optional, so these are called from below its functions.
    pattern = Pattern(coo._storage, {}, (0, 1))
    weights, heads = rng.random((3000, 2)), rng.random((40, 2, 3))
    messages.times_dense("f", pattern, weights, heads), messages.sample("f", pattern, heads, heads)
    positions = messages.find_extremes("f", "max", pattern, weights, heads)
    messages.select("f", pattern, positions, "out", heads.shape, weights, heads)
    messages.times_dense("f", EdgeList(coo._storage, {}, (0, 1)), weights, heads)


def scatters(rng):
    index, values = rng.integers(0, 30, 500), rng.random((500, 20))
    st.sparse_to_dense(index, values), st.scatter_add(np.zeros((30, 20)), index, values)
    for op in "sum", "max", "argmax":
        st.scatter_reduce(index, values, op), st.scatter_reduce(st.ScatterPlan(index), values, op)
    st.scatter_reduce(index, values.astype("f2"), "sum")
    for step in 1, 50:  # With many more groups than values, no thread count takes a table.
        st.scatter_reduce(index * step, values[:, :3].astype("f4"), "mean")
        st.scatter_reduce(index * step, index[:, None].repeat(3, 1).astype("i2"), "sum")
    targets, slabs = as_scatter_index("f", "index", index), np.stack([values, values])
    grouped.softmax(targets, slabs, 30, 1, st.scatter_softmax(index, slabs, axis=1))
    means, divisors = grouped.reduce_floats("mean", targets, slabs, 30, 1, True)
    grouped.repeat_groups(targets, means, 1, divisors)
    maxima, positions = grouped.reduce_floats("max", targets, slabs, 30, 1, True)
    grouped.place_extremes(positions, maxima, 500, 1)
    st.scatter_add(np.zeros((30, 20), "f2"), index, values.astype("f2"))
    for width in 1, 20:
        rows = np.ones((1, 500, width))
        scatter_bins.scatter_by_bins("sum", np.zeros((1, 30, width)), index, rows, None, 2)
    tier.scatter.fill(np.empty(9), np.ones(1))


def long_vectors(rng):
    x = rng.random(1 << 19)
    ufuncs.evaluate(np.add, x, x), ufuncs.reduce_all(np.maximum, x)
    ufuncs.evaluate(np.add, x, x[:2], runs=np.array([0, 5, len(x)]))
    allocate.fill(arrays.copy_array(x), 0)
    entries.true_positions(x[:99] > 0.5)


def matchings(csr):
    # SciPy is optional, so these are called from below `csgraph`.
    partners, owners = np.empty((2, 40), np.int32)
    matching.match(partners, owners, csr.indices, csr.indptr, 40)
    matching.assign(partners, csr.data, csr.indices, csr.indptr, 40, np.empty(40))


def orderings():
    chain = np.array([1, 0, 2, 1], "i4"), np.array([0, 1, 3, 4])
    graph = minimum_degree.CompressedGraph(*chain, np.ones(3, "i4"))
    symbolic.EliminationTree(*chain, graph.expand(graph.minimum_degree()))


@cache  # It is made before calls are recorded, since a recorder cannot stand in for it.
def analysis_of(*pattern):
    indices, indptr, order = map(np.array, pattern, ("i4", "i8", "i4"))
    return symbolic.Analysis(symbolic.EliminationTree(indices, indptr, order))


def factorisations():
    pattern = (0, 1, 0, 1), (0, 2, 4)
    matrix = np.array([2.0, 1, 1, 2]), *map(np.array, pattern, ("i4", "i8"))
    factors = tier.numeric.Factors(analysis_of(*pattern, (0, 1)), "general", matrix, matrix)
    factors.solve(np.empty((2, 3)), np.ones((2, 3)), False)


def graph_searches(csr):
    graph, sources = csr._storage, np.arange(3)
    options = {"directed": False, "return_predecessors": True, "limit": 9}
    for flag in False, True:
        graphs.shortest_paths("dijkstra", graph, sources, unweighted=flag, min_only=flag, **options)
    graphs.weak_components("components", graph), graphs.spanning_forest("tree", graph)


def substitutions(_coo, csr, rng):
    spsolve_triangular(st.tril(csr), rng.random((40, 3)), unit_diagonal=True)
    pattern, (out, x, b) = (csr.indices, csr.indptr.astype("i8")), rng.random((3, 40, 2))
    (
        glance.Glance(csr.data, *pattern),
        glance.checksum(csr.data),
        survey.Survey(csr.data, *pattern, 40),
        band.Band(csr.data, *pattern, 40, 99).solve(out, b, False),
    )
    residual.residual(out, csr.data, *pattern, x, b, np.zeros(2))


def text(coo, _csr, _rng):
    stream = io.BytesIO()
    st.mmwrite(stream, coo)
    st.mmread(io.BytesIO(stream.getvalue()))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_bytes(bytes(9))
        with Path(folder, "text").open("rb") as file:
            files.read_at(file.fileno(), 0, np.ones(9, np.uint8))


def mutable_formats(_coo, csr, _rng):
    positions, parts = np.array([[1, 2], [3, 4], [5, 6]]), (csr.data, csr.indices, csr.indptr)
    table = builders.HashTable(csr.shape, csr.dtype)
    for builder in table, builders.SortedRows(csr.shape, *parts):
        builder.put(positions, np.ones(3)), builder.take(positions)
    for rows in builders.SortedRows, builders.RowLists:
        rows(csr.shape, *parts).flatten(np.arange(3))
