"""Reductions, and other functions of the lines along an axis."""

import math

import numpy as np
from sweep.inputs import ANY_RANK, FLOATS
from sweep.references import (
    can_hold,
    cast,
    floating,
    has_one_product,
    kind,
    precise,
    real_dtype,
    refuse,
    rounded,
    unit_of,
    widened,
)
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK)

AXES = {"axis": [None, 0, -1], "keepdims": [False, True]}
BOTH_WAYS = {"by_numpy": [False, True]}
DTYPES = {
    "dtype": [None, np.dtype("f8"), np.dtype("f4")],
    # An element that overflows in the cast has no value to add.
    "when": lambda s, dtype: (
        can_hold(s, dtype) and (s.case, s.dtype, dtype) != ("huge", "f8", "f4")
    ),
}
TOO_FEW = {"warns": RuntimeWarning}


def reduction(name):
    """Call NumPy's function, or the method."""

    def call(a, by_numpy, **options):
        return getattr(np, name)(a, **options) if by_numpy else getattr(a, name)(**options)

    return call


def by_rank(a, axis):
    return "dense" if axis is None or a.ndim <= 2 else "coo"


def total(a, dtype, axis, keepdims, f=np.sum):
    a = cast(a, dtype)
    if a.dtype not in FLOATS:
        return f(a, axis, dtype, keepdims=keepdims)
    return rounded(f(precise(a), axis, keepdims=keepdims), a.dtype)


def mean(a, dtype, axis, keepdims, f=np.mean):
    a = cast(a, dtype)
    return rounded(f(precise(a), axis, keepdims=keepdims), floating(a.dtype))


def spread(f):
    def reference(a, dtype, axis, keepdims, ddof):
        a = cast(a, dtype)
        unit = unit_of(a)
        result = f(precise(a) / unit, axis, ddof=ddof, keepdims=keepdims) * unit
        return rounded(result * unit if f is np.var else result, real_dtype(a.dtype))

    return reference


SUMS = AXES | DTYPES | {"gives": by_rank}
row(".sum numpy.sum", reduction("sum"), total, **SUMS, **BOTH_WAYS, ulps=1)
row(".mean numpy.mean", reduction("mean"), mean, **SUMS, **BOTH_WAYS, **TOO_FEW, ulps=2)
for f in np.var, np.std:
    name = f.__name__
    options = SUMS | BOTH_WAYS | TOO_FEW
    row(f".{name} numpy.{name}", reduction(name), spread(f), **options, ddof=[0, 1], ulps=8)
row(
    "numpy.nansum numpy.prod",
    lambda a, f, **options: f(a, **options),
    lambda a, f, **options: total(a, **options, f=f),
    f=[np.nansum, np.prod],
    **AXES,
    dtype=[None, np.dtype("f8")],
    when=lambda s, f, dtype: can_hold(s, dtype) and (f is np.nansum or has_one_product(s)),
    ulps=4,
)
row(
    "numpy.nanmean",
    lambda a, **options: np.nanmean(a, **options),
    lambda a, **options: mean(a, **options, f=np.nanmean),
    **SUMS,
    **TOO_FEW,
    ulps=2,
)
row(
    ".sum",  # Into `out`, and over several axes.
    lambda a, out: a.sum((0, -1), out=out),
    lambda a: total(a, None, (0, -1), False).astype("c16"),
    operands={"out": lambda s: np.full(s.shape[1:-1], np.nan, "c16")},
    formats=["csr", "coo 3-D", "coo tail"],
    writes="out",
    ulps=1,
)
for f in np.any, np.all, np.count_nonzero:
    row(
        f".{f.__name__} numpy.{f.__name__}",
        reduction(f.__name__),
        lambda a, axis, keepdims, f=f: np.asarray(f(widened(a), axis, keepdims=keepdims)),
        **AXES,
        **BOTH_WAYS,
        gives=by_rank,
    )


def trace(a, offset, dtype, keepdims):
    result = total(a.diagonal(offset), dtype, -1, False)
    return result[None, None] if keepdims else result


MATRIX_LIKE = [layout for layout in ANY_RANK if "1-D" not in layout]
row(
    ".trace numpy.trace",
    lambda a, keepdims, **options: (
        a.trace(keepdims=True, **options) if keepdims else np.trace(a, **options)
    ),
    trace,
    offset=[0, 1, -9],
    keepdims=[False, True],
    **DTYPES,
    formats=MATRIX_LIKE,
    ulps=1,
)


def by_lines(f, a, stored, axis, keepdims, dtype):
    """Apply `f` to each line's values and their places, of which there may be none."""
    lines, masks = (
        x.reshape(1, -1) if axis is None else np.moveaxis(x, axis, -1) for x in (a, stored)
    )
    refuse(ValueError, lines.shape[-1] == 0)
    result = np.zeros(lines.shape[:-1], dtype)
    for at in np.ndindex(result.shape):
        if masks[at].any():
            result[at] = f(lines[at][masks[at]], np.flatnonzero(masks[at]))
    return result.reshape(np.sum(stored, axis, keepdims=keepdims).shape)


def extreme(a, a_stored, name, axis, keepdims, explicit):
    f = getattr(np, name)
    if not explicit:
        return rounded(f(widened(a), axis, keepdims=keepdims), a.dtype)
    found = by_lines(lambda x, _: f(x), widened(a), a_stored, axis, keepdims, widened(a).dtype)
    return rounded(found, a.dtype)


def place_of_extreme(a, a_stored, name, axis, keepdims, explicit):
    f, is_whole = getattr(np, name), axis is None or a.ndim == 1
    refuse(ValueError, explicit and is_whole and not a_stored.any())
    stored = a_stored | (not explicit)
    found = by_lines(lambda x, places: places[f(x)], widened(a), stored, axis, keepdims, int)
    return found if found.ndim else int(found)


EXTREMES = AXES | {"explicit": [False, True], "raises": ValueError}
for names, reference in ("min max nanmin nanmax", extreme), ("argmin argmax", place_of_extreme):
    row(
        " ".join(f".{name}" for name in names.split()),
        lambda a, name, **options: getattr(a, name)(**options),
        reference,
        name=names.split(),
        **EXTREMES,
    )
NUMPYS = ["min", "max", "amin", "amax", "nanmin", "nanmax", "argmin", "argmax"]
NUMPYS += ["nanargmin", "nanargmax"]
row(
    " ".join(f"numpy.{name}" for name in NUMPYS),
    lambda a, name, axis: getattr(np, name)(a, axis),
    lambda a, name, axis: rounded(
        getattr(np, name)(widened(a), axis), int if "arg" in name else a.dtype
    ),
    name=NUMPYS,
    axis=[None, 0],
    raises=ValueError,
)


def quantile(a, q, axis, keepdims=False, method="linear"):
    """Written out, since NumPy's gives NaN between a number and infinity."""
    refuse(TypeError, kind(a.dtype) == "c")
    lines = np.sort(widened(a).ravel() if axis is None else np.moveaxis(widened(a), axis, -1))
    shape = np.shape(q) + np.sum(a != 0, axis, keepdims=keepdims).shape
    picks = method in ("lower", "higher", "nearest")
    dtype = a.dtype if picks else np.dtype("f8") if np.ndim(q) else floating(a.dtype)
    if not lines.shape[-1]:
        return np.full(shape, np.nan).astype(floating(dtype) if np.size(q) else dtype)
    place = np.asarray(q) * (lines.shape[-1] - 1)
    if picks:
        index = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method](place)
        found = lines[..., index.astype(int)]
    else:
        low, high = (precise(lines[..., f(place).astype(int)]) for f in (np.floor, np.ceil))
        weight = 0.5 if method == "midpoint" else place % 1
        found = np.where(low == high, low, low * (1 - weight) + high * weight)
    found = np.moveaxis(found, -1, 0) if np.ndim(q) else found
    found = np.where(lines[..., -1] != lines[..., -1], lines[..., -1], found)
    return rounded(found, dtype).reshape(shape)


ORDERED = TOO_FEW | {"raises": TypeError, "ulps": 2}
row(
    ".median numpy.median",
    reduction("median"),
    lambda a, axis, keepdims: quantile(a, 0.5, axis, keepdims),
    **AXES | BOTH_WAYS | ORDERED,
)
row(
    ".quantile numpy.quantile",
    reduction("quantile"),
    lambda a, by_numpy, **options: quantile(a, **options),
    q=[0.75, [1, 0, 0.125], []],
    method=["linear", "lower", "higher", "midpoint", "nearest"],
    **AXES | BOTH_WAYS | ORDERED,
)
row(
    "numpy.percentile",
    lambda a: np.percentile(a, 75, 0),
    lambda a: quantile(a, 0.75, 0),
    **ORDERED,
)


def topk(a, a_stored, k, axis, largest):
    refuse(TypeError, kind(a.dtype) == "c")
    kept = a_stored.copy()
    lines, masks = np.moveaxis(widened(a), axis, -1), np.moveaxis(kept, axis, -1)
    for at in np.ndindex(lines.shape[:-1]):
        keys = [(True, 0) if math.isnan(x) else (False, x) for x in lines[at].tolist()]
        masks[at][sorted(np.flatnonzero(masks[at]), key=keys.__getitem__, reverse=largest)[k:]] = 0
    return np.where(kept, a, np.zeros_like(a))


row(
    "topk",
    lambda a, **options: st.topk(a, **options),
    topk,
    k=[0, 2, 2**62],
    axis=[0, -1],
    largest=[False, True],
    raises=TypeError,
    gives=lambda s: s.format,
)


def norms(a, ord, axis, keepdims):
    sizes = abs(precise(a))
    if ord == np.inf:
        return sizes.max(axis, keepdims=keepdims, initial=0)
    unit = unit_of(a)
    return ((sizes / unit) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord) * unit


def vector_norm(a, ord, axis, keepdims):
    return rounded(norms(a, ord, axis, keepdims), real_dtype(widened(a).dtype))


def normalized(a, a_stored, norm, axis):
    divisors = norms(a, {"l1": 1, "l2": 2, "max": np.inf}[norm], axis, True)
    quotients = np.where(a_stored & (divisors != 0), precise(a) / divisors, 0)
    return rounded(quotients, floating(a.dtype))


row(
    "normalize",
    lambda a, **options: st.normalize(a, **options),
    normalized,
    norm=["l1", "l2", "max"],
    axis=[0, -1],
    gives=lambda s: s.format,
    ulps=4,
)
row(
    "numpy.linalg.norm",
    lambda a, **options: np.linalg.norm(a, **options),
    vector_norm,
    ord=[1, 2, np.inf],
    axis=[0, -1],
    keepdims=[False, True],
    ulps=4,
)
row(
    "numpy.linalg.matrix_norm",
    lambda a: np.linalg.matrix_norm(a),
    lambda a: vector_norm(a, 2, (-2, -1), False),
    formats=MATRIX_LIKE,
    ulps=4,
)


def average(a, weights):
    dtype = floating(np.result_type(a, weights))
    return rounded(np.average(precise(a), -1, precise(weights)), dtype)


row(
    "numpy.average",
    lambda a, weights: np.average(a, -1, weights),
    average,
    operands={"weights": lambda s: np.arange(1, s.shape[-1] + 1).astype(s.dtype)},
    when=lambda s: s.case != "no elements" or s.ndim > 1,
    ulps=2,
)


def assert_near_in_norm(got, expected):
    """A covariance that is nearly zero is the difference of far larger products."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    scale = abs(expected[finite]).max(initial=0)
    np.testing.assert_allclose(got[finite], expected[finite], 0, 1e-14 * scale)


row(
    "numpy.cov",
    lambda a, **options: np.cov(a, **options),
    lambda a, **options: np.cov(widened(a), **options).astype(np.result_type(widened(a), "f8")),
    rowvar=[False, True],
    formats=ANY_RANK[:-2],
    check=assert_near_in_norm,
    **TOO_FEW,
)


def unique(a):
    values, counts = np.unique(widened(a), return_counts=True)
    return values.astype(a.dtype), counts


row("numpy.unique", lambda a: np.unique(a, return_counts=True), unique)

test_row = row.test()
