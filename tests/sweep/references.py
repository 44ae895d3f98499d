"""Parts that the dense references share."""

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
    """`x` in long doubles, in which no sample's square overflows or underflows."""
    return widened(x).astype(np.clongdouble if kind(x.dtype) == "c" else np.longdouble)


def rounded(x, dtype):
    """`x` in `dtype`. The types of ml_dtypes cannot be cast to from every other."""
    return np.asarray(x).astype(wide(dtype)).astype(dtype)


def floating(dtype):
    """The dtype of a mean."""
    return np.dtype(dtype if kind(dtype) in "fc" else "f8")
