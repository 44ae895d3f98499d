"""Forward mode and torch.func through sptensor.torch, against dense PyTorch."""

import pytest
from support.samples import every_format, random_array

import sptensor as st

torch = pytest.importorskip("torch")
from support.tensors import operator_calls  # noqa: E402

func, forward_ad = torch.func, torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*:UserWarning")

INDEX = torch.tensor([3, 0, 3, 2, 0, 3])
MEMBERS = torch.arange(4)[:, None] == INDEX


def sample(*shape, dtype=torch.float64, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def dense_scatter(x, op, axis):
    reduce = getattr(torch, {"min": "amin", "max": "amax"}.get(op, op))
    groups = [x.index_select(axis, members.nonzero()[:, 0]) for members in MEMBERS]
    return torch.stack([reduce(g, axis) if g.numel() else g.sum(axis) for g in groups], axis)


def dense_softmax(x):
    return x.exp() / ((INDEX[:, None] == INDEX).to(x.dtype) @ x.exp())


def graph_case(variant, a):
    """Functions of `x` in which it is every operand."""
    rows, columns = (torch.tensor(index).long() for index in a.tocoo().coords)
    left, right = torch.eye(3).double()[:, rows], torch.eye(6).double()[columns]
    stored = (left @ right > 0)[..., None]

    def matrices(x):
        return torch.einsum("ik,kh,kj->ijh", left, x, right)

    def extreme(x):
        messages = (matrices(x[:, :1]) * x).where(stored, -torch.inf)
        return messages.amax(1).where(stored.any(1), 0)

    def heads(x):
        return torch.stack([x, x.cos(), x * x], -1)

    return {
        "heads": (
            lambda x: st.torch.spmm(a, heads(x), values=x),
            lambda x: torch.einsum("ijh,jhf->ihf", matrices(x), heads(x)),
        ),
        "mean": (
            lambda x: st.torch.spmm(a, x, values=x[:, 0], reduce="mean"),
            lambda x: matrices(x)[..., 0] @ x / stored.sum(1).clamp(min=1),
        ),
        "max": (lambda x: st.torch.spmm(a, x, values=x[:, 0], reduce="max"), extreme),
        "sampled": (
            lambda x: st.torch.sampled_matmul(a, x[:3], x.T),
            lambda x: (x[rows] * x[columns]).sum(-1),
        ),
        "sampled_heads": (
            lambda x: st.torch.sampled_matmul(a, heads(x[:3]), heads(x)),
            lambda x: (heads(x)[rows] * heads(x)[columns]).sum(-1),
        ),
        "einsum": (
            lambda x: st.torch.einsum("ij,ir,js->rs", a, x[:3], x, values=x[:, 0]),
            lambda x: x[:3].T @ matrices(x)[..., 0] @ x,
        ),
        "einsum_at_entries": (
            lambda x: st.torch.einsum("ij,ir,jr,jr->ij", a, x[:3], x, x, values=x[:, 0]),
            lambda x: (x[rows] * x[columns] ** 2).sum(-1) * x[:, 0],
        ),
    }[variant]


GRAPH_CASES = ("heads", "mean", "max", "sampled", "sampled_heads", "einsum", "einsum_at_entries")


def case(name):
    """Return our function, its dense twin and an argument."""
    kind, _, variant = name.partition(" ")
    if kind == "softmax":
        return lambda x: st.torch.scatter_softmax(INDEX, x), dense_softmax, sample(6, 2)
    if kind in ("sum", "mean", "min", "max"):
        axis = int(variant)
        return (
            lambda x: st.torch.scatter(INDEX, x, kind, axis=axis),
            lambda x: dense_scatter(x, kind, axis),
            sample(6, 2).movedim(0, axis),
        )
    a = random_array((3, 6), 6, format=kind)
    if variant in GRAPH_CASES:
        return *graph_case(variant, a), sample(6, 2)
    if variant == "values":
        rows, columns = (torch.tensor(index).long() for index in a.tocoo().coords)
        left, right = torch.eye(3).double()[:, rows], torch.eye(6).double()[columns]
        return (
            lambda x: st.torch.spmm(a, x, values=x[:, 0]),
            lambda x: (left * x[:, 0]) @ right @ x,
            sample(6, 2),
        )
    matrix, dense = a.to_torch() if variant == "tensor" else a, torch.tensor(a.toarray())
    return lambda x: st.torch.spmm(matrix, x), lambda x: dense @ x, sample(6)


every_case = pytest.mark.parametrize(
    "name",
    [
        "softmax",
        *(f"{op} {axis}" for op in ("sum", "mean", "min", "max") for axis in (0, 1)),
        *(f"{f} {kind}" for f in ("coo", "csr", "csc") for kind in ("array", "tensor", "values")),
        *(f"{f} {kind}" for f in ("coo", "csr") for kind in GRAPH_CASES),
    ],
)


def dual_tangent(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent


def backward_of_a_batch(f, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(func.vmap(f)(torch.stack([x, x.cos()])).sum(), x)


def total(f):
    return lambda x: f(x).sum()


TRANSFORMS = {
    "dual": dual_tangent,
    "jvp": lambda f, x: func.jvp(f, (x.contiguous(),), (x.cos(),)),
    "grad": lambda f, x: func.grad(total(f))(x),
    "vjp": lambda f, x: func.vjp(f, x)[1](f(x)),
    "jacfwd": lambda f, x: func.jacfwd(f)(x),
    "jacrev": lambda f, x: func.jacrev(f)(x),
    "hessian": lambda f, x: func.hessian(total(f))(x),
    "jacfwd jacfwd": lambda f, x: func.jacfwd(func.jacfwd(total(f)))(x),
    "jacrev jacfwd": lambda f, x: func.jacrev(func.jacfwd(total(f)))(x),
    "jacrev jacrev": lambda f, x: func.jacrev(func.jacrev(total(f)))(x),
    "dual grad": lambda f, x: dual_tangent(func.grad(total(f)), x),
    "vmap": lambda f, x: func.vmap(f, 1)(torch.stack([x, x.cos(), -x], 1)),
    "vmap grad": lambda f, x: func.vmap(func.grad(total(f)))(torch.stack([x, x.cos()])),
    "backward vmap": backward_of_a_batch,
}


@every_case
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(name, transform):
    ours, theirs, x = case(name)
    apply = TRANSFORMS[transform]
    # The sines keep second derivatives from vanishing.
    torch.testing.assert_close(
        apply(lambda x: ours(x.sin()).sin(), x), apply(lambda x: theirs(x.sin()).sin(), x)
    )


@every_case
def test_gradcheck(name):
    ours, _, x = case(name)
    # These batches use PyTorch's legacy vmap, which takes no list of tensors.
    batches = "einsum" not in name
    options = {"check_batched_grad": batches, "fast_mode": True}
    forward = {"check_forward_ad": True, "check_batched_forward_grad": batches}
    assert torch.autograd.gradcheck(ours, x.requires_grad_(), **forward, **options)
    assert torch.autograd.gradgradcheck(ours, x, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("transform", ["jvp", "grad", "vmap"])
def test_compiling_a_transform(transform):
    def attend(x):
        return st.torch.scatter(INDEX, x * st.torch.scatter_softmax(INDEX, x, size=4), size=4)

    torch.compiler.reset()
    apply, x = TRANSFORMS[transform], sample(6, 2)
    compiled = torch.compile(apply, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(attend, x), apply(attend, x))


@pytest.mark.parametrize(
    "name", ["softmax", "max 0", "mean 1", "coo values", *(f"csc {kind}" for kind in GRAPH_CASES)]
)
def test_opcheck_of_every_operator_that_runs(name):
    ours, _, x = case(name)
    calls = dict(operator_calls(lambda: ours(x.requires_grad_())))
    assert calls
    for operator, args in calls.items():
        args = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.is_floating_point()), args
        )
        assert set(torch.library.opcheck(operator, args).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", ["csc array", *(f"coo {kind}" for kind in GRAPH_CASES)])
def test_compiling_a_product_whole(name):
    ours, theirs, x = case(name)
    torch.compiler.reset()
    compiled, x = torch.compile(ours, backend="aot_eager", fullgraph=True), x.requires_grad_()
    got, expected = ((y, *torch.autograd.grad(y.sin().sum(), x)) for y in (compiled(x), theirs(x)))
    torch.testing.assert_close(got, expected)


def test_a_compiled_graph_reads_each_calls_array_and_plan():
    def layer(a, plan, x):
        y = st.torch.spmm(a, x, reduce="mean") + st.torch.einsum("ij,jr", a, x)
        return st.torch.scatter(plan, y, "max")

    torch.compiler.reset()
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    for seed, size in enumerate([4, 4, 6, 9]):
        a = st.random_array((size, size), density=0.5, format="csr", rng=seed)
        plan, x = st.ScatterPlan((torch.arange(size) + seed) % 3), sample(size, 2).requires_grad_()
        results = compiled(a, plan, x), layer(a, plan, x)
        a *= 2
        torch.testing.assert_close(*((y, *torch.autograd.grad(y.sum(), x)) for y in results))


def test_mapping_over_the_index():
    indices, x = torch.stack([INDEX, INDEX.flip(0)]), sample(6)
    gradient = func.grad(lambda x, i: st.torch.scatter(i, x, "max", size=4).square().sum())
    expected = torch.stack([gradient(x, index) for index in indices])
    torch.testing.assert_close(func.vmap(gradient, (None, 0))(x, indices), expected)
    with pytest.raises(ValueError, match="scatter: argument #4 'size' must be given"):
        func.vmap(st.torch.scatter, (0, None))(indices, x)


@every_format
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("width", [(), (2,)])
def test_backward_through_a_complex_sparse_tensor(format, dtype, width):
    dense = (sample(4, 3, dtype=dtype) * (sample(4, 3, seed=1) > 0)).requires_grad_()
    a = dense.detach().to_sparse(layout=getattr(torch, f"sparse_{format}")).requires_grad_()
    b, grad = sample(3, *width, dtype=dtype).requires_grad_(), sample(4, *width, dtype=dtype)
    for_a, for_b = torch.autograd.grad(st.torch.spmm(a, b), (a, b), grad)
    expected = torch.autograd.grad(dense @ b, (dense, b), grad)
    assert for_a.layout == a.layout
    torch.testing.assert_close((for_a.to_dense(), for_b), (expected[0] * (dense != 0), expected[1]))


@every_format
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_tangents_with_a_complex_sparse_tensor(format, mode):
    dense, x = sample(4, 3, dtype=torch.complex128), sample(3, dtype=torch.complex128)
    a = dense.to_sparse(layout=getattr(torch, f"sparse_{format}"))
    with mode():
        torch.testing.assert_close(dual_tangent(lambda x: st.torch.spmm(a, x), x), dense @ x.cos())
        torch.testing.assert_close(st.torch.spmm(a, x), dense @ x)
    with torch.inference_mode():
        torch.testing.assert_close(st.torch.spmm(a, x), dense @ x)


def test_transforming_a_function_of_an_unmerged_tensor():
    def product(values):
        a = torch.sparse_coo_tensor([[0, 0, 0], [1, 0, 1]], values, (1, 2), check_invariants=False)
        return st.torch.spmm(a, torch.tensor([1.0, 10])).sum()

    assert func.grad(product)(torch.ones(3)).tolist() == [10, 1, 10]
    with pytest.raises(NotImplementedError, match="forward AD"):
        func.jacfwd(product)(torch.ones(3))


WRITES = {
    "multiply": lambda a: a.__imul__(5),
    "data": lambda a: a.data.fill(7),
    "element": lambda a: a.__setitem__((0, 1), 9),
    "new element": lambda a: a.__setitem__((1, 0), 9),
    "setdiag": lambda a: a.setdiag(4),
    "eliminate_zeros": lambda a: (a.data[:1].fill(0), a.eliminate_zeros()),
    "tensor": lambda a: torch.from_numpy(a.data).neg_(),
}


@every_format
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("given", ["array", "tensor", "values", "vjp"])
def test_a_write_before_backward_leaves_the_gradient_right(format, write, given):
    a, b = st.asarray([[1.0, 2], [0, 3]], format=format), sample(2).requires_grad_()
    matrix = a.to_torch() if given == "tensor" else a
    values = torch.from_numpy(a.data) if given == "values" else None
    y = st.torch.spmm(matrix, b, values=values).sum()
    pull = func.vjp(lambda x: st.torch.spmm(a, x).sum(), b)[1] if given == "vjp" else None
    WRITES[write](a)
    (grad,) = pull(torch.ones_like(y)) if pull else torch.autograd.grad(y, b)
    assert grad.tolist() == [1, 5]


def test_a_write_to_a_large_array_or_to_the_dense_operand():
    a, other = st.eye_array(10**5, format="csr"), st.coo_array(torch.ones(10**5).double())
    b, values = sample(10**5).requires_grad_(), sample(10**5).requires_grad_()
    y = st.torch.spmm(a, b) + st.torch.spmm(a, other.to_torch().values(), values=values)
    a *= 5
    other *= 5
    assert torch.cat(torch.autograd.grad(y.sum(), (b, values))).unique().tolist() == [1]


def test_a_write_before_backward_does_not_move_a_maximum():
    a = st.coo_array([1.0, 2, 3])
    values = a.to_torch().values().requires_grad_()
    y = st.torch.scatter(torch.zeros(3, dtype=int), values, "max")
    a *= -1
    assert torch.autograd.grad(y, values)[0].tolist() == [0, 0, 1]


def test_a_plan_keeps_its_index_until_backward():
    index, values = INDEX.clone(), sample(6).requires_grad_()
    y = st.torch.scatter(st.ScatterPlan(index.numpy()), values)
    index.numpy().fill(0)
    assert torch.autograd.grad(y, values, torch.arange(4.0).double())[0].tolist() == INDEX.tolist()


PLAIN = {
    "product": lambda x: st.eye_array(6, format="csr") @ x,
    "reflected product": lambda x: st.eye_array(6, format="csr").__rmatmul__(x),
    "multiply": lambda x: st.eye_array(6) * x,
    "asarray": st.asarray,
    "constructor": lambda x: st.coo_array((x, (INDEX.numpy(),))),
    "scatter_reduce": lambda x: st.scatter_reduce(INDEX.numpy(), x, "sum"),
}


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("transform", ["dual", "jvp", "grad", "vmap"])
def test_plain_functions_refuse_to_lose_a_derivative(name, transform):
    # PyTorch may object first, when asked where a wrapper's memory is.
    messages = r"use sptensor\.torch|Cannot access data pointer|is_pinned"
    with pytest.raises((ValueError, RuntimeError), match=messages):
        TRANSFORMS[transform](PLAIN[name], sample(6))


@pytest.mark.parametrize(("count", "width"), [(2 * 10**6, 1), (4 * 10**5, 3)])
def test_one_large_group(count, width):
    index, zeros = torch.zeros(count, dtype=torch.int32), torch.zeros(count, width)
    weights = zeros + 0.1
    weights[::2] = 0.3
    close = {"rtol": 1e-5, "atol": 0}
    composed = st.torch._scatter._composed_softmax(index, weights, None)
    torch.testing.assert_close(composed, weights.double().softmax(0).float(), **close)
    (grad,) = func.vjp(lambda x: st.torch.scatter_softmax(index, x), zeros)[1](weights)
    torch.testing.assert_close(grad, (weights - 0.2) / count, **close)
    gradient = func.grad(lambda x: st.torch.scatter(index, x, "mean").square().sum())
    for second in (
        func.jvp(gradient, (weights,), (weights,))[1],
        func.vjp(gradient, weights)[1](weights)[0],
    ):
        torch.testing.assert_close(second, zeros + 0.4 / count, **close)
