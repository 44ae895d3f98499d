"""SciPy's iterative solvers, given our arrays as they are."""

import numpy as np
import pytest
from scipy.sparse import linalg
from support.samples import dense_of, every_format, random_array, random_values

import sptensor as st

real_and_complex = pytest.mark.parametrize("dtype", ["f8", "c16"])


def positive_definite(dtype):
    dense = dense_of(random_array((30, 30), 90, dtype))
    return dense @ dense.conj().T + np.eye(30)


@every_format
@real_and_complex
@pytest.mark.parametrize("solver", [linalg.cg, linalg.gmres, linalg.bicg])
def test_linear_system(format, dtype, solver):
    dense, b = positive_definite(dtype), random_values(30, dtype)
    x, failed = solver(st.asarray(dense, format=format), b, rtol=1e-12, maxiter=2000)
    assert not failed
    np.testing.assert_allclose(x, np.linalg.solve(dense, b), atol=1e-8)


@every_format
@real_and_complex
def test_lsqr(format, dtype):
    a, b = random_array((40, 12), 200, dtype, format), random_values(40, dtype)
    x = linalg.lsqr(a, b, atol=1e-13, btol=1e-13, iter_lim=200)[0]
    np.testing.assert_allclose(x, np.linalg.lstsq(dense_of(a), b)[0], atol=1e-8)


@every_format
@real_and_complex
def test_eigsh(format, dtype):
    dense = positive_definite(dtype)
    values, _ = linalg.eigsh(st.asarray(dense, format=format), k=3, v0=np.ones(30, dtype))
    np.testing.assert_allclose(np.sort(values), np.linalg.eigvalsh(dense)[-3:])


@every_format
@real_and_complex
def test_svds(format, dtype):
    a = random_array((40, 25), 200, dtype, format)
    _, values, _ = linalg.svds(a, k=3, rng=0)
    np.testing.assert_allclose(np.sort(values), np.linalg.svdvals(dense_of(a))[2::-1])


@pytest.mark.parametrize("convert", [np.asarray, st.csr_array])
def test_matmat_and_rmatmat(convert):
    a, x = random_array((4, 4), 9, "c16"), random_values((4, 2), "c16")
    forward, back = (st.asarray(y).toarray() for y in (a.matmat(convert(x)), a.rmatmat(convert(x))))
    np.testing.assert_allclose(forward, dense_of(a) @ x)
    np.testing.assert_allclose(back, dense_of(a).conj().T @ x)


@pytest.mark.parametrize("name", ["matvec", "matmat", "rmatvec", "rmatmat"])
def test_errors_name_the_method(name):
    with pytest.raises(ValueError, match=f"^{name}: the shapes"):
        getattr(st.csr_array((2, 2)), name)(np.ones((3, 3)))
    tall = st.coo_array((2**60, 2))
    with pytest.raises(MemoryError, match=f"^{name}: "):
        getattr(tall.T if name.startswith("r") else tall, name)(np.ones((2, 9)))
