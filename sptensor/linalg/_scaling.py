"""Scaling by powers of two, which is exact, to keep solvers from overflow and underflow."""

import math
from collections.abc import Callable

import numpy as np

from sptensor._core.runtime.tier import sweep as _kernel
from sptensor._typing import Array

sweep = _kernel.sweep

# Writes the product with its second argument to its first.
Apply = Callable[[Array, Array], None]


def exponent_of(values: Array) -> int:
    """Return the binary exponent of the largest real or imaginary part, clamped to be normal."""
    parts, limit = values.view(values.real.dtype), np.finfo(values.dtype).maxexp - 2
    largest = max(parts.max(initial=0), -parts.min(initial=0))
    return limit if largest == math.inf else max(-limit, min(math.frexp(largest)[1], limit))


def shifted(value: float, exponent: int) -> float:
    """Return value * 2**exponent, which may be infinite."""
    try:
        return math.ldexp(value, exponent)
    except OverflowError:
        return value * math.inf


def _without_outliers(exponent: int, product: Array, x: Array) -> int:
    """Use the median's exponent if a few huge rows, as in the penalty method, dwarf the rest."""
    with np.errstate(all="ignore"):
        sizes = np.sort(abs(product[abs(x) >= abs(x).max() / 1024]))
    typical = sizes[len(sizes) // 2 :][:1]
    if typical.any() and exponent - exponent_of(typical) > np.finfo(x.dtype).nmant:
        return exponent_of(typical)
    return exponent


class Scaled:
    """An operator divided by ``2**exponent``, which is chosen to bring its first product near 1.

    An exponent within the `window` counts as 0, which spares a pass over each product: 1.1x for
    `cg` on a 300 x 300 grid. ``2**gain`` estimates the norm of the unscaled operator.
    """

    def __init__(self, apply: Apply, window: float) -> None:
        self.apply, self.window = apply, window
        self.exponent, self.gain, self.is_measured = 0, 0, False

    def __call__(self, out: Array, x: Array, adjoint: Apply | None = None) -> None:
        apply = adjoint or self.apply
        if not self.is_measured:
            apply(out, x)
            exponent, self.is_measured = exponent_of(out), True
            if abs(exponent) > self.window:
                exponent = _without_outliers(exponent, out, x)
            self.gain = exponent - exponent_of(x)
            if abs(exponent) <= self.window:
                return
            self.exponent = exponent
        elif not self.exponent:
            apply(out, x)
            return
        # Near the ends of the range, the product itself would overflow or lose digits.
        before = self.exponent // 2 if abs(self.exponent) > 8 * x.real.itemsize else 0
        apply(out, x * 2.0**-before if before else x)
        sweep([(out, [(2.0 ** (before - self.exponent), out)])])
