"""The values and dtypes of `sptensor.torch_scatter`. tests/torch has the rest."""

import numpy as np
import pytest
from support.samples import DTYPES
from sweep.references import kind, precise, rounded
from sweep.table import Table

torch = pytest.importorskip("torch")
from sptensor import torch_scatter  # noqa: E402
from sptensor._ops.construct.tensors import from_array  # noqa: E402

SIZE = 4
FLOATS = [x for x in DTYPES if kind(x) == "f"]
row = Table(
    formats=["coo"],
    dtypes=FLOATS,
    cases=["plain", "no elements"],
    ulps=8,
    operands={"src": lambda s: s.dense((len(labels(s)), 3)).map(from_array)},
)


def labels(s):
    return np.array([] if s.case == "no elements" else [0, 0, 1, 1, 3, 3], int)


def call(name, s, src, **options):
    index, function = torch.from_numpy(labels(s)), getattr(torch_scatter, name)
    if name.endswith("csr"):
        result = function(src, torch.searchsorted(index, torch.arange(SIZE + 1)), **options)
    else:
        along = {} if name.endswith("coo") else {"dim": 0}
        result = function(src, index, dim_size=SIZE, **along, **options)
    return result[0] if isinstance(result, tuple) else result


def shifted_logsumexp(x):
    return np.log(np.exp(x - x.max(0)).sum(0) + 1e-12)


def reduced(s, src, op, unbiased=True):
    def one(x):
        if not len(x):
            return np.full(3, op == "mul")
        if op == "std":
            return np.sqrt(x.var(0) * len(x) / (len(x) - unbiased + 1e-6))
        if op == "logsumexp":
            return shifted_logsumexp(x) + x.max(0)
        return getattr(np, {"add": "sum", "mul": "prod"}.get(op, op))(x, 0)

    groups = [one(precise(src)[labels(s) == group]) for group in range(SIZE)]
    return rounded(np.array(groups, "f8"), src.dtype)


def normalised(s, src, is_log):
    result = precise(src)
    for members in (labels(s) == group for group in set(labels(s))):
        result[members] -= result[members].max(0)
        result[members] -= shifted_logsumexp(result[members]) if is_log else 0
        if not is_log:
            result[members] = np.exp(result[members]) / np.exp(result[members]).sum(0)
    return rounded(result, src.dtype)


def add_row(name, reference, **options):
    def ours(s, src, **given):
        return call(name, s, src, **given)

    row(f"torch_scatter.{name}", ours, reference, **options)


OPS = ["sum", "add", "mean", "min", "max"]
for pattern in "scatter{}", "segment{}_coo", "segment{}_csr":
    add_row(pattern.format(""), lambda s, src, reduce: reduced(s, src, reduce), reduce=OPS)
    for op in OPS + ["mul", "logsumexp"] * (pattern == "scatter{}"):
        add_row(pattern.format(f"_{op}"), lambda s, src, op=op: reduced(s, src, op))
add_row(
    "scatter_std", lambda s, src, unbiased: reduced(s, src, "std", unbiased), unbiased=[False, True]
)
add_row("scatter_softmax", lambda s, src: normalised(s, src, False))
add_row("scatter_log_softmax", lambda s, src: normalised(s, src, True), ulps=64)
row(
    "torch_scatter.gather_coo",
    lambda s, src: torch_scatter.gather_coo(src, torch.from_numpy(labels(s))),
    lambda s, src: src[labels(s)],
)
row(
    "torch_scatter.gather_csr",
    lambda src: torch_scatter.gather_csr(src, 2 * torch.arange(len(src) + 1)),
    lambda src: src.repeat(2, 0),
)

test_row = row.test()
