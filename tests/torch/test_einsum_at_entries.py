"""An einsum that keeps the sparse operand's axes, against PyTorch's on the gathered rows."""

import numpy as np
import pytest
from support.samples import every_format, random_array

import sptensor as st

torch = pytest.importorskip("torch")
from support.tensors import assert_same_with_gradients, check_both_derivatives, leaf  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*:UserWarning")
SIZES = {"i": 3, "j": 4, "k": 5, "l": 2, "p": 2, "q": 3, "r": 19, "z": 0}
CP = "ijk,ir,jr,kr->ijk"


def by_entries(subscripts, coords, values, *factors):
    """Evaluate with an axis `e` over the entries in place of the sparse axes."""
    inputs, output = subscripts.split("->")
    own, *terms = inputs.split(",")
    axes = own[: len(coords)]
    pairs = zip(axes, coords, strict=True)
    picks = [torch.eye(SIZES[label], dtype=values.dtype)[index.tolist()] for label, index in pairs]
    terms = ["e" + own[len(coords) :], *terms, *("e" + label for label in axes)]
    rest = "".join(label for label in output if label not in axes)
    return torch.einsum(f"{','.join(terms)}->e{rest}", values, *factors, *picks)


@pytest.mark.parametrize(
    "subscripts",
    [
        CP,
        "ijk,ir,jr,kr->kij",
        "ijk,ir,jr,kr->irjk",
        "ijkl,ir,jr,kr,lr->ijkl",
        "ijk,pqr,ip,jq,kr->ijk",
        "ijk,ip,pjq,qk->ijk",
        "ijk,ip,jq->qijkp",
        "ijk,ir,jr,kr,r->ijk",
        "ijk,ijr,kr->ijk",
        "ijk,iz,jz,kz->ijk",
        "ijk,iz->ijkz",
        "ij,ir,rj->ij",
        "ij,jj,p->ij",
        "ij,->ij",
        "ij->ji",
    ],
)
@pytest.mark.parametrize("dense_ndim", [0, 1])
@pytest.mark.parametrize("count", [0, 30])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_one_value_for_each_entry(subscripts, dense_ndim, count, dtype):
    shape, *others = ([SIZES[x] for x in term] for term in subscripts.split("->")[0].split(","))
    rank, rng = len(shape) - dense_ndim, np.random.default_rng(0)
    coords = np.array([rng.integers(0, size, count) for size in shape[:rank]], int)
    a = st.coo_array((np.ones((count, *shape[rank:])), coords), shape=shape)
    values = leaf(*a.data.shape, dtype=dtype)
    factors = [leaf(*other, dtype=dtype, seed=k) for k, other in enumerate(others, 1)]
    ours = st.torch.einsum(subscripts, a, *factors, values=values)
    theirs = by_entries(subscripts, coords, values, *factors)
    assert_same_with_gradients(ours, theirs, values, *factors)


@every_format
def test_the_order_is_that_of_the_values(format):
    a, u, v = random_array((3, 4), 9, format=format), leaf(3, 2), leaf(2, 4, seed=1)
    expected = st.torch.sampled_matmul(a, u, v) * torch.tensor(a.tocoo().data)
    assert_same_with_gradients(st.torch.einsum("ir,ij,rj->ji", u, a, v), expected, u, v)


def test_derivatives_of_any_order():
    a = random_array((3, 4, 5), 7, format="coo")
    leaves = [leaf(a.nnz), *(leaf(size, 2, seed=size) for size in a.shape)]
    check_both_derivatives(lambda x, *us: st.torch.einsum(CP, a, *us, values=x), *leaves)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int8])
def test_dtypes_round_once(dtype):
    a = st.coo_array(([100, 100, 3], ([0, 0, 2], [1, 1, 3], [4, 4, 0])), dtype="i1")
    factors = [(3 * leaf(size, 4, seed=size)).detach().to(dtype) for size in a.shape]
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    exact = by_entries(CP, a.coords, *(x.to(wide) for x in (torch.tensor(a.data), *factors)))
    exactly = {} if dtype == torch.float32 else {"rtol": 0, "atol": 0}
    torch.testing.assert_close(st.torch.einsum(CP, a, *factors), exact.to(dtype), **exactly)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_tensors_keep_their_order_and_their_padding(requires_grad):
    values, scale = torch.tensor([1.0, 2, 3], requires_grad=requires_grad), torch.tensor([1.0, 10])
    a = torch.sparse_coo_tensor([[1, 0, 1], [1, 1, 0]], values, check_invariants=True)
    result = st.torch.einsum("ij,j->ij", a, scale)
    assert result.tolist() == [10, 20, 3]
    if requires_grad:
        assert torch.autograd.grad(result.square().sum(), values)[0].tolist() == [200, 400, 6]
    blocks = torch.eye(2).to_sparse_bsr((2, 2)).requires_grad_(requires_grad)
    assert st.torch.einsum("ij,j->ij", blocks, scale).tolist() == [1, 0, 0, 10]


def test_duplicates_of_a_tensor_get_no_gradient_each():
    a = torch.sparse_coo_tensor([[1, 1]], [2.0, 3.0], check_invariants=True)
    assert st.torch.einsum("i,i->i", a, torch.tensor([1.0, 10])).tolist() == [20, 30]
    with pytest.raises(ValueError, match=r"^einsum: argument #2 has duplicates"):
        st.torch.einsum("i,i->i", a.requires_grad_(), torch.ones(2))


def test_the_result_shares_nothing_with_the_array():
    a = st.csr_array([[1.0, 0], [2, 3]])
    st.torch.einsum("ij->ij", a).zero_()
    assert a.data.tolist() == [1, 2, 3]


def test_a_shape_far_too_large_to_be_dense():
    coords = np.random.default_rng(0).integers(0, 10**5, (3, 50))
    a = st.coo_array((np.arange(50.0), coords), shape=(10**5,) * 3)
    u = leaf(10**5, 2)
    expected = u[torch.tensor(coords)].prod(0).sum(1) * torch.arange(50)
    assert_same_with_gradients(st.torch.einsum(CP, a, u, u, u), expected, u)
