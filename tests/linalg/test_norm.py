"""`norm`, against NumPy's on the dense array."""

import numpy as np
import pytest
from support.samples import FORMATS, FURTHER_FORMATS, dense_of, every_dtype, exact_array, wide

import sptensor as st

VECTOR_ORDERS = [None, 0, 1, 2, 3, 0.5, -1, -2.5, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", 1, -1, np.inf, -np.inf]


def assert_like_numpy(a, ord, axis, keepdims=False):
    found = np.linalg.norm(a, ord, axis, keepdims)
    with np.errstate(divide="ignore"):
        expected = np.linalg.norm(dense_of(a).astype(wide(a.dtype)), ord, axis, keepdims)
    assert st.issparse(found) == (axis is not None and a.ndim - np.size(axis) > 1)
    found = found.toarray() if st.issparse(found) else found
    assert (type(found), found.shape, found.dtype) == (
        type(expected),
        expected.shape,
        expected.dtype,
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("ord", VECTOR_ORDERS)
@pytest.mark.parametrize(
    ("shape", "axis"), [((2,), None), ((30,), 0), ((9, 2), 1), ((4, 2, 3), -2)]
)
def test_vectors(shape, axis, ord, keepdims):
    assert_like_numpy(exact_array(shape, 30), ord, axis, keepdims)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("ord", MATRIX_ORDERS)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 3), None), ((5, 3), (1, 0)), ((4, 2, 3), (2, 0)), ((2, 3, 2, 3), (1, 3))],
)
def test_matrices(shape, axis, ord, keepdims):
    assert_like_numpy(exact_array(shape, 40, "c16"), ord, axis, keepdims)


@every_dtype
@pytest.mark.parametrize("format", FORMATS + FURTHER_FORMATS)
def test_any_format_and_dtype(format, dtype):
    a = exact_array((5, 4), 15, dtype).asformat(format)
    for ord, axis in (None, None), (1, None), (2, None), (3, 0):
        assert_like_numpy(a, ord, axis)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize(("shape", "count"), [((1, 9), 5), ((90, 80), 900), ((3, 3), 0)])
def test_spectral_norm(shape, count, dtype):
    assert_like_numpy(exact_array(shape, count, dtype), 2, None, keepdims=True)


def test_whole_tensor():
    assert_like_numpy(exact_array((3, 4), 9, tail=(2, 2)), None, None)
    assert st.linalg.norm(st.coo_array(([3, 4], [[0, 2**50]] * 3))) == 5
    assert st.linalg.norm(st.csr_array(np.array([[-128]], "i1")), 1) == 128


@pytest.mark.parametrize(
    ("shape", "options", "error"),
    [
        ((2, 2), {"ord": 3}, ValueError),
        ((2, 2), {"ord": "nuc"}, NotImplementedError),
        ((2, 2), {"axis": (0, 0)}, ValueError),
        ((2, 2), {"axis": 2}, ValueError),
        ((2,), {"ord": "fro"}, ValueError),
        ((2, 2, 2), {"ord": 1}, ValueError),
    ],
)
def test_refused(shape, options, error):
    with pytest.raises(error, match="norm: "):
        st.linalg.norm(st.coo_array(shape), **options)
