"""The values and dtypes of `sptensor.torch`. tests/torch has its derivatives."""

import numpy as np
import pytest
from support.samples import DTYPES, wide
from sweep.references import floating, kind, precise, refuse, rounded, widened
from sweep.table import Table

import sptensor as st

torch = pytest.importorskip("torch")
from sptensor._ops.construct.tensors import from_array  # noqa: E402

SIZE = 5
# PyTorch has hardly any operations on the others.
TORCH_DTYPES = [x for x in DTYPES if x.name not in ("uint16", "uint32", "uint64", "complex32")]
row = Table(dtypes=TORCH_DTYPES, ulps=4)


def labels(s):
    """Group 3 is always empty."""
    return np.array([] if s.case == "no elements" else [4, 0, 4, 1, 2, 2, 0, 4], int)


def index_for(s, plan):
    return st.ScatterPlan(labels(s), SIZE) if plan else torch.from_numpy(labels(s))


def reduced(terms, op, dtype):
    """Reduce the first axis. No terms give zero."""
    if not len(terms):
        return np.zeros(terms.shape[1:], dtype)
    exact = widened(terms) if op in ("min", "max") or kind(dtype) in "biu" else precise(terms)
    return rounded(np.asarray(getattr(np, op)(exact, 0)), dtype)


def scattered(s, values, op):
    dtype = floating(values.dtype) if op == "mean" else values.dtype
    if op == "sum" and kind(dtype) in "biu":
        dtype = np.dtype(np.int64)
    return np.stack([reduced(values[labels(s) == group], op, dtype) for group in range(SIZE)])


def softmax(s, values):
    refuse(TypeError, kind(values.dtype) != "f")
    result = precise(values)
    for members in (labels(s) == group for group in set(labels(s))):
        powers = np.exp(result[members] - result[members].max(0))
        result[members] = powers / powers.sum(0)
    return rounded(result, values.dtype)


GROUPS = {
    "formats": ["coo"],
    "operands": {"values": lambda s, tail: s.dense((len(labels(s)), *tail)).map(from_array)},
    "tail": [(), (19,)],
    "plan": [False, True],
}
row(
    "torch.scatter",
    lambda s, values, op, plan, axis: st.torch.scatter(
        index_for(s, plan), values.movedim(0, axis), op, size=SIZE, axis=axis
    ).movedim(axis, 0),
    scattered,
    op=["sum", "mean", "min", "max"],
    axis=[0, -1],
    **GROUPS,
)
row(
    "torch.scatter_softmax",
    lambda s, values, plan, axis: st.torch.scatter_softmax(
        index_for(s, plan), values.movedim(0, axis), size=SIZE, axis=axis
    ).movedim(axis, 0),
    softmax,
    axis=[0, -1],
    raises=TypeError,
    **GROUPS,
)


def propagated(a, a_stored, b, reduce="sum"):
    refuse(TypeError, reduce in ("min", "max") and kind(a.dtype) == "c")
    dtype = floating(a.dtype) if reduce == "mean" else a.dtype
    work = precise(a).dtype if reduce == "mean" else wide(a.dtype)
    rows = [
        reduced((line[stored].astype(work) * b[stored].astype(work).T).T, reduce, dtype)
        for line, stored in zip(a, a_stored, strict=True)
    ]
    return np.array(rows, dtype).reshape(len(a), *b.shape[1:])


def sampled(a, u, v):
    """The scores in the order of the entries."""
    rows, columns = a.tocoo().coords
    scores = (widened(u)[rows] * widened(v).T[columns]).sum(1, wide(u.dtype))
    return rounded(scores, u.dtype) * (a.toarray()[rows, columns] if a.dtype == bool else True)


FACTOR = {
    "operands": {"b": lambda s, tail: s.dense((s.shape[1], *tail), seed=1).map(from_array)},
    "tail": [(), (19,)],
    "formats": ["coo", "csr", "csc", "bsr"],
}
row(
    "torch.spmm",
    lambda a, b, reduce, sparse_grad: st.torch.spmm(a, b, reduce=reduce, sparse_grad=sparse_grad),
    propagated,
    sparse_grad=[False, True],
    reduce=["sum", "mean", "min", "max"],
    raises=TypeError,
    **FACTOR,
)


def along_edges(a, b, reduce):
    a = a.tocoo().coalesce()
    edge_index = torch.from_numpy(np.stack(a.coords[::-1]))
    return st.torch.propagate(edge_index, b, from_array(a.data), reduce=reduce, size=a.shape[0])


row(
    "torch.propagate",
    along_edges,
    propagated,
    reduce=["sum", "mean", "min", "max"],
    raises=TypeError,
    **FACTOR | {"formats": ["coo"]},
)
row(
    "torch.einsum",
    lambda a, b, sublists: (
        st.torch.einsum(a, [0, 1], b, [1, ...], [0, ...])
        if sublists
        else st.torch.einsum("ij,j...->i...", a, b)
    ),
    lambda a, a_stored, b: propagated(a, a_stored, b),
    sublists=[False, True],
    **FACTOR,
)
row(
    "torch.sampled_matmul",
    lambda a, u, v: st.torch.sampled_matmul(a, u, v),
    lambda s, u, v: sampled(s.sparse(s.shape).make(), u, v),
    operands={
        "u": lambda s, rank: s.dense((s.shape[0], rank)).map(from_array),
        "v": lambda s, rank: s.dense((rank, s.shape[1]), seed=1).map(from_array),
    },
    rank=[0, 19],
    formats=FACTOR["formats"],
)

test_row = row.test()


@pytest.mark.parametrize(("values", "total"), [([True] * 3, 1), (np.uint8([200, 100, 1]), 45)])
@pytest.mark.parametrize("as_tensor", [False, True])
def test_duplicates_are_merged_before_they_are_promoted(values, total, as_tensor):
    a, x = st.coo_array((values, ([0] * 3, [1] * 3))), torch.tensor([5.0, 0.5])
    cube = st.coo_array((values, ([0] * 3, [0] * 3, [1] * 3)))
    a, cube = (a.to_torch(), cube.to_torch()) if as_tensor else (a, cube)
    assert st.torch.spmm(a, x).tolist() == [total / 2]
    assert st.torch.einsum("ijk,k->i", cube, x).tolist() == [total / 2]
