"""Parts that the dense references share."""

import ml_dtypes
import numpy as np
from support.samples import wide


def refuse(error, condition=True):
    """In a reference: the call must raise `error` if `condition` holds."""
    if condition:
        raise error("the reference refuses this")


def kind(dtype):
    """NumPy's kind, which is also "f" or "c" for the types of ml_dtypes."""
    return wide(dtype).kind


def widened(x):
    """`x` with half types in single precision, in which NumPy can do everything."""
    return np.asarray(x).astype(wide(x.dtype))


def precise(x):
    """`x` in long doubles, which on Windows and macOS are no more than doubles."""
    return widened(x).astype(np.clongdouble if kind(x.dtype) == "c" else np.longdouble)


def unit_of(x):
    """A power of two to divide `x` by, so that no square overflows or underflows."""
    sizes = abs(precise(x))
    return 2.0 ** int(np.frexp(sizes[np.isfinite(sizes)].max(initial=0))[1])


def rounded(x, dtype):
    """`x` in `dtype`. The types of ml_dtypes cannot be cast to from every other."""
    return np.asarray(x).astype(wide(dtype)).astype(dtype)


def floating(dtype):
    """The dtype of a mean."""
    return np.dtype(dtype if kind(dtype) in "fc" else "f8")


def real_dtype(dtype):
    """The dtype of a variance or a norm."""
    return np.dtype(ml_dtypes.finfo(floating(dtype)).dtype)


def cast(x, dtype):
    """`x.astype(dtype)`, or `x` if that is None."""
    return x if dtype is None else rounded(widened(x), dtype)


def has_one_product(s):
    """Whether a product of elements is the same in any order. An overflow before a zero is NaN."""
    return s.case != "huge" or kind(s.dtype) not in "fc"


def can_hold(s, dtype):
    """Whether casting a sample to `dtype` is defined, and drops no imaginary part."""
    if dtype is None or kind(dtype) in "bc":
        return True
    if kind(dtype) in "iu" and kind(s.dtype) == "f":
        return s.case not in ("huge", "not finite") and kind(dtype) == "i"
    return kind(s.dtype) != "c"
