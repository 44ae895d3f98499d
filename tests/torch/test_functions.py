"""sptensor.torch against plain PyTorch, on the CPU and on a GPU if there is one."""

import doctest

import numpy as np
import pytest
from support.samples import every_format, random_array, run_python

import sptensor as st

torch = pytest.importorskip("torch")
from support.tensors import assert_same_with_gradients, check_both_derivatives, leaf  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*:UserWarning")

every_op = pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
INDEX = [4, 0, 4, 2, 0, 4]


def softmax_by_group(index, values):
    out = torch.empty_like(values)
    for group in index.unique():
        out[index == group] = values[index == group].softmax(0)
    return out


def test_it_is_an_attribute_of_the_package():
    assert run_python("import sptensor; print(sptensor.torch.spmm.__name__)").stdout == "spmm\n"


@pytest.mark.parametrize("name", ["einsum", "sampled_matmul", "scatter", "scatter_softmax", "spmm"])
def test_docstring_example(name):
    names = {"torch": torch, "sptensor": st, **vars(st.torch)}
    example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


@every_op
@pytest.mark.parametrize(("shape", "axis"), [((6,), 0), ((6, 3), 0), ((2, 6, 3), 1), ((2, 6), -1)])
@pytest.mark.parametrize("size", [None, 7])
def test_scatter(device, op, shape, axis, size):
    index, values = torch.tensor(INDEX, device=device), leaf(*shape, device=device)
    last = values.movedim(axis, -1)
    expected = last.new_zeros(*last.shape[:-1], size or 5).scatter_reduce(
        -1,
        index.expand_as(last),
        last,
        {"min": "amin", "max": "amax"}.get(op, op),
        include_self=False,
    )
    ours = st.torch.scatter(index, values, op, size=size, axis=axis)
    assert_same_with_gradients(ours, expected.movedim(-1, axis), values)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [(op, torch.float64) for op in ("sum", "mean", "min", "max")] + [("mean", torch.complex128)],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_scatter_derivatives(device, op, dtype, axis):
    index = torch.tensor(INDEX, device=device, dtype=torch.int16)
    values = leaf(*[(6, 2), (2, 6)][axis], device=device, dtype=dtype)
    check_both_derivatives(lambda x: st.torch.scatter(index, x, op, axis=axis), values)


@every_op
@pytest.mark.parametrize("shape", [(0, 3), (6, 0)])
def test_scatter_of_nothing(device, op, shape):
    index = torch.tensor(INDEX, device=device)[: shape[0]]
    values = leaf(*shape, device=device)
    out = st.torch.scatter(index, values, op, size=5)
    out.sum().backward()
    assert (out.tolist(), values.grad.shape) == ([[0] * shape[1]] * 5, shape)


def test_the_first_extreme_takes_the_gradient(device):
    values = torch.tensor([1.0, 3, 3], device=device, requires_grad=True)
    st.torch.scatter(torch.zeros(3, dtype=int, device=device), values, "max").backward()
    assert values.grad.tolist() == [0, 1, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_round_once_and_results_can_be_changed(device, dtype):
    count = 2**17
    values = torch.ones(count, dtype=dtype, device=device, requires_grad=True)
    mean = st.torch.scatter(torch.zeros(count, dtype=int, device=device), values, "mean")
    mean.mul_(1024).backward()
    assert (mean.dtype, mean.item(), values.grad[0].item()) == (dtype, 1024, 1024 / count)


def test_plans(device):
    index, values = torch.tensor(INDEX, device=device), leaf(6, 2, device=device)
    plan = st.ScatterPlan(index, 7)
    expected = st.torch.scatter(index, values, size=7)
    assert_same_with_gradients(st.torch.scatter(plan, values), expected, values)
    with pytest.raises(ValueError, match="is a plan for 7 rows, but 'size' is 8"):
        st.torch.scatter_softmax(plan, values, size=8)


@pytest.mark.parametrize("shape", [(6,), (6, 2, 2)])
def test_softmax(device, shape):
    index, values = torch.tensor(INDEX, device=device), leaf(*shape, device=device)
    ours = st.torch.scatter_softmax(index, values + 1000)
    assert_same_with_gradients(ours, softmax_by_group(index, values), values)
    check_both_derivatives(lambda x: st.torch.scatter_softmax(index, x, size=6), values)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_softmax_that_a_gpu_uses(device, dtype):
    index = torch.tensor(INDEX, device=device)
    values = (leaf(3, 6, device=device) + 100).detach().to(dtype).T
    composed = st.torch._scatter._composed_softmax(index, values, None)
    assert composed.is_contiguous()
    torch.testing.assert_close(composed, softmax_by_group(index, values))


@every_format
@pytest.mark.parametrize("width", [(), (3,), (0,), (64,)])
@pytest.mark.parametrize("count", [0, 14])
def test_spmm_of_a_sparse_tensor(device, place, format, width, count):
    a = random_array((4, 5), count, format=format).to_device(place[1]).to_torch().requires_grad_()
    b = leaf(5, *width, device=device)
    dense = a.detach().to_dense().requires_grad_()
    ours, theirs = st.torch.spmm(a, b), dense @ b
    torch.testing.assert_close(ours, theirs)
    for_a, for_b = torch.autograd.grad(ours.square().sum(), (a, b))
    expected = torch.autograd.grad(theirs.square().sum(), (dense, b))
    assert for_a.layout == a.layout
    torch.testing.assert_close((for_a.to_dense(), for_b), (expected[0] * (dense != 0), expected[1]))


@every_format
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_spmm_with_values_for_unmerged_entries(device, place, format, dtype):
    a = random_array((3, 4), 14, format=format)
    values, b = leaf(14, device=device, dtype=dtype), leaf(4, 2, device=device, dtype=dtype, seed=1)
    places = tuple(torch.tensor(index, device=device).long() for index in a.tocoo().coords)
    dense = b.new_zeros(3, 4).index_put(places, values, accumulate=True)
    a = a.to_device(place[1])
    assert_same_with_gradients(st.torch.spmm(a, b, values=values), dense @ b, values, b)
    check_both_derivatives(lambda v, x: st.torch.spmm(a, x, values=v), values, b)


@every_format
def test_spmm_never_makes_a_dense_gradient(format):
    size = 10**6
    a = st.eye_array(size, format=format).to_torch().requires_grad_()
    (grad,) = torch.autograd.grad(st.torch.spmm(a, torch.full((size,), 3.0)).sum(), a)
    assert st.array_equal(grad, 3 * st.eye_array(size))


def test_spmm_promotes():
    a = st.csr_array([[0, 2], [3, 0]])
    out = st.torch.spmm(a, torch.tensor([1.0, 10], dtype=torch.bfloat16))
    assert (out.dtype, out.tolist()) == (torch.bfloat16, [20, 3])


def test_compiling_needs_no_graph_break():
    def attend(index, x):
        return st.torch.scatter(index, x * st.torch.scatter_softmax(index, x, size=5), size=5)

    index, values = torch.tensor(INDEX), leaf(6, 2)
    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    assert_same_with_gradients(compiled(index, values), attend(index, values), values)


def test_compiling_a_product():
    a, b = random_array((4, 5), 9, format="csr"), leaf(5, 2)
    for matrix in (a, a.to_torch()):
        compiled = torch.compile(st.torch.spmm, backend="aot_eager")
        assert_same_with_gradients(compiled(matrix, b), torch.tensor(a.toarray()) @ b, b)


def test_bad_scatter_arguments(device):
    index, values = torch.tensor(INDEX, device=device), leaf(6, device=device)
    for args, options, error, message in [
        ((index, values), {"size": 4}, IndexError, "holds 4 at position 0, but 'size' is 4"),
        ((index - 1, values), {}, IndexError, "holds -1 at position 1"),
        ((index, values), {"size": -1}, ValueError, "'size' is -1"),
        ((index[1:], values), {}, ValueError, "has length 5"),
        ((index.double(), values), {}, TypeError, "must hold integers"),
        ((INDEX, values), {}, TypeError, "'index' must be a dense tensor, not list"),
        ((index, values.to_sparse()), {}, TypeError, "'values' must be a dense tensor"),
        ((index.to("meta"), values), {}, ValueError, "device"),
    ]:
        for function in (st.torch.scatter, st.torch.scatter_softmax):
            with pytest.raises(error, match=f"^{function.__name__}: .*{message}"):
                function(*args, **options)
    with pytest.raises(IndexError, match=r"^scatter_softmax: .*holds 4"):
        st.torch._scatter._composed_softmax(index, values, 4)
    with pytest.raises(ValueError, match="'op' is 'prod'"):
        st.torch.scatter(index, values, "prod")
    with pytest.raises(np.exceptions.AxisError):
        st.torch.scatter(index, values, axis=1)
    with pytest.raises(TypeError, match="must be real floats"):
        st.torch.scatter_softmax(index, index)
    with pytest.raises(IndexError, match="holds 4 at position 0"):
        torch.ops.sptensor.gather(index, values[:2], 0)


def test_bad_spmm_arguments():
    a, b = torch.eye(2).to_sparse_csr(), torch.ones(2, 3)
    stray = torch.sparse_csr_tensor([0, 1], [5], [1.0], (1, 2), check_invariants=False)
    # Its first entry has the same flat position as its second.
    alias = torch.sparse_coo_tensor([[1, 0], [0, 2]], [1.0, 1], (2, 2), check_invariants=False)
    for args, options, error, message in [
        ((b, b), {}, TypeError, "'a' must be a sparse tensor"),
        ((a, b.numpy()), {}, TypeError, "'b' must be a dense tensor"),
        ((a, b.T), {}, ValueError, "do not match: 2 != 3"),
        ((a, b[..., None, None]), {}, ValueError, "1 to 3 dimensions"),
        ((a, b), {"values": b}, ValueError, "'values'"),
        ((a, b[..., None]), {"values": b[:, :2]}, ValueError, r"'values' to have shape \(2, 3\)"),
        ((a, b), {"reduce": "prod"}, ValueError, "'reduce' is 'prod'"),
        ((a, b * 1j), {"reduce": "max"}, TypeError, "complex numbers have no max"),
        ((b[0].to_sparse(), b), {}, ValueError, "'a' to have 2 dimensions"),
        ((b.to_sparse(1), b.T), {}, ValueError, "has dense ones"),
        ((a, b), {"values": b[0]}, ValueError, "'values'"),
        ((stray, b), {}, ValueError, "holds 5 at position 0"),
        ((alias.requires_grad_(), b), {}, ValueError, "holds 2 at position 1"),
    ]:
        with pytest.raises(error, match=f"^spmm: .*{message}"):
            st.torch.spmm(*args, **options)
