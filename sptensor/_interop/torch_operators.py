"""Defining a PyTorch operator that works under every transform.

`torch.library.custom_op` drops tangents and refuses `torch.func.grad`. An `autograd.Function`
around it drops the outer tangent of nested forward modes, and `torch.compile` cannot trace its
`jvp`. So, as for PyTorch's own operators, the derivatives are attached by the autograd kernel,
which the dispatcher runs once for each level of `torch.func`. PyTorch has no public interface for
writing such a kernel, so this module uses private ones.

The dispatcher's way to a Python kernel and back takes longer than a small call's work. So a call
that nothing traces or transforms skips it.

`torch.compile` cannot trace our compiled storage. It does read a property that is defined in C, as
pybind11's are, without tracing it, and reads it again on each call of the graph.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from sptensor._core.runtime import threads
from sptensor._interop.torch import has_tangent, share_threads

_LIBRARY: Any = torch.library.Library("sptensor", "FRAGMENT")  # type: ignore[no-untyped-call]
# The operators wait for the GPU and keep sorts between calls, so a CUDA graph cannot hold them.
_TAGS = [torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe]
# Transforms, tracers and dispatch modes each add a key to these, which a thread starts with.
_PLAIN_KEYS = (
    torch._C.DispatchKeySet(torch._C.DispatchKey.BackendSelect)
    .add(torch._C.DispatchKey.ADInplaceOrView)
    .raw_repr()
)
_AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_SCALAR_TYPES = (int, str, bool, float, type(None))

Operator = Callable[..., Tensor]
R = TypeVar("R", Tensor, tuple[Tensor, Tensor])
F = TypeVar("F", bound=Callable[..., Any])

share_threads()


def untraced(function: F) -> F:
    return torch.compiler.disable(function)  # type: ignore[no-untyped-call]


def is_eager(*args: Any) -> bool:
    """Whether these are numbers or plain CPU tensors, and nothing but autograd is watching."""
    if torch.compiler.is_dynamo_compiling():
        return False
    for x in args:
        if type(x) in _PLAIN_TYPES:
            if not (x.is_cpu and torch._C._has_storage(x)) or x._is_zerotensor():
                return False
        elif type(x) not in _SCALAR_TYPES:
            return False
    return not (
        torch._C._dispatch_tls_local_include_set().raw_repr() & ~_PLAIN_KEYS
        or forward_ad._current_level >= 0
        or torch._C._is_torch_function_mode_enabled()
        or get_eval_frame_callback()
    )


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def is_transforming() -> bool:
    """Whether a derivative may be taken that ``requires_grad`` does not show."""
    return in_forward_mode() or torch._C._are_functorch_transforms_active()


def needs_grad(*args: Any) -> bool:
    if torch.is_grad_enabled():
        for x in args:
            if isinstance(x, Tensor) and x.requires_grad:
                return True
    return False


def untraced_property(getter: Callable[[Any], Any]) -> property:
    """Return a property that torch.compile reads on each call of a graph, and does not trace."""
    # Dynamo's guards compare tensors by id, so each object's latest answer has to stay alive.
    latest: dict[int, Any] = {}

    def read(owner: object) -> Any:
        if id(owner) not in latest:
            weakref.finalize(owner, latest.pop, id(owner), None)
        answer = latest[id(owner)] = getter(owner)
        return answer

    # PyInstanceMethod_New makes the getter look like one of pybind11's.
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
    return property(signature(("PyInstanceMethod_New", ctypes.pythonapi))(untraced(read)))


def product_rule(product: Operator, primals: Sequence[Tensor], tangents: Sequence[Any]) -> Tensor:
    """Return the tangent of a function that is linear in each argument."""
    term, *others = (
        product(*primals[:k], tangent, *primals[k + 1 :])
        for k, tangent in enumerate(tangents)
        if tangent is not None
    )
    return sum(others, term)


def define(
    name: str,
    kernel: Callable[..., R],
    *,
    shape: Callable[..., R],
    save: Callable[..., tuple[Tensor, ...]] = lambda *args: (),
    backward: Callable[..., tuple[Tensor | None, ...]] | None = None,
    tangent: Callable[..., Any] | None = None,
    batched: Callable[..., tuple[R, Any] | None] | None = None,
) -> Callable[..., R]:
    """Define the operator ``sptensor::name``, and return a function that calls it as `kernel`.

    `shape(*args)` returns an empty result, and `save(ctx, output, *args)` the tensors that
    `backward(ctx, saved, grad)` and `tangent(ctx, saved, *tangents)` need. `batched(dims, *args)`
    returns a result and its batch dimension, or None to fall back on a loop over the batch.

    An operator that gives integers needs no derivatives. If the last argument is a list of tensors,
    `save`, `backward` and `tangent` see its items as separate arguments. A kernel may return a
    pair whose second tensor holds integers, and `backward` then gets the gradient of the first.
    """
    schema = torch.library.infer_schema(kernel, mutates_args=())
    kernel = partial(threads.with_team, kernel)
    _LIBRARY.define(name + schema, tags=_TAGS)
    operator: Operator = getattr(torch.ops.sptensor, name).default
    function = backward and _autograd_function(name, save, backward, tangent)
    autograd_kernel = partial(_autograd_kernel, operator, function)
    _LIBRARY.impl(name, untraced(kernel), "CompositeExplicitAutograd")
    _LIBRARY.impl(name, untraced(autograd_kernel), "Autograd", with_keyset=True)
    torch.library.register_fake(f"sptensor::{name}", shape, lib=_LIBRARY)
    torch.library.register_vmap(
        f"sptensor::{name}", partial(_vmap_rule, operator, batched), lib=_LIBRARY
    )
    eager: Any = backward and _eager_function(name, kernel, save, backward)

    def call(*args: Any) -> Any:
        if is_eager(*args):
            if not needs_grad(*args):
                return kernel(*args)
            # Inside another operator's kernel autograd is off, which only the dispatcher knows.
            if eager and not torch._C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD):
                return eager.apply(*args)
        return operator(*args)

    return call


def _autograd_kernel(operator: Any, function: Any, keys: Any, *args: Any) -> Any:
    """Run the operator below autograd, then attach its derivatives if any are needed."""
    with torch._C._AutoDispatchBelowAutograd():
        output = operator.redispatch(keys & torch._C._after_autograd_keyset, *args)
    if function is None:
        return output
    if isinstance(args[-1], list):
        args = (*args[:-1], *args[-1])
    if not needs_grad(*args) and not any(_is_dual(x) for x in args if isinstance(x, Tensor)):
        return output
    with enable_single_level_autograd_function():
        return function.apply(*args, [output])  # In a list, so that it does not count as an input.


def _is_dual(tensor: Tensor) -> bool:
    return (tensor.is_floating_point() or tensor.is_complex()) and has_tangent(tensor)


def _vjp(backward: Any, ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    # Autograd ignores further results that are None.
    if grad is None:
        return (None,) * len(ctx.needs_input_grad)
    return *threads.with_team(backward, ctx, ctx.saved_tensors, grad), None


def _function_type(name: str, **methods: Any) -> type:
    return type(name, (_SingleLevelFunction,), {k: staticmethod(v) for k, v in methods.items()})


def _eager_function(name: str, kernel: Any, save: Any, backward: Any) -> type:
    """Return an autograd function that runs the kernel itself, for reverse mode alone."""

    def forward(ctx: Any, *args: Any) -> Any:
        output = kernel(*args)
        ctx.save_for_backward(*save(ctx, output, *args))
        ctx.set_materialize_grads(False)
        return output

    return _function_type(name, forward=forward, backward=partial(_vjp, backward))


def _autograd_function(name: str, save: Any, backward: Any, tangent: Any) -> type:
    """Return an autograd function that attaches derivatives to a result already computed."""

    def forward(ctx: Any, *args: Any) -> Any:
        output = args[-1].pop()
        saved = save(ctx, output, *args[:-1])
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        return output

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which would lose the tangents of outer levels.
        with forward_ad._set_fwd_grad_enabled(True):
            unpack: Any = forward_ad.unpack_dual
            primals = [unpack(x, level=0).primal for x in ctx.saved_tensors]
            return tangent(ctx, primals, *tangents[:-1])

    return _function_type(name, forward=forward, backward=partial(_vjp, backward), jvp=jvp)


def _vmap_rule(operator: Operator, batched: Any, info: Any, dims: Any, *args: Any) -> Any:
    """Apply the operator's own batching rule, or else call it on each item of the batch."""
    if batched and (result := batched(dims, *args)):
        return result
    pairs = list(zip(args, dims, strict=True))
    results = [
        operator(*(arg if dim is None else arg.select(dim, item) for arg, dim in pairs))
        for item in range(info.batch_size)
    ]
    if isinstance(results[0], tuple):
        return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0)
    return torch.stack(results), 0
