"""`propagate` against a loop over the edges, and PyTorch's own operators."""

import pytest

import sptensor as st

torch = pytest.importorskip("torch")
REDUCTIONS = ["sum", "mean", "min", "max"]


def graph(tail=(2, 5), heads=(), device="cpu", edges=60):
    torch.manual_seed(0)
    edge_index = torch.stack([torch.randint(7, (edges,)), torch.randint(4, (edges,))])
    x, weights = torch.randn(7, *tail).double(), torch.randn(edges, *heads).double()
    return edge_index.to(device), *(t.to(device).requires_grad_() for t in (x, weights))


def reference(edge_index, x, weights, reduce, size):
    terms = x[edge_index[0]] * weights.reshape(*weights.shape, *[1] * (x.ndim - weights.ndim))
    groups = [terms[edge_index[1] == node] for node in range(size)]
    op = getattr(torch, {"min": "amin", "max": "amax"}.get(reduce, reduce))
    return torch.stack([op(group, 0) if len(group) else group.sum(0) for group in groups])


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(("tail", "heads"), [((), ()), ((19,), (1,)), ((2, 5), (2,)), ((3,), (3,))])
@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_values_and_gradients(reduce, tail, heads, index_dtype, device):
    edge_index, x, weights = graph(tail, heads, device)
    edge_index = edge_index.to(index_dtype)
    actual = st.torch.propagate(edge_index, x, weights, reduce=reduce, size=5)
    expected = reference(edge_index, x, weights, reduce, 5)
    torch.testing.assert_close(actual, expected)
    grads = (torch.autograd.grad(y.sin().sum(), (x, weights)) for y in (actual, expected))
    torch.testing.assert_close(*grads)


def test_batched_gradients_of_a_vector_with_a_column_of_weights():
    edge_index, x, weights = graph((), (1,), edges=7)  # With an edge for each node, shapes agree.
    actual = torch.autograd.functional.jacobian(
        lambda x: st.torch.propagate(edge_index, x, weights), x, vectorize=True
    )
    expected = x.new_zeros(7, 7).index_put(tuple(edge_index.flip(0)), weights[:, 0], True)
    torch.testing.assert_close(actual, expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_second_derivatives_and_transforms(reduce):
    edge_index, x, weights = graph((2,), edges=12)

    def call(x, weights):
        return st.torch.propagate(edge_index, x, weights, reduce=reduce)

    assert torch.autograd.gradcheck(call, (x, weights), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, (x, weights), fast_mode=True)
    batch = torch.func.vmap(call, (0, None))(torch.stack([x, 2 * x]), weights)
    torch.testing.assert_close(batch[1], 2 * call(x, weights))
    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(
        *(torch.autograd.grad(f(x, weights).sum(), x) for f in (compiled, call))
    )


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int32", "int64"])
@pytest.mark.parametrize("edges", [0, 60])
def test_dtypes_without_weights(reduce, dtype, edges):
    edge_index, x, _ = graph(edges=edges)
    x = (x.detach() * 4).round().to(getattr(torch, dtype))
    actual = st.torch.propagate(edge_index.T.short().contiguous().T, x, reduce=reduce, size=(7, 7))
    expected = reference(edge_index, x.double(), torch.ones(edges), reduce, 7)
    is_widened = reduce == "mean" and not x.is_floating_point()
    torch.testing.assert_close(actual, expected if is_widened else expected.to(x.dtype))


def test_a_repeated_edge_is_not_merged():
    edge_index, weights = torch.zeros(2, 2, dtype=torch.int64), torch.tensor([2.0, -1.0])
    assert st.torch.propagate(edge_index, torch.tensor([torch.inf]), weights).isnan().all()


def test_a_hub_is_summed_accurately():
    edge_index = torch.zeros(2, 10**6, dtype=torch.int64)
    assert st.torch.propagate(edge_index, torch.tensor([0.1])).item() == pytest.approx(1e5, 1e-5)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"edge_index": torch.tensor([[7], [0]])}, IndexError, "row 0 .* 'x' has 7 rows"),
        ({"edge_index": torch.tensor([[0], [-1]])}, IndexError, "row 1 of .*'edge_index'"),
        ({"size": 3}, IndexError, "there are 3 target nodes"),
        ({"size": 0}, IndexError, "there are 0 target nodes"),
        ({"size": -1}, ValueError, "'size'"),
        ({"size": (6, 4)}, ValueError, "must start with 7"),
        ({"edge_index": torch.zeros(2, 3)}, TypeError, "must hold integers"),
        ({"edge_index": torch.zeros(3, 2).long()}, ValueError, r"shape \(2, edges\)"),
        ({"edge_index": [[0], [0]]}, TypeError, "dense tensor"),
        ({"weights": torch.ones(59)}, ValueError, r"must have shape \(60,\) or \(60, 2\)"),
        ({"x": torch.tensor(1.0)}, ValueError, "a row for each node"),
    ],
)
def test_errors(change, error, message, reduce):
    edge_index, x, _ = graph()
    with pytest.raises(error, match=f"^propagate: .*{message}"):
        st.torch.propagate(**{"edge_index": edge_index, "x": x} | change, reduce=reduce)
