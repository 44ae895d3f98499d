"""By default no values are shared with another library's sparse array, which may move them."""

import numpy as np
import pytest
from support.samples import FORMATS, FURTHER_FORMATS

import sptensor as st
from sptensor._arrays import gate

sparse = pytest.importorskip("scipy.sparse")

DENSE = np.array([[1.0, 2, 3], [4, 5, 6], [7, 8, 9]])
WITH_VALUES = [*FORMATS, "bsr", "dia"]
KINDS = [f"scipy-{format}" for format in WITH_VALUES]
KINDS += [f"torch-{layout}" for layout in ("coo", "csr", "csc", "bsr", "bsc")]
KINDS += ["pydata-coo", "pydata-gcxs"]

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta")


def theirs(kind):
    """Return a sparse array that equals DENSE, and a view of its values."""
    library, format = kind.split("-")
    if library == "scipy":
        array = sparse.coo_array(DENSE).asformat(format)
    elif library == "pydata":
        array = pytest.importorskip("sparse").COO(DENSE).asformat(format)
    else:
        torch = pytest.importorskip("torch")
        blocks = {"blocksize": (3, 3)} if format in ("bsr", "bsc") else {}
        array = torch.tensor(DENSE).to_sparse(layout=getattr(torch, f"sparse_{format}"), **blocks)
        return array, array.values().numpy()
    return array, array.data


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", [None, *FORMATS, *FURTHER_FORMATS])
def test_imports_own_their_values(kind, format):
    array, values = theirs(kind)
    results = [st.asarray(array, format=format), getattr(st, f"{format or 'coo'}_array")(array)]
    values[...] = -1
    for result in results:
        np.testing.assert_array_equal(result.toarray(), DENSE)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "torch-bsc"])
def test_imports_share_when_asked(kind):
    array, values = theirs(kind)
    format = kind.split("-")[1].replace("gcxs", "csr")
    assert np.shares_memory(st.asarray(array, format=format, copy=False).data, values)


@pytest.mark.parametrize("kind", ["scipy-coo", "scipy-csr", "torch-csc", "pydata-gcxs"])
def test_operands_are_borrowed(kind):
    array, values = theirs(kind)
    assert np.shares_memory(gate.borrow("f", "x", array).data, values)
    assert np.shares_memory(gate.operand("f", "x", array).data, values)


@pytest.mark.parametrize("format", WITH_VALUES)
@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize("library", ["scipy", "torch"])
def test_exports_share_only_when_asked(format, copy, library):
    pytest.importorskip(library)
    a = st.asarray(DENSE, format=format)
    result = getattr(a, f"to_{library}")(copy=copy)
    values = result.data if library == "scipy" else result.values().numpy()
    can_share = (library, format) != ("torch", "dia")
    assert np.shares_memory(values, a.data) == (copy is False and can_share)


def test_scipy_may_tidy_its_array():
    m = sparse.csr_array(([1.0, 0, 2], [0, 1, 2], [0, 3]))
    a = st.asarray(m)
    m.eliminate_zeros()
    a.to_scipy().eliminate_zeros()
    assert a.toarray().tolist() == [[1, 0, 2]]

    unsorted = sparse.csr_array(([1.0, 2, 3], [2, 0, 1], [0, 3]))
    a = st.asarray(unsorted.tocoo(copy=False))
    assert unsorted.max() == 3
    assert a.toarray().tolist() == [[2, 3, 1]]


def assigned(format, source):
    a = st.zeros((3, 3), format=format)
    a[:] = source
    return a


UNCHANGING = {
    "broadcast_to": lambda x: st.broadcast_to(x, (3, 3)),
    "expand_dims": lambda x: st.expand_dims(x, axis=0)[0],
    "squeeze": lambda x: st.squeeze(x, axis=()),
    "permute_dims": lambda x: st.permute_dims(x, (0, 1)),
    "swapaxes": lambda x: st.swapaxes(x, 0, 0),
    "moveaxis": lambda x: st.moveaxis(x, 0, 0),
    "einsum": lambda x: st.einsum("ij->ij", x),
    "einsum twice": lambda x: st.einsum("ij->ji", x).T,
    "tensordot": lambda x: st.tensordot(x, st.coo_array(np.array(1.0)), axes=0),
    "concatenate": lambda x: st.concatenate([x]),
    "stack": lambda x: st.stack([x]).reshape(3, 3),
    "hstack": lambda x: st.hstack([x]),
    "vstack": lambda x: st.vstack([x]),
    "block_array": lambda x: st.block_array([[x]]),
    "block_diag": lambda x: st.block_diag([x]),
    "kron": lambda x: st.kron(x, [[1.0]]),
    "kronsum": lambda x: st.kronsum(x, [[0.0]]),
    "tril": lambda x: st.tril(x, 2),
    "topk": lambda x: st.topk(x, 3),
    "add": lambda x: st.zeros((3, 3)) + x,
    "out": lambda x: np.add(st.zeros((3, 3)), x, out=st.zeros((3, 3))),
    **{f"assign to {f}": lambda x, f=f: assigned(f, x) for f in FORMATS},
}


@pytest.mark.filterwarnings("ignore::sptensor.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["scipy-coo", "scipy-csr", "scipy-csc"])
@pytest.mark.parametrize("name", UNCHANGING)
def test_results_keep_no_borrowed_values(kind, name):
    array, values = theirs(kind)
    result = UNCHANGING[name](array)
    values[...] = -1
    np.testing.assert_array_equal(result.toarray(), DENSE)


@pytest.mark.parametrize("format", ["coo", "csr", "csc"])
@pytest.mark.parametrize("tidy", ["eliminate_zeros", "sum_duplicates"])
def test_our_own_arrays_tidy_into_new_buffers(format, tidy):
    data, index = np.array([1.0, 0, 2, 4]), [2, 1, 0, 2]
    parts = (data, ([0] * 4, index)) if format == "coo" else (data, index, [0, 4])
    a = getattr(st, f"{format}_array")(parts, copy=False)
    b = a.T
    getattr(b, tidy)()
    assert a.toarray().ravel().tolist() == b.toarray().ravel().tolist() == [2, 0, 5]
    assert data.tolist() == [1, 0, 2, 4]
