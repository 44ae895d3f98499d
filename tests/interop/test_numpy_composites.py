"""NumPy's functions that rearrange or summarise elements give what they give on dense arrays."""

import numpy as np
import pytest
from support.samples import assert_sound, dense_of, exact_array

import sptensor as st
import sptensor.array_api as xp

CALLS = """
np.flip(a); np.flip(a, 0); np.flip(t, (0, -1)); np.roll(a, 3); np.roll(a, -1, 1); np.roll(a, 0, 0)
np.roll(t, (1, 9), (0, 2)); np.roll(a, (1, 2), 0); np.roll(a[:0], 1, 0); np.pad(a, 2); np.pad(a, 0)
np.pad(a, ((0, 1), (2, 0))); np.pad(t, (1, 2)); np.pad(a, 5, "reflect"); np.pad(a, (0, 3), "wrap")
np.repeat(a, 2); np.repeat(a, 3, 0); np.repeat(t, [2, 0, 1], 1); np.repeat(a, 0, 1); np.tile(a, 2)
np.tile(a, (2, 1, 3)); np.tile(t, (2, 0)); np.tile(v, (2, 2)); np.split(a, 2)
np.split(t, [1, 9], -1)
np.array_split(a, 4, 1); np.split(a, []); np.delete(a, 1, 0); np.delete(a, [-1, 0, 0], 1)
np.delete(a, 7); np.delete(a, np.s_[::2], 1); np.delete(t, np.s_[:0:-2], 2); np.delete(a, [], 0)
np.delete(a, np.arange(6) > 3, 1); np.delete(a, np.s_[2:2], 0); np.delete(v, [2]); np.diff(a)
np.diff(t, 2, 1); np.diff(a, 9); np.diff(a, 0); np.diff(a != 0, axis=0); np.diff(a, prepend=0)
np.diff(a, 1, 0, a, 2); np.outer(v, a); np.outer(v, [1, 2]); np.outer(np.arange(3), v); np.diag(v)
np.diag(v, -2); np.diag(a); np.diag(a, 1); np.argwhere(a); np.argwhere(t); np.unique(a)
np.unique(t, return_counts=True); np.unique(full, return_counts=True); np.unique(a[:0])
np.prod(a); np.prod(a, 0); np.prod(full, 1); np.prod(full); np.prod(t, 1, keepdims=True)
np.prod(a[:0], 0); np.prod(full, 0, "f4"); np.median(a); np.median(t, (0, 2)); np.median(t, 1)
np.quantile(full, [0.2, 0.7], 1); np.percentile(a, 90, 0); np.average(a)
np.average(a, 0, returned=True)
np.average(a, 1, np.arange(6), True); np.average(a, weights=w); np.average(a, 0, w, keepdims=True)
np.average(t, 1, [1, 2, 3]); np.average(t, (2, 0), w[:, :2]); np.average(a, 1, abs(full))
np.cov(a); np.cov(a, rowvar=False); np.cov(v); np.cov(a, full, bias=True); np.cov(a, ddof=2)
np.cov(a, fweights=np.arange(6), aweights=w[0]); np.cov(far)
np.allclose(a, a * (1 + 1e-7)); np.allclose(a, a * 1.1); np.allclose(a, d); np.allclose(d + 1, a)
np.allclose(a, 0); np.allclose(0 * a, 1e-9); np.allclose(a[:1] * 0, 0 * a); np.allclose(a, d[0])
np.allclose(full * 0 + (full != 0) * 1.0, [1]); np.allclose(a, full, atol=9); np.allclose(a * 0, 1)
"""


def operands(format, dtype):
    full = np.arange(1, 25).reshape(4, 6) % 3 * 2 - 1
    return {
        "a": exact_array((4, 6), 14, dtype, format),
        "v": exact_array((6,), 4, dtype),
        "t": exact_array((2, 3), 5, dtype, tail=(4,)),
        "full": st.asarray(full.astype(dtype), format=format),
        "far": st.asarray(full + 1e9, format=format),
    }


def assert_alike(got, expected):
    if isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
        return
    if st.issparse(got):
        assert_sound(got)
        got = dense_of(got)
    else:
        assert type(got) is type(expected)
    assert (np.shape(got), np.result_type(got)) == (np.shape(expected), np.result_type(expected))
    np.testing.assert_allclose(got, expected, 1e-5, 1e-6)


@pytest.mark.parametrize(("format", "dtype"), [("coo", "f8"), ("csr", "i2"), ("csc", "f4")])
@pytest.mark.parametrize(
    "code", [x for line in CALLS.strip().splitlines() for x in line.split("; ")]
)
def test_like_dense(code, format, dtype):
    sparse = operands(format, dtype)
    dense = {name: dense_of(x) for name, x in sparse.items()}
    names = {"np": np, "d": dense["a"], "w": np.arange(1.0, 25).reshape(4, 6)}
    assert_alike(eval(code, names | sparse), eval(code, names | dense))


# A sparray and an Array share these bodies. `z` has no axes, and `k` holds integers.
FOR_BOTH_CLASSES = """
np.delete(a, k, 1); np.delete(a, k > 0, 1); np.delete(a, k[0], 1)
np.take(a, [True, False, True], 0); np.tile(a, reps=2); np.repeat(a, [True, False, True], 0)
np.repeat(a, k, 1); np.repeat(a[:0], [], 0); np.flip(m=a); np.argwhere(z); np.argwhere(0 * z)
np.split(a, np.array(3)); np.split(a, k[:2]); np.average(a, 0, returned=True); np.rollaxis(a, 1)
np.average(a, 1, k, True); np.average(a, (1, 0), a.T * a.T); np.hstack([a, a], dtype="f4")
np.vstack([a, k], dtype="f4"); np.pad(a, 2, "reflect", reflect_type="even"); np.diff(a, 0)
np.percentile(a, [10, 90], 1)
"""
both_classes = pytest.mark.parametrize("make", [st.asarray, xp.asarray])
DENSE = {
    "a": np.array([[0.0, 2, 0, 1], [3, 0, -1, 0], [1, 1, 0, 0]]),
    "k": np.array([1, 0, 2, 0]),
    "z": np.array(3.0),
}


def evaluate(code, make):
    return eval(code, {"np": np} | {name: make(x) for name, x in DENSE.items()})


def as_dense(x):
    if isinstance(x, list | tuple):
        return list(map(as_dense, x))
    return np.asarray(x.toarray() if hasattr(x, "toarray") else x)


@both_classes
@pytest.mark.parametrize(
    "code", [x for line in FOR_BOTH_CLASSES.strip().splitlines() for x in line.split("; ")]
)
def test_both_classes_give_numpys_answer(code, make):
    assert_alike(as_dense(evaluate(code, make)), as_dense(evaluate(code, np.asarray)))


@both_classes
@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("np.delete(a, True, 0)", ValueError),
        ("np.delete(a, None, 0)", IndexError),
        ("np.delete(a, ..., 0)", IndexError),
        ("np.average(a, weights=[1, 2])", TypeError),
        ("np.size(a, 5)", np.exceptions.AxisError),
        ("np.percentile(a, 150)", ValueError),
        ("np.linalg.norm(a[:0], -np.inf, 0)", ValueError),
        ("np.linalg.norm(a[:, :0], -1)", ValueError),
    ],
)
def test_both_classes_raise_numpys_error(code, error, make):
    with pytest.raises(error):
        evaluate(code, make)


@both_classes
def test_norms_of_nothing_and_of_nan(make):
    empty = make(np.zeros((0, 2)))
    assert as_dense(np.linalg.norm(empty, np.inf, 0)).tolist() == [0, 0]
    assert as_dense(np.linalg.norm(empty, -1, 0)).tolist() == [np.inf, np.inf]
    assert as_dense(np.linalg.norm(empty, np.inf)) == 0
    assert as_dense(np.linalg.norm(make(np.array([np.nan, 0, 1])), 0)) == 2


def test_complex_covariance():
    a = exact_array((4, 9), 30, "c16")
    np.testing.assert_allclose(np.cov(a), np.cov(dense_of(a)), atol=1e-14)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("np.pad(a, 1, constant_values=2)", TypeError),
        ("np.pad(a, 1, 'mean')", TypeError),
        ("np.pad(a, -1)", ValueError),
        ("np.repeat(a, -1)", ValueError),
        ("np.repeat(a, [1, 2], 0)", ValueError),
        ("np.split(a, 3)", ValueError),
        ("np.split(a, 0)", ValueError),
        ("np.delete(a, 4, 0)", IndexError),
        ("np.diag(t)", ValueError),
        ("np.diff(a, -1)", ValueError),
        ("np.unique(a, axis=0)", TypeError),
        ("np.average(a, 0, [1, -1, 0, 0])", ZeroDivisionError),
        ("np.average(a, 0, [1, 2])", ValueError),
        ("np.cov(t)", ValueError),
        ("np.cov(a, aweights=[1])", ValueError),
        ("np.allclose(a, v[:2])", ValueError),
    ],
)
def test_refused(code, error):
    with pytest.raises(error):
        eval(code, {"np": np, **operands("csr", "f8")})
