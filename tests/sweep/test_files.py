"""Each writer's file is read back."""

import io
import tempfile

import numpy as np
import pytest
from sweep.inputs import ANY_RANK, MATRICES
from sweep.references import can_hold, cast, kind, refuse, widened
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK, progress=[False, True], slow=True)


def written(writer, a, *arguments, **options):
    file = io.BytesIO()
    writer(file, a, *arguments, **options)
    file.seek(0)
    return file


def as_text_holds(a):
    code = {"f": "f8", "c": "c16"}.get(kind(a.dtype), "u8" if a.dtype == np.uint64 else "i8")
    return widened(a).astype(code)


row(
    "save_npz load_npz",
    lambda a, compressed, progress: st.load_npz(
        written(st.save_npz, a, compressed, progress=progress), progress=progress
    ),
    lambda a: a,
    compressed=[False, True],
    gives=lambda s: s.format,
)


def mapped(a, mmap_mode, progress):
    with tempfile.TemporaryDirectory() as folder:
        st.save_npz(f"{folder}/a.npz", a, compressed=False)
        # A copy, since Windows cannot delete a file that is mapped.
        return st.load_npz(f"{folder}/a.npz", mmap_mode=mmap_mode, progress=progress).copy()


row("load_npz", mapped, lambda a: a, mmap_mode=["r"])


def matrix_market(a, spmatrix, progress, **options):
    file = written(st.mmwrite, a, progress=progress, **options)
    shape = st.mminfo(io.BytesIO(file.getvalue()))[:2]
    return shape, st.mmread(file, spmatrix=spmatrix, progress=progress)


row(
    "mmwrite mmread mminfo",
    matrix_market,
    lambda a, spmatrix: refuse(ValueError, spmatrix) or (a.shape, as_text_holds(a)),
    spmatrix=[False, True],
    when=lambda s, spmatrix: not spmatrix or s.case == "plain",
    formats=MATRICES,
    raises=ValueError,
    slow=False,
)
FIELDS = {"integer": "i8", "unsigned-integer": "u8", "real": "f8", "double": "f8", "complex": "c16"}
row(
    "mmwrite",
    lambda a, field, progress: matrix_market(a, False, progress, field=field)[1],
    lambda a, field: (a != 0).astype("f8") if field == "pattern" else a.astype(FIELDS[field]),
    field=[*FIELDS, "pattern"],
    formats=MATRICES,
    dtypes=["?", "u1"],
    cases=["plain", "no entries"],
)
MIRRORS = {
    "general": lambda lower: lower,
    "symmetric": lambda lower: lower + lower.T,
    "skew-symmetric": lambda lower: lower - lower.T,
    "hermitian": lambda lower: lower + lower.T.conj(),
}
row(
    "mmwrite",
    lambda x, symmetry, progress: matrix_market(x, False, progress, symmetry=symmetry)[1],
    lambda x: as_text_holds(x),
    operands={
        "x": lambda s, symmetry: s.holding(
            MIRRORS.get(symmetry, MIRRORS["symmetric"])(np.tril(s.dense((4, 4)).dense, -1))
        )
    },
    symmetry=[*MIRRORS, "AUTO", None],
    formats=MATRICES,
    dtypes=["i2", "f4", "c16"],
    cases=["plain", "duplicates"],
)
row(
    "write_tns read_tns",
    lambda a, header, base, dtype, progress: st.read_tns(
        written(st.write_tns, a, header=header, base=base, progress=progress),
        shape=a.shape,
        base=base,
        dtype=a.dtype if dtype is None else dtype,
        progress=progress,
    ),
    lambda a, dtype: cast(a, dtype),
    header=[None, "parti", "toolbox"],
    base=[0, 1],
    dtype=[None, np.dtype("f8")],
    when=can_hold,
)


def edges(square, symmetric, relabel, progress, header, columns):
    rows = [*zip(*st.find(st.triu(square)), strict=True)]
    lines = [f"{float(x)} {i} {j}\n" if columns else f"{i} {j} {float(x)}\n" for i, j, x in rows]
    text = io.StringIO("".join(["a b c\n"] * bool(header) + lines))
    options = {"header": header, "columns": columns, "shape": None if relabel else square.shape}
    return st.read_edges(text, symmetric=symmetric, relabel=relabel, progress=progress, **options)


def graph(square, symmetric, relabel):
    upper = np.triu(square).astype("f8")
    weights = upper + np.triu(upper, 1).T if symmetric else upper
    ids = np.flatnonzero(upper.any(0) | upper.any(1))
    return (weights[np.ix_(ids, ids)], ids) if relabel else weights


row(
    "read_edges",
    edges,
    graph,
    symmetric=[False, True, None],
    header=[False, True, None],
    columns=[None, (1, 2, 0)],
    relabel=[False, True],
    formats=["coo"],
    dtypes=["i1", "f8"],
    slow=False,
)


def through_file(a, suffix, overwrite, progress):
    with tempfile.TemporaryDirectory() as folder:
        st.write(path := f"{folder}/a.{suffix}", a, overwrite=overwrite, progress=progress)
        return [info.shape for info in st.list_arrays(path).values()], st.read(
            path, progress=progress
        )


def as_matlab_holds(a):
    held = widened(a).astype({"b": "?", "c": "c16"}.get(kind(a.dtype), "f8"))
    refuse(ValueError, kind(a.dtype) in "iu" and held.tolist() != a.tolist())
    return held


# The extra that each needs, and what it makes of the elements.
CONTAINERS = {
    "npz": ("numpy", lambda a: a),
    "mtx": ("numpy", as_text_holds),
    "mat": ("scipy", as_matlab_holds),
    "h5ad": ("h5py", widened),
    "h5": ("h5py", widened),
    "zarr": ("zarr", widened),
}
for suffix, (extra, held) in CONTAINERS.items():
    row(
        "write read list_arrays",
        lambda a, overwrite, progress, suffix=suffix, extra=extra: (
            pytest.importorskip(extra) and through_file(a, suffix, overwrite, progress)
        ),
        lambda a, held=held: ([a.shape], held(a)),
        overwrite=[False, True],
        formats=MATRICES,
        raises=ValueError,
    )


def label_counts(a, progress):
    pytest.importorskip("h5py")
    with tempfile.TemporaryDirectory() as folder:
        st.write(path := f"{folder}/a.h5ad", a, progress=progress)
        return tuple(map(len, st.read_labels(path)))


row("read_labels", label_counts, lambda a: a.shape, formats=["csr"], dtypes=["f4"])

test_row = row.test()
