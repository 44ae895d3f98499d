"""Reducing and gathering along the last axis of a sorted index."""

from torch import Tensor

from sptensor.torch_scatter._docstrings import COO_INDEX, GATHERED, OVERWRITTEN, documented
from sptensor.torch_scatter._index import as_integers, check_out, fitted, last_axis, resized
from sptensor.torch_scatter._reductions import run, spread
from sptensor.torch_scatter._scatter import located, reduced


@documented(index=COO_INDEX)
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the runs of a sorted index.

    `reduce` is "sum", "add", "mean", "min" or "max", as in `segment_sum_coo` and the others.

    Examples
    --------
    >>> segment_coo(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 0, 2]), reduce="max")
    tensor([5., 0., 4.])
    """
    dim = last_axis("segment_coo", "index", src, index)
    return reduced("segment_coo", src, index, dim, out, dim_size, reduce, "trunc")


@documented(index=COO_INDEX)
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Add up each run of a sorted index, to `out` if it is given.

    Examples
    --------
    >>> segment_sum_coo(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([8., 0., 4.])
    """
    dim = last_axis("segment_sum_coo", "index", src, index)
    return reduced("segment_sum_coo", src, index, dim, out, dim_size, "sum", "trunc")


@documented(index=COO_INDEX)
def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Add up each run of a sorted index, as `segment_sum_coo` does.

    Examples
    --------
    >>> segment_add_coo(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([8., 0., 4.])
    """
    dim = last_axis("segment_add_coo", "index", src, index)
    return reduced("segment_add_coo", src, index, dim, out, dim_size, "sum", "trunc")


@documented(index=COO_INDEX)
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Average each run of a sorted index.

    An empty group gives 0, and integers round toward 0. `out` is added to the sum, but not counted.

    Examples
    --------
    >>> segment_mean_coo(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([4., 0., 4.])
    """
    dim = last_axis("segment_mean_coo", "index", src, index)
    return reduced("segment_mean_coo", src, index, dim, out, dim_size, "mean", "trunc")


@documented(index=COO_INDEX)
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return the smallest value in each run of a sorted index, and its position.

    An empty group gives 0. If `out` is given, its own values compete too.

    Examples
    --------
    >>> segment_min_coo(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    (tensor([3., 0., 4.]), tensor([0, 3, 2]))
    """
    dim = last_axis("segment_min_coo", "index", src, index)
    return located("segment_min_coo", src, index, dim, out, dim_size, "min")


@documented(index=COO_INDEX)
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return the largest value in each run of a sorted index, and its position.

    An empty group gives 0. If `out` is given, its own values compete too.

    Examples
    --------
    >>> segment_max_coo(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    (tensor([5., 0., 4.]), tensor([1, 3, 2]))
    """
    dim = last_axis("segment_max_coo", "index", src, index)
    return located("segment_max_coo", src, index, dim, out, dim_size, "max")


@documented(GATHERED, index=COO_INDEX, out=OVERWRITTEN)
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each group's value for every position of a sorted index.

    Examples
    --------
    >>> gather_coo(torch.tensor([3.0, 5.0, 4.0]), torch.tensor([0, 0, 2]))
    tensor([3., 3., 4.])
    """
    function = "gather_coo"
    dim = last_axis(function, "index", src, index)
    index, count = as_integers(function, "index", src, index), index.shape[-1]
    if dim:
        index = fitted(function, "index", index, resized(src, dim, count), dim)
    if out is not None:
        check_out(function, src, out, dim, count)
    values = run(function, spread, src, index, dim, src.shape[dim])
    return values if out is None else out.copy_(values)
