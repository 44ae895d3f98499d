"""`topk`, `normalize`, `median` and `quantile` of lines that are longer than the sweep's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as hs
from support.samples import (
    assert_equals,
    assert_sound,
    dense_of,
    exact_array,
    random_array,
    wide,
)

import sptensor as st

ARRAYS = {
    "long lines": random_array((3, 900), 4000, format="csr"),
    "long lines with ties": exact_array((900, 3), 4000, format="csr"),
}
every_array = pytest.mark.parametrize("a", ARRAYS.values(), ids=ARRAYS)


def assert_topk(a, k, axis, largest):
    flags = a.tocoo(copy=True).coalesce()
    flags.data = np.ones(flags.data.shape, bool)
    values, kept = dense_of(a), dense_of(flags)
    lines = (np.moveaxis(x, axis, -1) for x in (values.astype(wide(a.dtype)), kept))
    numbers, stored = lines
    for at in np.ndindex(numbers.shape[:-1]):
        line = numbers[at].tolist()
        ranked = sorted(np.flatnonzero(stored[at]), key=line.__getitem__, reverse=largest)
        stored[at][ranked[k:]] = False
    found = st.topk(a, k, axis=axis, largest=largest)
    assert (found.format, found.nnz, found.has_canonical_format) == (a.format, kept.sum(), True)
    assert_equals(found, np.where(kept, values, np.zeros_like(values)))


@every_array
@pytest.mark.parametrize("k", [0, 1, 3, 40, 2**62])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("largest", [True, False])
def test_topk(a, k, axis, largest):
    assert_topk(a, k, axis, largest)


def test_nan_is_largest():
    a = st.csr_array([[1, np.nan, -np.inf, np.inf, -np.nan], [0, 0, 1, 2, 3]])
    assert st.topk(a, 2).indices.tolist() == [1, 4, 3, 4]
    assert st.topk(a, 2, largest=False).indices.tolist() == [0, 2, 2, 3]
    np.testing.assert_array_equal(a.median(1), [np.nan, 1])
    np.testing.assert_array_equal(a.median(0), np.median(a.toarray(), 0))


@given(
    hs.lists(hs.integers(-3, 3) | hs.floats(-1e9, 1e9), min_size=1, max_size=200), hs.floats(0, 1)
)
def test_any_vector(values, q):
    a = st.coo_array(np.array(values, float))
    np.testing.assert_allclose(a.quantile(q), np.quantile(np.array(values, float), q))
    assert_topk(a, int(q * len(values)) // 3, 0, True)


@every_array
@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize(
    "q", [0.5, 0, [0.93, 0.1, 1], np.linspace(0, 1, 9)], ids=lambda q: str(np.size(q))
)
@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantile(a, q, axis, method):
    found = np.quantile(a, q, axis, method=method)
    expected = np.quantile(dense_of(a), q, axis, method=method)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, atol=1e-14)


def test_long_axes():
    a = st.coo_array(([-3, 5, 7.0], ([0, 0, 1], [0, 1, 2**50], [0, 2, 4])), (2, 2**60, 2**60))
    assert a.quantile([0, 0.5, 1]).tolist() == [-3, 0, 7]
    assert a.quantile(1, (1, 2)).tolist() == [5, 7]
    assert (a.median(0).data.tolist(), a.median(2).nnz) == ([-1.5, 2.5, 3.5], 0)
    assert st.topk(a, 1, axis=1).nnz == 3
    assert st.normalize(a, "l1", axis=(1, 2)).data.tolist() == [-3 / 8, 5 / 8, 1]
    with pytest.raises(MemoryError, match="call normalize"):
        a / a.sum(axis=0, keepdims=True)


def test_no_elements():
    with pytest.warns(RuntimeWarning, match="median: there are too few elements"):
        assert np.isnan(st.csr_array((2, 0)).median(1)).all()
    assert st.csr_array((0, 2)).median(1).shape == (0,)


@every_array
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(("norm", "ord"), [("l1", 1), ("l2", 2), ("max", np.inf)])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e306, 1j])
def test_normalize(a, axis, norm, ord, scale):
    found, values = st.normalize(a * scale, norm, axis=axis), dense_of(a)
    norms = np.linalg.norm(values, ord, axis, keepdims=True)
    assert_sound(found)
    assert (found.format, found.dense_ndim) == (a.format, a.dense_ndim)
    expected = values / np.where(norms, norms, 1) * (scale / abs(scale))
    np.testing.assert_allclose(dense_of(found), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("st.topk(a, -1)", ValueError, "topk: argument #2 'k'"),
        ("st.topk(a, 1, axis=2)", ValueError, "topk: 'axis'"),
        ("st.normalize(a, 'l3')", ValueError, "normalize: argument #2 'norm' is 'l3'"),
        ("a.quantile(1.5)", ValueError, "quantile: 'q' is 1.5"),
        ("a.quantile(np.nan)", ValueError, "quantile: 'q' is nan"),
        ("a.quantile('a')", TypeError, "quantile: 'q' must be"),
        ("a.quantile(1, method='hazen')", ValueError, "quantile: 'method' is 'hazen'"),
    ],
)
def test_refused(code, error, message):
    with pytest.raises(error, match=message):
        eval(code, {"st": st, "np": np, "a": st.eye_array(2)})
