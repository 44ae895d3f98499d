"""Warnings and errors that refer to the user's call, however deep inside it they arise."""

import math
import re
import sys
import warnings

from numpy.exceptions import AxisError

from sptensor._typing import DType, Shape


class SparseWarning(Warning):
    """The base class of sptensor's own warnings.

    Examples
    --------
    >>> issubclass(SparseEfficiencyWarning, SparseWarning)
    True
    """

    __module__ = "sptensor"


class SparseEfficiencyWarning(SparseWarning):
    """An operation is costly in this format, or stored an entry for nearly every element.

    Assigning to an element that CSR or CSC does not store copies the whole array. `lil_array` and
    `dok_array` are made for that.

    As in SciPy, a few operations that do not map zero to zero still return a sparse array, among
    them ``a == 0``, ``a <= b`` and ``a.maximum(1)``. The result takes more memory than a dense
    array would. The opposite comparison, such as ``a != 0``, stays sparse.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     is_zero = eye_array(3) == 0
    >>> is_zero.nnz, caught[0].category.__name__
    (6, 'SparseEfficiencyWarning')
    """

    __module__ = "sptensor"


class relabel_errors:
    """A context manager that relabels errors with `function`, in place of an inner call's name."""

    def __init__(self, function: str) -> None:
        self.function = function

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and (label := re.match(r"[\w.]+(?=: )", str(error))):
            error.args = (self.function + str(error)[label.end() :],)
            if isinstance(error, AxisError):  # AxisError stores its message outside `args`.
                AxisError.__init__(error, *error.args)


def dense_advice(shape: Shape, dtype: DType) -> str:
    """Name toarray() together with its cost, so that nobody calls it blindly."""
    size = math.prod(shape) * dtype.itemsize
    for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB", "PB")):
        if size < 999.5 * 1000**power:
            return f"toarray() would take {size / 1000**power:.3g} {unit}"
    return "toarray() would take more memory than there is"


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the first caller outside sptensor."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("sptensor."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
