"""`eigsh` iterates on the cube of some matrices, which must change nothing but the time."""

import numpy as np
import pytest
import scipy.sparse.linalg as sla

import sptensor as st
from sptensor.linalg import _cubed, _spectra

SIZE = 500
RNG = np.random.default_rng(0)
EDGES = np.triu(RNG.uniform(0.5, 1, (SIZE, SIZE)) * (RNG.random((SIZE, SIZE)) < 0.015), 1)
GRAPH = EDGES + EDGES.T
LAPLACIAN = np.diag(GRAPH.sum(0)) - GRAPH
START = RNG.random(SIZE)


@pytest.fixture
def answered(monkeypatch):
    """Whether the cube gave the answer, for each call."""
    record = []

    def noting(call):
        result = _cubed.try_cubed(call)
        record.append(result is not None)
        return result

    monkeypatch.setattr(_cubed, "_MIN_ROWS", 0)
    monkeypatch.setattr(_spectra, "try_cubed", noting)
    return record


@pytest.mark.parametrize(
    ("dense", "options", "is_cubed"),
    [
        (GRAPH, {}, True),
        (GRAPH, {"which": "LA"}, True),
        (GRAPH * 1e-20, {"which": "LA"}, True),
        (GRAPH.astype("f4"), {}, True),
        (LAPLACIAN, {"which": "LA"}, True),
        (-LAPLACIAN, {}, True),
        (-LAPLACIAN, {"which": "LA"}, False),
        (LAPLACIAN, {"which": "SA"}, False),
        (GRAPH + np.diag(1e3 * (np.arange(SIZE) < 2)), {}, False),
        (GRAPH, {"ncv": 30}, False),
        (GRAPH, {"maxiter": 999}, False),
    ],
)
def test_eigenpairs_are_scipys_in_order(dense, options, is_cubed, answered):
    a, scale = st.csr_array(dense), abs(dense).max()
    start, tolerance = START.astype(dense.dtype), 1000 * np.finfo(dense.dtype).eps * scale
    values, vectors = st.linalg.eigsh(a, 10, v0=start, **options)
    alone = st.linalg.eigsh(a, 10, v0=start, return_eigenvectors=False, **options)
    assert answered == [is_cubed] * 2
    expected = sla.eigsh(dense / scale, 10, v0=start, **options)[0] * scale
    np.testing.assert_allclose(values, expected, 0, tolerance, strict=True)
    expected = sla.eigsh(dense / scale, 10, v0=start, return_eigenvectors=False, **options) * scale
    np.testing.assert_allclose(alone, expected, 0, tolerance, strict=True)
    np.testing.assert_allclose(dense @ vectors, vectors * values, 0, tolerance)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(10), 0, tolerance / scale)


def test_tolerance_holds_for_the_matrix_itself(answered):
    values, vectors = st.linalg.eigsh(st.csr_array(GRAPH), 10, v0=START, tol=1e-4)
    assert answered == [True]
    assert (np.linalg.norm(GRAPH @ vectors - vectors * values, axis=0) < 1e-4 * abs(values)).all()


def test_too_large_a_residual_is_not_returned(answered, monkeypatch):
    monkeypatch.setattr(_cubed, "_ROUNDING", 0)
    values, _ = st.linalg.eigsh(st.csr_array(GRAPH), 10, which="LA", v0=START)
    assert answered == [False]
    np.testing.assert_allclose(values, np.linalg.eigvalsh(GRAPH)[-10:], 1e-12)
