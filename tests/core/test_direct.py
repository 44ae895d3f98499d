"""The direct solver's kernels, in every SIMD build that this processor runs."""

from functools import cache
from importlib import import_module

import numpy as np
import pytest

from sptensor._core.direct.symbolic import Analysis, EliminationTree
from sptensor._core.runtime import cpu

BUILDS = [*cpu.TIERS, *["x86-64-v4"] * cpu.RUNS_AVX512]
KINDS = ["general", "symmetric", "hermitian", "definite"]


@pytest.fixture(params=BUILDS)
def Factors(request):
    return import_module(
        f"sptensor._core.kernels.{request.param.replace('-', '_')}.numeric"
    ).Factors


def compressed(dense):
    rows, columns = np.nonzero(dense)
    indptr = rows.searchsorted(np.arange(len(dense) + 1)).astype("i8")
    return dense[rows, columns], columns.astype("i4"), indptr


def tree_of(pattern, order=None):
    order = np.arange(len(pattern)) if order is None else order
    return EliminationTree(*compressed(pattern | pattern.T)[1:], order.astype("i4"))


def draw(rng, shape, dtype):
    parts = rng.normal(size=(*shape, 2)) @ [1, 1j]
    return (parts if np.dtype(dtype).kind == "c" else parts.real).astype(dtype)


@cache
def mixed_pattern():
    """Narrow supernodes of many shapes, under a wide one that is cut into shared panels."""
    rng = np.random.default_rng(0)
    pattern = np.zeros((451, 451), bool)
    pattern[150:, 150:] = True
    pattern[:150] = rng.random((150, 451)) < 0.01
    return pattern | pattern.T


def matrix_of(kind, dtype):
    rng, pattern = np.random.default_rng(1), mixed_pattern()
    a = draw(rng, pattern.shape, dtype) * pattern
    if kind != "general":
        a += a.T if kind == "symmetric" else a.T.conj()
    signs = 1 if kind == "definite" else rng.choice([-1, 1], len(a))
    np.fill_diagonal(a, signs * (abs(a).sum(1) + 1))
    if kind == "general":  # So that the large entries are off the diagonal.
        a[300:310] = a[300:310][::-1]
    return a


def factorise(Factors, a, kind):
    return Factors(Analysis(tree_of(a != 0)), kind, compressed(a.T), compressed(a))


@pytest.mark.parametrize("size", [0, 1, 2, 9, 60])
@pytest.mark.parametrize("density", [0, 0.03, 0.1, 1])
def test_the_tree_counts_the_fill_of_dense_elimination(size, density):
    rng = np.random.default_rng(size)
    pattern, order = rng.random((size, size)) < density, rng.permutation(size)
    filled = (pattern | pattern.T)[order][:, order] | np.eye(size, dtype=bool)
    for k in range(size):
        filled[k:, k:] |= np.outer(filled[k:, k], filled[k, k:])
    counts, tree = np.tril(filled).sum(0), tree_of(pattern, order)
    assert (tree.entries, tree.operations) == (counts.sum(), counts @ counts)
    assert tree_of(pattern, Analysis(tree).order).entries == tree.entries


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", "fdFD")
def test_factors_multiply_to_the_matrix(Factors, kind, dtype):
    a = matrix_of(kind, dtype)
    factors, triangles = factorise(Factors, a, kind), np.zeros((2, *a.shape), dtype)
    for is_upper, dense in enumerate(triangles):
        data, indices, indptr = factors.triangle(is_upper)
        dense[np.arange(len(a)).repeat(np.diff(indptr)), indices] = data
        assert np.array_equal(np.tril(dense), np.eye(len(a)))
    order, places = factors.analysis.order, factors.final_places()
    assert (places != np.arange(len(a))).any() == (kind == "general")
    product = (triangles[0].T * factors.pivots) @ triangles[1]
    assert abs(product[places] - a[order][:, order]).max() < 20 * np.finfo(dtype).eps * abs(a).max()


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("dtype", "fdFD")
def test_solutions_are_right_and_the_same_on_any_threads(
    Factors, kind, dtype, on_each_thread_count
):
    a, rng = matrix_of(kind, dtype), np.random.default_rng(2)
    sides = [draw(rng, (len(a), *columns), dtype) for columns in [(), (0,), (3,), (100,)]]

    def solve_all():
        factors, solutions = factorise(Factors, a, kind), []
        for b in sides:
            for matrix, is_transposed in (a, False), (a.T, True):
                factors.solve(x := np.full_like(b, np.nan), b, is_transposed)
                assert np.allclose(matrix @ x, b, 0, 200 * np.finfo(dtype).eps)
                solutions.append(x.tobytes())
        return solutions

    first, *others = on_each_thread_count(solve_all)
    assert all(other == first for other in others)


@pytest.mark.parametrize(
    ("kind", "pivot"), [("definite", -1), ("symmetric", 0), ("general", 0), ("general", np.nan)]
)
def test_the_first_column_without_a_pivot_is_reported(Factors, kind, pivot):
    a = np.diag([1.0, 2, pivot, 3, pivot])
    factors = factorise(Factors, a, kind)
    assert factors.analysis.order[factors.failure] == 2
    with pytest.raises(ValueError, match="complete"):
        factors.solve(np.ones(5), np.ones(5), False)


def test_an_entry_outside_the_analysed_pattern_is_refused(Factors):
    with pytest.raises(ValueError, match="within the pattern"):
        Factors(Analysis(tree_of(np.eye(3) > 0)), "general", *[compressed(np.ones((3, 3)))] * 2)


@pytest.mark.parametrize("order", [[0, 0, 1], [0, 1, 3], [-1, 0, 1]])
def test_an_order_must_be_a_permutation(order):
    with pytest.raises(ValueError, match="permutation"):
        tree_of(np.eye(3) > 0, np.array(order))
