"""Sparse arrays with any fill value, and the array API standard, version 2025.12.

Every operation on an `Array` gives NumPy's answer on the dense equivalent, as an `Array`.

**Cost** follows the entries that go in and come out, on any shape. ``full``, ``ones`` and ``zeros``
store nothing. A product with a fill ``c`` is expanded: ``(S + c) @ B`` is ``S @ B`` plus a term of
rank one. The terms that cancel are added exactly, so the result is as accurate as the dense one,
for a few times the work of a product with zero fills. NaN and infinity cost only the results that
they reach. With a fill other than zero, ``einsum`` of three or more float operands stores each
pair's result. Index arrays cost their whole length. These may store every element:

- ``arange``, ``linspace``, ``argsort``, ``cumulative_sum``, ``cumulative_prod`` and export through
  DLPack.
- ``nonzero``, ``tril`` and ``triu``, if the fill value is not zero.
- The ``unique_*`` functions if the fill value is NaN, since the standard counts each NaN apart.
  ``np.unique`` does not.
- Parts that differ from the fill value: a row added to every row, the smaller side of a ``concat``
  of two fill values, padding or an assigned block of another value.
- The matrix norms of order -2 and "nuc", and of order 2 unless the fill value is zero.

**Differences from NumPy.**

- There are no views. A result has values of its own, unless ``copy`` allows sharing them.
  Assignment and ``+=`` rebuild the entries, and change no other array.
- There are no floating-point warnings, and sums are taken in double precision. A norm does not
  overflow or vanish where only its squares would.
- Integers wrap, but a count, sum or product of ``2**31`` or more elements that does not fit raises
  OverflowError.
- A Python number that the dtype cannot hold is refused, also in ``where``, ``pad`` and
  ``initial=``.
- Arrays hold numbers, on the CPU. ``order="F"`` raises TypeError, as does a function with no sparse
  form here, such as ``np.linalg.svd``. ``np.asarray(x)`` raises, unless ``x`` has no axes or no
  elements.

**Signs of zeros.** Zero times a negative number is -0.0. So that ``x * w`` stays sparse, the array
remembers how to find its negative zeros, and stores them only when a result depends on them, as in
``1 / (x * w)``. Pickles, files, ``sort``, ``prod`` and chains of over 100 operations need a list of
those signs, along the axes where they vary. It may hold 65,536 signs and 16 more for each entry.
Beyond that they are given up: the zeros read as the fill value, and an element-wise function that
depends on their signs raises ValueError. ``x + 0.0`` makes all zeros positive. In ``coords``,
``data``, ``to_pydata`` and `sptensor.asarray`, all unstored zeros take the sign of the fill value.

**xarray.** With a fill of NaN, a ``DataArray`` stays sparse through ``where``, ``fillna``,
``count``, ``notnull``, ``shift``, ``weighted``, ``reindex``, outer joins, ``concat``, ``groupby``,
``rolling`` and the reductions. An `Array` may also be a chunk of ``dask.array``.

- ``to_series`` leaves out the elements that equal a fill of NaN or zero, and with any other fill
  lists them all.
- ``from_series(series, sparse=True)`` makes an array of pydata/sparse. Convert it with
  ``a.copy(data=asarray(a.data))``.
- ``.values`` raises TypeError, so use ``to_numpy()`` or ``as_numpy()``. xarray also needs a NumPy
  array for ``idxmax``, ``idxmin``, ``interp``, ``interpolate_na``, ``differentiate``, ``polyfit``,
  ``to_dataframe``, a group's ``first`` and ``last``, selection by points, and the mask of
  ``where(drop=True)``.
- Once an `Array` exists, ``DataArray.to_series``, ``NamedArray.to_numpy`` and
  ``xarray.core.indexing.create_mask`` are wrapped, since they have no hooks. Other arrays pass
  through.
- A ``DataArray`` also holds a `~sptensor.coo_array`, under SciPy's rules. It stays sparse through
  ``isel``, ``sel``, arithmetic, ``transpose``, ``concat``, ``dot``, ``sum`` and ``mean``. What
  needs NaN as a fill raises or gives a dense array, ``var`` and ``std`` of floats need
  ``skipna=False``, and ``.data.toarray()`` takes the place of ``as_numpy()``.

**The standard** is implemented without its ``fft`` and ``linalg`` extensions. Of its own suite,
array-api-tests at 55fcc60, 1,244 tests pass and at most 21 fail::

    ARRAY_API_TESTS_MODULE=sptensor.array_api ARRAY_API_TESTS_VERSION=2025.12 \\
        pytest array_api_tests --disable-extension fft linalg -k "not linalg- and not fft-"

Twenty get NumPy's answer: 18 for floor division with an infinite operand, and two for the sign of a
zero in complex ``tanh`` and ``expm1``. The other expects DLPack export without a copy. For complex
infinities and NaN, this module's ``expm1`` follows the standard, and ``np.expm1`` gives NumPy's
answer.
"""

from typing import Any as _Any

import numpy as _np
from numpy import (
    bool,
    complex64,
    complex128,
    e,
    float16,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

from sptensor.array_api import _norms, _numpy, _wrappers  # noqa: F401
from sptensor.array_api._array import Array
from sptensor.array_api._creation import (
    arange,
    asarray,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from sptensor.array_api._declare import HANDLERS as _HANDLERS
from sptensor.array_api._derived import diff
from sptensor.array_api._dtypes import (
    __array_namespace_info__,
    can_cast,
    finfo,
    iinfo,
    isdtype,
    result_type,
)
from sptensor.array_api._elementwise import astype, clip, expm1, imag, real, round, where
from sptensor.array_api._elementwise import from_ufunc as _from_ufunc
from sptensor.array_api._files import load_npz, save_npz
from sptensor.array_api._indexing import nonzero, take, take_along_axis
from sptensor.array_api._manipulation import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    concat,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    permute_dims,
    repeat,
    reshape,
    roll,
    squeeze,
    stack,
    tile,
    unstack,
)
from sptensor.array_api._products import matmul, tensordot, vecdot
from sptensor.array_api._reductions import (
    all,
    any,
    count_nonzero,
    cumulative_prod,
    cumulative_sum,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from sptensor.array_api._sets import (
    isin,
    searchsorted,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from sptensor.array_api._sorting import argmax, argmin, argsort, sort

__array_api_version__ = "2025.12"

# NumPy has these as ufuncs of the same names.
abs = _from_ufunc("abs")
acos = _from_ufunc("acos")
acosh = _from_ufunc("acosh")
add = _from_ufunc("add")
asin = _from_ufunc("asin")
asinh = _from_ufunc("asinh")
atan = _from_ufunc("atan")
atan2 = _from_ufunc("atan2")
atanh = _from_ufunc("atanh")
bitwise_and = _from_ufunc("bitwise_and")
bitwise_left_shift = _from_ufunc("bitwise_left_shift")
bitwise_invert = _from_ufunc("bitwise_invert")
bitwise_or = _from_ufunc("bitwise_or")
bitwise_right_shift = _from_ufunc("bitwise_right_shift")
bitwise_xor = _from_ufunc("bitwise_xor")
ceil = _from_ufunc("ceil")
conj = _from_ufunc("conj")
copysign = _from_ufunc("copysign")
cos = _from_ufunc("cos")
cosh = _from_ufunc("cosh")
divide = _from_ufunc("divide")
equal = _from_ufunc("equal")
exp = _from_ufunc("exp")
floor = _from_ufunc("floor")
floor_divide = _from_ufunc("floor_divide")
greater = _from_ufunc("greater")
greater_equal = _from_ufunc("greater_equal")
hypot = _from_ufunc("hypot")
isfinite = _from_ufunc("isfinite")
isinf = _from_ufunc("isinf")
isnan = _from_ufunc("isnan")
less = _from_ufunc("less")
less_equal = _from_ufunc("less_equal")
log = _from_ufunc("log")
log1p = _from_ufunc("log1p")
log2 = _from_ufunc("log2")
log10 = _from_ufunc("log10")
logaddexp = _from_ufunc("logaddexp")
logical_and = _from_ufunc("logical_and")
logical_not = _from_ufunc("logical_not")
logical_or = _from_ufunc("logical_or")
logical_xor = _from_ufunc("logical_xor")
maximum = _from_ufunc("maximum")
minimum = _from_ufunc("minimum")
multiply = _from_ufunc("multiply")
negative = _from_ufunc("negative")
nextafter = _from_ufunc("nextafter")
not_equal = _from_ufunc("not_equal")
positive = _from_ufunc("positive")
pow = _from_ufunc("pow")
reciprocal = _from_ufunc("reciprocal")
remainder = _from_ufunc("remainder")
sign = _from_ufunc("sign")
signbit = _from_ufunc("signbit")
sin = _from_ufunc("sin")
sinh = _from_ufunc("sinh")
square = _from_ufunc("square")
sqrt = _from_ufunc("sqrt")
subtract = _from_ufunc("subtract")
tan = _from_ufunc("tan")
tanh = _from_ufunc("tanh")
trunc = _from_ufunc("trunc")


__all__ = [
    "Array",
    "__array_namespace_info__",
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "can_cast",
    "ceil",
    "clip",
    "complex64",
    "complex128",
    "concat",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "diff",
    "divide",
    "e",
    "empty",
    "empty_like",
    "equal",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "finfo",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "from_dlpack",
    "full",
    "full_like",
    "greater",
    "greater_equal",
    "hypot",
    "iinfo",
    "imag",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "linspace",
    "load_npz",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "meshgrid",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "nan",
    "negative",
    "newaxis",
    "nextafter",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "prod",
    "real",
    "reciprocal",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "roll",
    "round",
    "save_npz",
    "searchsorted",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "tril",
    "triu",
    "trunc",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "var",
    "vecdot",
    "where",
    "zeros",
    "zeros_like",
]


def __getattr__(name: str) -> _Any:
    # xarray looks here for functions of NumPy's that the standard lacks, such as `einsum`.
    if name == "lib":
        return _np.lib
    function = vars(_np).get(name)
    if callable(function) and (function in _HANDLERS or isinstance(function, _np.ufunc)):
        return function
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
