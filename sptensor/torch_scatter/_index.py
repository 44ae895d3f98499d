"""Checking the arguments, and bringing an index to the form that the reductions take.

That form is a vector if the index varies along `dim` alone. Otherwise it has as many axes as the
source, with length 1 where it is broadcast.
"""

import operator
from typing import Any

import torch
from torch import Tensor

from sptensor._arguments.indices import as_kernel_index, out_of_range
from sptensor._core.kernels.indices import all_below
from sptensor._interop.torch_operators import define, is_eager

_NARROW_INTEGERS = (torch.int32, torch.int16, torch.int8, torch.uint8)


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Return a view of an index with the shape of the tensor that it labels.

    Parameters
    ----------
    src : Tensor
        The index. A vector lies along `dim`, and any other index along the leading axes.
    other : Tensor
        The tensor whose shape the result has.
    dim : int
        The axis that a vector labels.

    Returns
    -------
    Tensor
        An expanded view of `src`.

    Examples
    --------
    >>> broadcast(torch.tensor([0, 2]), torch.empty(2, 3), 0).tolist()
    [[0, 0, 0], [2, 2, 2]]
    """
    return aligned(src, other.ndim, dim + other.ndim if dim < 0 else dim).expand(other.shape)


def aligned(index: Tensor, ndim: int, dim: int) -> Tensor:
    """Return a view that broadcasts against a tensor of `ndim` axes."""
    if index.ndim == ndim:
        return index
    if index.ndim == 1 and ndim == 2:
        return index.unsqueeze(1 - dim)
    leading = (*[1] * dim, *index.shape) if index.ndim == 1 else index.shape
    return index.view(*leading, *[1] * (ndim - len(leading)))


def resized(src: Tensor, dim: int, size: int) -> list[int]:
    shape = list(src.shape)
    shape[dim] = size
    return shape


def as_integers(function: str, name: str, src: Any, index: Any) -> Tensor:
    """Check the first two arguments, and return the second as int64."""
    if not (isinstance(src, Tensor) and isinstance(index, Tensor)):
        what, x = (f"#2 {name!r}", index) if isinstance(src, Tensor) else ("#1 'src'", src)
        raise TypeError(f"{function}: argument {what} must be a tensor, not {type(x).__name__}")
    if not (src.is_cpu and index.is_cpu) and src.device != index.device:
        raise ValueError(
            f"{function}: argument #1 'src' is on {src.device}, "
            f"but argument #2 {name!r} is on {index.device}"
        )
    if index.dtype == torch.int64:
        return index
    if index.dtype not in _NARROW_INTEGERS:
        raise TypeError(f"{function}: argument #2 {name!r} must hold integers, not {index.dtype}")
    return index.long()


def last_axis(function: str, name: str, src: Tensor, index: Tensor) -> int:
    """Return the axis along which a segment function works."""
    if not (isinstance(src, Tensor) and isinstance(index, Tensor)):
        as_integers(function, name, src, index)
    if not 1 <= index.ndim <= src.ndim:
        raise ValueError(
            f"{function}: argument #2 {name!r} has {index.ndim} dimensions, but must have at "
            f"least 1 and no more than the {src.ndim} of argument #1 'src'"
        )
    return index.ndim - 1


def fitted(function: str, name: str, index: Tensor, shape: Any, dim: int) -> Tensor:
    """Return the form of an index that labels a tensor of this shape."""
    ndim = len(shape)
    if index.shape != shape:
        full = aligned(index, ndim, dim) if index.ndim <= ndim else index
        if full.ndim > ndim or any(
            n != 1 and n != m for n, m in zip(full.shape, shape, strict=True)
        ):
            raise ValueError(
                f"{function}: argument #2 {name!r} has shape {tuple(index.shape)}, which does not "
                f"broadcast to {tuple(shape)} for a call along dimension {dim}"
            )
        index = (
            full if full.shape[dim] == shape[dim] else full.expand(resized(full, dim, shape[dim]))
        )
    lengths, steps = index.shape, index.stride()
    for axis in range(ndim):
        if axis != dim and lengths[axis] != 1 and (steps[axis] or not lengths[axis]):
            return index
    for axis in range(ndim - 1, -1, -1):
        if axis != dim:
            index = index.select(axis, 0)
    return index


def check_out(function: str, src: Tensor, out: Any, dim: int, size: int | None = None) -> None:
    if not isinstance(out, Tensor) or out.dtype != src.dtype:
        found = out.dtype if isinstance(out, Tensor) else type(out).__name__
        raise TypeError(f"{function}: 'out' must be a tensor of {src.dtype}, not {found}")
    if not (src.is_cpu and out.is_cpu) and out.device != src.device:
        raise ValueError(f"{function}: 'src' is on {src.device}, but 'out' is on {out.device}")
    shape = out.shape
    if len(shape) != src.ndim or list(shape) != resized(
        src, dim, shape[dim] if size is None else size
    ):
        length = "any length" if size is None else f"length {size}"
        raise ValueError(
            f"{function}: 'out' has shape {tuple(shape)}, but must have {length} along dimension "
            f"{dim}, and elsewhere the shape {tuple(src.shape)} of 'src'"
        )


def grouping(
    function: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: Any
) -> tuple[Tensor, int, int]:
    """Check the arguments of a scatter. Returns the index, its axis and the number of groups."""
    index, shape = as_integers(function, "index", src, index), src.shape
    ndim = len(shape)
    if not -ndim <= dim < ndim:
        raise IndexError(f"{function}: 'dim' is {dim}, but 'src' has {ndim} dimensions")
    if dim < 0:
        dim += ndim
    if index.shape != (shape[dim],):
        index = fitted(function, "index", index, shape, dim)
    if out is not None:
        check_out(function, src, out, dim)
        return index, dim, out.shape[dim]
    if dim_size is None:
        return index, dim, length_to_hold(index, 1)
    if not isinstance(dim_size, (int, torch.SymInt)):
        dim_size = operator.index(dim_size)
    if torch.compiler.is_dynamo_compiling():  # A size from a tensor cannot be compared there.
        torch._check(dim_size >= 0)  # type: ignore[no-untyped-call]
    elif dim_size < 0:
        raise ValueError(f"{function}: 'dim_size' is {dim_size}, but cannot be negative")
    return index, dim, dim_size


def length_to_hold(index: Tensor, extra: int) -> int:
    """Return the largest entry plus `extra`, and at least 0."""
    if not index.numel():
        return 0
    if index.ndim == 1 and is_eager(index):
        array = index.numpy()
        return max(int(array[array.argmax()]) + extra, 0)
    return torch.sym_max(index.max().item() + extra, 0)  # type: ignore[no-untyped-call]


def check_range(function: str, index: Tensor, size: int) -> None:
    """Raise IndexError unless the whole index lies in [0, size). It must hold real data."""
    if index.is_cpu:
        if all_below(as_kernel_index(index.numpy()), size):
            return
    elif (index.is_cuda and torch.cuda.is_current_stream_capturing()) or not (
        (index < 0) | (index >= size)
    ).any():
        return
    what, bound = "argument #2 'index'", f"there are {size} groups"
    raise IndexError(out_of_range(function, what, index.cpu().numpy(), size, bound)) from None


def _checked_kernel(function: str, index: Tensor, size: int) -> Tensor:
    check_range(function, index, size)
    return index.clone(memory_format=torch.contiguous_format)


# It returns a copy, because torch.compile would drop an operator whose result is not used.
_checked = define(
    "checked_index", _checked_kernel, shape=lambda _, index, size: index.new_empty(index.shape)
)


def checked(function: str, index: Tensor, size: int) -> Tensor:
    """Return an index that is in range. Compiled code and GPUs abort on one that is not."""
    if not is_eager(index, size):
        return _checked(function, index, size)
    check_range(function, index, size)
    return index
