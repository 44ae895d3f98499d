"""What `_interop/torch.py` and `torch_operators.py` assume. A failure means PyTorch has changed."""

import math
from importlib import import_module
from operator import attrgetter

import pytest

from sptensor._interop import torch as interop

torch = pytest.importorskip("torch")
from sptensor._interop.torch_operators import is_eager, untraced_property  # noqa: E402

forward_ad = torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*:UserWarning")


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("torch", "_C._AutoDispatchBelowAutograd"),
        ("torch", "_C._DisableFuncTorch"),
        ("torch", "_C._after_autograd_keyset"),
        ("torch", "_C._are_functorch_transforms_active"),
        ("torch", "_C._dispatch_tls_is_dispatch_key_excluded"),
        ("torch", "_C._dispatch_tls_local_include_set"),
        ("torch", "_C._dynamo.eval_frame.get_eval_frame_callback"),
        ("torch", "_C._has_storage"),
        ("torch", "_C._is_torch_function_mode_enabled"),
        ("torch", "_C._functorch.get_unwrapped"),
        ("torch", "_C._functorch.is_batchedtensor"),
        ("torch", "_C._functorch.is_functorch_wrapped_tensor"),
        ("torch", "Tensor._base"),
        ("torch", "Tensor._indices"),
        ("torch", "Tensor._is_zerotensor"),
        ("torch", "Tensor._values"),
        ("torch._functorch.utils", "enable_single_level_autograd_function"),
        ("torch.autograd.forward_ad", "_current_level"),
        ("torch.autograd.forward_ad", "_set_fwd_grad_enabled"),
        ("torch.autograd.function", "_SingleLevelFunction"),
    ],
)
def test_private_name_exists(module, name):
    try:
        attrgetter(name)(import_module(module))
    except (AttributeError, ImportError):
        pytest.fail(f"{module}.{name} is gone; search sptensor for it and use its successor")


def test_forward_mode_has_only_level_zero():
    x = torch.ones(2)
    with forward_ad.dual_level() as level:
        assert level == 0
        assert interop.has_tangent(forward_ad.make_dual(x, x))
        assert not interop.has_tangent(x)
        # If levels can nest, has_tangent and the operators' jvp must look beyond level 0.
        with pytest.raises(RuntimeError, match="Nested"), forward_ad.dual_level():
            pass


@pytest.mark.parametrize(
    ("transform", "differentiated"),
    [
        (torch.func.vmap, False),
        (torch.func.grad, True),
        (torch.func.jacfwd, True),
        (lambda f: torch.func.grad(lambda x: torch.func.vmap(f)(x).sum()), True),
    ],
    ids=["vmap", "grad", "jacfwd", "grad of vmap"],
)
def test_transforms_wrap_their_arguments_and_can_be_suspended(transform, differentiated):
    seen = []

    def function(x):
        with interop.outside_transforms():
            fresh = torch.ones(2) + 1
        seen.extend([*map(interop.is_transformed, (x, fresh)), interop.is_differentiated(x)])
        return x.sum()

    transform(function)(torch.ones(2))
    assert seen == [True, False, differentiated], "update _interop/torch.py"


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_the_values_of_a_sparse_tensor_are_a_view_of_it(layout):
    assert not interop.is_stored_values(torch.eye(2)[0])
    assert interop.is_stored_values(torch.eye(2).to_sparse(layout=layout).values()), (
        "is_stored_values in _interop/torch.py needs another test"
    )


def test_compiling_reads_a_property_of_c_on_each_call():
    class Holder:
        tensor = untraced_property(lambda self: torch.tensor(math.fsum(self.numbers)))

    holder = Holder()
    compiled = torch.compile(lambda h: h.tensor + 1, backend="eager", fullgraph=True)
    for holder.numbers in [1.0], [2.0, 3.0]:
        assert compiled(holder) == sum(holder.numbers) + 1, "update untraced_property"


def test_the_public_custom_op_still_refuses_torch_func_grad():
    @torch.library.custom_op("sptensor_tests::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    double.register_autograd(lambda ctx, grad: 2 * grad)
    # If this stops raising, see whether custom_op can replace _interop/torch_operators.py.
    with pytest.raises(RuntimeError, match="setup_context"):
        torch.func.grad(double)(torch.tensor(1.0))


def test_only_an_unwatched_call_skips_the_dispatcher():
    x, seen = torch.ones(2), []
    with torch.inference_mode():
        assert is_eager(x, 1, "sum", None)
    assert is_eager(torch.nn.Parameter(x))
    assert not any(map(is_eager, (x.to("meta"), x.to_sparse(), [x])))
    for mode in (
        import_module("torch.utils.flop_counter").FlopCounterMode(display=False),
        forward_ad.dual_level(),
    ):
        with mode:
            seen.append(is_eager(x))
    torch.func.vmap(lambda y: seen.append(is_eager(x)) or y)(x)
    assert seen == [False] * 3
