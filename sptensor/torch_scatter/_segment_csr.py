"""Reducing and gathering between the offsets of an `indptr`, which becomes an index."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sptensor._backend.cpu.grouped import reduce_runs
from sptensor._backend.cpu.groups import is_sorted
from sptensor._core.kernels.indices import expand_indptr
from sptensor._core.runtime import pages
from sptensor._core.runtime.threads import with_team
from sptensor._interop.torch_operators import define, is_eager, needs_grad
from sptensor._typing import Array
from sptensor.torch_scatter import _reductions as reductions
from sptensor.torch_scatter._docstrings import GATHERED, OVERWRITTEN, documented
from sptensor.torch_scatter._index import (
    aligned,
    as_integers,
    check_out,
    fitted,
    last_axis,
    length_to_hold,
    resized,
)

_INT64 = np.dtype(np.int64)
_NUMPY_FLOATS = (torch.float32, torch.float64, torch.float16)


def _malformed(function: str, indptr: Tensor, count: int) -> ValueError:
    offsets = indptr.cpu().numpy()
    is_bad = (offsets < 0) | (offsets > count)
    is_bad[..., 1:] |= offsets[..., 1:] < offsets[..., :-1]
    position = tuple(np.argwhere(is_bad)[0].tolist())
    return ValueError(
        f"{function}: argument #2 'indptr' holds {offsets[position]} at position "
        f"{position if indptr.ndim > 1 else position[0]}, but must ascend from 0 or more to at "
        f"most {count}"
    )


def _offsets(function: str, indptr: Tensor, count: int) -> Array:
    """Return a checked copy of a vector on the CPU. It cannot change before it is used."""
    offsets = indptr.numpy().copy()
    if offsets.item(0) < 0 or offsets.item(-1) > count or not is_sorted(offsets):
        raise _malformed(function, indptr, count)
    return offsets


def _expand_vector(function: str, indptr: Tensor, count: int) -> tuple[Tensor, bool]:
    """Return the index for a vector on the CPU, and whether any position is in no group."""
    offsets = _offsets(function, indptr, count)
    first, last = offsets.item(0), offsets.item(-1)
    index, has_gaps = pages.empty(count, _INT64), last - first < count
    expand_indptr(index[:last], offsets)
    if has_gaps:
        index[:first] = index[last:] = len(offsets) - 1
    return torch.from_numpy(index), has_gaps


def _expand_kernel(function: str, indptr: Tensor, count: int) -> Tensor:
    """Return the group of each of `count` positions. Those in none get a spare, last group."""
    if indptr.is_cpu and indptr.ndim == 1:
        return _expand_vector(function, indptr, count)[0]
    is_capturing = indptr.is_cuda and torch.cuda.is_current_stream_capturing()
    if not is_capturing and ((indptr.diff() < 0).any() | ((indptr < 0) | (indptr > count)).any()):
        raise _malformed(function, indptr, count)
    # The number of offsets up to a position is one more than its group.
    starts = indptr.new_zeros(*indptr.shape[:-1], count + 1)
    index = starts.scatter_add_(-1, indptr, torch.ones_like(indptr))[..., :count].cumsum(-1)
    return index.masked_fill_(index == 0, indptr.shape[-1]).sub_(1)


_expand = define(
    "expand_indptr",
    _expand_kernel,
    shape=lambda _, indptr, count: indptr.new_empty(*indptr.shape[:-1], count),
)


def _checked_indptr(function: str, src: Tensor, indptr: Tensor) -> tuple[Tensor, int, int]:
    """Return the offsets, their axis, and the number of groups."""
    dim = last_axis(function, "indptr", src, indptr)
    indptr = as_integers(function, "indptr", src, indptr)
    if not indptr.shape[-1]:
        indptr = indptr.new_zeros(*indptr.shape[:-1], 1)
    if dim:
        shape = (*src.shape[:dim], indptr.shape[-1])
        indptr = fitted(function, "indptr", indptr, shape, dim)
    return indptr, dim, indptr.shape[-1] - 1


def _as_index(function: str, indptr: Tensor, count: int, ndim: int) -> tuple[Tensor, bool]:
    """Return an index in the form that reductions take, and whether it may use the spare group."""
    if indptr.ndim == 1 and is_eager(indptr, count):
        return _expand_vector(function, indptr, count)
    index = _expand(function, indptr, count)
    return index if index.ndim == 1 else aligned(index, ndim, 0), True


def _segments(
    function: str, reduction: Any, src: Tensor, indptr: Tensor, out: Tensor | None, *options: str
) -> Any:
    indptr, dim, size = _checked_indptr(function, src, indptr)
    if out is not None:
        check_out(function, src, out, dim, size)
    index, has_spare = _as_index(function, indptr, src.shape[dim], src.ndim)
    result = reduction(src, index, dim, size + int(has_spare), *options)
    if out is None and not has_spare:
        return result
    values, *rest = (
        x.narrow(dim, 0, size).contiguous()
        for x in (result if isinstance(result, tuple) else [result])
    )
    values = values if out is None else out.copy_(values)
    return (values, *rest) if rest else values


def _reduced(function: str, src: Tensor, indptr: Tensor, out: Tensor | None, op: str) -> Tensor:
    if out is None and is_eager(src, indptr) and not needs_grad(src):
        # With no gradient to spread, no index is needed.
        vector, dim, size = _checked_indptr(function, src, indptr)
        if vector.ndim == 1 and src.dtype in _NUMPY_FLOATS and size and src.numel():
            operands = _offsets(function, vector, src.shape[dim]), src.numpy(force=True)
            return torch.from_numpy(with_team(reduce_runs, op, *operands, dim))
    if op == "sum":
        return _segments(function, reductions.total, src, indptr, out)
    if op == "mean":
        return _segments(function, reductions.mean, src, indptr, out, "trunc")
    return _segments(function, reductions.extreme, src, indptr, out, op)


@documented(out=OVERWRITTEN)
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the values between consecutive offsets.

    `reduce` is "sum", "add", "mean", "min" or "max", as in `segment_sum_csr` and the others.

    Examples
    --------
    >>> segment_csr(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 2, 3]), reduce="max")
    tensor([5., 0., 4.])
    """
    if reduce in ("sum", "add", "mean", "min", "max"):
        return _reduced("segment_csr", src, indptr, out, "sum" if reduce == "add" else reduce)
    raise ValueError(
        f"segment_csr: 'reduce' is {reduce!r}, but must be 'sum', 'add', 'mean', 'min' or 'max'"
    )


@documented(out=OVERWRITTEN)
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Add up the values between consecutive offsets.

    Examples
    --------
    >>> segment_sum_csr(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    tensor([8., 0., 4.])
    """
    return _reduced("segment_sum_csr", src, indptr, out, "sum")


@documented(out=OVERWRITTEN)
def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Add up the values between consecutive offsets, as `segment_sum_csr` does.

    Examples
    --------
    >>> segment_add_csr(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    tensor([8., 0., 4.])
    """
    return _reduced("segment_add_csr", src, indptr, out, "sum")


@documented(out=OVERWRITTEN)
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Average the values between consecutive offsets.

    An empty group gives 0, and integers round toward 0.

    Examples
    --------
    >>> segment_mean_csr(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    tensor([4., 0., 4.])
    """
    return _reduced("segment_mean_csr", src, indptr, out, "mean")


@documented(out=OVERWRITTEN)
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the smallest value between consecutive offsets, and its position.

    An empty group gives 0.

    Examples
    --------
    >>> segment_min_csr(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    (tensor([3., 0., 4.]), tensor([0, 3, 2]))
    """
    return _segments("segment_min_csr", reductions.extreme_and_position, src, indptr, out, "min")


@documented(out=OVERWRITTEN)
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the largest value between consecutive offsets, and its position.

    An empty group gives 0.

    Examples
    --------
    >>> segment_max_csr(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    (tensor([5., 0., 4.]), tensor([1, 3, 2]))
    """
    return _segments("segment_max_csr", reductions.extreme_and_position, src, indptr, out, "max")


@documented(GATHERED, out=OVERWRITTEN)
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each group's value between its offsets.

    Without `out`, the result ends at the last offset. A position in no group is 0, or keeps the
    value that `out` has there.

    Examples
    --------
    >>> gather_csr(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    tensor([3., 3., 4.])
    """
    function = "gather_csr"
    indptr, dim, size = _checked_indptr(function, src, indptr)
    if src.shape[dim] != size:
        raise ValueError(
            f"{function}: argument #2 'indptr' has {size} groups, but argument #1 'src' has "
            f"{src.shape[dim]} along dimension {dim}"
        )
    if out is not None:
        check_out(function, src, out, dim)
    count = length_to_hold(indptr, 0) if out is None else out.shape[dim]
    index, has_spare = _as_index(function, indptr, count, src.ndim)
    if has_spare:
        src = torch.cat([src, src.new_zeros(resized(src, dim, 1))], dim)
    values = reductions.spread(src, index, dim)
    if out is None:
        return values
    return out.copy_(
        out.where(aligned(index == size, src.ndim, dim), values) if has_spare else values
    )
