"""An array on a GPU that lacks DLPack is refused, and never read on the host."""

import io

import numpy as np
import pytest

import sptensor as st


class OnGpu:
    def __init__(self, *shape, dtype="f8"):
        self.shape, self.ndim, self.dtype = shape, len(shape), np.dtype(dtype)
        self.__cuda_array_interface__ = {
            "shape": shape,
            "typestr": self.dtype.str,
            "data": (0, False),
            "version": 3,
        }

    def __array__(self, dtype=None, copy=None):
        pytest.fail("it was read on the host")


VECTOR, MATRIX, INDEX = OnGpu(2), OnGpu(2, 2), OnGpu(2, dtype="i8")
CALLS = {
    "constructor": lambda a: type(a)(MATRIX),
    "to the CPU": lambda a: type(a)(MATRIX, device="cpu"),
    "data": lambda a: st.coo_array((VECTOR, ([0, 1],))),
    "coords": lambda a: st.coo_array(([1, 2], (INDEX,))),
    "indices": lambda a: st.csr_array(([1, 2], INDEX, [0, 2])),
    "blocks": lambda a: st.bsr_array((OnGpu(1, 2, 2), [0], [0, 1])),
    "offsets": lambda a: st.dia_array((np.eye(2), INDEX), (2, 2)),
    "asarray": lambda a: st.asarray(MATRIX, format=a.format),
    "in a tuple": lambda a: st.asarray((VECTOR, VECTOR), format=a.format),
    "in a list": lambda a: type(a)([VECTOR, VECTOR], dtype="f4"),
    "sparse_tensor": lambda a: st.sparse_tensor([[0, 1]], VECTOR),
    "diags_array": lambda a: st.diags_array(VECTOR),
    "matmul": lambda a: a @ VECTOR,
    "rmatmul": lambda a: MATRIX @ a,
    "dot": lambda a: a.dot(VECTOR),
    "out": lambda a: a.toarray(out=MATRIX),
    "multiply": lambda a: a * MATRIX,
    "in place": lambda a: a.__imul__(OnGpu()),
    "maximum": lambda a: a.maximum(MATRIX),
    "power": lambda a: a.power(OnGpu()),
    "ufunc": lambda a: np.add(a, MATRIX),
    "average": lambda a: np.average(a, weights=MATRIX),
    "cov": lambda a: np.cov(a, aweights=VECTOR),
    "outer": lambda a: np.outer(a, VECTOR),
    "einsum with a dtype": lambda a: np.einsum("ij,j", a, VECTOR, dtype=float),
    "getitem": lambda a: a[INDEX],
    "two indices": lambda a: a[INDEX, INDEX],
    "setitem": lambda a: a.__setitem__(0, VECTOR),
    "setdiag": lambda a: a.setdiag(VECTOR),
    "quantile": lambda a: a.quantile(VECTOR),
    "einsum": lambda a: st.einsum("ij,j", a, VECTOR),
    "tensordot": lambda a: st.tensordot(a, MATRIX),
    "sampled_matmul": lambda a: st.sampled_matmul(a, MATRIX, np.eye(2)),
    "mask": lambda a: st.matmul(a, a, mask=MATRIX),
    "hstack": lambda a: st.hstack([a, MATRIX]),
    "block_array": lambda a: st.block_array([[a, MATRIX]]),
    "kron": lambda a: st.kron(a, MATRIX),
    "topk": lambda a: st.topk(MATRIX, 1),
    "array_equal": lambda a: st.array_equal(a, MATRIX),
    "scatter_add": lambda a: st.scatter_add(np.zeros(2), [0, 1], VECTOR),
    "scatter_reduce": lambda a: st.scatter_reduce(INDEX, [1, 2], "sum"),
    "sparse_to_dense": lambda a: st.sparse_to_dense([0, 1], VECTOR),
    "plan": lambda a: st.ScatterPlan(INDEX),
    "assembly": lambda a: st.AssemblyPlan(([0, 1],), (2,)).assemble(VECTOR),
    "mmwrite": lambda a: st.mmwrite(io.BytesIO(), MATRIX),
    "save_npz": lambda a: st.save_npz(io.BytesIO(), MATRIX),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_is_refused(name):
    for format in "csr", "dia", "dok":
        with pytest.raises(TypeError, match="is on a GPU, but does not support DLPack"):
            CALLS[name](st.eye_array(2, format=format))
