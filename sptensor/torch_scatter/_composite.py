"""Softmax and other statistics of each group, from several reductions."""

import torch
from torch import Tensor

from sptensor._interop.torch_operators import is_transforming, needs_grad
from sptensor.torch._promotion import at_least_float32
from sptensor.torch._scatter import _softmax
from sptensor.torch_scatter._docstrings import documented
from sptensor.torch_scatter._index import grouping
from sptensor.torch_scatter._reductions import counts, extreme, has_kernel, mean, run, spread, total

_NORMALISED = "Tensor\n    A tensor with the shape and dtype of `src`."


def _float_grouping(
    function: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> tuple[Tensor, int, int]:
    groups = grouping(function, src, index, dim, out, dim_size)
    if not src.is_floating_point():  # A ValueError, as in the package.
        raise ValueError(f"{function}: argument #1 'src' must hold real floats, not {src.dtype}")
    return groups


def _shifted(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    """Subtract each group's maximum, so that no exponential overflows."""
    wide = at_least_float32(src)
    return wide - spread(extreme(wide.detach(), index, dim, size, "max"), index, dim)


def _weights(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    if has_kernel(src, index):
        weights = _softmax(index, src, size, dim)
        # The gradient needs the weights, which the caller may change, as with dropout in place.
        return weights.clone() if weights.requires_grad else weights
    terms = _shifted(src, index, dim, size).exp_()
    return (terms / spread(total(terms, index, dim, size), index, dim)).to(src.dtype)


def _log_weights(src: Tensor, index: Tensor, dim: int, size: int, eps: float) -> Tensor:
    shifted = _shifted(src, index, dim, size)
    logarithms = total(shifted.exp(), index, dim, size).add_(eps).log()
    return (shifted - spread(logarithms, index, dim)).to(src.dtype)


def _log_totals(
    src: Tensor, index: Tensor, dim: int, size: int, eps: float, start: Tensor | None
) -> Tensor:
    wide = at_least_float32(src)
    peaks = extreme(wide.detach(), index, dim, size, "max")
    peaks = peaks.nan_to_num_(0.0, 0.0, 0.0)  # Subtracting an infinity would give NaN.
    sums = total((wide - spread(peaks, index, dim)).exp_(), index, dim, size)
    is_empty = sums == 0
    result = sums.add(eps).masked_fill_(is_empty, 1).log().add_(peaks)
    if start is not None:
        result = start.where(is_empty, torch.logaddexp(start.to(result.dtype, copy=True), result))
    return result.to(src.dtype)


def _squared_deviations(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    wide = at_least_float32(src)
    deviations = wide - spread(mean(wide, index, dim, size, "floor"), index, dim)
    return total(deviations * deviations, index, dim, size)


@documented(_NORMALISED)
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """Return the softmax over the values that share an index.

    Examples
    --------
    >>> scatter_softmax(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([0.2689, 1.0000, 0.7311])
    """
    index, dim, size = _float_grouping("scatter_softmax", src, index, dim, None, dim_size)
    return run("scatter_softmax", _weights, src, index, dim, size)


@documented(_NORMALISED)
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """Return the logarithm of the softmax over the values that share an index.

    Examples
    --------
    >>> scatter_log_softmax(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([-1.3133,  0.0000, -0.3133])
    """
    index, dim, size = _float_grouping("scatter_log_softmax", src, index, dim, None, dim_size)
    return run("scatter_log_softmax", _log_weights, src, index, dim, size, eps)


@documented()
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """Return the logarithm of the sum of the exponentials of the values that share an index.

    A group that is empty, or holds only ``-inf``, gives 0. If `out` is given, its own values are
    terms of the sums.

    Examples
    --------
    >>> scatter_logsumexp(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([4.3133, 0.0000, 5.0000])
    """
    index, dim, size = _float_grouping("scatter_logsumexp", src, index, dim, out, dim_size)
    result = run("scatter_logsumexp", _log_totals, src, index, dim, size, eps, out)
    return result if out is None else out.copy_(result)


@documented("Tensor\n    The shape of `src`, but with one slice for each group.")
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Return the standard deviation of the values that share an index.

    A group of fewer than two values gives 0. As in the package, the divisor is larger by 1e-6, and
    `out` has the squared deviations added to it before the result is computed from it.

    Examples
    --------
    >>> scatter_std(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([0.7071, 0.0000, 0.0000])
    """
    index, dim, size = grouping("scatter_std", src, index, dim, out, dim_size)
    squares = run("scatter_std", _squared_deviations, src, index, dim, size)
    if out is not None:
        own, squares = squares, squares + out  # Half types would overflow in `out`.
        out.add_(own)
    divisors = counts(src, index, dim, size).sub_(int(unbiased)).clamp_(min=1)
    variances = squares / divisors.to(squares.dtype).add_(1e-6)
    if needs_grad(variances) or is_transforming():  # At 0 the root's slope is infinite.
        is_constant = variances == 0
        deviations = variances.masked_fill_(is_constant, 1).sqrt().masked_fill(is_constant, 0)
    else:
        deviations = variances.sqrt_()
    return deviations.to(src.dtype) if src.is_floating_point() else deviations
