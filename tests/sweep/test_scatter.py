"""Combining rows by an index, and the plans for that."""

import numpy as np
from support.samples import added_at
from sweep.inputs import MATRICES, Operand
from sweep.references import (
    floating,
    has_one_product,
    kind,
    precise,
    real_dtype,
    refuse,
    rounded,
    widened,
)
from sweep.table import Table

import sptensor as st

SIZE = 5


def labels(s):
    """Group 3 is always empty."""
    if s.case == "no elements":
        return np.zeros(0, int)
    return np.array(
        [4, 0, 4, 4, 0, 1, 4, 4, 0, 4] if s.case == "duplicates" else [0, 0, 1, 2, 2, 2, 4, 4]
    )


def index_for(s, plan):
    index = labels(s)
    return Operand(lambda: st.ScatterPlan(index, SIZE), index) if plan else index


row = Table(formats=["coo"])
WIDTHS = {"tail": [(), (3,), (37,)]}
DENSE = WIDTHS | {
    "operands": {"index": index_for, "values": lambda s, tail: s.dense((len(labels(s)), *tail))},
    "plan": [False, True],
}
SPARSE = {
    "operands": {"index": index_for, "values": lambda s: s.sparse((len(labels(s)), 6))},
    "plan": [False, True],
    "formats": MATRICES,
}


def summed(index, values):
    return added_at(np.zeros((SIZE, *values.shape[1:]), values.dtype), index, values)


def reduce_group(values, places, op):
    x = widened(values)
    if op.startswith("arg"):
        return places[getattr(np, op)(x, 0)]
    if op in ("min", "max") or (op in ("sum", "prod") and kind(x.dtype) in "biu"):
        return getattr(np, op)(x, 0)
    return getattr(np, op)(precise(x), 0)


def reduced(index, values, op, fill):
    refuse(TypeError, op == "median" and kind(values.dtype) == "c")
    dtype = values.dtype
    if op.startswith("arg"):
        dtype, fill = np.dtype(int), -1
    elif op in ("mean", "median", "var"):
        dtype = floating(dtype) if op == "mean" else real_dtype(dtype)
    elif op in ("sum", "prod") and kind(dtype) in "biu":
        dtype = np.sum(values).dtype
    result = np.full((SIZE, *values.shape[1:]), fill).astype(dtype)
    for group in set(index.tolist()):
        places = np.flatnonzero(index == group)
        result[group] = rounded(reduce_group(values[places], places, op), dtype)
    return result


OPS = ["sum", "prod", "min", "max", "mean", "var", "median", "argmin", "argmax"]
for inputs in DENSE, SPARSE:
    row(
        "sparse_to_dense ScatterPlan",
        lambda index, values, deterministic: st.sparse_to_dense(
            index, values, SIZE, deterministic=deterministic
        ),
        summed,
        deterministic=[False, True],
        **inputs,
    )
    for ops in OPS[:4], OPS[4:]:
        row(
            "scatter_reduce",
            lambda index, values, op, fill: st.scatter_reduce(
                index, values, op, size=SIZE, fill=fill
            ),
            reduced,
            op=ops,
            when=lambda s, op: op != "prod" or has_one_product(s),
            fill=[0, 1],
            raises=TypeError,
            ulps=8,
            **inputs,
        )
row(
    "scatter_add",
    lambda out, index, values, axis, deterministic: st.scatter_add(
        out.T if axis else out,
        index,
        values.T if axis else values,
        axis=axis,
        deterministic=deterministic,
    ).transpose(None if axis else range(out.ndim)),
    lambda out, index, values: added_at(out, index, values),
    **DENSE
    | {"operands": DENSE["operands"] | {"out": lambda s, tail: s.dense((SIZE, *tail), seed=1)}},
    axis=[0, -1],
    deterministic=[False, True],
    writes="out",
)


def softmax(index, values):
    refuse(TypeError, kind(values.dtype) == "c")
    result = precise(values)
    for group in set(index.tolist()):
        powers = np.exp(result[index == group] - result[index == group].max(0))
        result[index == group] = powers / powers.sum(0)
    return rounded(result, floating(values.dtype))


row(
    "scatter_softmax",
    lambda index, values, axis: st.scatter_softmax(
        index, values.swapaxes(0, axis), size=SIZE, axis=axis
    ).swapaxes(0, axis),
    softmax,
    axis=[0, -1],
    **DENSE,
    raises=TypeError,
    ulps=4,
)


def coords_for(s):
    return labels(s), labels(s)[::-1] % 3


row(
    "AssemblyPlan AssemblyPlan.assemble",
    lambda s, values, format: st.AssemblyPlan(coords_for(s), (SIZE, 3)).assemble(
        values, format=format
    ),
    lambda s, values: added_at(np.zeros((SIZE, 3), s.dtype), coords_for(s), values),
    operands={"values": lambda s: s.dense(labels(s).shape)},
    format=MATRICES,
    gives=lambda format: format,
)
row(
    "ScatterPlan.size ScatterPlan.device ScatterPlan.__len__ ScatterPlan.__repr__",
    lambda: [(plan := st.ScatterPlan([2, 0])).size, plan.device, len(plan), repr(plan)],
    lambda: [3, "cpu", 2, "<ScatterPlan: 2 indices into 3 rows>"],
)
row(
    "AssemblyPlan.shape AssemblyPlan.device AssemblyPlan.__repr__",
    lambda: [
        (plan := st.AssemblyPlan(([1],), (4,))).shape,
        plan.device,
        repr(plan),
    ],
    lambda: [(4,), "cpu", "<AssemblyPlan: 1 entries into shape (4,)>"],
)

test_row = row.test()
