"""Large pieces of work of every family, done by sptensor and by each peer that can do them.

A contest is a function from a library's name to a call with its inputs prepared, or to None.
"""

import tempfile
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

import sptensor as st

from . import inputs
from .inputs import scaled

LIBRARIES = ["sptensor", "numpy", "scipy", "torch"]
_FOLDER = tempfile.TemporaryDirectory()


def _torch():
    return import_module("torch")


def _tensor(array):
    if array.dtype.name == "bfloat16":
        return _tensor(array.view("i2")).view(_torch().bfloat16)
    return _torch().from_numpy(array if array.flags.writeable else array.copy())


def _sparse(library, a):
    """Return a canonical CSR or COO array as a library holds it."""
    if library == "sptensor":
        return a
    if a.format == "coo" and library == "scipy":
        return _merged(scipy.sparse.coo_array((a.data, tuple(map(np.array, a.coords))), a.shape))
    if a.format == "coo":
        return _torch().sparse_coo_tensor(np.array(a.coords), _tensor(a.data), a.shape).coalesce()
    parts = a.data, a.indices.copy(), a.indptr.copy()
    if library == "scipy":
        return scipy.sparse.csr_array(parts, a.shape)
    return _torch().sparse_csr_tensor(*map(_tensor, parts[::-1]), a.shape)


def _merged(array):
    array.sum_duplicates()
    return array


def _knowledge():
    return inputs.tensor(scaled(300_000), (scaled(15_000), 240, scaled(15_000))).coalesce()


def scatter(library, count, size, width=None, kind="uniform", dtype="f4", planned=False):
    count, size = scaled(count), scaled(size)
    index = inputs.index(kind, count, size)
    values = inputs.values(count, *[width] * bool(width), dtype=dtype)
    if library == "sptensor":
        return partial(
            st.sparse_to_dense, st.ScatterPlan(index, size) if planned else index, values, size
        )
    if library == "torch":
        rows, source = _tensor(index), _tensor(values)
        return lambda: source.new_zeros(size, *values.shape[1:]).index_add_(0, rows, source)
    if library == "numpy":
        return None if width else partial(np.bincount, index, values, size)
    if not width or dtype == "bfloat16":
        return None

    def summer():
        return scipy.sparse.csc_array(
            (np.ones(count, dtype), index, np.arange(count + 1)), (size, count)
        )

    return partial(summer().tocsr().dot, values) if planned else lambda: summer() @ values


def scatter_max(library):
    count, size = scaled(1_000_000), scaled(100_000)
    index, values = inputs.index("uniform", count, size), inputs.values(count, 64)
    if library == "torch":
        rows, source = _tensor(index)[:, None].expand(values.shape), _tensor(values)
        return lambda: source.new_zeros(size, 64).scatter_reduce_(0, rows, source, "amax")
    return (
        partial(st.scatter_reduce, index, values, "max", size=size)
        if library == "sptensor"
        else None
    )


def scalar_max(library):
    count, size = scaled(10_000_000), scaled(100_000)
    index, values = inputs.index("uniform", count, size), inputs.values(count)

    def by_numpy():
        np.maximum.at(out := np.zeros(size, "f4"), index, values)
        return out

    ours = partial(st.scatter_reduce, index, values, "max", size=size)
    return {"sptensor": ours, "numpy": by_numpy}.get(library)


def coalesce(library, count, shape, tail=()):
    shape, count = (scaled(shape[0]), *shape[1:]), scaled(count)
    coords = np.array(inputs.tensor(count // 2, shape).coords, "i8")[
        :, inputs.index("uniform", count, count // 2)
    ]
    coords, data = np.ascontiguousarray(coords), inputs.values(count, *tail)
    if library == "torch":
        return lambda: (
            _torch().sparse_coo_tensor(_tensor(coords), _tensor(data), shape + tail).coalesce()
        )
    module = {"sptensor": st, "scipy": None if tail else scipy.sparse}.get(library)
    return module and (lambda: _merged(module.coo_array((data, tuple(coords)), shape + tail)))


def assemble(library, kind, planned=False):
    data, coords, shape = inputs.triplets(kind)
    if library == "sptensor" and planned:
        return partial(st.AssemblyPlan(coords, shape).assemble, data)
    module = {"sptensor": st, "scipy": scipy.sparse}.get(library)
    return module and partial(module.csr_array, (data, coords), shape)


def expression(library, make, code, in_torch=None, **dense):
    """Evaluate `code` on the array `a` from `make`, and on dense arrays made from that by name."""
    if (
        library == "numpy"
        or (library == "torch" and not in_torch)
        or (library == "scipy" and "st." in code)
    ):
        return None
    a = make()
    names = {name: maker(a) for name, maker in dense.items()}
    if library == "torch":
        code = code if in_torch is True else in_torch
        names = {k: x if st.issparse(x) else _tensor(x) for k, x in names.items()} | {
            "torch": _torch()
        }
    names = {k: _sparse(library, x) if st.issparse(x) else x for k, x in (names | {"a": a}).items()}
    return partial(eval, compile(code, code, "eval"), names | {"st": st})


@cache
def _written(suffix, count):
    path = Path(_FOLDER.name, f"{count}{suffix}")
    (st.mmwrite if suffix == ".mtx" else st.write_tns)(
        path, inputs.tensor(count, (200_000,) * (2 + (suffix == ".tns")))
    )
    return path


def read_mtx(library):
    read = {"sptensor": st.mmread, "scipy": partial(scipy.io.mmread, spmatrix=False)}.get(library)
    return read and partial(read, _written(".mtx", scaled(4_000_000)))


def read_tns(library):
    def by_numpy(path):
        table = np.loadtxt(path)
        return st.coo_array((table[:, -1], table[:, :-1].T.astype(int) - 1))

    read = {"sptensor": st.read_tns, "numpy": by_numpy}.get(library)
    return read and partial(read, _written(".tns", scaled(1_000_000)))


def write_mtx(library):
    write = {"sptensor": st.mmwrite, "scipy": scipy.io.mmwrite}.get(library)
    a = write and _sparse(library, inputs.tensor(scaled(2_000_000), (200_000,) * 2).coalesce())
    return write and partial(write, Path(_FOLDER.name, "out.mtx"), a)


def _on(kind, code, in_torch=None, dtype="f8", **dense):
    make = {"counts": inputs.counts, "tensor": _knowledge}.get(kind) or partial(
        inputs.matrix, kind, dtype
    )
    return partial(expression, make=make, code=code, in_torch=in_torch, **dense)


def _along(axis, *width):
    return lambda a: inputs.values(a.shape[axis], *width, dtype=a.dtype)


def _quarter(axis):
    return lambda a: np.random.default_rng(0).permutation(a.shape[axis])[: a.shape[axis] // 4 + 1]


_ROWS = {"count": 1_000_000, "size": 100_000, "width": 64}
_MTTKRP = (
    "b.new_zeros(len(a), 32).index_add_(0, a.indices()[0], "
    "b[a.indices()[1]].mul_(c[a.indices()[2]]).mul_(a.values()[:, None]))"
)

FAMILIES = {
    "Scatter": {
        "1 M rows of 64 into 100,000": partial(scatter, **_ROWS),
        "rows of 64, with a plan": partial(scatter, **_ROWS, planned=True),
        "rows of 64, Zipf index": partial(scatter, **_ROWS, kind="skewed"),
        "rows of 64, bfloat16": partial(scatter, **_ROWS, dtype="bfloat16"),
        "rows of 64, maximum": scatter_max,
        "1 M rows of 64 into 1 M": partial(scatter, count=1_000_000, size=1_000_000, width=64),
        "4 M rows of 8 into 200,000": partial(scatter, count=4_000_000, size=200_000, width=8),
        "200,000 rows of 512 into 50,000": partial(scatter, count=200_000, size=50_000, width=512),
        "10 M scalars into 1,000": partial(scatter, count=10_000_000, size=1000, dtype="f8"),
        "10 M scalars into 1 M": partial(scatter, count=10_000_000, size=1_000_000, dtype="f8"),
        "10 M scalars into 100,000, maximum": scalar_max,
    },
    "Building": {
        "coalesce 4 M entries of rank 3": partial(
            coalesce, count=4_000_000, shape=(20_000, 3000, 50)
        ),
        "coalesce 1 M tails of 64": partial(
            coalesce, count=1_000_000, shape=(300_000,), tail=(64,)
        ),
        "CSR from random triplets": partial(assemble, kind="random"),
        "CSR from the mesh's triplets": partial(assemble, kind="mesh"),
        "the mesh, with a plan": partial(assemble, kind="mesh", planned=True),
        "CSR to CSC": _on("random", "a.tocsc()", "a.to_sparse_csc()"),
        "2,000 rows of counts to dense": partial(
            expression,
            make=lambda: inputs.counts()[: scaled(2000)],
            code="a.toarray()",
            in_torch="a.to_dense()",
        ),
    },
    "Products": {
        **{
            f"{kind} times a vector": _on(kind, "a @ x", True, x=_along(1))
            for kind in ("random", "mesh", "graph")
        },
        **{
            f"{kind} times 64 columns": _on(
                kind, "a @ x", "torch.sparse.mm(a, x, 'sum')", "f4", x=_along(1, 64)
            )
            for kind in ("random", "graph")
        },
        "counts, transposed, times 50 columns": _on("counts", "a.T @ x", x=_along(0, 50)),
        "mesh squared": _on("mesh", "a @ a", True),
        "sampled product on the graph": _on(
            "graph",
            "st.sampled_matmul(a, x, x.T)",
            "torch.sparse.sampled_addmm(a, x, x.T, beta=0)",
            "f4",
            x=_along(0, 64),
        ),
        "tensor times two factors": _on(
            "tensor",
            "st.einsum('ijk,jr,kr->ir', a, b, c)",
            _MTTKRP,
            b=_along(1, 32),
            c=_along(2, 32),
        ),
    },
    "Arrays": {
        "sum of two random matrices": _on("random", "a + b", True, b=lambda a: a.T.tocsr()),
        "scale the rows of counts": _on("counts", "a * x", x=_along(0, 1)),
        "column sums of counts": _on("counts", "a.sum(0)"),
        "column maxima of counts": _on("counts", "a.max(0)"),
        "a quarter of counts' rows": _on("counts", "a[picks]", picks=_quarter(0)),
        "a quarter of counts' columns": _on("counts", "a[:, picks]", picks=_quarter(1)),
        "tensor plus its transpose": _on("tensor", "a + a.transpose((2, 1, 0))"),
        "slice of the tensor": _on("tensor", "a[1 : a.shape[0] // 8, :, ::2]"),
    },
    "Files": {
        "read 4 M entries of Matrix Market": read_mtx,
        "write 2 M entries of Matrix Market": write_mtx,
        "read 1 M entries of .tns": read_tns,
    },
}
CONTESTS = {name: contest for family in FAMILIES.values() for name, contest in family.items()}


class Contests:
    params = (list(CONTESTS), LIBRARIES)
    param_names = ("work", "library")
    timeout = 300

    def setup(self, work, library):
        self.call = CONTESTS[work](library)
        if self.call is None:
            raise NotImplementedError  # asv's way to skip.

    def time_work(self, work, library):
        self.call()

    def peakmem_work(self, work, library):
        self.call()
