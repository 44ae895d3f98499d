"""Reducing the values that share an index. The `_coo` functions use these bodies too."""

from torch import Tensor

from sptensor.torch_scatter import _reductions as reductions
from sptensor.torch_scatter._docstrings import documented
from sptensor.torch_scatter._index import grouping
from sptensor.torch_scatter._reductions import run


def summed(
    function: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> Tensor:
    index, dim, size = grouping(function, src, index, dim, out, dim_size)
    if out is None:
        return run(function, reductions.total, src, index, dim, size)
    return reductions.add_into(function, out, src, index, dim)


def averaged(
    function: str,
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    rounding: str,
) -> Tensor:
    index, dim, size = grouping(function, src, index, dim, out, dim_size)
    means = run(function, reductions.mean, src, index, dim, size, rounding, out)
    return means if out is None else out.copy_(means)


def located(
    function: str,
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    op: str,
) -> tuple[Tensor, Tensor]:
    index, dim, size = grouping(function, src, index, dim, out, dim_size)
    values, positions = run(function, reductions.extreme_and_position, src, index, dim, size, op)
    if out is None:
        return values, positions
    return out, reductions.improve(out, values, positions, src.shape[dim], op)


def reduced(
    function: str,
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    reduce: str,
    rounding: str,
) -> Tensor:
    if reduce in ("sum", "add"):
        return summed(function, src, index, dim, out, dim_size)
    if reduce == "mean":
        return averaged(function, src, index, dim, out, dim_size, rounding)
    if reduce not in ("min", "max"):
        names = "'sum', 'add', " + "'mul', " * (function == "scatter") + "'mean', 'min' or 'max'"
        raise ValueError(f"{function}: 'reduce' is {reduce!r}, but must be {names}")
    if out is not None:
        return located(function, src, index, dim, out, dim_size, reduce)[0]
    index, dim, size = grouping(function, src, index, dim, out, dim_size)
    return run(function, reductions.extreme, src, index, dim, size, reduce)


@documented()
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the values that share an index.

    `reduce` is "sum", "add", "mul", "mean", "min" or "max", as in `scatter_sum` and the others.

    Examples
    --------
    >>> scatter(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]), reduce="max")
    tensor([4., 0., 5.])
    """
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    return reduced("scatter", src, index, dim, out, dim_size, reduce, "floor")


@documented()
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Add the values that share an index, to `out` if it is given.

    Examples
    --------
    >>> scatter_sum(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([7., 0., 5.])
    """
    return summed("scatter_sum", src, index, dim, out, dim_size)


@documented()
def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Add the values that share an index, as `scatter_sum` does.

    Examples
    --------
    >>> scatter_add(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([7., 0., 5.])
    """
    return summed("scatter_add", src, index, dim, out, dim_size)


@documented()
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Multiply the values that share an index, into `out` if it is given.

    Examples
    --------
    >>> scatter_mul(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([12.,  1.,  5.])
    """
    index, dim, size = grouping("scatter_mul", src, index, dim, out, dim_size)
    factors = src if out is None else reductions.widened(src)
    products = run("scatter_mul", reductions.product, factors, index, dim, size)
    return products if out is None else out.mul_(products)


@documented()
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Average the values that share an index.

    An empty group gives 0, and integers round down. `out` is added to the sum, but is not counted.

    Examples
    --------
    >>> scatter_mean(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    tensor([3.5000, 0.0000, 5.0000])
    """
    return averaged("scatter_mean", src, index, dim, out, dim_size, "floor")


@documented()
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the smallest of the values that share an index, and its position.

    An empty group gives 0. If `out` is given, its own values compete too.

    Examples
    --------
    >>> scatter_min(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    (tensor([3., 0., 5.]), tensor([0, 3, 1]))
    """
    return located("scatter_min", src, index, dim, out, dim_size, "min")


@documented()
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the largest of the values that share an index, and its position.

    An empty group gives 0. If `out` is given, its own values compete too.

    Examples
    --------
    >>> scatter_max(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 2, 0]))
    (tensor([4., 0., 5.]), tensor([2, 3, 1]))
    """
    return located("scatter_max", src, index, dim, out, dim_size, "max")
