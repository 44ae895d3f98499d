"""The sparse gradient of `spmm`, against its dense one and against `embedding_bag`."""

import gc
import weakref

import numpy as np
import pytest
from support.samples import every_format, random_array

import sptensor as st

torch = pytest.importorskip("torch")
from support.tensors import leaf  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*:UserWarning")
every_reduction = pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
IDS, OFFSETS = [7, 2, 7, 9, 2, 0], [0, 3, 3, 6]


def some_bags(rows=12, dtype="f4"):
    return st.csr_array(([1, 2, 3, 1, 2, 1], IDS, OFFSETS), shape=(3, rows), dtype=dtype)


def assert_as_dense(bags, table, **options):
    leaves = [table, *(x for x in options.values() if isinstance(x, torch.Tensor))]
    ours, theirs = (st.torch.spmm(bags, table, sparse_grad=x, **options) for x in (True, False))
    torch.testing.assert_close(ours, theirs)
    grad = leaf(*ours.shape, device=ours.device, dtype=ours.dtype, seed=9)
    (sparse, *others), expected = (torch.autograd.grad(y, leaves, grad) for y in (ours, theirs))
    torch.testing.assert_close((sparse.to_dense(), *others), expected)
    return sparse.indices()[0].tolist()


@every_format
@every_reduction
@pytest.mark.parametrize("count", [0, 1, 40])
@pytest.mark.parametrize("row", [(), (3,), (2, 5), (0,)], ids=str)
def test_the_gradient_holds_each_used_row_once(device, place, format, reduce, count, row):
    bags = random_array((4, 15), count, format=format)
    table, values = leaf(15, *row, device=device), leaf(bags.nnz, *row[:-1], device=device, seed=1)
    used = assert_as_dense(bags.to_device(place[1]), table, values=values, reduce=reduce)
    assert used == sorted(set(bags.tocoo().col.tolist()))


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("stored", [bool, "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.complex128])
def test_dtypes(reduce, stored, dtype):
    assert_as_dense(some_bags(dtype=stored), leaf(12, 3, dtype=dtype), reduce=reduce)


@every_reduction
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_sparse_tensors_and_a_strided_table(reduce, layout):
    bags = torch.tensor(some_bags(dtype="f8").toarray()).to_sparse(layout=layout)
    for table in leaf(12, 3), leaf(3, 12).detach().T.requires_grad_():
        assert assert_as_dense(bags, table, reduce=reduce) == [0, 2, 7, 9]


@pytest.mark.parametrize("name", ["SparseAdam", "SGD", "Adagrad"])
@pytest.mark.parametrize("passes", [1, 3])
def test_training_agrees_with_embedding_bag(name, passes):
    def ours(ids, table):
        bags = st.csr_array((np.ones(6), ids, OFFSETS), shape=(3, 12))
        return st.torch.spmm(bags, table, sparse_grad=True)

    def theirs(ids, table):
        return torch.nn.functional.embedding_bag(
            torch.tensor(ids), table, torch.tensor(OFFSETS[:-1]), mode="sum", sparse=True
        )

    def train(pool):
        table, rng = leaf(12, 3), np.random.default_rng(0)
        optimizer = getattr(torch.optim, name)([table], lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            for _ in range(passes):
                pool(rng.integers(0, 12, 6), table).sin().sum().backward()
            optimizer.step()
        return table

    torch.testing.assert_close(train(ours), train(theirs))


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_gradients_accumulate(reduce, dtype):
    tables = [torch.arange(24, dtype=dtype).view(12, 2).requires_grad_() for _ in range(2)]
    for bags in some_bags(dtype="i1"), some_bags(dtype="i1")[:, ::-1], some_bags(dtype="i1"):
        for table, is_sparse in zip(tables, (True, False), strict=True):
            st.torch.spmm(bags, table, reduce=reduce, sparse_grad=is_sparse).sum().backward()
        assert tables[0].grad.is_coalesced()
        assert torch.equal(tables[0].grad.to_dense(), tables[1].grad)


def test_an_unmerged_gradient_from_elsewhere_is_not_marked_as_merged():
    table = leaf(12, 2)
    other = torch.nn.functional.embedding(torch.tensor([7, 3, 7]), table, sparse=True)
    (st.torch.spmm(some_bags(), table, sparse_grad=True).sum() + other.sum()).backward()
    assert table.grad.coalesce().indices().tolist() == [[0, 2, 3, 7, 9]]
    assert table.grad.coalesce().values()[:, 0].tolist() == [1, 4, 1, 6, 1]


@every_reduction
@pytest.mark.parametrize("stored", ["f2", "f8"])
def test_a_table_too_large_to_read(reduce, stored):
    table = torch.ones(1, 4, dtype=torch.float16).expand(2**50, 4).requires_grad_()
    pooled = st.torch.spmm(some_bags(2**50, stored), table, reduce=reduce, sparse_grad=True)
    (grad,) = torch.autograd.grad(pooled.sum(), table)
    assert grad.indices().tolist() == [[0, 2, 7, 9]]


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_second_derivatives(reduce):
    def derivatives(sparse_grad):
        table, values = leaf(12, 3), leaf(6, seed=1)
        y = st.torch.spmm(some_bags(), table, values=values, reduce=reduce, sparse_grad=sparse_grad)
        grads = torch.autograd.grad(y.sin().sum(), (table, values), create_graph=True)
        penalty = sum(x.to_dense().square().sum() for x in grads)
        for_table, for_values = torch.autograd.grad(penalty, (table, values))
        assert for_table.is_sparse == sparse_grad
        return for_table.to_dense(), for_values

    torch.testing.assert_close(derivatives(True), derivatives(False))


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("transform", ["vmap", "jacrev", "jacfwd"])
def test_transforms_of_the_values(reduce, transform):
    def transformed(sparse_grad):
        def pool(x):
            return st.torch.spmm(bags, table, values=x, reduce=reduce, sparse_grad=sparse_grad)

        values = leaf(*[2] * (transform == "vmap"), 6, seed=1).detach()
        result = getattr(torch.func, transform)(pool)(values)
        return result, torch.autograd.grad(result.sin().sum(), table)[0].to_dense()

    bags, table = some_bags(), leaf(12, 3)
    torch.testing.assert_close(transformed(True), transformed(False))


def test_a_mean_is_as_accurate_as_with_a_dense_gradient():
    bags, table = st.csr_array(np.ones((1, 50_000), "f4")), torch.full((50_000, 2), 0.1)
    mean = st.torch.spmm(bags, table, reduce="mean", sparse_grad=True)
    assert torch.equal(mean, st.torch.spmm(bags, table, reduce="mean"))
    torch.testing.assert_close(mean, table[:1], rtol=1e-5, atol=0)


def test_a_compiled_function_gives_a_sparse_gradient():
    bags, table = some_bags(), leaf(12, 3)

    def loss(table):
        return st.torch.spmm(bags, table, sparse_grad=True).sin().sum()

    (grad,) = torch.autograd.grad(torch.compile(loss, backend="aot_eager")(table), table)
    torch.testing.assert_close(grad, *torch.autograd.grad(loss(table), table))


def test_a_table_that_no_sparse_gradient_can_reach_is_refused():
    def pool(table):
        return st.torch.spmm(some_bags(), table, sparse_grad=True).sum()

    with pytest.raises(ValueError, match=r"^spmm: .*'b' must be a leaf .* from Slice"):
        pool(leaf(12, 3)[:, :2])
    with pytest.raises(ValueError, match=r"^spmm: .*'b' is inside a torch\.func transform"):
        torch.func.grad(pool)(leaf(12, 3))
    table, batch = leaf(12, 3), torch.ones(2).double()
    losses = pool(table), pool(table)
    with pytest.raises(ValueError, match=r"^spmm: a sparse gradient cannot be batched"):
        torch.func.vmap(lambda x: torch.autograd.grad(losses[0], table, x))(batch)
    with pytest.raises(ValueError, match=r"^spmm: a sparse gradient cannot be batched"):
        torch.autograd.grad(losses[1], table, batch, is_grads_batched=True)


@every_format
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_nothing_outlives_the_bags_and_the_table(format, reduce):
    gc.collect()
    before, table = len(st.torch._memos._MEMOS), leaf(12, 3)
    st.torch.spmm(
        some_bags().asformat(format), table, reduce=reduce, sparse_grad=True
    ).sum().backward()
    table = weakref.ref(table)
    assert table() is None
    assert len(st.torch._memos._MEMOS) == before
