"""Handlers for the functions that layers share.

Each takes PyG's own function and then its arguments, and returns its result or a `Declined`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sptensor._core.interceptor import Declined
from sptensor._interop import torch_steps as steps
from sptensor._interop.accelerate.pyg.offers import (
    NOT_FASTER,
    TOO_SMALL,
    TRACED,
    UNUSUAL,
    is_too_small,
    step_for,
)
from sptensor._interop.torch_steps import INTEGERS, is_plain

OVERRIDDEN = Declined("a step that we do not know")

_REDUCTIONS = {"add": "sum", "amin": "min", "amax": "max"}
_REDUCTIONS |= {name: name for name in ("sum", "mean", "min", "max")}


def pygs_name(function: Any) -> str | None:
    """Return the qualified name of a function of PyG's. A wrapper may copy all but its globals."""
    is_pygs = (
        getattr(function, "__globals__", {}).get("__name__", "").startswith("torch_geometric.")
    )
    return str(function.__code__.co_qualname) if is_pygs else None


def _calls_pygs(original: Any, *names: str) -> bool:
    return all(pygs_name(original.__globals__[name]) for name in names)


def _group_count(step: str, src: Any, index: Any, dim: Any, size: Any) -> int | Declined:
    """Return the number of groups, if the rows of `src` are ours to reduce."""
    if not steps.can_step():
        return TRACED
    if not (is_plain(src) and is_plain(index, INTEGERS) and type(dim) is int):
        return UNUSUAL
    if dim not in (0, -src.ndim) or index.ndim != 1 or index.shape != src.shape[:1]:
        return UNUSUAL
    if not (src.numel() and src.is_contiguous()):
        return NOT_FASTER
    size = int(index.max()) + 1 if size is None else size
    if type(size) is not int or size <= 0:
        return UNUSUAL
    return NOT_FASTER if is_too_small(step, src.numel(), size / len(index)) else size


def scatter(
    _: Any, src: Any, index: Any, dim: Any = 0, dim_size: Any = None, reduce: Any = "sum"
) -> Tensor | Declined:
    if not isinstance(src, Tensor) or (op := _REDUCTIONS.get(reduce)) is None:
        return UNUSUAL
    if is_too_small(step := step_for("scatter", op, src), src.numel()):
        return NOT_FASTER
    if isinstance(size := _group_count(step, src, index, dim, dim_size), Declined):
        return size
    return steps.reduce(op, index, None, src, None, size)


def softmax(
    original: Any, src: Any, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: Any = 0
) -> Tensor | Declined:
    if isinstance(size := _group_count("softmax", src, index, dim, num_nodes), Declined):
        return size
    if not _calls_pygs(original, "scatter"):
        return OVERRIDDEN
    return steps.softmax(index, src, size) if ptr is None else UNUSUAL


def _with_one_loop_each(edge_index: Tensor, nodes: int) -> Tensor:
    """Return the edges that are not loops, and then a loop for each node."""
    ends = np.from_dlpack(edge_index)
    is_kept = ends[0] != ends[1]
    count = int(np.count_nonzero(is_kept))
    result = edge_index.new_empty((2, count + nodes))
    for row, given in zip(np.from_dlpack(result), ends, strict=True):
        row[:count], row[count:] = (
            given if count == len(given) else given[is_kept],
            np.arange(nodes),
        )
    return result


def gcn_norm(
    original: Any,
    edge_index: Any,
    edge_weight: Any = None,
    num_nodes: Any = None,
    improved: Any = False,
    add_self_loops: Any = True,
    flow: Any = "source_to_target",
    dtype: Any = None,
) -> tuple[Tensor, Tensor] | Declined:
    """Weigh each edge by the inverse roots of its ends' degrees, if the graph has no weights."""
    if edge_weight is not None or type(edge_index) is not Tensor:
        return UNUSUAL
    count = edge_index.numel()
    if not count or (not add_self_loops and is_too_small("gcn_norm without loops", count)):
        return TOO_SMALL
    if not steps.can_step():
        return TRACED
    if not _calls_pygs(original, "scatter", "add_remaining_self_loops"):
        return OVERRIDDEN
    dtype = torch.get_default_dtype() if dtype is None else dtype
    if not (is_plain(edge_index, INTEGERS) and edge_index.shape[:-1] == (2,)):
        return UNUSUAL
    if dtype not in steps.FLOATS or type(num_nodes) is not int or num_nodes <= 0:
        return UNUSUAL
    end = ("target_to_source", "source_to_target").index(flow)
    if add_self_loops:
        edge_index = _with_one_loop_each(edge_index, num_nodes)
    weights = torch.ones(edge_index.size(1), dtype=dtype)
    degrees = steps.run("sum", weights.new_zeros(num_nodes), edge_index[end], None, weights)
    roots = degrees.rsqrt().masked_fill_(degrees == 0, 0)
    return edge_index, steps.run("dot", weights, edge_index[0], edge_index[1], roots, roots)
