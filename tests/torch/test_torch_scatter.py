"""`sptensor.torch_scatter`, against PyTorch's dense reductions of one group at a time."""

import contextlib
import doctest
import itertools
import math
import subprocess
import sys
from functools import partial

import pytest

import sptensor as st

torch = pytest.importorskip("torch")
from sptensor.torch_scatter.utils import broadcast  # noqa: E402

from sptensor import torch_scatter as ts  # noqa: E402
from sptensor.torch_scatter import _reductions  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")
assert_close = partial(torch.testing.assert_close, equal_nan=True)
tensor = torch.tensor

SIZE = 4
INDEX = tensor([3, 0, 3, 1, 0, 3])  # Group 2 is empty.
ROWS = torch.stack([INDEX, INDEX.flip(0)])
# The source's shape, the index and its axis.
LAYOUTS = {
    "vector": ((6,), INDEX, -1),
    "rows": ((6, 3), INDEX, 0),
    "middle": ((2, 6, 3), INDEX.int(), -2),
    "last": ((2, 6), INDEX, 1),
    "column": ((6, 3), INDEX[:, None], 0),
    "expanded": ((2, 6, 3), INDEX[None, :, None].expand(2, 6, 3), 1),
    "batched": ((2, 6, 3), ROWS, 1),
    "full": ((6, 2), ROWS.T, 0),
    "one label": ((6, 2), tensor([1]), 0),
    "no rows": ((0, 3), INDEX[:0], 0),
    "no columns": ((6, 0), INDEX, 0),
}
# What each function does to one group, and gives for an empty one. None keeps the source's shape.
DENSE = {
    "sum": (torch.sum, 0),
    "mul": (torch.prod, 1),
    "mean": (torch.mean, 0),
    "min": (torch.min, 0),
    "max": (torch.max, 0),
    "std": (lambda x: ((x - x.mean()).square().sum() / (max(len(x) - 1, 1) + 1e-6)).sqrt(), 0),
    "logsumexp": (lambda x: x.logsumexp(0), 0),
    "softmax": (lambda x: x.softmax(0), None),
    "log_softmax": (lambda x: x.log_softmax(0), None),
}


@pytest.fixture(params=["small", "large"])
def route(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(_reductions, "MAX_TORCH_SCATTER_ELEMENTS", -1)


def sample(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def call(name, src, index, dim=-1, **options):
    result = getattr(ts, f"scatter_{name}")(src, index, dim, **options)
    return result[0] if name in ("min", "max") else result


def by_loop(function, empty, src, index, dim, size=SIZE):
    lines, labels = src.movedim(dim, -1), broadcast(index, src, dim).movedim(dim, -1)
    shape = lines.shape if empty is None else (*lines.shape[:-1], size)
    out = src.new_full(shape, empty or 0) + 0 * src.nan_to_num().sum()
    for *at, group in itertools.product(*map(range, lines.shape[:-1]), range(size)):
        if (members := labels[(*at,)] == group).any():
            values = lines[(*at, members)]
            is_constant = function is DENSE["std"][0] and len(values) == 1
            out[(*at, members if empty is None else group)] = 0 if is_constant else function(values)
    return out.movedim(-1, dim)


def with_gradient(function, src):
    src = src.clone().requires_grad_()
    result = function(src)
    return result, *torch.autograd.grad(result, src, sample(*result.shape).to(result.dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", DENSE)
def test_values_and_gradients(name, layout, route):
    shape, index, dim = LAYOUTS[layout]
    ours, src = partial(call, name, index=index, dim=dim, dim_size=SIZE), sample(*shape)
    expected = with_gradient(lambda x: by_loop(*DENSE[name], x, index, dim), src)
    assert_close(with_gradient(ours, src), expected)
    assert_close(ours(src), expected[0])
    on_meta = ours(src.to("meta"), index=index.to("meta"))
    assert (on_meta.device.type, on_meta.shape) == ("meta", expected[0].shape)


@pytest.mark.parametrize("layout", ["rows", "full"])
@pytest.mark.parametrize("name", DENSE)
def test_higher_and_forward_derivatives(name, layout, route):
    shape, index, dim = LAYOUTS[layout]
    index = index.clamp(min=1) if name == "std" else index  # No group of one: the root has a kink.
    ours, src = partial(call, name, index=index, dim=dim), sample(*shape).requires_grad_()
    assert torch.autograd.gradcheck(ours, src, check_forward_ad=name != "mul", fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, src, fast_mode=True)
    with pytest.raises(NotImplementedError) if name == "mul" else contextlib.nullcontext():
        assert_close(torch.func.jacrev(ours)(src), torch.func.jacfwd(ours)(src))


@pytest.mark.parametrize("layout", ["rows", "full"])
@pytest.mark.parametrize("name", DENSE)
def test_a_result_may_be_changed_in_place(name, layout, route):
    shape, index, dim = LAYOUTS[layout]
    ours = partial(call, name, index=index, dim=dim)
    expected = with_gradient(lambda x: ours(x) * 2, sample(*shape))
    assert_close(with_gradient(lambda x: ours(x).mul_(2), sample(*shape)), expected)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_positions_ties_infinities_and_nan(sign, full, route):
    function = ts.scatter_max if sign == 1 else ts.scatter_min
    src = sign * tensor([2, -math.inf, 2, 1, math.nan, math.nan])[:, None].repeat(1, 2)
    index = tensor([0, 1, 0, 3, 3, 3])[:, None].repeat(1, 1 + full)
    values, positions = function(src.requires_grad_(), index, 0)
    assert_close(values[:, 1], sign * tensor([2, -math.inf, 0, math.nan]))
    assert positions[:, 1].tolist() == [0, 1, 6, 4]
    assert torch.autograd.grad(values.sum(), src)[0][:, 1].tolist() == [1, 1, 0, 0, 1, 0]
    assert_close(ts.scatter(src.detach(), index, 0, reduce=function.__name__[-3:]), values)


def test_integers_keep_their_dtype_and_round_as_the_package_does(route):
    src, index = tensor([-1, -2, 100, 101], dtype=torch.int8), tensor([0, 0, 2, 2])
    assert_close(ts.scatter_mean(src, index), src.new_tensor([-2, 0, 100]))
    assert_close(ts.segment_mean_coo(src, index), src.new_tensor([-1, 0, 100]))
    assert_close(ts.segment_mean_csr(src, tensor([0, 2, 2, 4])), src.new_tensor([-1, 0, 100]))
    assert_close(ts.scatter_max(src, index), (src.new_tensor([-1, 0, 101]), tensor([0, 4, 3])))
    assert_close(ts.scatter_sum(src, index), src.new_tensor([-3, 0, -55]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("full", [False, True])
def test_half_types_round_once(dtype, full):
    src, index = torch.ones(4096, 2, dtype=dtype), torch.zeros(4096, 1 + full, dtype=torch.int64)
    for name, expected in {"sum": 4096, "mean": 1, "softmax": 2**-12, "std": 0}.items():
        result = call(name, src, index, 0)
        assert (result.dtype, result[0, 0].item()) == (dtype, expected)
    assert ts.scatter_sum(src, index, 0, torch.zeros(1, 2, dtype=dtype)).tolist() == [[4096, 4096]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sum", [9, 2, 3]),
        ("mul", [24, 2, 2]),
        ("mean", [4.5, 2, 3]),
        ("min", [2, 2, 1]),
        ("max", [4, 2, 2]),
        (
            "logsumexp",
            [math.log(math.e**2 + math.e**3 + math.e**4), 2, math.log(math.e**2 + math.e)],
        ),
    ],
)
def test_out_takes_part_and_is_returned(name, expected, route):
    src, index = tensor([3.0, 1.0, 4.0]).double(), tensor([0, 2, 0])
    out = src.new_full((3, 2), 2)[:, 0]
    assert call(name, src, index, out=out, dim_size=9) is out
    assert_close(out, src.new_tensor(expected))
    inputs = src.requires_grad_(), src.new_full((3,), 2).requires_grad_()
    assert torch.autograd.gradcheck(lambda x, y: call(name, x, index, out=y.clone()), inputs)


def test_positions_where_out_wins_or_ties():
    out = tensor([3.0, 9.0, -1.0, 0.0])
    assert ts.scatter_max(tensor([3.0, 1, 4]), tensor([0, 1, 3]), 0, out)[1].tolist() == [
        3,
        3,
        3,
        2,
    ]
    assert out.tolist() == [3, 9, -1, 4]


def test_options_of_the_statistics():
    src, index = tensor([1.0, 3.0, -math.inf]), tensor([0, 0, 1])
    assert_close(ts.scatter_std(src[:2], index[:2], unbiased=False), tensor([1.0]))
    assert_close(ts.scatter_std(src[:2], index[:2], 0, out := tensor([7.0])), tensor([3.0]))
    assert out.item() == 9
    assert_close(ts.scatter_logsumexp(src[1:], index[1:], eps=1), tensor([3 + math.log(2), 0]))
    assert_close(ts.scatter_log_softmax(src[:1], index[:1], eps=1), tensor([-math.log(2)]))
    assert ts.scatter_sum(src, index, dim_size=index.max() + 2).shape == (3,)
    assert ts.scatter_sum(src[:0], index[:0]).shape == (0,)


def test_the_gradient_of_a_product_at_a_zero():
    src = tensor([0.0, 2.0, 3.0], requires_grad=True)
    assert torch.autograd.grad(ts.scatter_mul(src, tensor([0, 0, 0])), src)[0].tolist() == [6, 0, 0]


# An indptr, and the index that it stands for. 4 is no group.
SEGMENTS = {
    "whole": ([0, 2, 2, 5, 6], [0, 0, 2, 2, 2, 3]),
    "part": ([1, 2, 2, 4, 5], [4, 0, 2, 2, 3, 4]),
    "broadcast": ([[0, 2, 2, 5, 6]], [[0, 0, 2, 2, 2, 3]]),
    "batched": ([[0, 2, 2, 5, 6], [2, 3, 5, 5, 5]], [[0, 0, 2, 2, 2, 3], [4, 4, 0, 1, 1, 4]]),
}


@pytest.mark.parametrize("case", SEGMENTS)
@pytest.mark.parametrize("name", ["sum", "mean", "min", "max"])
def test_segments(name, case, route):
    indptr, index = map(tensor, SEGMENTS[case])
    dim, src = index.ndim - 1, sample(*(2, 6, 3)[2 - index.ndim :])
    expected = with_gradient(lambda x: by_loop(*DENSE[name], x, index, dim), src)
    assert_close(with_gradient(lambda x: ts.segment_csr(x, indptr, None, name), src), expected)
    assert_close(ts.segment_csr(src, indptr, None, name), expected[0])
    by_index = partial(ts.segment_coo, index=index, dim_size=5, reduce=name)
    assert_close(with_gradient(lambda x: by_index(x).narrow(dim, 0, 4), src), expected)
    out = torch.full_like(expected[0], 9)
    assert ts.segment_csr(src, indptr, out, name) is out
    assert_close(out, expected[0])
    assert ts.segment_csr(src.to("meta"), indptr.to("meta"), None, name).shape == out.shape
    if name in ("min", "max"):
        positions = getattr(ts, f"segment_{name}_csr")(src, indptr)[1]
        padded = torch.cat([src, torch.zeros_like(src)], dim)
        assert_close(padded.gather(dim, positions), out)


@pytest.mark.parametrize("case", SEGMENTS)
def test_gathers(case, route):
    indptr, index = map(tensor, SEGMENTS[case])
    dim, src = index.ndim - 1, sample(*(2, 5, 3)[2 - index.ndim :])
    full = broadcast(index, sample(*(2, 6, 3)[2 - index.ndim :]), dim)
    expected = with_gradient(lambda x: x.gather(dim, full), src)
    assert_close(with_gradient(lambda x: ts.gather_coo(x, index), src), expected)
    groups, out = src.narrow(dim, 0, 4), torch.full_like(expected[0], 9)
    assert ts.gather_csr(groups, indptr, out) is out
    assert_close(out, expected[0].where(full < 4, 9))
    zero_filled = expected[0].where(full < 4, 0).narrow(dim, 0, indptr.max())
    assert_close(ts.gather_csr(groups, indptr), zero_filled)


@pytest.mark.parametrize("layout", ["rows", "full"])
@pytest.mark.parametrize("bad", [-1, 4])
@pytest.mark.parametrize("name", DENSE)
def test_an_index_out_of_range(name, bad, layout, route):
    shape, index, dim = LAYOUTS[layout]
    index = index.where(index != 1, bad)
    message = f"scatter_{name}: argument #2 'index' holds {bad} at position .* 4 groups"
    with pytest.raises(IndexError, match=message):
        call(name, sample(*shape), index, dim, dim_size=SIZE)
    if DENSE[name][1] is not None:
        out = torch.ones(SIZE, shape[1], dtype=torch.float64)
        with pytest.raises(IndexError, match=message):
            call(name, sample(*shape), index, dim, out=out)
        assert (out == 1).all()


X = torch.ones(6, 2)


@pytest.mark.parametrize(
    ("function", "args", "error", "message"),
    [
        (ts.scatter, (X, INDEX.float(), 0), TypeError, "must hold integers"),
        (ts.scatter, (X, [0] * 6, 0), TypeError, "'index' must be a tensor"),
        (ts.scatter, (X, INDEX), ValueError, "does not broadcast"),
        (ts.scatter, (X, INDEX, 2), IndexError, "'dim' is 2"),
        (ts.scatter, (X, INDEX, 0, None, -1), ValueError, "cannot be negative"),
        (ts.scatter, (X, INDEX, 0, None, 4, "any"), ValueError, "'reduce' is 'any'"),
        (ts.scatter, (X, INDEX, 0, X.double()), TypeError, "'out' must be"),
        (ts.scatter, (X, INDEX, 0, X[:, :1]), ValueError, "'out' has shape"),
        (ts.scatter, (X, INDEX.to("meta"), 0), ValueError, "is on meta"),
        (ts.scatter_softmax, (INDEX, INDEX), ValueError, "real floats"),
        (ts.segment_coo, (INDEX, ROWS), ValueError, "has 2 dimensions"),
        (ts.gather_coo, (X, tensor([0, -1])), IndexError, "holds -1 at position 1"),
        (ts.segment_csr, (X, tensor([0, 4, 3])), ValueError, "holds 3 at position 2"),
        (ts.segment_csr, (X, tensor([0, 7])), ValueError, "holds 7 .* at most 6"),
        (ts.segment_csr, (X.T, tensor([[0, 1], [-1, 2]])), ValueError, r"-1 at position \(1, 0\)"),
        (ts.segment_csr, (X, tensor([0, 6]), X), ValueError, "must have length 1"),
        (ts.gather_csr, (X, tensor([0, 6])), ValueError, "has 1 groups"),
    ],
)
def test_bad_arguments(function, args, error, message):
    with pytest.raises(error, match=message):
        function(*args)


@pytest.mark.parametrize(("layout", "dynamic"), [("rows", True), ("full", False)])
def test_compiling_whole(layout, dynamic):
    shape, index, dim = LAYOUTS[layout]

    def everything(src, index, indptr, size):
        parts = [call(name, src, index, dim, dim_size=size) for name in DENSE]
        parts += [ts.scatter(src, index, dim, src[:4].clone(), reduce=op) for op in ("sum", "max")]
        parts += [ts.segment_csr(src, indptr, reduce="max"), ts.gather_coo(src, indptr)]
        return torch.cat([*parts, ts.gather_csr(src[:2], indptr, src.clone())])

    torch.compiler.reset()
    compiled = torch.compile(everything, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    options, src = {"index": index, "indptr": tensor([1, 3, 5]), "size": SIZE}, sample(*shape)
    assert_close(*(with_gradient(partial(f, **options), src) for f in (compiled, everything)))
    with pytest.raises(IndexError, match="scatter_sum: argument #2 'index' holds -1"):
        with_gradient(partial(compiled, **options | {"index": index - 1}), src)


@pytest.mark.parametrize("name", ts.__all__)
def test_example_in_the_docstring(name):
    (example,) = doctest.DocTestFinder().find(getattr(ts, name), globs={**vars(ts), "torch": torch})
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("shape", [(200_000,), (10_000, 32)])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "softmax"])
def test_the_bits_do_not_depend_on_whose_threads_work(name, shape):
    src, index = sample(*shape).float(), torch.arange(shape[0]) * 7 % 1000
    step = partial(with_gradient, partial(call, name, index=index, dim=0), src)
    borrowed = step()  # The threads may be PyTorch's.
    st.set_num_threads(1)
    try:
        assert_close(step(), borrowed, rtol=0, atol=0)
    finally:
        st.set_num_threads(None)


def test_another_device_checks_first_and_uses_pytorchs_operators(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(_reductions, "_scatter", None)
    src = sample(6, 3)
    for name in DENSE:
        assert_close(call(name, src, INDEX, 0), by_loop(*DENSE[name], src, INDEX, 0))
    assert_close(ts.segment_csr(src, tensor([1, 3])), src[1:3].sum(0, keepdim=True))
    with pytest.raises(IndexError, match="holds 3 at position 0"):
        ts.scatter(src, INDEX, 0, dim_size=3)


PROGRAM = """
import importlib.util, multiprocessing, sys
if __name__ == "__main__":
    assert importlib.util.find_spec("torch_scatter") and "torch" not in sys.modules
    if importlib.util.find_spec("torch_geometric"):
        import torch_geometric.typing
        assert not torch_geometric.typing.WITH_TORCH_SCATTER
import torch_scatter.utils
from torch_scatter.composite.softmax import scatter_softmax
from torch_scatter.scatter import scatter_sum

def names():
    print(torch_scatter.scatter.__name__, torch_scatter.utils.broadcast.__name__, flush=True)

if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=names)
    worker.start(), worker.join(), print(torch_scatter.__version__)
"""


def run_program(folder, code):
    (folder / "program.py").write_text(code)
    command = [sys.executable, "-P", "-m", "sptensor", "run", str(folder / "program.py")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert not done.returncode, done.stderr
    return done.stdout.split()


def test_run_supplies_the_package_to_a_program_and_its_workers(tmp_path):
    assert run_program(tmp_path, PROGRAM) == ["scatter", "broadcast", "2.1.2"]


def test_run_prefers_a_package_that_the_program_puts_on_the_path(tmp_path):
    (tmp_path / "torch_scatter.py").write_text("__version__ = 'theirs'")
    code = f"import sys; sys.path.append({str(tmp_path)!r}); import torch_scatter as t"
    assert run_program(tmp_path, code + "; print(t.__version__)") == ["theirs"]


@pytest.mark.parametrize("function", [ts.scatter_sum, ts.segment_sum_coo])
def test_half_sums_into_out_are_rounded_once(function, route):
    src, out = tensor([2048, 1, 60000, 10000]).half(), tensor([-2048, -60000]).half()
    assert function(src, tensor([0, 0, 1, 1]), out=out).tolist() == [1, 10000]


def test_half_products_and_deviations_do_not_overflow_in_out():
    src, out = tensor([300, -300]).half(), torch.zeros(1).half()
    assert ts.scatter_std(src, tensor([0, 0]), out=out, unbiased=False).item() == 300
    assert ts.scatter_mul(src, tensor([0, 0]), out=out.fill_(1 / 16)).item() == -5624
