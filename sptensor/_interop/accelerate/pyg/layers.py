"""Handlers for the methods of PyG's `MessagePassing`.

Each takes PyG's own function and then its arguments, and returns its result or a `Declined`. One
that skips some of the layer's methods first checks that they are PyG's, and have no hooks.
"""

import sys
from typing import Any

import torch
from torch import Tensor

from sptensor._core.interceptor import Declined
from sptensor._interop import torch_steps as steps
from sptensor._interop.accelerate.pyg.functions import OVERRIDDEN, pygs_name
from sptensor._interop.accelerate.pyg.offers import (
    NOT_FASTER,
    TOO_SMALL,
    TRACED,
    UNUSUAL,
    is_too_small,
    step_for,
)
from sptensor._interop.torch_steps import INTEGERS, is_plain

_OBSERVED = Declined("hooks, explaining or decomposed layers")

# The `message` methods that give x_j, or x_j times a weight: for each, the name of that argument,
# and whether it may be None.
_MESSAGES = {
    f"{layer}.message": weight
    for layers, weight in {
        "MessagePassing GINConv MFConv SAGEConv SignedConv": (None, True),
        "APPNP GatedGraphConv GCN2Conv GCNConv GraphConv LGConv": ("edge_weight", True),
        "MixHopConv SimpleConv TAGConv WLConvContinuous": ("edge_weight", True),
        "ARMAConv ClusterGCNConv PDNConv SGConv SSGConv": ("edge_weight", False),
        "ChebConv": ("norm", False),
        "GATConv GATv2Conv": ("alpha", False),
    }.items()
    for layer in layers.split()
}
_AGGREGATIONS = {f"{op.title()}Aggregation.forward": op for op in ("sum", "mean", "min", "max")}
_COLLECTING = (
    "_check_input",
    "_set_size",
    "_index_select",
    "_index_select_safe",
    "_collect",
    "_lift",
)
_HOOKS = [
    f"_{step}_forward{when}_hooks"
    for step in ("propagate", "message", "aggregate", "edge_update")
    for when in ("_pre", "")
]
_MODULE_HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"


def _method_name(owner: Any, name: str) -> str | None:
    return None if name in vars(owner) else pygs_name(getattr(type(owner), name, None))


def _obstacle(layer: Any, original: Any, collect: str, *skipped: str) -> Declined | None:
    """Say why the layer's own steps have to run, if they do."""
    if not steps.can_step():
        return TRACED
    state = vars(layer)
    if layer.explain or layer.decomposed_layers != 1 or any(state[name] for name in _HOOKS):
        return _OBSERVED
    if any(_method_name(layer, name) != f"MessagePassing.{name}" for name in _COLLECTING + skipped):
        return OVERRIDDEN
    written = original.__globals__.get(collect)
    if written and (collect in state or getattr(type(layer), collect) is not written):
        return OVERRIDDEN
    return None


def _reduction(aggregation: Any) -> str | Declined:
    op = _AGGREGATIONS.get(_method_name(aggregation, "forward") or "")
    if op is None or not (
        _method_name(aggregation, "__call__") and _method_name(aggregation, "reduce")
    ):
        return OVERRIDDEN
    if not pygs_name(type(aggregation).reduce.__globals__["scatter"]):
        return OVERRIDDEN
    everywhere = torch.nn.modules.module
    if any(getattr(aggregation, x) or getattr(everywhere, f"_global{x}") for x in _MODULE_HOOKS):
        return _OBSERVED
    return op


def _is_written(original: Any) -> bool:
    """Whether PyG wrote this method for one class. Otherwise it is the general one."""
    return "CollectArgs" in original.__globals__


def _ends(
    original: Any, layer: Any, edge_index: Any, size: Any, x: Any
) -> tuple[Tensor, Tensor, int] | None:
    """Return the targets, the sources and the number of targets, or None for an unusual call."""
    is_typed = type(edge_index) is sys.modules["torch_geometric"].EdgeIndex
    plain = edge_index.as_tensor() if is_typed else edge_index
    if not is_plain(plain, INTEGERS):
        return None
    sizes = layer._check_input(edge_index, size)
    # Given the order, PyG finds a missing size from the indices, or has a fused product.
    if is_typed and edge_index.is_sorted and (None in sizes or layer.SUPPORTS_FUSED_EDGE_INDEX):
        return None
    start, end = (0, 1) if layer.flow == "source_to_target" else (1, 0)
    if isinstance(x, Tensor):
        layer._set_size(sizes, start, x)
    elif len(x) != 2 or (start and not _is_written(original)):
        return None  # In the reverse flow, the general method takes its sources from x[1].
    else:
        for side in 0, 1:
            if isinstance(x[side], Tensor):
                layer._set_size(sizes, side, x[side])
    count = sizes[start] if sizes[end] is None else sizes[end]
    return (plain[end], plain[start], count) if type(count) is int and count > 0 else None


def _is_too_small(step: str, layer: Any, index: Any, x: Any, targets: int = 0) -> bool:
    count, rows = index.shape[-1], x.shape[layer.node_dim]
    if not (count and rows):
        return True
    return is_too_small(step, x.numel() // rows * count, max(rows, targets) / count)


def _has_just(original: Any, given: dict[str, Any], names: set[str | None]) -> bool:
    """Whether these arguments are given, and PyG's function takes them and needs no others."""
    code = original.__code__
    taken = set(code.co_varnames[: code.co_argcount]) - {"self", "edge_index", "size"}
    return given.keys() == names - {None} and (given.keys() == taken or not _is_written(original))


def propagate(
    original: Any, layer: Any, edge_index: Any, /, *, size: Any = None, **given: Any
) -> Tensor | Declined:
    pair = given.get("x")
    x = pair[0] if type(pair) is tuple or type(pair) is list else pair
    if not (isinstance(edge_index, Tensor) and isinstance(x, Tensor)):
        return UNUSUAL
    if _is_too_small("propagate", layer, edge_index, x):
        return TOO_SMALL
    if (message := _MESSAGES.get(_method_name(layer, "message") or "")) is None:
        return OVERRIDDEN
    name, is_optional = message
    weights = given.get(name or "")
    if obstacle := _obstacle(layer, original, "collect", "aggregate", "update"):
        return obstacle
    if isinstance(op := _reduction(layer.aggr_module), Declined):
        return op
    if not (is_plain(x) and _has_just(original, given, {"x", name})):
        return UNUSUAL
    if (ends := _ends(original, layer, edge_index, size, pair)) is None:
        return UNUSUAL
    targets, sources, count = ends
    if _is_too_small(step_for("propagate", op, x), layer, targets, x, count):
        return NOT_FASTER
    axis = range(x.ndim)[layer.node_dim]
    if weights is None:
        fits = is_optional
    elif not is_plain(weights, (x.dtype,)) or op in ("min", "max"):
        fits = False
    elif name == "alpha":
        fits = (axis, x.ndim) == (0, 3) and weights.shape == (len(targets), x.size(1))
    else:
        weights = weights.squeeze(1) if weights.ndim == 2 else weights
        fits = axis == x.ndim - 2 and weights.shape == targets.shape
    if not fits:
        return UNUSUAL
    if not axis:
        return steps.reduce(op, targets, sources, x, weights, count)
    out = steps.reduce(op, targets, sources, x.movedim(axis, 0), weights, count)
    return out.movedim(0, axis).clone(memory_format=torch.contiguous_format)


def edge_updater(original: Any, layer: Any, edge_index: Any, /, **given: Any) -> Tensor | Declined:
    """GATv2's attention, without the features of each edge."""
    if _method_name(layer, "edge_update") != "GATv2Conv.edge_update":
        return OVERRIDDEN
    (x, own), att = given["x"], layer.att
    if isinstance(edge_index, Tensor) and _is_too_small("propagate", layer, edge_index, x):
        return TOO_SMALL
    if obstacle := _obstacle(layer, original, "edge_collect"):
        return obstacle
    if not _has_just(original, given, {"x", "edge_attr"}) or given["edge_attr"] is not None:
        return UNUSUAL
    if not is_plain(x) or not all(is_plain(other, (x.dtype,)) for other in (own, att)):
        return UNUSUAL
    if layer.node_dim or x.ndim != 3 or own.shape[1:] != x.shape[1:] or att.shape != x[:1].shape:
        return UNUSUAL
    ends, slope = _ends(original, layer, edge_index, None, (x, own)), layer.negative_slope
    if ends is None or not isinstance(slope, int | float):
        return UNUSUAL
    targets, sources, count = ends
    is_needed = any(tensor.requires_grad for tensor in (own, x, att))
    own, x = steps.kept(own, is_needed), steps.kept(x, is_needed)
    scores = steps.scores(targets, sources, own, x, att, slope)
    weights = type(layer).edge_update.__globals__["softmax"](scores, targets, None, count)
    return torch.nn.functional.dropout(weights, layer.dropout, layer.training)


def index_select(_: Any, layer: Any, src: Any, index: Any) -> Tensor | Declined:
    """The rows at one end of each edge, for any layer. The gain is in the gradient."""
    if not (src.requires_grad and torch.is_grad_enabled()):
        return NOT_FASTER
    if _is_too_small(step_for("scatter", "sum", src), layer, index, src):
        return NOT_FASTER
    if not steps.can_step():
        return TRACED
    if _method_name(layer, "_index_select_safe") != "MessagePassing._index_select_safe":
        return OVERRIDDEN
    if not (is_plain(src) and is_plain(index, INTEGERS) and index.ndim == 1):
        return UNUSUAL
    if layer.node_dim not in (0, -src.ndim) or not src.is_contiguous():
        return UNUSUAL
    return steps.send(None, index, src, None, len(index))
