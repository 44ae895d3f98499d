"""Message passing along a list of edges."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sptensor._interop import torch_steps as steps
from sptensor._tuning.backend import MAX_DEGREE_UNSORTED
from sptensor.torch._arguments import check_dense, check_reduction, checked_size
from sptensor.torch._products import _product
from sptensor.torch._promotion import at_least_float32, promoted
from sptensor.torch._reductions import extremes
from sptensor.torch._scatter import reduce as reduce_groups
from sptensor.torch._sparse import EDGES, Unpacked


def propagate(
    edge_index: Tensor,
    x: Tensor,
    weights: Tensor | None = None,
    *,
    reduce: str = "sum",
    size: int | tuple[int | None, int | None] | None = None,
) -> Tensor:
    """Send rows of `x` along the edges of a graph, and reduce what each node gets, with gradients.

    Edge ``k`` sends ``weights[k] * x[edge_index[0, k]]`` to node ``edge_index[1, k]``, as in
    PyTorch Geometric. The edges may come in any order, and a repeated edge counts each time. The
    messages are never stored.

    Parameters
    ----------
    edge_index : Tensor of int
        The source and the target of each edge, with shape ``(2, edges)``.
    x : Tensor
        The features of the source nodes, with shape ``(nodes, ...)``, on the same device.
    weights : Tensor, optional
        A weight for each edge, in the order of `edge_index`. The shape is ``(edges,)``, or
        ``(edges, heads)`` if `x` has shape ``(nodes, heads, ...)``.
    reduce : {"sum", "mean", "min", "max"}, default: "sum"
        The reduction. A mean divides by the number of edges, and a node with none gets zero. The
        gradient of a minimum or maximum goes to the first edge that has it.
    size : int or (int, int), optional
        The number of target nodes, if that differs from ``len(x)``. A pair has the numbers of
        sources and of targets, as in PyTorch Geometric.

    Returns
    -------
    Tensor
        A tensor shaped as `x`, but with a row for each target node. Its dtype follows PyTorch's
        promotion rules, except that the mean of integers or bools is float64.

    Raises
    ------
    IndexError
        If a source or a target is negative or too large.
    TypeError
        If an argument is not a dense tensor, or `edge_index` does not hold integers.
    ValueError
        If the shapes or devices do not match.

    See Also
    --------
    spmm : The same with a sparse matrix, which is sorted only once.
    scatter : Reduce messages that you have computed yourself.
    scatter_softmax : Turn the edges' scores into weights.

    Notes
    -----
    Derivatives of any order work in reverse and forward mode, and with ``torch.func``.
    ``torch.compile`` traces the call without breaking its graph.

    Examples
    --------
    >>> edge_index = torch.tensor([[2, 0, 2], [0, 1, 0]])  # The edge from 2 to 0 is repeated.
    >>> x = torch.tensor([1.0, 10.0, 100.0])
    >>> propagate(edge_index, x)
    tensor([200.,   1.,   0.])
    >>> propagate(edge_index, x, torch.tensor([1.0, 5.0, 2.0]), reduce="mean")
    tensor([150.,   5.,   0.])
    """
    function = "propagate"
    check_reduction(function, "argument #4 'reduce'", reduce)
    if isinstance(edge_index, Tensor) and hasattr(edge_index, "as_tensor"):  # PyG's EdgeIndex.
        edge_index = edge_index.as_tensor()
    check_dense(function, edge_index=edge_index, x=x, weights=x if weights is None else weights)
    _check_operands(function, edge_index, x)
    rows, count = _target_count(function, size, x.shape[0]), edge_index.shape[1]
    heads = 1 if weights is None else _head_count(function, weights, x, count)
    if reduce in ("sum", "mean") and _is_ordinary(edge_index, x, weights, rows):
        return steps.reduce(reduce, edge_index[1], edge_index[0], x, weights, rows)
    weights = x.new_ones(count) if weights is None else weights
    if reduce in ("min", "max") and (x.is_complex() or weights.is_complex()):
        raise TypeError(f"{function}: complex numbers have no {reduce}")
    weights, x = promoted(weights, [x])
    dtype, shape = x.dtype, (rows, *x.shape[1:])
    if x.is_floating_point() or x.is_complex():
        weights, x = at_least_float32(weights), at_least_float32(x)
    elif reduce == "mean":
        weights, x, dtype = weights.double(), x.double(), torch.float64
    weights = weights.reshape(count, heads)
    x = x.reshape(x.shape[0], heads, math.prod(shape[1:]) // max(heads, 1))
    edges = Unpacked(EDGES, [edge_index[1], edge_index[0]], weights, (rows, x.shape[0]), True)
    if reduce in ("min", "max"):
        result = extremes(edges, weights, x, reduce)
    else:
        result = _product(*edges.matrix, weights, x, rows)
    if reduce == "mean":
        ones = torch.ones_like(edge_index[1], dtype=torch.int64)
        result = (
            result / reduce_groups(edge_index[1], ones, "sum", rows, 0).clamp(min=1)[:, None, None]
        )
    return result.reshape(shape).to(dtype)


def _is_ordinary(edge_index: Tensor, x: Tensor, weights: Tensor | None, rows: int) -> bool:
    """Whether the call needs no operator, conversion or sort. That gains 3x on a small graph."""
    if not (steps.can_step() and steps.is_plain(x) and steps.is_plain(edge_index, steps.INTEGERS)):
        return False
    if weights is not None and not steps.is_plain(weights, (x.dtype,)):
        return False
    if not (x.numel() and edge_index.numel() and rows):
        return False
    ends = np.from_dlpack(edge_index)
    return ends.min() >= 0 and all(
        index.max() < size and np.bincount(index).max() <= MAX_DEGREE_UNSORTED
        for index, size in zip(ends, (len(x), rows), strict=True)
    )


def _check_operands(function: str, edge_index: Tensor, x: Tensor) -> None:
    what, dtype = f"{function}: argument #1 'edge_index'", edge_index.dtype
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        raise TypeError(f"{what} must hold integers, but has dtype {dtype}")
    if edge_index.ndim != 2 or edge_index.shape[0] != 2:
        raise ValueError(f"{what} must have shape (2, edges), not {tuple(edge_index.shape)}")
    if not x.ndim:
        raise ValueError(f"{function}: argument #2 'x' must have a row for each node, but is 0-D")


def _target_count(function: str, size: Any, sources: int) -> int:
    if isinstance(size, (tuple, list)):
        if len(size) != 2 or (size[0] is not None and size[0] != sources):
            raise ValueError(
                f"{function}: argument #5 'size' is {size}, but a pair must start with {sources}, "
                "the number of rows of 'x'"
            )
        size = size[1]
    return sources if size is None else checked_size(function, 5, size)


def _head_count(function: str, weights: Tensor, x: Tensor, count: int) -> int:
    if weights.shape == (count,) or weights.shape == (count, 1):
        return 1
    if weights.shape != (count, *x.shape[1:2]):
        with_heads = f" or {(count, x.shape[1])}" if x.ndim > 1 else ""
        raise ValueError(
            f"{function}: argument #3 'weights' must have shape {(count,)}{with_heads}, "
            f"not {tuple(weights.shape)}"
        )
    return x.shape[1]
