"""`eigs` and `eigsh` on our own factorisations, against dense eigenvalues and SciPy's answers."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from scipy.sparse.linalg._eigen.arpack import arpack

import sptensor as st
from sptensor._tuning import direct

L = st.linalg
SIZE = 150
RNG = np.random.default_rng(0)
EDGES = np.triu(RNG.uniform(0.5, 1, (SIZE, SIZE)) * (RNG.random((SIZE, SIZE)) < 0.03), 1)
EDGES += np.eye(SIZE, k=1)
LAPLACIAN = np.diag((EDGES + EDGES.T).sum(0)) - EDGES - EDGES.T
STIFFNESS = LAPLACIAN + 0.1 * np.eye(SIZE)
MASS = np.diag(RNG.uniform(1, 2, SIZE)) + 0.2 * (np.eye(SIZE, k=1) + np.eye(SIZE, k=-1))
TWIST = 0.1j * (np.eye(SIZE, k=1) - np.eye(SIZE, k=-1))
FLOW = STIFFNESS + 0.2 * (EDGES - EDGES.T)
START = RNG.random(SIZE)


@pytest.fixture(autouse=True)
def own_factors(monkeypatch):
    """SuperLU would otherwise get matrices as small as these."""
    monkeypatch.setattr(direct, "MIN_ENTRIES", 0)


def sparse(module, dense):
    return None if dense is None else module.csr_array(dense)


def nearest(values, sigma, k=4):
    return np.sort(values[np.argsort(abs(values - sigma))[:k]])


def assert_pairs(a, m, values, vectors, tolerance=1e-10):
    images = vectors if m is None else m @ vectors
    np.testing.assert_allclose(a @ vectors, images * values, 0, tolerance * abs(vectors).max())


@pytest.mark.parametrize("m", [None, MASS], ids=["plain", "mass"])
@pytest.mark.parametrize("sigma", [0, -1, 2.5])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_nearest_values(dtype, sigma, m, monkeypatch):
    for module in arpack, sla:
        monkeypatch.setattr(module, "splu", None)
    a = (STIFFNESS + TWIST if "c" in dtype else STIFFNESS).astype(dtype)
    m, tolerance = m if m is None else m.astype(dtype), 2000 * np.finfo(dtype).eps
    values, vectors = L.eigsh(st.csr_array(a), 4, sparse(st, m), sigma, v0=START)
    assert (values.dtype, vectors.dtype) == (a.real.dtype, a.dtype)
    expected = nearest(scipy.linalg.eigvalsh(a, m), sigma)
    np.testing.assert_allclose(np.sort(values), expected, 0, tolerance)
    assert_pairs(a, m, values, vectors, 10 * tolerance)


@pytest.mark.parametrize("unit", [1, 2.0**-70])
@pytest.mark.parametrize("m", [None, MASS], ids=["plain", "mass"])
@pytest.mark.parametrize("which", ["LM", "LA", "SA", "BE"])
@pytest.mark.parametrize("mode", ["normal", "buckling", "cayley"])
def test_modes_give_scipys_pairs_in_order(mode, which, m, unit):
    options = {"which": which, "mode": mode, "v0": START}
    values, vectors = L.eigsh(st.csc_array(STIFFNESS * unit), 4, sparse(st, m), 2 * unit, **options)
    expected, theirs = sla.eigsh(sp.csc_array(STIFFNESS), 4, sparse(sp, m), 2, **options)
    np.testing.assert_allclose(values / unit, expected, 1e-11)
    options |= {"return_eigenvectors": False, "k": 4, "sigma": 2}
    alone = L.eigsh(st.csc_array(STIFFNESS), M=sparse(st, m), **options)
    np.testing.assert_allclose(alone, sla.eigsh(STIFFNESS, M=m, **options), 1e-11)
    lengthening = unit**-0.5 if mode == "buckling" else 1
    np.testing.assert_allclose(abs(vectors) / lengthening, abs(theirs), 0, 1e-9)


@pytest.mark.parametrize("m", [None, MASS], ids=["plain", "mass"])
@pytest.mark.parametrize(
    ("a", "sigma", "part"),
    [(FLOW, 0, None), (FLOW, 2, None), (FLOW, 3 + 0.1j, "r"), (FLOW, 3 + 0.1j, "i")]
    + [(FLOW + TWIST, sigma, None) for sigma in (2, 3 + 0.1j)],
)
def test_unsymmetric(a, sigma, part, m):
    options = {"sigma": sigma, "OPpart": part, "v0": START}
    values, vectors = L.eigs(st.csr_array(a), 4, sparse(st, m), **options)
    assert_pairs(a, m, values, vectors)
    alone = L.eigs(st.csr_array(a), 4, sparse(st, m), return_eigenvectors=False, **options)
    expected = sla.eigs(sp.csc_array(a), 4, sparse(sp, m), **options)[0]
    for found in values, alone:  # Either of a conjugate pair may be the last.
        np.testing.assert_allclose(np.sort(abs(found)), np.sort(abs(expected)), 1e-10)


@pytest.mark.parametrize("function", ["eigs", "eigsh"])
@pytest.mark.parametrize("sigma", [None, 2.5])
@pytest.mark.parametrize("m", [MASS, MASS + TWIST], ids=["real", "complex"])
@pytest.mark.parametrize("forms", ["ss", "sd", "ds"])
def test_mass_matrix_of_any_form(forms, m, sigma, function):
    a, b = (
        x if form == "d" else st.coo_array(x) for form, x in zip(forms, (STIFFNESS, m), strict=True)
    )
    values, _ = getattr(L, function)(a, 4, b, sigma, v0=START)
    expected = nearest(scipy.linalg.eigvalsh(STIFFNESS, m), sigma or 99)
    np.testing.assert_allclose(np.sort(values), expected, 1e-10)


@pytest.mark.parametrize("function", ["eigs", "eigsh"])
@pytest.mark.parametrize("gap", [0, 1e-13, -1e-8])
@pytest.mark.parametrize("index", [0, 40])
def test_shift_at_an_eigenvalue(index, gap, function):
    spectrum = np.linalg.eigvalsh(LAPLACIAN)
    sigma = (spectrum[index] if index else 0) + gap
    values, vectors = getattr(L, function)(st.csr_array(LAPLACIAN), 4, sigma=sigma, v0=START)
    np.testing.assert_allclose(np.sort(values), nearest(spectrum, sigma), 0, 1e-11)
    assert_pairs(LAPLACIAN, None, values, vectors)


@pytest.mark.parametrize("m", [None, MASS], ids=["plain", "mass"])
@pytest.mark.parametrize("index", [3, 40, 90])
def test_shift_at_an_eigenvalue_of_an_unsymmetric_matrix(index, m):
    """SciPy's other pairs have about two right digits."""
    a = LAPLACIAN + 0.1 * EDGES
    spectrum = scipy.linalg.eigvals(a, m)
    sigma = np.sort(spectrum[spectrum.imag == 0].real)[index]
    values, vectors = L.eigs(st.csr_array(a), 4, sparse(st, m), sigma, v0=START)
    np.testing.assert_allclose(np.sort(values.real), nearest(spectrum, sigma).real, 1e-9)
    assert_pairs(a, m, values, vectors, 1e-8)


@pytest.mark.parametrize("weight", [1e-3, 1e-9, 1e-12])
def test_shift_at_a_repeated_eigenvalue(weight):
    parts = [LAPLACIAN, 1.3 * LAPLACIAN, weight * np.array([[1, -1], [-1, 1 + 1e-15]])]
    a = scipy.linalg.block_diag(*parts)
    options = {"k": 6, "sigma": 0, "v0": np.resize(START, len(a))}
    values, vectors = L.eigsh(st.csr_array(a), **options)
    alone = L.eigsh(st.csr_array(a), return_eigenvectors=False, **options)
    np.testing.assert_allclose([values, alone], [np.linalg.eigvalsh(a)[:6]] * 2, 0, 1e-9)
    assert_pairs(a, None, values, vectors, 1e-8)


@pytest.mark.parametrize("function", ["eigs", "eigsh"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("sigma", [0, 2])
def test_shift_that_leaves_a_zero_pivot(sigma, dtype, function):
    """The graph is a path, an edge and a lone node."""
    edges = np.diag([1.0] * 20 + [0, 1, 0], 1)
    a = np.diag((edges + edges.T).sum(0)) - edges - edges.T
    k, tolerance = 5 if sigma == 0 else 3, 1000 * np.finfo(dtype).eps
    values, vectors = getattr(L, function)(st.csr_array(a, dtype=dtype), k, sigma=sigma, rng=0)
    expected = nearest(np.linalg.eigvalsh(a), sigma, k)
    np.testing.assert_allclose(np.sort(values), expected, 0, tolerance)
    assert_pairs(a, None, values, vectors, np.finfo(dtype).eps ** 0.5)


def test_factorisation_serves_as_the_inverse():
    a = st.csr_array(STIFFNESS * 1e9)
    values, _ = L.eigsh(a, 4, sigma=0, OPinv=L.cholesky(a))
    np.testing.assert_allclose(values / 1e9, np.linalg.eigvalsh(STIFFNESS)[:4], 1e-10)


@pytest.mark.parametrize("sigma", [0, 2.5])
def test_same_bits_on_any_threads(sigma, on_each_thread_count):
    a, m = st.csr_array(STIFFNESS), st.csr_array(MASS)
    results = on_each_thread_count(lambda: L.eigsh(a, 4, m, sigma, v0=START))
    assert len({np.vstack(pairs).tobytes() for pairs in results}) == 1


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("L.eigsh(0 * a, 2, sigma=0)", RuntimeError, "singular"),
        ("L.eigs(st.eye_array(50, k=1), 2, sigma=0)", RuntimeError, "singular"),
        ("L.eigs(a, 2, a * (a > 1))", RuntimeError, "singular"),
        ("L.eigsh(a, 0, sigma=3)", ValueError, "k must be"),
        ("L.eigsh(a[:5], 2, sigma=0.5)", ValueError, "square"),
        ("L.eigsh(a, 2, a[:5, :5], 0.5)", ValueError, "wrong M"),
        ("L.eigsh(a, 2, a, 0.5, Minv=a)", ValueError, "Minv"),
        ("L.eigsh(a, 2, sigma=0.5, mode='other')", ValueError, "mode"),
        ("L.eigsh(a, 2, a, 0, mode='buckling')", ValueError, "'sigma' is 0"),
        ("L.eigsh(a, 2, sigma=0, mode='cayley')", ValueError, "'sigma' is 0"),
        ("L.eigsh(a, 2, sigma=np.nan)", ValueError, "'sigma' is nan"),
        ("L.eigs(a, 2, sigma=np.inf)", ValueError, "'sigma' is inf"),
    ],
)
def test_errors(code, error, message):
    with pytest.raises(error, match=message):
        eval(code, globals(), {"a": st.diags_array(np.arange(1.0, 10))})
