"""The sixteen dtypes."""

import ml_dtypes
import numpy as np

# In the order of `Code`. ml_dtypes has complex32 from version 0.6.
DTYPES = tuple(
    map(np.dtype, [*"? u1 u2 u4 u8 i1 i2 i4 i8 f2".split(), ml_dtypes.bfloat16, *"fdFD"])
) + ((np.dtype(ml_dtypes.complex32),) if hasattr(ml_dtypes, "complex32") else ())

cdef dict codes = {dtype: code for code, dtype in enumerate(DTYPES)}


cdef Code code_of(dtype) except *:
    return <Code><int>codes[dtype]


def supported(str function, what, dtype):
    """Return `dtype` in native byte order, or refuse it. `what` names the argument."""
    code = codes.get(dtype)
    if code is None and not dtype.isnative:
        code = codes.get(dtype.newbyteorder())
    if code is None:
        names = ", ".join([known.name for known in DTYPES])
        raise TypeError(f"{function}: {what} has dtype {dtype}, but must have one of {names}")
    return DTYPES[code]


def kind(dtype):
    """Return NumPy's letter for the kind of `dtype`, which ml_dtypes' own types do not give."""
    return "buuuuiiiiffffccc"[code_of(dtype)]


def accumulator(dtype):
    """Return the dtype in which values of `dtype` are added up."""
    cdef Code code = code_of(dtype)
    if code == FLOAT16 or code == BFLOAT16:
        return DTYPES[FLOAT32]
    return DTYPES[COMPLEX64] if code == COMPLEX32 else dtype
