"""NumPy's functions, given sparse arrays, against the same calls on dense ones."""

import sys

import numpy as np
import pytest
from support.samples import assert_close, dense_of, every_format, exact_array

import sptensor as st
from sptensor.testing import assert_allclose, assert_equal

CALLS = """
np.sum(a, axis=0); np.mean(a, 1, keepdims=True); np.std(a, ddof=1); np.amax(a, 0); np.argmin(a, 1)
np.any(a, axis=(0, 1)); np.count_nonzero(a, axis=1); np.trace(a, 1); np.diagonal(a, 1, 1, 0)
np.concatenate([a, b], 1); np.concatenate((a, d), axis=None); np.stack([a, b], -1)
np.vstack([a, d]); np.hstack([a[0], b[1]]); np.einsum("ij,kj->ik", a, d)
np.einsum("ij->", a, dtype="c16",optimize=True); np.einsum("ij,ij->j", a, d, out=np.ones(4))
np.tensordot(a, d, (0, 0)); np.dot(d, a.T); np.dot(2, a); d @ a.T; np.kron(a, d)
np.where(a > 0, a, b); np.where(a, 7, 0); np.where(d > 0, a, 0); np.where(a, d, 0.0)
np.where(a, 0, d); np.where(a > 0, d[0], b); np.stack(np.where(a > 0)).astype(int); np.transpose(a)
np.swapaxes(a, 0, 1); np.moveaxis(a[None], 0, -1); np.rollaxis(a[None], 2); np.matrix_transpose(a)
np.reshape(a, (2, 6), order="F"); np.ravel(a); np.squeeze(a[:1]); np.expand_dims(a, (0, 3))
np.broadcast_to(a, (2, 3, 4)); np.tril(a, 1); np.triu(a[0]); np.take(a, [3, 0], 1)
np.take(a, [7, 2]); np.real(a * 1j); np.imag(a * 1j); np.round(a / 3, 1); np.clip(a, -1, 1)
np.nan_to_num(a); np.zeros_like(a, "i1"); np.full_like(a, 0, shape=(2,)); np.copy(a)
np.astype(a, "f4"); np.shape(a); np.ndim(a); np.size(a, 1); np.array_equal(a, d); np.iscomplexobj(a)
np.zeros(1, np.result_type(a, 1j)); np.add.reduce(a); np.maximum.reduce(a, None)
np.add(a, b, dtype="f4"); np.multiply(a, 2, dtype="c8"); np.add(d, a, out=d.copy())
np.multiply(d, a, out=d.copy()); np.sqrt(abs(a), out=b.copy()); np.float32(2) * a
np.divmod(a, 2)[1]; d / (a + b * b + a * a)[:1].max(); np.modf(a / 4)[0]
np.linalg.matmul(a, d.T); np.stack(np.tril_indices_from(a)); a[None].mT
np.moveaxis(a, range(2), [1, 0])
np.divide(a, 2, dtype="f4"); np.moveaxis(a[None], range(2), np.array([2, 0])); np.argmax(a)[None]
a[:1, :, None].squeeze(); a[:1, :, None].squeeze(2); a.ravel(); a.ravel("F"); np.arange(3, like=a)
np.asarray([2, 0], like=a); np.array([], "i1", ndmin=2, like=a)
"""


@every_format
@pytest.mark.parametrize(
    "code", [code for line in CALLS.strip().splitlines() for code in line.split("; ")]
)
def test_call(code, format):
    a, b = (exact_array((3, 4), 9, format=format, seed=seed) for seed in (1, 2))
    d = np.arange(12.0).reshape(3, 4) % 3
    expected = eval(code, {"np": np, "a": dense_of(a), "b": dense_of(b), "d": d})
    assert_close(eval(code, {"np": np, "a": a, "b": b, "d": d}), expected)


@pytest.mark.parametrize(
    "call",
    [
        np.sort,
        np.cumsum,
        np.gradient,
        np.ones_like,
        np.linalg.det,
        np.array,
        np.atleast_3d,
        np.add.accumulate,
        lambda a: np.full_like(a, 1),
        lambda a: np.clip(a, 1, 2),
        lambda a: np.where(a, 0, 1),
        lambda a: np.add(a, a, where=False),
        lambda a: np.multiply.outer(a, a),
        lambda a: np.array([a, a]),
    ],
)
def test_the_rest_is_a_type_error_that_names_toarray(call):
    with pytest.raises(TypeError, match=r"toarray\(\)"):
        call(st.csr_array(np.eye(2)))


def test_an_offset_beyond_int64_is_exact():
    a = st.coo_array(([1], ([2**40], [5])), shape=(2**41, 2**40))
    assert np.argmax(a) == 2**80 + 5


@every_format
def test_getsizeof_counts_the_buffers(format):
    a = exact_array((30, 40), 500, format=format)
    assert a.nbytes < sys.getsizeof(a) < a.nbytes + 200


def test_dense_in_place_operators():
    dense = alias = np.ones((2, 2))
    dense += st.eye_array(2)
    dense *= st.eye_array(2)
    assert alias.tolist() == [[2, 0], [0, 2]]
    whole = np.ones((2, 2), int)
    with pytest.raises(TypeError, match="'out' has int64"):
        whole += st.eye_array(2)


def test_wrappers_of_arrays_answer_for_themselves():
    class Wrapper:
        __array_ufunc__ = None

        def __array__(self):
            raise AssertionError

        def __radd__(self, other):
            return "wrapped"

    assert st.eye_array(2) + Wrapper() == "wrapped"


def test_assertions_pass_on_equal_elements():
    a = st.coo_array(([1.0, 1.0, 0.0, np.nan], ([0, 0, 1, 2**50],)))
    assert_equal(a, st.csr_array(([np.nan, 2.0], [2**50, 0], [0, 2]), (2**50 + 1,)))
    assert_equal(st.coo_array([1, 0]), [1.0, 0.0], check_dtype=False)
    assert_allclose(st.coo_array([1.0, 1e-9]), [1 + 1e-9, 0], atol=1e-8)


@pytest.mark.parametrize(
    ("check", "desired", "message"),
    [
        (assert_equal, [[1.0, 0.0]], "has shape"),
        (assert_equal, [1, 0], "has dtype float64"),
        (assert_equal, [1.0, 3.0], r"1 of 2 elements differ; at \(1,\)"),
        (assert_allclose, [1.001, 0], r"at \(0,\), 'actual' has 1.0"),
        (assert_allclose, [np.nan, 0], "differ"),
    ],
)
def test_assertions_fail(check, desired, message):
    with pytest.raises(AssertionError, match=message):
        check(st.coo_array([1.0, 0.0]), desired)


def test_assertions_check_invariants():
    index = np.array([0, 1], "i4")
    a = st.coo_array(([1, 1], (index,)), copy=False)
    assert a.has_canonical_format
    index[:] = 1, 0
    with pytest.raises(AssertionError, match="'actual' is not sound"):
        assert_equal(a, [1, 1])
