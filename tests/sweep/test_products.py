"""Matrix products and other contractions."""

import functools
import operator

import numpy as np
from support.samples import wide
from support.semirings import SEMIRINGS, integer_terms
from sweep.inputs import ANY_RANK
from sweep.references import can_hold, cast, kind, refuse, rounded, widened
from sweep.table import Table

import sptensor as st

row = Table(ulps=1)  # Sums are exact, but a complex infinity has many forms.


def contract(subscripts, *pairs):
    """`np.einsum` of (array, stored) pairs, without the terms that have an unstored factor."""
    inputs, output = subscripts.split("->")
    labels = output + "".join(sorted(set(inputs) - set(output) - {","}))
    dtype, factors, masks = np.result_type(*(x for x, _ in pairs)), [], []
    for own, (x, stored) in zip(inputs.split(","), pairs, strict=True):
        spread = f"{own}->{''.join(label for label in labels if label in own)}"
        key = tuple(slice(None) if label in own else None for label in labels)
        factors.append(np.einsum(spread, widened(x).astype(wide(dtype)))[key])
        masks.append(True if stored is None else np.einsum(spread, stored)[key])
    terms = functools.reduce(operator.mul, factors)
    terms = np.where(functools.reduce(operator.and_, masks), terms, np.zeros((), terms.dtype))
    return rounded(terms.sum(tuple(range(len(output), len(labels))), terms.dtype), dtype)


def matmul(a, a_stored, x, x_stored):
    left, right = "bij"[-a.ndim :], "j" if x.ndim == 1 else "jk"
    return contract(f"{left},{right}->{left[:-1]}{right[1:]}", (a, a_stored), (x, x_stored))


def other_operand(s, other, size):
    """What to multiply by, whose first axis has `size`. Widths select kernels of their own."""
    if other in ("vector", "matrix", "wide"):
        return s.dense((size, *{"vector": (), "matrix": (3,), "wide": (37,)}[other]), seed=1)
    if other == "sparse vector":
        return s.but(layout="coo").sparse((size,), seed=1)
    return s.but(layout=other if other != "alike" or s.ndim != 2 else s.layout).sparse(
        (size, 4), seed=1
    )


def right_operand(s, other):
    return other_operand(s, "csc" if other == "alike" and s.ndim != 2 else other, s.shape[-1])


OTHERS = {"other": ["vector", "matrix", "wide", "alike", "csr", "sparse vector"]}
RIGHT = OTHERS | {"operands": {"x": right_operand}, "formats": ANY_RANK}
row(
    ".__matmul__ .dot matmul numpy.dot numpy.linalg.matmul",
    lambda a, x, f: f(a, x),
    matmul,
    f=[operator.matmul, lambda a, x: a.dot(x), st.matmul, np.dot, np.matmul, np.linalg.matmul],
    **RIGHT,
)
row(
    ".__matmul__",  # Two dtypes.
    lambda a, x: a @ x,
    matmul,
    operands={"x": lambda s, other, code: right_operand(s.but(dtype=np.dtype(code)), other)},
    other=["vector", "matrix", "csr"],
    code=["?", "i1", "f4", "f8", "c8"],
    raises=TypeError,
)
row(
    ".__rmatmul__",
    lambda a, x: a.__rmatmul__(x),
    lambda a, a_stored, x: matmul(x, None, a, a_stored),
    operands={"x": lambda s, height: s.dense((*height, s.shape[0]), seed=1)},
    height=[(), (3,), (37,)],
)
row(
    "matmul",
    lambda a, x, out: st.matmul(a, x, out=out),
    matmul,
    operands={
        "x": right_operand,
        "out": lambda s, other: s.dense((s.shape[0], 3 + (other == "csr"))),
    },
    other=["matrix", "csr"],
    writes="out",
)


def operator_product(a, a_stored, x, name):
    if name.startswith("r"):
        a, a_stored = rounded(widened(a).T.conj(), a.dtype), a_stored.T
    return matmul(a, a_stored, x, None)


row(
    ".matvec .matmat .rmatvec .rmatmat",
    lambda a, x, name: getattr(a, name)(x),
    operator_product,
    operands={
        "x": lambda s, name: other_operand(
            s, "vector" if "vec" in name else "matrix", s.shape[not name.startswith("r")]
        )
    },
    name=["matvec", "matmat", "rmatvec", "rmatmat"],
)


def infinity(add, dtype):
    """What a line without terms gives."""
    if add in (np.add, np.logical_or):
        return 0
    if kind(dtype) == "b":
        return add is np.minimum
    low, high = (
        (-np.inf, np.inf) if kind(dtype) == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return high if add is np.minimum else low


def over_semiring(a, a_stored, x, x_stored, semiring):
    """Return the product, and where it has a term."""
    add, multiply = SEMIRINGS[semiring]
    refuse(TypeError, kind(a.dtype) == "c" and add in (np.minimum, np.maximum))
    refuse(TypeError, a.dtype == bool and multiply is np.add)
    left, right = widened(a)[:, :, None], widened(x).reshape(len(x), -1)
    terms = multiply(left, right)
    present = a_stored[:, :, None] & (True if x_stored is None else x_stored.reshape(len(x), -1))
    present = np.broadcast_to(present, terms.shape)
    start = terms.dtype.type(infinity(add, terms.dtype))
    if kind(a.dtype) in "iu" and semiring in ("min_plus", "max_plus", "max_times"):
        terms = integer_terms(multiply, left, right, int(start), present)
    result = add.reduce(terms, 1, terms.dtype, initial=start, where=present)
    shape, dtype = (len(a), *x.shape[1:]), bool if semiring == "or_and" else a.dtype
    return rounded(result, dtype).reshape(shape), present.any(1).reshape(shape)


def semiring_product(a, a_stored, x, x_stored, semiring):
    result, present = over_semiring(a, a_stored, x, x_stored, semiring)
    return result if x_stored is None else np.where(present, result, np.zeros_like(result))


row(
    "matmul",
    lambda a, x, semiring: st.matmul(a, x, semiring=semiring),
    semiring_product,
    operands={"x": right_operand},
    other=["vector", "matrix", "alike", "sparse vector"],
    semiring=list(SEMIRINGS),
    raises=(TypeError, OverflowError),
)


def mask_for(s, mask):
    if mask is None:
        return None
    case = s.case if s.case in ("stored zeros", "duplicates") else "plain"
    sample = s.but(dtype=np.dtype(bool if "bool" in mask else "f4"), case=case)
    return (sample.dense if "dense" in mask else sample.sparse)((s.shape[0], 4), seed=2)


def filtered(a, a_stored, x, x_stored, m, m_stored, complement, keep):
    refuse(TypeError, kind(a.dtype) == "c" and bool(keep))
    result = matmul(a, a_stored, x, x_stored)
    values = widened(result)
    kept = values != 0
    if m is not None:
        kept &= (m != 0 if m.dtype == bool or m_stored is None else m_stored) != complement
    if "threshold" in keep:
        kept &= values > keep["threshold"]
    for line, flags in zip(values.tolist(), kept, strict=True) if "topk" in keep else []:
        keys = [(True, 0) if value != value else (False, value) for value in line]
        flags[sorted(np.flatnonzero(flags), key=keys.__getitem__, reverse=True)[keep["topk"] :]] = 0
    return np.where(kept, result, np.zeros_like(result))


row(
    "matmul",
    lambda a, x, m, complement, keep: st.matmul(a, x, mask=m, complement=complement, **keep),
    filtered,
    operands={
        "x": lambda s, is_dense: (s.dense if is_dense else s.sparse)((s.shape[1], 4), seed=1),
        "m": mask_for,
    },
    is_dense=[False, True],
    mask=[None, "bool", "float", "dense bool"],
    complement=[False, True],
    keep=[{}, {"topk": 2}, {"threshold": 0.5}],
    when=lambda mask, complement, keep: mask or (keep and not complement),
    raises=TypeError,
    gives="sparse",
)
row(
    "sampled_matmul",
    lambda a, u, v: st.sampled_matmul(a, u, v),
    lambda a, a_stored, u, v: np.where(
        a if a.dtype == bool else a_stored, matmul(u, None, v, None), np.zeros((), u.dtype)
    ),
    operands={
        "u": lambda s, rank: s.dense((s.shape[0], rank)),
        "v": lambda s, rank: s.dense((rank, s.shape[1]), seed=1),
    },
    rank=[0, 3, 37],
)
row(
    "tensordot .tensordot numpy.tensordot",
    lambda a, x, f: f(a, x, 1),
    matmul,
    f=[st.tensordot, lambda a, x, axes: a.tensordot(x, axes), np.tensordot],
    **RIGHT | {"other": ["vector", "matrix", "csr"]},
)

# The first operand is `a`. Of the others, one in capitals is sparse.
EINSUMS = {
    2: ["ij->j", "ij,ij->", "ij,IJ->ij", "ij,jk->ki", "ij,ir,jr->ij", "ij,JK,k->i"],
    3: ["ijk->kj", "ijk,j,k->i", "ijk,kr->ijr", "ijk,jr,kr->ir", "ijk,KR->ijr", "ijk,ja,kb->iab"],
}


def factor(position):
    def make(s, subscripts):
        inputs = subscripts.split("->")[0].split(",")
        if position >= len(inputs):
            return None
        sizes = dict(zip(inputs[0], s.shape, strict=True))
        shape = [sizes.get(label, 3) for label in inputs[position].lower()]
        draw = s.but(layout="coo").sparse if inputs[position].isupper() else s.dense
        return draw(shape, seed=position)

    return make


def einsum(a, a_stored, x, x_stored, y, y_stored, subscripts, dtype):
    pairs = (a, a_stored), (x, x_stored), (y, y_stored)
    return contract(subscripts.lower(), *((cast(v, dtype), m) for v, m in pairs if v is not None))


def call_einsum(a, x, y, subscripts, dtype):
    given = subscripts.lower(), *(v for v in (a, x, y) if v is not None)
    return st.einsum(*given) if dtype is None else np.einsum(*given, dtype=dtype)


for rank, layouts in (2, ANY_RANK[:7]), (3, ANY_RANK[-2:]):
    row(
        "einsum numpy.einsum",
        call_einsum,
        einsum,
        operands={"x": factor(1), "y": factor(2)},
        subscripts=EINSUMS[rank],
        dtype=[None, np.dtype("f8")],
        # With infinities, a product of three depends on which two are multiplied first.
        when=lambda s, subscripts, dtype: (
            can_hold(s, dtype) and (s.case != "not finite" or subscripts.count(",") < 2)
        ),
        formats=layouts,
    )

test_row = row.test()
