"""`sptensor.array_api`. Most rows are expressions, evaluated once on Arrays and once in NumPy."""

import functools
import importlib.util
import io
import operator

import ml_dtypes
import numpy as np
from support.samples import DTYPES
from sweep.inputs import Operand
from sweep.references import floating, kind, precise, refuse, rounded, widened
from sweep.results import assert_matches
from sweep.table import Table

import sptensor.array_api as xp

FILLS = ["zero", "three", "huge", "nan"]
NUMPYS = [dtype for dtype in DTYPES if dtype.isbuiltin == 1]
REALS = [dtype for dtype in DTYPES if kind(dtype) != "c"]
F8 = np.dtype("f8")


def fill_of(dtype, name):
    if kind(dtype) in "fc":
        huge = 2.0 ** (ml_dtypes.finfo(dtype).maxexp // 4)
        return rounded({"zero": 0, "three": 3, "huge": huge, "nan": np.nan}[name], dtype)[()]
    huge = 1 if kind(dtype) == "b" else np.iinfo(dtype).max
    return dtype.type({"zero": 0, "three": 3, "huge": huge, "nan": 1}[name])


def filled(s, fill, shape=None, seed=0):
    s = s if shape is None else s.but(layout="coo")
    a, value = s.sparse(shape, seed), fill_of(s.dtype, fill)
    dense = np.where(a.stored, a.dense, value)
    return Operand(lambda: xp.asarray(a.make(), fill_value=value), dense, a.stored)


X = {"x": lambda s, fill: filled(s, fill)}
# The second operand broadcasts, and has another fill.
XY = X | {"y": lambda s, fill: filled(s, FILLS[FILLS.index(fill) - 1], s.shape[1:], 1)}
row = Table(formats=["csc", "coo 3-D"], operands=X, fill=FILLS, raises=(TypeError, ValueError))


def names(functions="", methods=""):
    found = [f"array_api.{name}" for name in functions.split()]
    return " ".join(found + [f"array_api.Array.{name}" for name in methods.split()])


class Dense:
    """NumPy as a namespace, with the parts of the standard that only some versions of it have."""

    def __getattr__(self, name):
        return getattr(np, name)

    astype = staticmethod(lambda x, dtype, **options: x.astype(dtype))
    unstack = staticmethod(lambda x, axis: tuple(np.moveaxis(x, axis, 0)))


compiled = functools.cache(lambda code: compile(code, code, "eval"))


def expressions(row_names, text, **keywords):
    """Add a row whose option `code` is each of the expressions. They may use the other options."""

    def evaluate(module, code, **known):
        return eval(compiled(code), {"xp": module, "np": np, **known})

    codes = [code for line in text.strip().splitlines() for code in line.strip().split("; ")]
    if "y" in keywords.get("operands", X):
        call = lambda x, y, module=xp, **options: evaluate(module, x=x, y=y, **options)  # noqa: E731
        reference = lambda x, y, **options: call(x, y, Dense(), **options)  # noqa: E731
    else:
        call = lambda x, module=xp, **options: evaluate(module, x=x, **options)  # noqa: E731
        reference = lambda x, **options: call(x, Dense(), **options)  # noqa: E731
    row(row_names, call, reference, code=codes, **keywords)


# Element by element

UFUNCS = [name for name in xp.__all__ if isinstance(getattr(np, name, None), np.ufunc)]
UNARY = [name for name in UFUNCS if getattr(np, name).nin == 1 and name != "expm1"]
BINARY = [name for name in UFUNCS if getattr(np, name).nin == 2 and not getattr(np, name).signature]
expressions(names(" ".join(UNARY)), "; ".join(f"xp.{name}(x)" for name in UNARY), ulps=2)
expressions(
    names(" ".join(BINARY)), "; ".join(f"xp.{name}(x, y)" for name in BINARY), operands=XY, ulps=2
)
expressions(
    names("expm1 clip round where real imag", "clip round conj conjugate real imag __contains__"),
    """
    xp.expm1(x); xp.clip(x, 1, 3); x.clip(y, None); xp.round(x); x.round(1); xp.where(x != y, x, y)
    xp.where(y, 1, x); xp.real(x); xp.imag(x); x.real; x.imag; x.conj(); x.conjugate(); 3 in x
    np.nan_to_num(x); np.isclose(x, y); np.array_equal(x, x); np.isin(x, y); x * y[..., :1] + 1
    """,
    operands=XY,
    dtypes=NUMPYS,
    ulps=2,
)

# Rearranging

expressions(
    names(
        "broadcast_to broadcast_arrays expand_dims flip matrix_transpose moveaxis permute_dims "
        "repeat roll squeeze take take_along_axis tile tril triu unstack meshgrid nonzero diff",
        "T mT copy diagonal flatten ravel repeat reshape squeeze swapaxes take transpose nonzero "
        "__getitem__ __iter__ __len__ shape ndim size",
    ),
    """
    xp.broadcast_to(x, (2, *x.shape)); xp.broadcast_arrays(x, y); xp.expand_dims(x, 1); xp.flip(x)
    xp.matrix_transpose(x); xp.moveaxis(x, 0, -1); xp.permute_dims(x, range(x.ndim)); x.T; x.mT
    xp.repeat(x, 2, axis=0); x.repeat(np.arange(x.shape[-1]), -1); xp.roll(x, 5); np.roll(x, 1, -1)
    xp.squeeze(x[None], 0); x[:, :1].squeeze(); xp.take(x, [2, -1, 2], axis=-1); x.take([1], 1)
    xp.take_along_axis(x, np.ones((*x.shape[:-1], 2), int), axis=-1); xp.tile(x, (2, 1)); x.copy()
    xp.tril(x, k=1); xp.triu(x); xp.unstack(x, axis=1); xp.meshgrid(y.ravel(), y.ravel()[:2])
    xp.nonzero(x); x.nonzero(); xp.diff(x, axis=0); x.diagonal(1); x.flatten(); x.ravel(); x[...]
    x.reshape(x.shape[::-1]); x.swapaxes(0, 1); x.transpose(); x[::-2, None, 1]; x[x != 0]
    x[:, [2, 0]]; list(x); len(x); x.shape; x.ndim; x.size; np.delete(x, [0, 2], 1); np.pad(x, 1)
    np.pad(x, (5, 2), "reflect"); np.array_split(x, 2, 1); np.vstack([x, x]); np.append(x, y)
    """,
    operands=XY,
)
row(
    names(methods="toarray todense to_numpy"),
    lambda x, method: getattr(x, method)(),
    lambda x: x,
    method=["toarray", "todense", "to_numpy"],
    slow=True,
)
expressions(
    names("concat stack"),
    "xp.concat([x, y[None]], dtype=dtype); xp.stack([x, x + y], axis=-1, dtype=dtype)",
    operands=XY,
    dtypes=[dtype for dtype in NUMPYS if kind(dtype) != "c"],
    dtype=[None, F8],
    slow=True,
)
row(
    names("reshape"),
    lambda x, copy: xp.reshape(x, (2, x.size // 2), copy=copy),
    lambda x: x.reshape(2, x.size // 2),
    copy=[None, False, True],
    shares=lambda copy: "x" * (copy is False),
    slow=True,
)


def assign(x, y, key):
    x[eval(f"np.s_[{key}]")] = 2 if key == "x != 0" else y if key in ("...", ":1") else y[..., :1]


row(
    names(methods="__setitem__"),
    assign,
    assign,
    key=["...", ":1", "x != 0", "..., [2, 0]", "..., ::2"],
    operands=XY,
    writes="x",
    slow=True,
)

# Reductions

AXES = {"axis": [None, 0, -1], "keepdims": [False, True]}


def reduce_by(name, x, **options):
    """Call a function of the namespace, a method such as ".sum", or one of NumPy's."""
    if name.startswith("."):
        return getattr(x, name[1:])(**options)
    return getattr(xp if isinstance(x, xp.Array) else np, name)(x, **options)


def both(text):
    return [*text.split(), *(f".{name}" for name in text.split())]


EXACT = "all any argmax argmin max min"
row(
    names(f"{EXACT} count_nonzero", EXACT),
    lambda x, name, axis, keepdims: reduce_by(name, x, axis=axis, keepdims=keepdims),
    lambda x, name, axis, keepdims: np.asarray(reduce_by(name, x, axis=axis, keepdims=keepdims)),
    name=[*both(EXACT), "count_nonzero", "nanmax", "nanargmin"],
    dtypes=[dtype for dtype in NUMPYS if kind(dtype) != "c"],
    **AXES,
)


def accurate(x, name, axis, keepdims, dtype):
    """Return the result in the highest precision, and that of the elements' magnitudes."""
    function, x = getattr(np, name.lstrip(".")), x if dtype is None else x.astype(dtype)
    if "sum" in name and kind(x.dtype) not in "fc":
        return np.asarray(function(x, axis, keepdims=keepdims)), 0
    is_spread = name.endswith(("var", "std"))
    own = abs(np.zeros((), floating(x.dtype))).dtype if is_spread else floating(x.dtype)
    values = precise(x) if kind(x.dtype) in "fc" else x.astype(np.longdouble)
    scale = function(abs(values), axis, keepdims=keepdims) if not is_spread else 0
    return rounded(function(values, axis, keepdims=keepdims), own), scale


def within_rounding(got, expected):
    """A sum may be off by some roundings of the sum of its terms' magnitudes."""
    values, scale = expected
    if kind(values.dtype) in "fc":
        error = 8 * float(ml_dtypes.finfo(values.dtype).eps) * scale
        is_near = (abs(precise(got) - precise(values)) <= error) & np.isfinite(error)
        assert got.dtype == values.dtype
        got = np.where(is_near, values, got)
    assert_matches(got, values, 8)


row(
    names("sum mean var std", "sum mean var std"),
    lambda x, name, **options: reduce_by(
        name, x, **{key: options[key] for key in ("axis", "keepdims", "dtype")}
    ),
    accurate,
    check=within_rounding,
    when=lambda s, name, dtype: (
        (dtype is None or kind(s.dtype) != "c")
        and (s.case not in ("huge", "tiny") or name[-3:] not in ("var", "std"))
    ),
    name=[*both("sum mean var std"), "nansum", "nanmean", "nanvar"],
    dtype=[None, F8],
    **AXES,
)
expressions(
    names("prod", "prod"),
    "xp.prod(x, axis=axis, keepdims=keepdims, dtype=dtype); x.prod(axis); np.nanprod(x, axis)",
    dtypes=[dtype for dtype in NUMPYS if dtype != "f2" and kind(dtype) != "c"],
    dtype=[None, F8],
    ulps=24,
    slow=True,
    **AXES,
)


def running(x, name, include_initial, dtype):
    ufunc = np.add if name.endswith("sum") else np.multiply
    totals = ufunc.accumulate(x, 1, dtype)
    return np.insert(totals, 0, ufunc.identity, 1) if include_initial else totals


row(
    names("cumulative_sum cumulative_prod"),
    lambda x, name, include_initial, dtype: getattr(xp, name)(
        x, axis=1, include_initial=include_initial, dtype=dtype
    ),
    running,
    name=["cumulative_sum", "cumulative_prod"],
    include_initial=[False, True],
    dtype=[None, np.dtype("c16")],
    slow=True,
)

# Order

expressions(
    names(
        "searchsorted unique_values unique_counts unique_inverse unique_all",
        "argsort cumsum cumprod",
    ),
    """
    xp.searchsorted(np.sort(x, None), y, side="right"); np.sort(xp.unique_values(x)); x.cumsum(0)
    xp.unique_counts(x)[0]; xp.unique_inverse(x)[0]; xp.unique_all(x)[0]; x.cumprod(1)
    np.unique(x, True, True, True); x.argsort(kind="stable"); np.median(x, 1); np.nanmedian(x, 1)
    """,
    operands=XY,
    dtypes=[dtype for dtype in NUMPYS if kind(dtype) != "c"],
    cases=["plain", "no entries", "stored zeros", "duplicates", "not finite", "tiny"],
    ulps=1,
)


def ordered(x, name, axis, descending):
    order = np.argsort(widened(np.flip(x, axis) if descending else x), axis, kind="stable")
    order = x.shape[axis] - 1 - np.flip(order, axis) if descending else order
    return order if name == "argsort" else np.take_along_axis(x, order, axis)


row(
    names("sort argsort"),
    lambda x, name, axis, descending: getattr(xp, name)(x, axis=axis, descending=descending),
    ordered,
    name=["sort", "argsort"],
    axis=[0, -1],
    descending=[False, True],
    slow=True,
)
expressions(
    names("isin"),
    "xp.isin(x, [0, 3], invert=invert)",
    invert=[False, True],
    slow=True,
    dtypes=NUMPYS,
)

# Products


def contracted(x, y, code):
    """Return NumPy's product in the highest precision, and that of the elements' magnitudes."""
    own = np.conj(x) if "vecdot" in code and kind(x.dtype) == "c" else x
    subscripts = "...i,...i->..."
    if kind(x.dtype) not in "fc":
        return np.asarray(np.einsum(subscripts, own, y)), 0
    terms = precise(own) * precise(y)
    return rounded(terms.sum(-1), x.dtype), abs(terms).sum(-1)


row(
    names("matmul tensordot vecdot", "dot __imatmul__"),
    lambda x, y, code: eval(compiled(code), {"xp": xp, "np": np, "x": x, "y": y, "op": operator}),
    contracted,
    check=within_rounding,
    code=[
        *("xp.matmul(x, y)", "xp.tensordot(x, y, axes=1)", "xp.vecdot(x, y)", "x.dot(y)"),
        *("y @ x.mT", "x @ y.toarray()", "np.einsum('...i,i', x, y)", "np.inner(x, y)"),
        "op.imatmul(x.copy(), xp.broadcast_to(y[:, None], 2 * y.shape))[..., 0]",
    ],
    operands=X | {"y": lambda s, fill: filled(s, FILLS[FILLS.index(fill) - 1], s.shape[-1:], 1)},
)
expressions(names(methods="trace"), "x.trace(1)", dtypes=["?", "i1", "u8"], slow=True)

# Making and converting

row(
    names("asarray Array"),
    lambda x, make, dtype, fill: make(x, dtype=dtype, fill_value=0 if fill == "nan" else None),
    lambda x, dtype: x.astype(dtype or x.dtype),
    make=[xp.asarray, xp.Array],
    dtype=[None, F8, np.dtype("c8")],
    dtypes=REALS,
    cases=["plain", "huge"],
    shares=lambda s, dtype: "x" * (dtype is None or s.dtype == dtype),
)
row(
    names("asarray"),
    lambda a, copy: xp.asarray(a, copy=copy),
    lambda a, s, copy: refuse(ValueError, copy is False and s.case == "duplicates") or a,
    operands={},
    fill=["zero"],
    copy=[None, False, True],
    dtypes=["i1", "f8"],
    shares=lambda copy: "a" * (not copy),
)
row(
    names("astype", "astype"),
    lambda x, dtype, copy: xp.astype(x, dtype, copy=copy) if copy else x.astype(dtype, copy=copy),
    lambda x, dtype: x.astype(dtype),
    dtype=[F8, np.dtype("?")],
    copy=[False, True],
    dtypes=REALS,
    shares=lambda s, dtype, copy: "x" * (not copy and s.dtype == dtype),
    slow=True,
)
row(
    names("from_dlpack"),
    lambda x, copy: xp.from_dlpack(x if copy is False else x.toarray(), copy=copy),
    lambda x: x,
    copy=[None, False, True],
    dtypes=NUMPYS,
    shares=lambda copy: "x" * (copy is False),
    slow=True,
)
expressions(
    names("arange linspace eye full full_like ones ones_like zeros zeros_like empty empty_like"),
    """
    xp.arange(1, 7, 2, dtype=dtype); xp.linspace(0, 4, 4, endpoint=endpoint, dtype=dtype)
    xp.eye(2, 3, k=1, dtype=dtype); xp.full((2, 1), 3, dtype=dtype); xp.full_like(x, 1, dtype=dtype)
    xp.ones(2, dtype=dtype); xp.ones_like(x, dtype=dtype); xp.zeros((2, 0), dtype=dtype)
    xp.zeros_like(x, dtype=dtype); xp.full_like(xp.empty(2, dtype=dtype), 1)
    xp.full_like(xp.empty_like(x, dtype=dtype), 1)
    """,
    dtype=[None, F8, np.dtype("i1")],
    endpoint=[False, True],
    dtypes=["i1", "f4"],
    cases=["plain"],
)


def saved(x, compressed):
    xp.save_npz(file := io.BytesIO(), x, compressed)
    return xp.load_npz(io.BytesIO(file.getvalue()))


row(names("save_npz load_npz"), saved, lambda x: x, compressed=[False, True], slow=True)


def from_parts(x):
    dense = np.full(x.shape, x.fill_value, x.dtype)
    dense[x.coords] = x.data
    return dense, x.nnz, x.nbytes, x.to_device(x.device) is x, repr(x)


def parts(x, x_stored, s, fill):
    nnz = int(x_stored.sum())
    described = f"shape={x.shape}, dtype={x.dtype}, nnz={nnz}"
    text = f"<Array: {described}, fill_value={fill_of(s.dtype, fill)!s}>"
    return x, nnz, nnz * (x.itemsize + 4 * x.ndim), True, text


row(
    names(methods="coords data dtype fill_value nnz nbytes device to_device __repr__"),
    from_parts,
    parts,
    slow=True,
)
expressions(
    names(
        "broadcast_shapes can_cast result_type isdtype finfo iinfo",
        "item __bool__ __int__ __float__ __complex__ __index__",
    ),
    """
    x[(-1,) * x.ndim].item(); bool(x[(-1,) * x.ndim]); int(abs(x[(0,) * x.ndim]) > 1); bool(x)
    float(abs(x[(-1,) * x.ndim])); complex(x[(-1,) * x.ndim]); range(9)[x.argmax() % 9]
    xp.broadcast_shapes(x.shape, (3, 1, 1, 1)); xp.can_cast(x.dtype, "f4"); xp.iinfo(x.dtype).max
    xp.result_type(x, "i2").name; xp.isdtype(x.dtype, "integral"); float(xp.finfo(x.dtype).eps)
    """,
    dtypes=[dtype for dtype in NUMPYS if kind(dtype) != "c"],
    cases=["plain", "no entries", "not finite"],
)
row(
    names("isdtype __array_namespace_info__"),
    lambda dtype: (xp.isdtype(dtype, "integral"), xp.__array_namespace_info__().default_device()),
    lambda dtype: (dtype.kind == "i", "cpu"),
    operands={},
    dtype=[F8, np.dtype("i1")],
    slow=True,
)
row(
    names(methods="to_pydata"),
    lambda x: x.to_pydata().todense() if importlib.util.find_spec("sparse") else x.toarray(),
    lambda x: x,
    dtypes=NUMPYS,
    slow=True,
)

test_row = row.test()
