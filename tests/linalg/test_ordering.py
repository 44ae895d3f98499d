"""Orderings are permutations, leave little fill, and follow from the pattern alone."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay

from sptensor._core.direct.minimum_degree import CompressedGraph
from sptensor._core.direct.symbolic import Analysis, EliminationTree
from sptensor._tuning import ordering as tuning
from sptensor.linalg._direct.ordering import choose_ordering


def pattern_of(a):
    a = sp.csr_array((a + a.T) != 0)
    return a.indices.astype("i4"), a.indptr.astype("i8")


def edges(size, rows, columns):
    return sp.coo_array((np.ones(len(rows)), (rows, columns)), (size, size))


def grid(*sides):
    a = sp.csr_array((1, 1))
    for side in sides:
        a = sp.kronsum(a, sp.eye_array(side, k=1, format="csr"))
    return a


def mesh(size, rank):
    cells = Delaunay(np.random.default_rng(0).random((size, rank))).simplices
    return edges(size, cells.repeat(rank + 1), np.tile(cells, rank + 1).ravel())


def tree_of(a, ordering="amd", **options):
    return choose_ordering("lu", *pattern_of(a), ordering, **options)


def order_of(a, ordering="amd", **options):
    return Analysis(tree_of(a, ordering, **options)).order


WITHOUT_FILL = {
    "zero": lambda i: edges(len(i), i[:0], i[:0]),
    "diagonal": lambda i: edges(len(i), i, i),
    "chain": lambda i: edges(len(i), i[1:], i[:-1]),
    "star": lambda i: edges(len(i), i, i * 0),
    "tree": lambda i: edges(len(i), i, i // 2),
    "disconnected": lambda i: edges(len(i), i, i - i % 7),
    "arrow": lambda i: edges(len(i), np.r_[i[1:], i], np.r_[i[:-1], i * 0]),
    "dense corner": lambda i: edges(
        len(i), i[:99].repeat(len(i[:99])), np.resize(i[:99], len(i[:99]) ** 2)
    ),
}


@pytest.mark.parametrize("shape", WITHOUT_FILL)
@pytest.mark.parametrize("size", [0, 1, 2, 300, 20_000])
def test_a_pattern_that_needs_no_fill_gets_next_to_none(shape, size):
    a = WITHOUT_FILL[shape](np.arange(size))
    tree, least = tree_of(a), size + sp.tril(a + a.T, -1).nnz
    assert least <= tree.entries <= 1.01 * least
    assert np.array_equal(np.sort(Analysis(tree).order), np.arange(size))


@pytest.mark.parametrize(
    "make",
    [
        lambda: grid(40, 40),
        lambda: grid(12, 12, 12),
        lambda: mesh(6000, 2),
        lambda: mesh(800, 3),
        lambda: sp.kron(grid(15, 15) + sp.eye_array(225), np.ones((3, 3))),
        lambda: sp.block_diag([grid(60, 60), mesh(2000, 2)]),
        lambda: sp.random_array((600, 600), density=0.004, rng=0),
    ],
)
def test_the_fill_is_near_that_of_superlus_minimum_degree(make):
    a = make()
    dominant = sp.csc_array(a + a.T + 1e4 * sp.eye_array(a.shape[0]))
    places = splu(dominant, "MMD_AT_PLUS_A", options={"SymmetricMode": True}).perm_c
    assert tree_of(a).entries < 1.08 * tree_of(a, np.argsort(places)).entries


def test_a_dense_row_adds_little_more_than_itself():
    a = grid(80, 80)
    hub = edges(6401, np.arange(6401), np.zeros(6401, int))
    assert tree_of(sp.block_diag([[[1]], a]) + hub).entries < 1.03 * (tree_of(a).entries + 6401)


@pytest.mark.parametrize("seed", range(30))
def test_any_split_of_any_pattern_gives_one_permutation(seed, on_each_thread_count):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 400)
    rows = rng.integers(0, size, 3 * size)
    columns = (rows + rng.integers(0, rng.choice([4, 20, size]), len(rows))) % size
    columns[: size // 2] = rng.integers(0, 2, size // 2) % size  # Hubs.
    pattern, parts = pattern_of(edges(size, rows, columns)), rng.integers(1, 6)
    first, *others = on_each_thread_count(
        lambda: CompressedGraph(*pattern).minimum_degree(parts, 0, 1)
    )
    assert np.array_equal(np.sort(first), np.arange(size))
    assert all(np.array_equal(first, other) for other in others)


def test_the_order_is_the_same_on_any_threads(on_each_thread_count):
    a = grid(20, 20, 20)
    first, *others = on_each_thread_count(lambda: order_of(a, "auto", cost=50))
    assert all(np.array_equal(first, other) for other in others)


def test_equal_rows_are_one_node():
    graph = CompressedGraph(*pattern_of(sp.kron(grid(5, 5) + sp.eye_array(25), np.ones((3, 3)))))
    assert (graph.rows, graph.nodes, graph.edges) == (75, 25, 40)


@pytest.mark.parametrize("ordering", ["auto", "natural", np.arange(130)[::-1]])
def test_the_second_of_a_pair_follows_the_first(ordering):
    pairs = np.c_[np.arange(30, 120, 3), np.arange(30)].astype("i4")
    # Some of the second rows are longer than their first ones, and the others shorter.
    longer = edges(130, np.arange(100) % 10, np.arange(30, 130))
    a = sp.block_diag([sp.eye_array(30), grid(10, 10)]) + edges(130, *pairs.T) + longer
    first, second = np.argsort(order_of(a, ordering, pairs=pairs))[pairs.T]
    assert (first < second).all()


@pytest.mark.parametrize(
    ("ordering", "error", "message"),
    [
        ("colamd", ValueError, "must be 'auto', 'amd', 'metis', 'natural' or a permutation"),
        ([0, 1], ValueError, r"has shape \(2,\), but the matrix has 3 rows"),
        ([2, 0, 2], ValueError, "holds 2 at positions 0 and 2"),
        ([0, 1, 3], IndexError, "the matrix has 3 rows"),
        ([0.0, 1, 2], TypeError, "integer"),
    ],
)
def test_a_wrong_ordering_is_refused(ordering, error, message):
    with pytest.raises(error, match=f"lu: .*{message}"):
        tree_of(grid(3), ordering)


def test_an_unsymmetric_pattern_is_refused():
    with pytest.raises(ValueError, match="a symmetric pattern"):
        EliminationTree(np.array([1], "i4"), np.array([0, 1, 1]), np.arange(2, dtype="i4"))


def test_ctrl_c_leaves_a_graph_usable(ctrl_c, any_threads):
    graph = CompressedGraph(*pattern_of(grid(300, 300)))
    expected = graph.minimum_degree(2)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012 (the signal may come in any of the calls)
        ctrl_c(0.005)
        while True:
            graph.minimum_degree(2)
    assert np.array_equal(graph.minimum_degree(2), expected)


@pytest.mark.parametrize("shape", WITHOUT_FILL)
@pytest.mark.parametrize("size", [0, 1, 2, 300])
def test_metis_takes_degenerate_patterns(shape, size):
    pytest.importorskip("pymetis")
    order = order_of(WITHOUT_FILL[shape](np.arange(size)), "metis")
    assert np.array_equal(np.sort(order), np.arange(size))


def test_metis_gives_the_same_order_in_a_process_of_its_own(monkeypatch):
    pymetis = pytest.importorskip("pymetis")
    a = mesh(2000, 2)
    expected = order_of(a, "metis")
    monkeypatch.setattr(tuning, "MAX_METIS_SECONDS_IN_PROCESS", 0)
    with monkeypatch.context() as patch:
        patch.delattr(pymetis, "nested_dissection")
        assert np.array_equal(order_of(a, "metis"), expected)
    monkeypatch.setattr(sys, "executable", "/missing/python")
    assert np.array_equal(order_of(a, "metis"), expected)


def test_metis_leaves_the_random_numbers_of_c_alone():
    pytest.importorskip("pymetis")
    libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    libc.srand(5)
    expected = libc.rand()
    libc.srand(5)
    order_of(grid(20, 20), "metis")
    assert libc.rand() == expected


def test_auto_takes_metis_only_for_a_long_factorisation():
    pytest.importorskip("pymetis")
    a = mesh(5500, 3)
    amd, metis = (tree_of(a, ordering).operations for ordering in ("amd", "metis"))
    assert tree_of(a, "auto").operations == amd
    assert tree_of(a, "auto", cost=100).operations == metis < amd


@pytest.mark.parametrize("pymetis", [None, SimpleNamespace()], ids=["missing", "too old"])
def test_only_metis_itself_needs_pymetis(pymetis, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", pymetis)
    a = grid(18, 18, 18)
    assert tree_of(a, "auto", cost=1e4).operations <= tree_of(a).operations
    with pytest.raises(ImportError, match="needs pymetis"):
        tree_of(a, "metis")
