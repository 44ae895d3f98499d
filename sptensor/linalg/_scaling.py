"""Scaling by powers of two, which rounds nothing, so that no solver sees the scale of its input."""

import math
from collections.abc import Callable

import numpy as np

from sptensor._core.runtime.tier import sweep as _kernel
from sptensor._typing import Array

sweep = _kernel.sweep

# Writes the product with its second argument to its first.
Apply = Callable[[Array, Array], None]


def exponent_of(values: Array) -> int:
    """Return the binary exponent of the largest part, within the range of normal numbers."""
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
    """A few huge rows, as penalties give, must not make all the others vanish."""
    with np.errstate(all="ignore"):
        sizes = np.sort(abs(product[abs(x) >= abs(x).max() / 1024]))
    typical = sizes[len(sizes) // 2 :][:1]
    if typical.any() and exponent - exponent_of(typical) > np.finfo(x.dtype).nmant:
        return exponent_of(typical)
    return exponent


class Scaled:
    """An operator over ``2**exponent``, where that brings its first product near 1.

    An exponent within the `window` counts as 0, which spares a pass over each product. The first
    product was about ``2**gain`` times as large as its vector.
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
