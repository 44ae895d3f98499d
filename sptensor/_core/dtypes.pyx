"""The sixteen dtypes. ml_dtypes is slow to import, so its two are registered on first use."""

import numpy as np

# In the order of `Code`.
NAMES = (
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "bfloat16", "float32", "float64", "complex64", "complex128", "complex32",
)

cdef dict codes = {}
cdef list dtypes = [None] * len(NAMES)


cdef int register(dtype) except -1:
    dtypes[NAMES.index(dtype.name)] = dtype
    codes[dtype] = NAMES.index(dtype.name)
    return 0


for _name in NAMES:
    if _name not in ("bfloat16", "complex32"):
        register(np.dtype(_name))


def dtype_by_name(name):
    """Return the dtype of this name, or None. ml_dtypes has complex32 from version 0.6."""
    if name not in NAMES:
        return None
    # `register` fills `codes` last, and another thread may be half way through it.
    if dtypes[NAMES.index(name)] not in codes:
        import ml_dtypes

        if hasattr(ml_dtypes, name):
            register(np.dtype(getattr(ml_dtypes, name)))
    return dtypes[NAMES.index(name)]


cpdef object dtype_code(dtype):
    """Return the `Code` of a dtype in native byte order, or None if it is not supported."""
    code = codes.get(dtype)
    if code is None and dtype_by_name(dtype.name) is not None:
        return codes.get(dtype)
    return code


cdef Code code_of(dtype) except *:
    return <Code><int>dtype_code(dtype)


def supported_dtype(str function, what, dtype):
    """Return `dtype` in native byte order, or raise TypeError. `what` names the argument."""
    code = dtype_code(dtype)
    if code is None and not dtype.isnative:
        code = dtype_code(dtype.newbyteorder())
    if code is None:
        names = ", ".join(NAMES)
        raise TypeError(f"{function}: {what} has dtype {dtype}, but must have one of {names}")
    return dtypes[code]


def kind(dtype):
    """Return NumPy's letter for the kind of `dtype`, which ml_dtypes' own types do not give."""
    return "buuuuiiiiffffccc"[code_of(dtype)]


def accumulator(dtype):
    """Return the dtype in which values of `dtype` are added up."""
    cdef Code code = code_of(dtype)
    if code == FLOAT16 or code == BFLOAT16:
        return dtypes[FLOAT32]
    return dtypes[COMPLEX64] if code == COMPLEX32 else dtype
