"""Results that are in range, although a sum or a square on the way to them is not."""

import numpy as np
import pytest
from support.samples import FORMATS

import sptensor as st

DENSE = np.array([[3.0, -4, 0], [0, 0, 0], [7, 6, 5]])
NORMS = {"l1": 1, "l2": 2, "max": np.inf}


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("scale", ["one", "largest", "subnormal"])
def test_normalize_has_no_scale(dtype, norm, axis, scale):
    limits, dense = np.finfo(dtype), DENSE * (1 + 1j if dtype[0] == "c" else 1)
    factor = {
        "one": 1,
        "largest": 2.0 ** (limits.maxexp - 3),
        "subnormal": limits.smallest_subnormal,
    }
    scaled = (dense * float(factor[scale])).astype(dtype)
    norms = np.linalg.norm(dense, NORMS[norm], axis, keepdims=True)
    got = st.normalize(st.csr_array(scaled), norm, axis=axis)
    assert got.dtype == dtype
    expected = dense / np.where(norms, norms, 1)
    np.testing.assert_allclose(got.toarray(), expected, rtol=4 * limits.eps)


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize("norm", NORMS)
def test_normalize_of_a_large_array_with_a_row_of_one_stored_zero(dtype, norm):
    dense = np.random.default_rng(0).random((2000, 300)).astype(dtype)
    dense[0, 1:] = 0
    a = st.csr_array(dense)
    a.data[0] = dense[0, 0] = 0
    dense[1:] /= np.linalg.norm(dense[1:], NORMS[norm], 1, keepdims=True)
    assert np.allclose(st.normalize(a, norm).toarray(), dense, rtol=1e-5, atol=0)


@pytest.mark.parametrize("norm", NORMS)
def test_normalize_divides_by_an_infinite_norm(norm):
    got = st.normalize(st.csr_array([[np.inf, 2], [0, 5]]), norm)
    np.testing.assert_array_equal(got.toarray(), [[np.nan, 0], [0, 1]])


@pytest.mark.parametrize("format", [*FORMATS, "tail"])
@pytest.mark.parametrize("name", ["mean", "std"])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("scale", [2.0**1021, 2.0**600, 2.0**-600, 2.0**1021 * 1j])
def test_means_and_deviations_follow_the_scale(format, name, axis, scale):
    dense = DENSE * scale
    a = (
        st.sparse_tensor([[0, 2]], dense[::2])
        if format == "tail"
        else st.asarray(dense, format=format)
    )
    expected = getattr(DENSE, name)(axis) * (scale if name == "mean" else abs(scale))
    np.testing.assert_allclose(getattr(a, name)(axis), expected, rtol=1e-15)


def test_a_huge_line_leaves_the_others_alone():
    a = st.csr_array([[1.5e308, 1.5e308], [1e-300, 3e-300], [np.nan, 1], [1, 3]])
    np.testing.assert_allclose(a.mean(1), [1.5e308, 2e-300, np.nan, 2], rtol=1e-15)
    np.testing.assert_allclose(a.std(1), [0, 1e-300, np.nan, 1], rtol=1e-15)
    np.testing.assert_array_equal(a.var(1), [0, 0, np.nan, 1])
