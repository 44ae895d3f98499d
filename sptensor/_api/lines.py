"""Functions that work on each line along an axis."""

from typing import Any

from sptensor._arguments.shapes import as_axes, as_axis, as_size
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import as_cpu_storage
from sptensor._arrays.holder import wrap
from sptensor._ops.reduce import normalize as norms
from sptensor._ops.reduce import selection
from sptensor._typing import AnyStorage


def _like(function: str, a: Any, result: AnyStorage) -> sparray:
    return a._like(function, result) if isinstance(a, sparray) else wrap(result)


def topk(a: Any, k: int, *, axis: int = -1, largest: bool = True) -> sparray:
    """Keep the `k` largest or smallest stored entries of each line along an axis.

    Duplicates are merged first. Unstored elements take no part, but explicit zeros do. Ties go to
    the lowest index, and NaN is larger than any number.

    Parameters
    ----------
    a : sparse array
        A real array of any rank.
    k : int
        The most entries that a line keeps.
    axis : int, default: -1
        The axis along which the lines run.
    largest : bool, default: True
        False keeps the smallest.

    Returns
    -------
    sparray
        A canonical array with the shape, dtype and format of `a`. A dense tail becomes sparse.

    See Also
    --------
    matmul : Its `topk` does the same to a product, without forming all of it.

    Notes
    -----
    Threads share the lines, as in `~sparray.median` and `~sparray.quantile`, so a single line has
    one thread.

    Examples
    --------
    >>> topk(csr_array([[3, 1, 3, 5], [0, -2, 0, 0]]), 2).toarray()
    array([[ 3,  0,  0,  5],
           [ 0, -2,  0,  0]])
    """
    function = "topk"
    storage = as_cpu_storage(function, "argument #1 'a'", a)
    count = as_size(function, "argument #2 'k'", k)
    along = as_axis(function, "'axis'", axis, len(storage.shape))
    return _like(function, a, selection.topk(function, storage, count, along, bool(largest)))


def normalize(a: Any, norm: str = "l2", *, axis: Any = -1) -> sparray:
    """Divide each line along an axis by its norm. A line of zeros stays as it is.

    Parameters
    ----------
    a : sparse array
        An array of any rank.
    norm : {"l1", "l2", "max"}, default: "l2"
        The sum of the absolute values, the Euclidean length, or the largest absolute value.
    axis : int or tuple of int, default: -1
        The axis along which the lines run, or several to take together.

    Returns
    -------
    sparray
        A canonical array with the shape and format of `a`. Integers and bools give float64.

    Examples
    --------
    >>> normalize(csr_array([[1, 0, 3], [0, 0, 0]]), "l1").toarray()
    array([[0.25, 0.  , 0.75],
           [0.  , 0.  , 0.  ]])
    """
    function = "normalize"
    storage = as_cpu_storage(function, "argument #1 'a'", a)
    if not isinstance(norm, str) or norm not in norms.NORMS:
        raise ValueError(
            f"{function}: argument #2 'norm' is {norm!r}, but must be 'l1', 'l2' or 'max'"
        )
    axes = tuple(sorted(as_axes(function, "'axis'", axis, len(storage.shape))))
    return _like(function, a, norms.normalize(function, storage, norm, axes))
