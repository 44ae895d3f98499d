"""Heads, reductions, the sampled product and einsum, against PyTorch on the written-out entries."""

import gc

import numpy as np
import pytest
from support.samples import every_format, random_array

import sptensor as st

torch = pytest.importorskip("torch")
from support.tensors import assert_same_with_gradients, check_both_derivatives, leaf  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*:UserWarning")
every_reduction = pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])


def places(a, device="cpu"):
    return tuple(torch.tensor(index, device=device).long() for index in a.tocoo().coords)


def dense_spmm(a, values, b, reduce):
    """For operands with heads."""
    at = places(a, b.device)
    matrix = values.new_zeros(*a.shape, values.shape[1]).index_put(at, values, accumulate=True)
    is_stored = torch.zeros(a.shape, dtype=bool, device=b.device).index_put(at, at[0] >= 0)
    messages, is_stored = matrix[..., None] * b, is_stored[..., None, None]
    if reduce in ("sum", "mean"):
        return messages.sum(1) / (is_stored.sum(1).clamp(min=1) if reduce == "mean" else 1)
    sign = 1 if reduce == "max" else -1
    best = (sign * messages).where(is_stored, -torch.inf).amax(1)
    return (sign * best).where(is_stored.any(1), 0)


@every_format
@every_reduction
@pytest.mark.parametrize("count", [0, 5, 40])
@pytest.mark.parametrize("row", [(), (3,), (2, 5), (2, 0)], ids=str)
def test_reductions(device, place, format, reduce, count, row):
    a, heads = random_array((6, 5), count, format=format), row[:-1]
    values, b = leaf(count, *heads, device=device), leaf(5, *row, device=device, seed=1)
    ours = st.torch.spmm(a.to_device(place[1]), b, values=values, reduce=reduce)
    operands = values.reshape(count, *heads or [1]), b.reshape(5, *(1, 1, *row)[-2:])
    expected = dense_spmm(a, *operands, reduce).reshape(6, *row)
    assert_same_with_gradients(ours, expected, values, b)


@pytest.mark.parametrize("reduce", ["sum", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("heads", [1, 3, 9])
@pytest.mark.parametrize("features", [1, 2, 3, 7, 8, 16, 21, 32])
def test_every_width_on_any_threads(on_each_thread_count, reduce, dtype, heads, features):
    a = random_array((3, 400), 1000, format="csc")
    values, b = leaf(1000, heads, dtype=dtype), leaf(400, heads, features, dtype=dtype, seed=1)

    def with_gradients(product):
        return product, *torch.autograd.grad(product.square().sum(), (values, b))

    first, *others = on_each_thread_count(
        lambda: with_gradients(st.torch.spmm(a, b, values=values, reduce=reduce))
    )
    expected = with_gradients(dense_spmm(a, values, b, reduce))
    torch.testing.assert_close(first, expected, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(others, [first] * 2, rtol=0, atol=0)


@every_reduction
@pytest.mark.parametrize("dtype", [torch.int32, torch.bfloat16, torch.float16])
def test_other_dtypes_and_one_value_for_all_heads(device, place, reduce, dtype):
    a = st.csr_array([[2, 0, -1], [0, 0, 0], [1, 3, 0]], dtype="i1")
    b = torch.arange(-6, 6, device=device).reshape(3, 2, 2).to(dtype)
    got = st.torch.spmm(a.to_device(place[1]), b, reduce=reduce)
    values = torch.tensor(a.data, device=device).double()[:, None]
    assert got.dtype == (torch.float64 if (reduce, dtype) == ("mean", torch.int32) else dtype)
    assert got.tolist() == dense_spmm(a, values, b.double(), reduce).tolist()


def test_extremes_with_ties_nan_and_infinities(device, place):
    a = st.csr_array([[1.0, 1, 1], [0, 0, 0]], device=place[1])
    b = torch.tensor([[3, 1, -np.inf], [3, np.nan, -np.inf], [2, 9, -np.inf]], device=device)
    out = st.torch.spmm(a, b.requires_grad_(), reduce="max")
    np.testing.assert_equal(out.tolist(), [[3, np.nan, -np.inf], [0, 0, 0]])
    assert torch.autograd.grad(out.sum(), b)[0].tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_the_mean_of_a_long_row(dtype):
    a, b = st.csr_array(np.ones((1, 10**6), "f4")), torch.full((10**6, 2), 0.1, dtype=dtype)
    torch.testing.assert_close(st.torch.spmm(a, b, reduce="mean"), b[:1], rtol=1e-5, atol=0)


@every_format
@pytest.mark.parametrize("row", [(0,), (3,), (2, 3), (2, 16), (2, 0)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
def test_sampled_matmul(device, place, format, row, dtype):
    pattern = random_array((4, 5), 14, format=format)
    a, b = (leaf(n, *row, device=device, dtype=dtype, seed=n) for n in pattern.shape)
    rows, columns = places(pattern, device)
    ours = st.torch.sampled_matmul(pattern.to_device(place[1]), a, b.T if len(row) == 1 else b)
    assert_same_with_gradients(ours, (a[rows] * b[columns]).sum(-1), a, b)


@pytest.mark.parametrize("shapes", [[(2, 3), (4, 3)], [(2,), (4,)], [(2, 1, 3), (3, 1, 4)]])
def test_sampled_matmul_names_the_shapes(shapes):
    with pytest.raises(ValueError, match=r"^sampled_matmul: .*\(2, 4\), but 'a' and 'b' have"):
        st.torch.sampled_matmul(st.eye_array(2, 4), *map(torch.ones, shapes))


def test_values_follow_the_stored_order_of_blocks():
    dense = torch.arange(1.0, 9).reshape(2, 4)
    ours, by_blocks = (
        st.bsr_array(dense, blocksize=(2, 2)),
        torch.tensor([1.0, 2, 5, 6, 3, 4, 7, 8]),
    )
    for a, values in (
        (dense.to_sparse_bsr((2, 2)), by_blocks),
        (dense.to_sparse_bsc((2, 2)), by_blocks),
        (ours, torch.tensor(ours.tocoo().data)),
    ):
        assert torch.equal(st.torch.spmm(a, torch.eye(4), values=values), dense)
        assert torch.equal(st.torch.sampled_matmul(a, dense, torch.eye(4)), values)


CONTRACTIONS = {
    "ijk,jr,kr->ir": [(3, 4, 5), (4, 2), (5, 2)],
    "ijk,ir,jr,kr": [(3, 4, 5), (3, 2), (4, 2), (5, 2)],
    "ijk,ip,jq->kpq": [(3, 4, 5), (3, 2), (4, 3)],
    "ijk,kr->jri": [(3, 4, 5), (5, 2)],
    "ij->j": [(3, 4)],
    "i,ij": [(4,), (4, 2)],
    "ii,i->i": [(3, 3), (3,)],
    "ij,jj,rs->ir": [(3, 4), (4, 4), (2, 3)],
    "...ij,...jk": [(2, 1, 3, 4), (3, 4, 2)],
    "ij,ij->i": [(3, 4), (1, 4)],
    "ij,->": [(3, 4), ()],
    "ij,jr->ir": [(3, 4), (4, 0)],
}


@pytest.mark.parametrize("subscripts", CONTRACTIONS)
@pytest.mark.parametrize("dense_ndim", [0, 1])
@pytest.mark.parametrize("count", [0, 11])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_einsum(subscripts, dense_ndim, count, dtype):
    shape, *others = CONTRACTIONS[subscripts]
    rank, rng = len(shape) - dense_ndim, np.random.default_rng(0)
    coords = np.array([rng.integers(0, size, count) for size in shape[:rank]], int)
    a = st.coo_array((np.ones((count, *shape[rank:])), coords.reshape(rank, count)), shape=shape)
    values = leaf(*a.data.shape, dtype=dtype)
    factors = [leaf(*other, dtype=dtype, seed=k) for k, other in enumerate(others, 1)]
    dense = values.new_zeros(shape).index_put(places(a), values, True) if rank else values.sum(0)
    ours = st.torch.einsum(subscripts, a, *factors, values=values)
    assert_same_with_gradients(ours, torch.einsum(subscripts, dense, *factors), values, *factors)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_einsum_of_a_sparse_tensor_in_any_place(layout):
    dense, x = leaf(3, 4), leaf(2, 3, seed=1)
    a = dense.detach().to_sparse(layout=layout).requires_grad_()
    ours, theirs = st.torch.einsum("ri,ij", x, a), torch.einsum("ri,ij", x, dense)
    for_a, for_x = torch.autograd.grad(ours.square().sum(), (a, x))
    expected = torch.autograd.grad(theirs.square().sum(), (dense, x))
    torch.testing.assert_close((ours, for_a.to_dense(), for_x), (theirs, *expected))
    check_both_derivatives(lambda x: st.torch.einsum("ri,ij", x, a.detach()), x)


def test_bad_einsum_arguments():
    a, x = st.eye_array(2), torch.ones(2)
    for args, options, error, message in [
        (("i,i", x, x), {}, TypeError, "exactly one operand .* but 0 are"),
        (("ij,ij", a, a), {}, TypeError, "but 2 are"),
        (("ij,j", a, [1, 2]), {}, TypeError, "#3 .* must be a dense tensor"),
        (("ij,jk", a, x), {}, ValueError, r"argument #3 has shape \(2,\)"),
        (("ij,j", a, torch.ones(3)), {}, ValueError, "the label 'j' has sizes 2 and 3"),
        (("ij,j", a, x), {"values": x[:1]}, ValueError, "'values'"),
    ]:
        with pytest.raises(error, match=f"^einsum: .*{message}"):
            st.torch.einsum(*args, **options)


@every_format
def test_a_second_step_neither_validates_nor_sorts(monkeypatch, format):
    a, x = random_array((30, 30), 200, format=format), leaf(30, 2)
    plan = st.ScatterPlan(np.arange(30) % 4)

    def step():
        y = st.torch.spmm(a.T, st.torch.spmm(a, x, reduce="max")) + st.torch.einsum(
            "ij,ir->jr", a, x
        )
        y = y * st.torch.scatter_softmax(plan, y) + st.torch.sampled_matmul(a, x, y.T).sum()
        return torch.autograd.grad(st.torch.scatter(plan, y, "mean").sum(), x)

    first = step()
    for name in [
        "sort_entries",
        "argsort_entries",
        "checked_index",
        "checked_indptr",
        "expand_indptr",
    ]:
        monkeypatch.delattr(st._backend.CPU, name)
    monkeypatch.delattr(st._backend.cpu.scatter_reduce, "group")
    torch.testing.assert_close(step(), first, rtol=0, atol=0)


def test_what_is_saved_follows_the_array_and_ends_with_it():
    memos, a, x = st.torch._memos._MEMOS, st.csr_array([[1.0, 0], [4, 2]]), leaf(2)
    gc.collect()
    before = len(memos)
    for _ in range(3):
        assert_same_with_gradients(st.torch.spmm(a, x), torch.tensor(a.toarray()) @ x, x)
        a *= 2
        assert_same_with_gradients(st.torch.spmm(a, x), torch.tensor(a.toarray()) @ x, x)
        a[0, 1] = 3
    st.torch.scatter(st.ScatterPlan([0, 1]), x)
    del a
    assert len(memos) == before


@pytest.mark.parametrize("reduce", ["mean", "max"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_padding_of_a_tensor_is_no_entry(reduce, requires_grad):
    a = torch.diag(torch.tensor([1.0, 2.0])).to_sparse_bsr((2, 2)).requires_grad_(requires_grad)
    assert st.torch.spmm(a, torch.tensor([-3.0, -4.0]), reduce=reduce).tolist() == [-3, -8]


@every_format
@pytest.mark.parametrize("heads", [(), (2,)])
def test_duplicates_that_meet_infinity_count_as_their_sum(format, heads):
    a = st.csr_array(([2.0, -1.0], [0, 0], [0, 2])).asformat(format)
    values = torch.tensor(a.data).reshape(2, *[1] * len(heads)).expand(2, *heads)
    b = torch.tensor([np.inf, 3.0], dtype=values.dtype).expand(1, *heads, 2)
    assert torch.equal(st.torch.spmm(a, b, values=values), b)
    assert torch.equal(st.torch.einsum("ij,j...->i...", a, b), b)


def test_softmax_along_another_axis():
    index, values = torch.tensor([0, 1, 0]), torch.rand(2, 3, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(lambda v: st.torch.scatter_softmax(index, v, axis=1), values)
    with pytest.raises(ValueError, match=r"axis 1 .* shape \(3, 2\)"):
        st.torch.scatter_softmax(index, values.T, axis=1)
