"""Errors name the function that was called, and give advice that is safe to follow."""

import pickle

import numpy as np
import pytest
import scipy.sparse.csgraph
from support.samples import every_format

import sptensor as st


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("todense", "a.todense('X')"),
        ("todense", "huge.todense()"),
        ("ravel", "a.ravel('X')"),
        ("ravel", "huge.ravel()"),
        ("asformat", "huge.asformat('csr')"),
        ("tocsc", "huge.tocsc()"),
        ("csr_array", "st.csr_array(huge)"),
        ("csr_array", "st.csr_array(huge.shape)"),
        ("take", "np.take(a, [7], axis=0)"),
        ("amax", "np.amax(a, axis=5)"),
        ("nansum", "np.nansum(a, axis=5)"),
        ("hstack", "np.hstack([a, a.T])"),
        ("dot", "np.dot(np.ones(9), a)"),
        ("zeros_like", "np.zeros_like(a, 'U3')"),
        ("add.reduce", "np.add.reduce(a, axis=5)"),
    ],
)
def test_an_error_names_the_function_that_was_called(name, call):
    arrays = {"a": st.coo_array(np.ones((2, 3))), "huge": st.coo_array(([1], ([2**55], [2**55])))}
    with pytest.raises((TypeError, ValueError, IndexError, MemoryError), match=f"^{name}: "):
        eval(call, {"np": np, "st": st, **arrays})


@pytest.mark.parametrize("call", [np.asarray, np.linalg.inv, scipy.sparse.csgraph.laplacian])
@pytest.mark.parametrize(("size", "cost"), [(3, "72 bytes"), (36_692, "10.8 GB")])
def test_advice_names_to_scipy_first_and_what_dense_would_take(call, size, cost):
    with pytest.raises(TypeError, match=rf"call to_scipy\(\); toarray\(\) would take {cost}$"):
        call(st.eye_array(size))


@pytest.mark.parametrize("call", ["np.exp(a)", "a + 1", "np.clip(a, 1, 2)", "np.where(a, 0, 1)"])
@pytest.mark.parametrize(("size", "cost"), [(10**6, "8 TB"), (2**60, "more memory than there is")])
def test_advice_to_go_dense_gives_its_cost(call, size, cost):
    with pytest.raises((TypeError, NotImplementedError), match=rf"toarray\(\) would take {cost}"):
        eval(call, {"np": np, "a": st.zeros((size, size))})


@pytest.mark.parametrize(
    "edit",
    [
        "a.row[0] = 1",
        "a.row += 1",
        "a.col[:1] *= 2",
        "a.coords[0][...] = 0",
        "a.row.sort()",
        "a.row.fill(0)",
        "np.add.at(a.row, 0, 1)",
        "np.minimum(a.row, 1, out=a.row)",
        "a.tocsr().indices[0] = 1",
        "a.tocsc().indptr[1:] -= 1",
        "a[0].row[0] = 1",
    ],
)
def test_editing_indices_says_what_to_do(edit):
    with pytest.raises(ValueError, match=r"read-only\. Change a copy and assign it"):
        exec(edit, {"np": np, "a": st.coo_array(np.eye(3))})


@every_format
def test_indices_otherwise_act_as_numpys_arrays(format):
    a = st.eye_array(2, format=format)
    index = a.col if format == "coo" else a.indices
    made = [index + 1, index.copy(), index.astype(int), pickle.loads(pickle.dumps(index))]
    assert [type(array) for array in made] == [np.ndarray] * 4
    assert (repr(index), type(index.max())) == ("array([0, 1], dtype=int32)", np.int32)
    picked = index[[1, 0]]
    picked[0] += 5
    picked *= 2
    assert picked.tolist() == [12, 0]
