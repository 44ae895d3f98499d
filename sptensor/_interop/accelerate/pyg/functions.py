"""Handlers for the functions of `torch_geometric.utils`.

Each takes PyG's own function and then its arguments, and returns its result or a `Declined`.
"""

from typing import Any

from torch import Tensor

from sptensor._core.interceptor import NO_GAIN, Declined
from sptensor._interop.accelerate.pyg import steps
from sptensor._interop.accelerate.pyg.steps import INTEGERS, TOO_SMALL, TRACED, UNUSUAL, is_plain

_REDUCTIONS = {"add": "sum", "amin": "min", "amax": "max"}
_REDUCTIONS |= {name: name for name in ("sum", "mean", "min", "max")}


def _group_count(src: Any, index: Any, dim: Any, size: Any) -> int | Declined:
    """Return the number of groups, if the rows of `src` are ours to reduce."""
    if isinstance(src, Tensor) and steps.is_too_small(src.numel()):
        return TOO_SMALL
    if not steps.is_eager():
        return TRACED
    if not (is_plain(src) and is_plain(index, INTEGERS) and type(dim) is int):
        return UNUSUAL
    if dim not in (0, -src.ndim) or index.ndim != 1 or index.shape != src.shape[:1]:
        return UNUSUAL
    if not src.is_contiguous():
        return Declined(NO_GAIN)
    size = int(index.max()) + 1 if size is None else size
    return size if type(size) is int and size > 0 else UNUSUAL


def scatter(
    _: Any, src: Any, index: Any, dim: Any = 0, dim_size: Any = None, reduce: Any = "sum"
) -> Tensor | Declined:
    if isinstance(size := _group_count(src, index, dim, dim_size), Declined):
        return size
    if reduce not in _REDUCTIONS:
        return UNUSUAL
    return steps.reduce(_REDUCTIONS[reduce], index, None, src, None, size)


def softmax(
    _: Any, src: Any, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: Any = 0
) -> Tensor | Declined:
    if isinstance(size := _group_count(src, index, dim, num_nodes), Declined):
        return size
    return steps.softmax(index, src, size) if ptr is None else UNUSUAL
