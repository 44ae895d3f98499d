"""Dask's variances and central moments of a sparse chunk, at the cost of its stored entries.

Dask's `moment_chunk` computes ``sum((chunk - total / n) ** order)``, in which the difference is
dense. The only step that a chunk type can override is `numel_lookup`, which returns `n`. So our `n`
is a lazy expression: each operator records its step, and the final sum calls `central_moment_sum`.
This relies on the exact steps that `moment_chunk` takes.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.reductions import reduce_axes
from sptensor._ops.reduce.moments import central_moment_sum
from sptensor._typing import Array


@dataclass(frozen=True, eq=False)
class MomentCounts:
    """``n``, which becomes an array when Dask concatenates the counts of several chunks."""

    counts: Array
    skip_nan: bool

    __array_ufunc__ = None
    __array_priority__ = 2.0

    def astype(self, dtype: Any) -> "MomentCounts":
        """Dask asks for int64, in which the count of a huge array would wrap. Floats do not."""
        return self

    def __rtruediv__(self, total: Any) -> "_Means":
        return _Means(self.skip_nan)


@dataclass(frozen=True)
class _Means:
    """``total / n``"""

    skip_nan: bool

    __array_ufunc__ = None

    def __rsub__(self, chunk: sparray) -> "_Deviations":
        return _Deviations(chunk, self.skip_nan)


@dataclass(frozen=True, eq=False)
class _Deviations:
    """``(chunk - total / n) ** order``"""

    chunk: sparray
    skip_nan: bool
    order: int = 1

    def __pow__(self, order: int) -> "_Deviations":
        return replace(self, order=order)

    def __array_ufunc__(self, ufunc: np.ufunc, *args: Any, **options: Any) -> Any:
        # Dask takes the absolute value for a complex chunk. `central_moment_sum` does so itself.
        return self if ufunc is np.absolute else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._sum(**options) if function in (np.sum, np.nansum) else NotImplemented

    def _sum(self, axis: Any, dtype: Any, keepdims: bool) -> Any:
        dtype = np.dtype(dtype)
        return reduce_axes(
            "var",
            self.chunk,
            axis,
            None,
            keepdims,
            lambda x, axes: central_moment_sum("var", x, axes, self.order, dtype, self.skip_nan),
        )
