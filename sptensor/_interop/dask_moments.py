"""Dask's variances and moments of a sparse chunk, at the cost of its entries.

Dask works out ``sum((chunk - total / n) ** order)``, whose difference is dense. Its only hook there
is the one that gives `n`. So ours is an object that records each step, and the sum does the work.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.reductions import reduce_axes
from sptensor._ops.reduce.moments import central_sum
from sptensor._typing import Array


@dataclass(frozen=True, eq=False)
class MomentCounts:
    """`n`. It becomes an array when Dask joins those of several chunks."""

    counts: Array
    skip_nan: bool

    __array_ufunc__ = None
    __array_priority__ = 2.0

    def astype(self, dtype: Any) -> "MomentCounts":
        return replace(self, counts=self.counts.astype(dtype))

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
        # Dask asks this for a complex chunk, of which `central_sum` takes the moduli anyway.
        return self if ufunc is np.absolute else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._sum(**options) if function in (np.sum, np.nansum) else NotImplemented

    def _sum(self, axis: Any, dtype: Any, keepdims: bool) -> Any:
        how = self.order, np.dtype(dtype), self.skip_nan
        return reduce_axes(
            "var",
            self.chunk,
            axis,
            None,
            keepdims,
            lambda x, axes: central_sum("var", x, axes, *how),
        )
