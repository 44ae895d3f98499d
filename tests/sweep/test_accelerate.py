"""The methods of SciPy's classes under `accelerate`, against the same call without it.

SciPy is the reference here, also where it differs from NumPy.
"""

import numpy as np
import scipy.sparse as sp
from support.accelerated import assert_same, outcome
from support.samples import DTYPES
from sweep.table import Table

import sptensor as st
from sptensor._core.interceptor import set_thresholds
from sptensor._tuning.accelerate import MIN_ACCELERATED_ENTRIES, PRODUCTS_PER_ENTRY

SCIPY_DTYPES = [dtype for dtype in DTYPES if dtype.char in "?bBhHiIlLqQfdFD"]
UFUNCS = (
    "sqrt log1p expm1 sign rint floor ceil trunc sin tan sinh tanh arcsin arctan arcsinh arctanh"
)
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

row = Table(formats=["csr", "csc", "coo"], dtypes=SCIPY_DTYPES, kind=["array", "matrix"], slow=True)


def method(names, calls, **options):
    """Add a row whose `calls` have `a` and `b` in SciPy's classes, and dense `d` and `matrix`."""

    def both_outcomes(s, kind, call, **settings):
        def operands():
            cls = getattr(sp, f"{s.format}_{kind}")
            a, b = (cls(s.sparse(seed=seed).make().to_scipy(copy=True)) for seed in (0, 1))
            dense = {"d": s.dense(seed=2).make(), "matrix": s.dense((6, 3), seed=4).make()}
            return {"a": a, "b": b, **dense, **settings}

        expected, given = outcome(call, operands()), operands()
        set_thresholds(0, 1)
        try:
            with st.accelerate():
                return {"got": outcome(call, given), "expected": expected}
        finally:
            set_thresholds(MIN_ACCELERATED_ENTRIES, PRODUCTS_PER_ENTRY)

    row(
        " ".join(f"accelerate.{name}" for name in names.split()),
        lambda s, kind, code, **settings: lambda: both_outcomes(s, kind, code, **settings),
        lambda: None,
        check=lambda result, code: assert_same(code, *result().values()),
        code=calls,
        **options,
    )


method("__matmul__", ["a @ b.T", "a @ matrix", "a @ matrix[:, 0]"])
method("__rmatmul__", ["d.T @ a", "matrix[:4, 0] @ a"])
method("__mul__ __rmul__", ["a * 2", "0.5 * a", "a * matrix", "d.T * a"])
method(
    "__init__",
    ["type(a)(d, dtype=dtype)", "type(a)((a.tocoo().data, a.tocoo().coords), a.shape, dtype)"],
    dtype=[None, np.dtype("f8"), np.dtype("i1"), np.dtype("c8")],
)
method("tocsr tocsc tocoo", [f"a.to{x}(copy)" for x in ("csr", "csc", "coo")], copy=[False, True])
method("toarray", ["a.toarray(order)"], order=[None, "C", "F"])
for names in "sum_duplicates sort_indices copy __neg__ __abs__", UFUNCS:
    method(names, [f"a.{name}()" for name in names.split()])
method("__add__ __sub__ multiply", ["a + b", "a - b", "a.multiply(b)", "a.multiply(matrix[:, 0])"])
method("__truediv__ power", ["a / 3", "a.power(2)", "a.power(0.5)", "a.power(3)"])
method(
    " ".join(f"__{name}__" for name in COMPARISONS),
    [f"a {sign} {other}" for sign in COMPARISONS.values() for other in ("b", 0, 1, -1)],
)
method("maximum minimum", [f"a.{name}imum({x})" for name in ("max", "min") for x in "b0"])
method(
    "sum mean",
    ["a.sum(axis, dtype)", "a.mean(axis, dtype)"],
    axis=[None, 0, 1],
    dtype=[None, np.dtype("f8")],
)
method("getnnz count_nonzero", ["a.getnnz(axis)", "a.count_nonzero(axis)"], axis=[None, 0, 1])
for names in "min max nanmin nanmax", "argmin argmax":
    calls = [f"a.{name}(axis, explicit=explicit)" for name in names.split()]
    method(names, calls, axis=[0, 1], explicit=[False, True])
method(
    "__getitem__",
    ["a[1:3]", "a[:, ::2]", "a[[3, 0]]", "a[:, [5, 0, 2]]", "a[np.ix_([2, 0], [1, 1])]"],
    formats=["csr", "csc"],
)

test_row = row.test()
