"""Differentiable steps along edges, for `sptensor.torch.propagate` and accelerated PyG.

They are plain `autograd.Function`s, since only eager calls on plain tensors come here. That saves
the cost of an operator. A backward pass can still be given any tensor, such as a batch of
gradients, and then PyTorch's own operators do the step.

Tensors of features have shape (rows, ...), and weights (edges,) or (edges, heads). Where an index
is None, edge k has row k at that end.
"""

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from sptensor._backend.cpu.products import empty_aligned
from sptensor._core.runtime import threads
from sptensor._core.runtime.tier import edges
from sptensor._interop.torch_operators import is_eager
from sptensor._tuning.accelerate import PYG_WIDE_ROW_BYTES
from sptensor._tuning.backend import MMAP_THRESHOLD_BYTES

Index = Tensor | None

FLOATS = torch.float32, torch.float64
# With int32 indices, PyTorch's scatter raises or gives other gradients, depending on the width.
INTEGERS = (torch.int64,)

_CODES = {torch.float32: "f4", torch.float64: "f8", torch.int64: "i8"}
_CODES = {dtype: np.dtype(code).str for dtype, code in _CODES.items()}
_C: Any = torch._C


def can_step() -> bool:
    """Whether nothing records, transforms or replaces PyTorch's operators, except autograd."""
    # A checkpoint's second run must save the same tensors, even if we cannot answer it.
    return (
        not torch.compiler.is_compiling()
        and is_eager()
        and not _C._autograd._top_saved_tensors_default_hooks(True)
    )


def is_plain(x: Any, dtypes: tuple[torch.dtype, ...] = FLOATS) -> bool:
    """Whether `x` is a dense tensor of these dtypes, with its values in the CPU's memory."""
    return (
        (type(x) is Tensor or type(x) is torch.nn.Parameter)
        and x.dtype in dtypes
        and x.is_cpu
        and x.layout is torch.strided
        and _C._has_storage(x)
        and not (x.is_nested or x.is_neg() or x._is_zerotensor())
    )


def is_wide(x: Tensor) -> bool:
    return x.nbytes >= PYG_WIDE_ROW_BYTES * x.size(0)


def _array(x: Tensor | None, heads: int = 0) -> Any:
    """View a tensor's memory. `Tensor.numpy` would forbid resizing the tensor ever after."""
    if x is None:
        return None
    x, size = x.contiguous(), x.numel()
    shape = (x.size(0), heads, size // (x.size(0) * heads)) if heads else (size,)
    memory = {"data": (x.data_ptr(), False), "shape": shape, "typestr": _CODES[x.dtype]}
    return np.asarray(SimpleNamespace(__array_interface__=memory, owner=x))


def run(
    op: str,
    out: Tensor,
    targets: Index,
    sources: Index,
    x: Tensor,
    own: Tensor | None = None,
    factors: Tensor | None = None,
    heads: int = 1,
    slope: float = 0.0,
) -> Tensor:
    """Fill `out`, which is contiguous, by `along_edges`."""
    arrays = _array(out, 1), _array(targets), _array(sources), _array(x, heads), _array(own, 1)
    if not threads.with_team(edges.along_edges, op, *arrays, _array(factors), slope):
        raise IndexError("an index of an edge is out of range")
    return out


def _empty(like: Tensor, shape: Sequence[int]) -> Tensor:
    """A large result is on huge pages, which are quicker to touch for the first time."""
    if math.prod(shape) * like.itemsize < MMAP_THRESHOLD_BYTES:
        return like.new_empty(shape)
    return torch.from_numpy(empty_aligned(tuple(shape), np.dtype(_CODES[like.dtype])))


def _take(x: Tensor, index: Any, shape: Sequence[int]) -> Tensor:
    """PyTorch's threads copy wide rows as quickly as we do, and are already running."""
    if is_wide(x) and x.is_contiguous():
        return torch.index_select(x, 0, index, out=_empty(x, shape))
    return run("copy", _empty(x, shape), None, index, x)


def counts(index: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(np.bincount(_array(index), minlength=size)).to(dtype)


def _rows(x: Tensor, index: Index) -> Tensor:
    return x if index is None else x.index_select(0, index)


def _add_rows(terms: Tensor, index: Index, size: int) -> Tensor:
    if index is None:
        return terms
    return terms.new_zeros((size, *terms.shape[1:])).index_add(0, index, terms)


def _is_ours(grad: Tensor) -> bool:
    return is_plain(grad) and can_step()


def kept(x: Tensor, is_needed: bool) -> Tensor:
    """Copy `x` if a gradient needs it. PyG keeps only its rows, so it may be changed in place."""
    return x.clone() if is_needed and torch.is_grad_enabled() else x


class _Send(Function):
    """out[t] = the sum of weights[k] * x[s]"""

    @staticmethod
    def forward(
        ctx: Any, targets: Index, sources: Index, x: Tensor, weights: Tensor | None, size: int
    ) -> Tensor:
        ctx.size, shape = x.size(0), (size, *x.shape[1:])
        needs = ctx.needs_input_grad
        ctx.save_for_backward(
            targets, sources, x if needs[3] else None, weights if needs[2] else None
        )
        if weights is None and targets is None:
            return _take(x, sources, shape)
        ctx.heads = () if weights is None else weights.shape[1:]
        heads = math.prod(ctx.heads)
        return run("sum", x.new_zeros(shape), targets, sources, x, None, weights, heads)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        targets, sources, x, weights = ctx.saved_tensors
        grad_x = grad_weights = None
        if ctx.needs_input_grad[2]:
            grad_x = _send_back(sources, targets, grad, weights, ctx.size)
        if x is not None and _is_ours(grad) and not torch.is_grad_enabled():
            out = x.new_empty((len(targets), *ctx.heads))
            grad_weights = run("dot", out, targets, sources, x, grad, None, math.prod(ctx.heads))
        elif x is not None:
            terms = _rows(grad, targets) * _rows(x, sources)
            grad_weights = terms.reshape(len(targets), *ctx.heads, -1).sum(-1)
        return None, None, grad_x, grad_weights, None


send: Callable[[Index, Index, Tensor, Tensor | None, int], Tensor] = _Send.apply


def _send_back(
    targets: Index, sources: Index, grad: Tensor, weights: Tensor | None, size: int
) -> Tensor:
    if _is_ours(grad):
        return send(targets, sources, grad, weights, size)
    terms = _rows(grad, sources)
    if weights is not None:
        terms = terms * weights.reshape((weights.shape + (1,) * grad.ndim)[: grad.ndim])
    return _add_rows(terms, targets, size)


class _Extreme(Function):
    """out[t] = the "min" or "max" of x[s], or zero. Ties share the gradient."""

    @staticmethod
    def forward(ctx: Any, targets: Tensor, sources: Index, x: Tensor, op: str, size: int) -> Tensor:
        out = x.new_full((size, *x.shape[1:]), math.inf if op == "min" else -math.inf)
        run(op, out, targets, sources, x)
        out.index_fill_(0, (counts(targets, size, x.dtype) == 0).nonzero().view(-1), 0)
        ctx.save_for_backward(targets, sources, x, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        targets, sources, x, out = ctx.saved_tensors
        # PyTorch's `scatter_reduce` counts the zero that it starts from as one of the ties.
        start = (out == 0).to(x.dtype)
        if _is_ours(grad) and not torch.is_grad_enabled():
            shares = grad / run("ties", start, targets, sources, x, out)
            result = run("ties", x.new_zeros(x.shape), sources, targets, out, x, shares)
        else:
            is_tie = (_rows(out, targets) == _rows(x, sources)).to(x.dtype)
            shares = grad / (start + _add_rows(is_tie, targets, len(out)))
            result = _add_rows(is_tie * _rows(shares, targets), sources, len(x))
        return None, None, result, None, None


def reduce(
    op: str, targets: Tensor, sources: Index, x: Tensor, weights: Tensor | None, size: int
) -> Tensor:
    """Reduce the messages to each target. The "min" and "max" take no weights."""
    if op in ("min", "max"):
        x = kept(x, x.requires_grad and sources is not None)
        return _Extreme.apply(targets, sources, x, op, size)  # type: ignore[no-untyped-call]
    x = kept(x, weights is not None and weights.requires_grad)
    sums = send(targets, sources, x, weights, size)
    if op == "sum":
        return sums
    return sums / counts(targets, size, x.dtype).clamp_(min=1).view(-1, *[1] * (x.ndim - 1))


class _Softmax(Function):
    @staticmethod
    def forward(ctx: Any, index: Tensor, x: Tensor, size: int) -> Tensor:
        totals = run("max", x.new_full((size, *x.shape[1:]), -math.inf), index, None, x)
        out = run("subtract", _empty(x, x.shape), None, index, totals, x).exp_()
        run("sum", totals.zero_(), index, None, out)
        ctx.size = size
        ctx.save_for_backward(index, run("divide", out, None, index, totals, out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        index, out = ctx.saved_tensors
        terms = grad * out
        totals = _send_back(index, None, terms, None, ctx.size)
        if _is_ours(grad) and not torch.is_grad_enabled():
            return (
                None,
                run("subtract", terms.contiguous(), None, index, totals, grad).mul_(out),
                None,
            )
        return None, (grad - _rows(totals, index)) * out, None


def softmax(index: Tensor, x: Tensor, size: int) -> Tensor:
    return kept(_Softmax.apply(index, x, size), x.requires_grad)  # type: ignore[no-untyped-call]


class _Scores(Function):
    """GATv2's scores: out[k] = (att * leaky_relu(own[t] + x[s])).sum(-1)"""

    @staticmethod
    def forward(
        ctx: Any,
        targets: Tensor,
        sources: Tensor,
        own: Tensor,
        x: Tensor,
        att: Tensor,
        slope: float,
    ) -> Tensor:
        ctx.slope, heads = slope, x.size(1)
        ctx.save_for_backward(targets, sources, own, x, att)
        out = _empty(x, (len(targets), heads))
        return run("scores", out, targets, sources, x, own, att, heads, slope)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        targets, sources, own, x, att = ctx.saved_tensors
        sums = []
        for to, start, a, b in (targets, sources, own, x), (sources, targets, x, own):
            if _is_ours(grad) and not torch.is_grad_enabled():
                out = a.new_zeros(a.shape)
                sums.append(run("slopes", out, to, start, b, a, grad, x.size(1), ctx.slope))
            else:
                terms, is_positive = grad.unsqueeze(-1), _rows(a, to) + _rows(b, start) > 0
                sums.append(_add_rows(terms.where(is_positive, terms * ctx.slope), to, len(a)))
        # leaky_relu(z) is z times its slope at z, so this gradient needs no pass over the edges.
        grad_att = (sums[0] * own).sum(0, keepdim=True) + (sums[1] * x).sum(0, keepdim=True)
        return None, None, sums[0] * att, sums[1] * att, grad_att, None


scores: Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, float], Tensor] = _Scores.apply
