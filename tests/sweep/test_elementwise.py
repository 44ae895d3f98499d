"""Operators, ufuncs and other functions of each element."""

import operator

import numpy as np
from sweep.inputs import ANY_RANK, FLOATS
from sweep.references import can_hold, cast, kind, real_dtype, refuse, rounded, widened
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK, raises=(TypeError, NotImplementedError), ulps=1)

UFUNCS = {x.__name__: x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}
UNARY, BINARY = ([f for _, f in sorted(UFUNCS.items()) if f.nin == n] for n in (1, 2))
METHODS = "arcsin arcsinh arctan arctanh ceil deg2rad expm1 floor log1p rad2deg rint sign sin sinh"
METHODS += " sqrt tan tanh trunc"
# These may store every element, as SciPy's do.
FILLING = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
FILLING |= {np.maximum, np.minimum}
SCALING = {np.multiply, np.divide}
OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
REFLECTED = {f"__r{name}__": ufunc for name, ufunc in OPERATORS.items()}
DIRECT = {f"__{name}__": ufunc for name, ufunc in OPERATORS.items()} | {
    "__eq__": np.equal,
    "__ne__": np.not_equal,
    "__lt__": np.less,
    "__le__": np.less_equal,
    "__gt__": np.greater,
    "__ge__": np.greater_equal,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
}


def methods(names):
    return " ".join(f".{name}" for name in names)


def fills(ufunc, *operands):
    """Whether the unstored elements, given here as zeros, would not stay zero."""
    return np.any(np.array(ufunc(*operands)).astype(bool))


def unary(a, ufunc):
    refuse(TypeError, fills(ufunc, np.zeros(1, a.dtype)))
    return ufunc(a)


def unary_operator(a, name):
    refuse(NotImplementedError, name == "neg" and a.dtype == bool)  # As in SciPy.
    return unary(a, getattr(operator, name))


row("numpy.ufunc", lambda a, ufunc: ufunc(a), unary, ufunc=UNARY, ulps=4)
row(
    methods(METHODS.split()),
    lambda a, name: getattr(a, name)(),
    lambda a, name: unary(a, getattr(np, name)),
    name=METHODS.split(),
    gives="sparse",
    ulps=4,
)
row(
    ".__abs__ .__neg__ .__pos__ .__invert__",
    lambda a, name: getattr(operator, name)(a),
    unary_operator,
    name=["abs", "neg", "pos", "invert"],
    gives="sparse",
)


def part(a, name):
    return rounded(getattr(widened(a), name), real_dtype(a.dtype) if a.dtype in FLOATS else a.dtype)


row(
    ".real .imag numpy.real numpy.imag",
    lambda a, name, by_numpy: getattr(np, name)(a) if by_numpy else getattr(a, name),
    part,
    name=["real", "imag"],
    by_numpy=[False, True],
    ulps=0,
)
row(
    ".conj .conjugate",
    lambda a, name, copy: getattr(a, name)(copy=copy),
    lambda a: rounded(widened(a).conj(), a.dtype),
    name=["conj", "conjugate"],
    copy=[False, True],
    shares=lambda s, copy: "a" * (not copy and kind(s.dtype) != "c"),
    ulps=0,
)
row(
    ".__round__ numpy.round numpy.around",
    lambda a, f, digits: f(a, digits),
    lambda a, digits: np.round(a, digits),
    f=[round, np.round, np.around],
    digits=[0, 1, -1],
)
row("numpy.clip", lambda a: np.clip(a, 0, 1), lambda a: np.clip(a, 0, 1))
row("numpy.nan_to_num", lambda a: np.nan_to_num(a), lambda a: np.nan_to_num(a))


def dividend(a):
    """SciPy divides in doubles, unless the divisor is a dense array."""
    return a.astype("f8") if kind(a.dtype) in "biu" or a.dtype == np.float32 else a


def of_two_sparse(a, b, ufunc):
    if ufunc is np.subtract and a.dtype == b.dtype == bool:  # As in SciPy.
        return a ^ b
    if ufunc is np.divide:
        return dividend(a) / b
    zeros = np.zeros(1, a.dtype), np.zeros(1, b.dtype)
    refuse(NotImplementedError, ufunc is np.power)
    refuse(TypeError, ufunc not in FILLING and fills(ufunc, *zeros))
    return ufunc(a, b)


def call_operator(a, name, other):
    result = getattr(a, name)(other)
    refuse(TypeError, result is NotImplemented)
    return result


MAY_FILL = {"warns": st.SparseEfficiencyWarning}
row("numpy.ufunc", lambda a, b, ufunc: ufunc(a, b), of_two_sparse, ufunc=BINARY, **MAY_FILL)
row(
    methods(DIRECT),
    lambda a, b, name: call_operator(a, name, b),
    lambda a, b, name: of_two_sparse(a, b, DIRECT[name]),
    name=list(DIRECT),
    **MAY_FILL,
)
row(
    ".__add__ .__mul__ .__lt__ .maximum",  # Another dtype, format and shape.
    lambda a, b, name: call_operator(a, name, b),
    lambda a, b, name: of_two_sparse(a, b, DIRECT[name]),
    operands={
        "b": lambda s, other, shape: s.but(layout=other[0], dtype=np.dtype(other[1])).sparse(
            (1, s.shape[-1]) if shape == "row" else (1, *s.shape[:-1], 1)[-2:], seed=1
        )
    },
    name=["__add__", "__mul__", "__lt__", "maximum"],
    other=[("csr", "i1"), ("csc", "f4"), ("coo", "c16"), ("bsr", "f8")],
    shape=["row", "column"],
)


def with_dense(a, a_stored, other, ufunc, is_reflected=False):
    """`other` is a NumPy array, or a number, for which the result must stay sparse."""
    is_number, order = np.ndim(other) == 0, -1 if is_reflected else 1
    if ufunc is np.multiply or (ufunc is np.divide and not is_reflected):
        result = ufunc(dividend(a) if is_number and ufunc is np.divide else a, other)
        return np.where(a_stored, result, np.zeros_like(result))
    if is_number and ufunc in (np.add, np.subtract):
        refuse(NotImplementedError, other != 0)
        return unary_operator(a, "neg") if ufunc is np.subtract and is_reflected else a
    if is_number and ufunc is np.power and not is_reflected:
        refuse(NotImplementedError, other == 0)
        return a**other
    if is_number and ufunc not in FILLING:
        refuse(TypeError, fills(ufunc, *(np.zeros(1, a.dtype), other)[::order]))
    return ufunc(*(a, other)[::order])


DENSE_SHAPES = {
    "same": lambda shape: shape,
    "row": lambda shape: shape[-1:],
    "column": lambda shape: (*shape[:-1], 1),
    "more axes": lambda shape: (2, *shape),
}
DENSE = {"d": lambda s, shape: s.dense(DENSE_SHAPES[shape](s.shape), seed=2)}
row(
    methods(DIRECT | REFLECTED),
    lambda a, d, name: call_operator(a, name, d),
    lambda a, a_stored, d, name: with_dense(
        a, a_stored, d, (DIRECT | REFLECTED)[name], name in REFLECTED
    ),
    name=list(DIRECT | REFLECTED),
    raises=(TypeError, ValueError),
)
row(
    "numpy.ufunc",
    lambda a, d, ufunc, is_reflected: ufunc(d, a) if is_reflected else ufunc(a, d),
    lambda a, a_stored, d, ufunc, is_reflected: with_dense(a, a_stored, d, ufunc, is_reflected),
    operands=DENSE,
    ufunc=[np.multiply, np.divide, np.add, np.subtract],
    is_reflected=[False, True],
    shape=list(DENSE_SHAPES),
)
row(
    methods(DIRECT | REFLECTED),
    lambda a, name, number: call_operator(a, name, number),
    lambda a, a_stored, name, number: with_dense(
        a, a_stored, number, (DIRECT | REFLECTED)[name], name in REFLECTED
    ),
    name=list(DIRECT | REFLECTED),
    number=[0, 2],
    **MAY_FILL,
)
row(
    ".__mul__ .__truediv__",
    lambda a, name, number: call_operator(a, name, number),
    lambda a, a_stored, name, number: with_dense(a, a_stored, number, DIRECT[name]),
    name=["__mul__", "__truediv__"],
    number=[0, 0.5, np.inf, 2j, np.float32(3)],
)


def power(a, n):
    """Only a newer NumPy takes the root of bfloat16 by itself."""
    return np.sqrt(a) if n == 0.5 and a.dtype in FLOATS else a**n


row(
    ".power",
    lambda a, n, dtype: a.power(n, dtype),
    lambda a, n, dtype: power(cast(a, dtype), n),
    n=[2, 3, 0.5],
    dtype=[None, np.dtype("f8")],
    when=can_hold,
    ulps=4,
)


def in_place(a, a_stored, name):
    result = with_dense(a, a_stored, 2, DIRECT[name.replace("i", "", 1)])
    refuse(TypeError, result.dtype != a.dtype and kind(a.dtype) in "biu")
    return result.astype(a.dtype)


row(
    ".__imul__ .__itruediv__",
    lambda a, name: getattr(operator, name)(a, 2),
    in_place,
    name=["__imul__", "__itruediv__"],
    writes="a",
)
row(
    ".__iadd__ .__isub__",
    lambda a, b, name: getattr(operator, name)(a, b),
    lambda a, b, name: of_two_sparse(a, b, DIRECT[name.replace("i", "", 1)]),
    name=["__iadd__", "__isub__"],
    writes="a",
)
row(
    "numpy.ufunc",
    lambda a, b, out, dtype: np.add(a, b, out=out, dtype=dtype),
    lambda a, b, out, dtype: np.add(a, b, out=out, dtype=dtype),
    operands={"out": lambda s, is_sparse: (s.sparse if is_sparse else s.dense)(seed=3)},
    is_sparse=[False, True],
    dtype=[None, np.dtype("f8")],
    writes="out",
)


def where(a, b, d, choices):
    return np.where(a, *{"sparse": (b, a), "dense": (d, b), "number": (1, b)}[choices])


row("numpy.where", where, where, choices=["sparse", "dense", "number"], ulps=0)

test_row = row.test()
