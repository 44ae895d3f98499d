"""The names that `linalg` and `csgraph` take from SciPy."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.csgraph
import scipy.sparse.linalg
from support.samples import FORMATS, FURTHER_FORMATS, assert_holds, dense_of

import sptensor as st

SIZE = 12
D = 4 * np.eye(SIZE) + np.diag(np.arange(SIZE)) + np.eye(SIZE, k=2) + np.eye(SIZE, k=-2)
CALLS = """
L.spsolve(a, b); L.spsolve(a, a); L.spsolve(A=a, b=a[:, [0]]); L.spsolve_triangular(low, b)
L.splu(a).solve(b); L.splu(a).L; L.spilu(a).U; L.splu(a).perm_c; L.factorized(a)(b); L.inv(a)
L.expm(a); L.expm_multiply(a, b); L.matrix_power(a, 2); L.onenormest(a, t=SIZE); L.spbandwidth(a)
L.is_sptriangular(low); L.bicg(a, b); L.cgs(a, b); L.minres(a, b, M=a); L.qmr(a, b); L.tfqmr(a, b)
L.lgmres(a, b); L.gcrotmk(a, b); L.lsqr(low, b)[:2]; L.lsmr(low, b)[:2]; L.aslinearoperator(z).H @ D
L.eigsh(a, 2, v0=b)[0]; L.eigsh(a, 2, sigma=0, v0=b)[0]; L.eigsh(a, 2, a @ a, v0=b)[0]
L.eigsh(a, 2, a @ a, 0.0, v0=b)[0]; L.eigs(z, 1, v0=b)[0]; L.eigs(a, 1, sigma=1, v0=b)[0]
L.svds(low, 2, rng=0)[1]; L.lobpcg(a, D[:, :1] + 0, tol=1)[0]; L.LaplacianNd((2, 3)).tosparse()
G.connected_components(a); G.laplacian(a, normed=True, return_diag=True); G.shortest_path(a)
G.laplacian(a, copy=False); G.laplacian(a, form="lo") @ D; G.dijkstra(a, indices=[0, 3])
G.floyd_warshall(a, overwrite=True); G.bellman_ford(a); G.johnson(a); G.yen(a, 0, 4, 1)
G.breadth_first_order(a, 0); G.depth_first_order(a, 1); G.breadth_first_tree(a, 0)
G.depth_first_tree(a, 0); G.minimum_spanning_tree(a, overwrite=True); G.reverse_cuthill_mckee(a)
G.maximum_flow(a.astype("i4"), 0, 4).flow; G.maximum_bipartite_matching(a); G.structural_rank(a)
G.min_weight_full_bipartite_matching(a); G.csgraph_from_dense(D); G.csgraph_to_dense(a)
G.reconstruct_path(a, G.dijkstra(a, indices=0, return_predecessors=True)[1])
"""


def assert_alike(got, expected):
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif sp.issparse(expected):
        np.testing.assert_allclose(dense_of(got), expected.toarray(), 1e-9, 1e-9)
    else:
        np.testing.assert_allclose(got, expected, 1e-5, 1e-5)


def names_for(module, format):
    make = getattr(module, f"{format}_array")
    names = {"L": module.linalg, "G": module.csgraph, "D": D, "SIZE": SIZE, "b": np.ones(SIZE)}
    return names | {"a": make(D), "low": make(np.tril(D)), "z": make(D + 1j * np.triu(D))}


@pytest.mark.parametrize("format", FORMATS + FURTHER_FORMATS)
@pytest.mark.parametrize(
    "code", [x for line in CALLS.strip().splitlines() for x in line.split("; ")]
)
def test_call(code, format):
    names = names_for(st, format)
    with warnings.catch_warnings(action="ignore"):
        expected = eval(code, names_for(sp, "csr"))
    assert_alike(eval(code, names), expected)
    assert_holds(names["a"], D)


@pytest.mark.parametrize("name", ["linalg", "csgraph"])
def test_names_signatures_and_docs(name):
    ours, theirs = getattr(st, name), getattr(scipy.sparse, name)
    added = {"Factorization", "cholesky", "lu"} if name == "linalg" else set()
    assert set(theirs.__all__) | added == set(ours.__all__) <= set(dir(ours))
    for member in theirs.__all__:
        found, expected = getattr(ours, member), getattr(theirs, member)
        if inspect.isroutine(expected) and member != "norm":
            parameters = (inspect.signature(x).parameters.values() for x in (found, expected))
            assert len({tuple((p.name, p.kind, p.default) for p in x) for x in parameters}) == 1
            is_own = member in ("cg", "bicgstab", "gmres", "spsolve_triangular")
            assert found.__doc__ == expected.__doc__ or is_own
            assert pickle.loads(pickle.dumps(found)) is found
    assert not hasattr(ours, "solve")


def test_factorisation_has_its_class():
    assert isinstance(st.linalg.splu(st.eye_array(2)), st.linalg.SuperLU)


@pytest.mark.parametrize("format", [*FORMATS, "dok", "lil"])
def test_stored_zeros_are_edges_and_duplicates_add(format):
    graph = st.coo_array(([0.0, 2, 3], ([0, 1, 1], [1, 2, 2])), shape=(3, 3)).asformat(format)
    assert st.csgraph.dijkstra(graph, indices=0).tolist() == [0, 0, 5]


def test_shift_invert_factorises(monkeypatch):
    monkeypatch.setattr(st.csr_array, "__matmul__", None)
    a = st.diags_array(np.arange(1.0, 50))
    assert st.linalg.eigsh(a, 1, sigma=20.2)[0] == pytest.approx(20)


def test_iterative_method_uses_our_product(monkeypatch):
    monkeypatch.setattr(st.sparray, "to_scipy", None)
    assert st.linalg.eigsh(st.diags_array(np.arange(1.0, 50)), 1)[0] == pytest.approx(49)


def test_malformed_scipy_array_is_refused():
    graph = sp.csr_array(D)
    graph.indices[3] = 10**9
    for function in st.csgraph.dijkstra, st.linalg.splu:
        with pytest.raises(ValueError, match=f"{function.__name__}: .* holds 1000000000"):
            function(graph)


@pytest.mark.parametrize("start", [-1, SIZE])
def test_search_starts_at_a_node(start):
    with pytest.raises(IndexError, match=f"depth_first_tree: 'i_start' is {start}"):
        st.csgraph.depth_first_tree(st.csr_array(D), start)


@pytest.mark.parametrize(
    "code", ["2j * a", "a * 2", "a / 4", "-a", "a + a.T", "a - 3 * a", "a @ a.T", "(2j * a @ a).T"]
)
def test_composite_operators_take_sparse_operands(code):
    dense = np.array([[1, 2j, 0], [0, 3, 4], [5, 0, 6]])
    x, expected = st.csr_array(dense.T), eval(code, {"a": dense})
    operator = eval(code, {"a": st.linalg.aslinearoperator(st.csr_array(dense))})
    np.testing.assert_allclose((operator @ x).toarray(), expected @ dense.T)
    np.testing.assert_allclose((x @ operator).toarray(), dense.T @ expected)
    np.testing.assert_allclose((operator.H @ x).toarray(), expected.conj().T @ dense.T)
    np.testing.assert_allclose(operator.rmatvec(dense[0]), expected.conj().T @ dense[0])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(operator)) @ dense[0], expected @ dense[0])
