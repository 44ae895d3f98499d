"""What an array tells about itself, and the methods that only one format has."""

import numpy as np
from support.samples import added_at, entries_of
from sweep.inputs import ANY_RANK, MATRICES
from sweep.references import refuse, widened
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK, slow=True)


def alike(functions, **keywords):
    """Add a row for each call that gives the same on the dense array."""
    for name, function in functions.items():
        row(name, function, function, **keywords)


alike(
    {
        ".shape .ndim .size .dtype .__len__": lambda a: (a.shape, a.ndim, a.size, a.dtype, len(a)),
        ".device": lambda a: a.device,
        "numpy.shape numpy.ndim numpy.size": lambda a: (np.shape(a), np.ndim(a), np.size(a, 0)),
        "numpy.iscomplexobj numpy.isrealobj": lambda a: (np.iscomplexobj(a), np.isrealobj(a)),
        "numpy.can_cast": lambda a: np.can_cast(a, "f4"),
        "numpy.result_type": lambda a: np.result_type(a, 1),
        "numpy.common_type": lambda a: np.common_type(a),
    },
    raises=TypeError,
)
alike(
    {
        "numpy.tril_indices_from": lambda square: np.tril_indices_from(square),
        "numpy.triu_indices_from": lambda square: np.triu_indices_from(square, 1),
        "numpy.diag_indices_from": lambda square: np.diag_indices_from(square),
    },
    formats=MATRICES,
)
row(
    ".__bool__",
    lambda x: bool(x),
    lambda x: bool(widened(x)),
    operands={"x": lambda s, size: s.sparse((size,) * s.ndim)},
    size=[1, 2],
    raises=ValueError,
    slow=False,
)
row(
    "issparse .format .sparse_ndim .dense_ndim .maxprint",
    lambda a, d: (
        st.issparse(a),
        st.issparse(d),
        a.format,
        a.sparse_ndim,
        a.dense_ndim,
        a.maxprint,
    ),
    lambda s: (True, False, s.format, s.ndim - ("tail" in s.layout), int("tail" in s.layout), 10),
)
row(
    ".__repr__ .__str__",
    lambda a, f: f(a).split(", nnz=")[0].replace(" dense_ndim=1,", ""),
    lambda s: f"<{s.format}_array: shape={s.shape}, dtype={s.dtype}",
    f=[repr, str],
    slow=False,
)
row(".base", lambda a: a.base, lambda: None)
row(
    ".check_format",
    lambda a, full_check: a.check_format(full_check),
    lambda: None,
    full_check=[False, True],
)
row(
    ".has_canonical_format",
    lambda a: a.has_canonical_format,
    lambda s: s.case != "duplicates" or s.format in ("dia", "dok", "lil"),
)

# The arrays that hold the entries. Each row makes the dense array from them.

COO = [layout for layout in ANY_RANK if "coo" in layout]


def from_coords(a, coords):
    assert len(a.data) == a.nnz
    assert a.nbytes == a.data.nbytes + sum(index.nbytes for index in coords)
    return added_at(np.zeros(a.shape, a.dtype), coords, a.data)


def from_pointers(a):
    assert a.nbytes == a.data.nbytes + a.indices.nbytes + a.indptr.nbytes
    assert a.nnz == a.data.size
    lines = np.repeat(np.arange(len(a.indptr) - 1), np.diff(a.indptr))
    if a.format == "bsr":
        height, width = a.blocksize
        blocks = np.zeros((a.shape[0] // height, a.shape[1] // width, height, width), a.dtype)
        return added_at(blocks, (lines, a.indices), a.data).swapaxes(1, 2).reshape(a.shape)
    coords = (a.indices, lines) if a.format == "csc" else (lines, a.indices)[-a.ndim :]
    return added_at(np.zeros(a.shape, a.dtype), coords, a.data)


def from_entries(a):
    entries = entries_of(a)
    assert a.nnz == entries.nnz
    assert a.nbytes >= entries.data.nbytes
    return entries


row(".data .coords .nnz .nbytes", lambda a: from_coords(a, a.coords), lambda a: a, formats=COO)
row(".row .col", lambda a: from_coords(a, (a.row, a.col)), lambda a: a, formats=["coo"])
row(
    ".data .indices .indptr .nnz .nbytes bsr_array.blocksize",
    from_pointers,
    lambda a: a,
    formats=["csr", "csc", "csr 1-D", "bsr"],
)
row(".data .offsets .nnz .nbytes", from_entries, lambda a: a, formats=["dia"])
row(".data .rows .nnz .nbytes", from_entries, lambda a: a, formats=["lil"])
row(
    "safely_cast_index_arrays",
    lambda a, dtype: st.safely_cast_index_arrays(a, dtype),
    lambda a_stored, dtype: [index.astype(dtype) for index in a_stored.nonzero()],
    dtype=[np.dtype("i1"), np.dtype(int)],
    formats=["coo", "coo 3-D"],
    cases=["plain", "no entries", "stored zeros"],
)
row(
    "get_index_dtype",
    lambda largest, check_contents: st.get_index_dtype([np.array([largest])], None, check_contents),
    lambda largest, check_contents: np.int32 if check_contents and largest < 2**31 else np.int64,
    largest=[2**31 - 1, 2**31],
    check_contents=[False, True],
    slow=False,
)
row(
    ".getrow .getrowview",
    lambda a, name: getattr(a, name)(-1),
    lambda a: a[[-1]],
    name=["getrow", "getrowview"],
    formats=["lil"],
    raises=IndexError,
    slow=False,
)

# DOK's methods, against those of a dict.


def as_dict(a, a_stored):
    return {key: a[key] for key in map(tuple, np.argwhere(a_stored).tolist())}


def use_as_dict(entries, name, key, value):
    """Return what a method gives, and the items that it leaves."""
    arguments = {"get": (key, value), "setdefault": (key, value), "update": ({key: value},)}
    if name == "popitem":  # Any item may be the first.
        entries.update([entries.popitem()])
        result = None
    else:
        result = getattr(entries, name)(*arguments.get(name, () if name == "clear" else (key,)))
    assert list(entries.keys()) == [key for key, _ in entries.items()]
    return result, sorted(zip(entries.keys(), entries.values(), strict=True))


DICT = ["__contains__", "__delitem__", "clear", "get", "pop", "popitem", "setdefault", "update"]
row(
    " ".join(f".{name}" for name in [*DICT, "items", "keys", "values", "nnz"]),
    lambda s, a, name, key: use_as_dict(a, name, key, np.ones((), s.dtype)[()]),
    lambda s, a, a_stored, name, key: use_as_dict(
        as_dict(a, a_stored), name, key, np.ones((), s.dtype)[()]
    ),
    name=DICT,
    key=[(0, 1), (2, 4)],
    formats=["dok"],
    when=lambda s: s.case != "no elements",
    raises=KeyError,
    writes="a",
    slow=False,
)
row(".nbytes", from_entries, lambda a: a, formats=["dok"])
row(
    ".data",
    lambda a: a.data,
    lambda: refuse(AttributeError),
    formats=["dok"],
    raises=AttributeError,
    always_raises=True,
)
row(
    ".fromkeys",
    lambda s: st.dok_array.fromkeys([(0, 0), (1, 1)], np.ones((), s.dtype)[()]),
    lambda s: np.eye(2).astype(s.dtype),
    formats=["dok"],
)

test_row = row.test()
