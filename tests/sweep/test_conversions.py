"""Making arrays, converting them and tidying them."""

import copy as copying
import pickle

import numpy as np
import pytest
import scipy.sparse
from support.samples import DTYPES, wide
from sweep.inputs import ANY_RANK, MATRICES
from sweep.references import can_hold, cast, refuse, widened
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK)

SAME_FORMAT = {"gives": lambda s: s.format}
COMPRESSED = ["csr", "csc", "csr 1-D"]
DTYPE = {"dtype": [None, np.dtype("f8"), np.dtype("f4"), np.dtype(int)], "when": can_hold}
COPY = {"copy": [None, False, True]}


def constructor(format):
    return getattr(st, f"{format}_array")


def cast_entries(s, dtype):
    """A constructor casts duplicates before it adds them, so no dense reference can tell."""
    is_linear = dtype is None or dtype.kind == s.dtype.kind == "f"
    return can_hold(s, dtype) and (s.case != "duplicates" or is_linear)


def source(s, kind):
    if kind == "scipy":
        return s.sparse().map(lambda a: a.to_scipy(copy=True))
    return s.dense() if kind == "dense" else s.sparse()


def converted(x, dtype, format=None):
    refuse(ValueError, x.ndim != 2 and format not in (None, "coo", "dok", *["csr"] * (x.ndim == 1)))
    return cast(x, dtype)


def fits(s, kind, dtype):
    """SciPy has no half types."""
    return cast_entries(s, dtype) and (kind != "scipy" or wide(s.dtype) == s.dtype)


SOURCES = {
    "operands": {"x": source},
    "kind": ["dense", "ours", "scipy"],
    "when": fits,
    "raises": ValueError,
    "shares": lambda kind, copy: "x" * (copy is False or (copy is None and kind == "ours")),
}
row(
    " ".join(f"{format}_array" for format in MATRICES),
    lambda x, format, dtype, copy: constructor(format)(x, dtype=dtype, copy=copy),
    converted,
    format=MATRICES,
    gives=lambda format: format,
    **DTYPE | COPY | SOURCES,
)
row(
    "asarray",
    lambda x, format, dtype, copy: st.asarray(x, format=format, dtype=dtype, copy=copy),
    converted,
    format=[None, *MATRICES],
    gives=lambda format: format or "sparse",
    **DTYPE | COPY | SOURCES,
)


def parts(name):
    """A writable copy of what an array of the sample's format holds."""
    return lambda s: np.array(getattr(s.sparse().make(), name))


def shared_parts(copy):
    return {None: "data", False: "data coords indices indptr offsets", True: ""}[copy]


PARTS = DTYPE | COPY | {"when": cast_entries, "shares": shared_parts} | SAME_FORMAT
row(
    "coo_array",
    lambda a, data, coords, **options: st.coo_array((data, tuple(coords)), a.shape, **options),
    lambda a, dtype: cast(a, dtype),
    operands={name: parts(name) for name in ("data", "coords")},
    formats=[layout for layout in ANY_RANK if "coo" in layout],
    **PARTS,
)
row(
    "csr_array csc_array bsr_array",
    lambda a, data, indices, indptr, **options: type(a)(
        (data, indices, indptr), a.shape, **options
    ),
    lambda a, dtype: cast(a, dtype),
    operands={name: parts(name) for name in ("data", "indices", "indptr")},
    formats=[*COMPRESSED, "bsr"],
    **PARTS,
)
row(
    "dia_array",
    lambda a, data, offsets, **options: st.dia_array((data, offsets), a.shape, **options),
    lambda a, dtype: cast(a, dtype),
    operands={name: parts(name) for name in ("data", "offsets")},
    formats=["dia"],
    **PARTS,
)
row(
    "sparse_tensor",
    lambda a, data, coords, dtype: st.sparse_tensor(coords, data, a.shape, dtype=dtype),
    lambda a, dtype: cast(a, dtype),
    operands={name: parts(name) for name in ("data", "coords")},
    formats=[layout for layout in ANY_RANK if "coo" in layout],
    **DTYPE | {"when": cast_entries},
    shares="data",
)
row(
    "sparray",
    lambda a, **options: st.sparray(a, **options),
    lambda: refuse(TypeError),
    **DTYPE | COPY,
    raises=TypeError,
    always_raises=True,
    slow=True,
)

row(
    ".asformat " + " ".join(f".to{format}" for format in MATRICES),
    lambda a, format, copy, by_name: (
        a.asformat(format, bool(copy)) if by_name else getattr(a, f"to{format}")(copy=copy)
    ),
    lambda a, format: converted(a, None, format),
    format=MATRICES,
    by_name=[False, True],
    **COPY,
    raises=ValueError,
    gives=lambda format: format,
    shares=lambda copy: "a" * (not copy),
)
row(
    ".tobsr",
    lambda a, size: a.tobsr(size, True),
    lambda a: a,
    size=[(1, 1), (2, 3), (4, 2)],
    formats=MATRICES,
)
row(
    ".astype numpy.astype",
    lambda a, dtype, copy, by_numpy: (
        np.astype(a, dtype, copy=copy) if by_numpy else a.astype(dtype, copy=copy)
    ),
    lambda a, dtype: cast(a, dtype),
    dtype=DTYPES,
    copy=[False, True],
    by_numpy=[False, True],
    when=can_hold,
    shares=lambda s, dtype, copy: "a" * (not copy and dtype == s.dtype),
    **SAME_FORMAT,
)
row(
    ".astype",
    lambda a, casting: a.astype("f4", casting),
    lambda a, casting: a.astype("f4", casting=casting),
    casting=["no", "equiv", "safe", "same_kind", "unsafe"],
    when=lambda s, casting: casting != "unsafe" or can_hold(s, np.dtype("f4")),
    raises=TypeError,
    slow=True,
)
row(
    ".toarray .todense",
    lambda a, name, order: getattr(a, name)(order),
    lambda a: a,
    name=["toarray", "todense"],
    order=[None, "C", "F"],
    gives="dense",
)
row(".toarray", lambda a, d: a.toarray(out=d), lambda a: a, writes="d")
row(
    ".to_scipy",
    lambda a, copy: a.to_scipy(copy),
    lambda a: widened(a),
    **COPY | SAME_FORMAT,
    shares=lambda copy: "a" * (copy is False),
)


def to_torch(a, copy):
    pytest.importorskip("torch")
    return a.to_torch(copy)


row(
    ".to_torch",
    to_torch,
    lambda a: a,
    **COPY,
    shares=lambda copy: "a" * (copy is False),
    warns=UserWarning,  # That its sparse tensors are in beta.
)
row(".to_device", lambda a: a.to_device("cpu"), lambda a: a, shares="a", slow=True)
row(
    ".copy .coalesce",
    lambda a, f: f(a),
    lambda a: a,
    f=[
        lambda a: a.copy(),
        lambda a: a.coalesce(),
        copying.deepcopy,
        lambda a: pickle.loads(pickle.dumps(a)),
    ],
    **SAME_FORMAT,
)


row(
    ".sum_duplicates",
    lambda a: (a.sum_duplicates(), a, a.has_canonical_format),
    lambda a: (None, a, True),
    writes="a",
)
row(
    ".eliminate_zeros",
    lambda a: (a.sum_duplicates(), a.eliminate_zeros(), a, a.tocoo().nnz),
    lambda s, a: (
        None,
        None,
        a,
        len(np.argwhere(widened(a).any(-1) if "tail" in s.layout else widened(a))),
    ),
    writes="a",
)
SORTABLE = {"formats": [*COMPRESSED, "bsr"]}
row(
    ".sort_indices .has_sorted_indices .prune",
    lambda a: (a.prune(), a.sort_indices(), a, a.has_sorted_indices),
    lambda a: (None, None, a, True),
    writes="a",
    **SORTABLE,
)
row(
    ".sorted_indices",
    lambda a: (result := a.sorted_indices(), result.has_sorted_indices),
    lambda a: (a, True),
    **SORTABLE,
)
row(
    ".set_members",
    lambda a, b: a.set_members(b.data, b.indices, b.indptr, b.shape),
    lambda b: b,
    formats=COMPRESSED,
    writes="a",
    shares="b",
)
row(
    ".resize_as",
    lambda a, b: (a.resize_as(b), a, a.nnz == b.nnz),
    lambda b: (None, np.zeros_like(b), True),
    formats=COMPRESSED,
    writes="a",
)

# From nothing.

CREATED = {
    "dtype": DTYPES,
    "format": MATRICES,
    "gives": lambda format: format,
    "formats": ["coo"],
}
row(
    "zeros",
    lambda **options: st.zeros((2, 3), **options),
    lambda dtype: np.zeros((2, 3), dtype),
    **CREATED,
)
row(
    "eye_array",
    lambda **options: st.eye_array(3, 5, **options),
    lambda k, dtype: np.eye(3, 5, k).astype(dtype),
    k=[0, 4, -1],
    **CREATED,
)


def banded(values, dtype):
    return cast(np.diag(values[0, :-1], 1) + np.diag(values[1]), dtype)


row(
    "diags_array",
    lambda values, **options: st.diags_array(
        [values[0, :-1], values[1]], offsets=[1, 0], **options
    ),
    banded,
    operands={"values": lambda s: s.dense((2, 5))},
    **CREATED | DTYPE,
)


def random_array(module, dtype, format):
    def draw(size):
        return np.arange(size) % 3 + 1

    return module.random_array(
        (4, 6), density=0.4, rng=1, dtype=dtype, format=format, data_sampler=draw
    )


row(
    "random_array",
    lambda dtype, format: random_array(st, dtype, format),
    lambda dtype: random_array(scipy.sparse, float, "coo").toarray().astype(dtype),
    **CREATED,
)
row(
    "numpy.zeros_like numpy.empty_like numpy.full_like",
    lambda a, f, dtype: f(a, dtype=dtype),
    lambda a, dtype: np.zeros_like(a, dtype),
    f=[np.zeros_like, np.empty_like, lambda a, dtype: np.full_like(a, 0, dtype)],
    dtype=[None, np.dtype("f8")],
    slow=True,
    **SAME_FORMAT,
)
row(
    "numpy.array numpy.asarray numpy.asanyarray numpy.arange",
    lambda a, f, size, dtype: f(size if f is np.arange else range(size), dtype=dtype, like=a),
    lambda size, dtype: np.arange(size, dtype=dtype),
    f=[np.array, np.asarray, np.asanyarray, np.arange],
    size=[0, 2],
    dtype=[np.dtype("f8")],
    slow=True,
)

test_row = row.test()
