"""HDF5 and Zarr: the layouts of other programs, and damaged or hostile files."""

import json
import re
import shutil

import numpy as np
import pytest
from support.samples import exact_array
from support.system import HAS_SYMLINKS

import sptensor as st
from sptensor._io.containers import datasets

h5py = pytest.importorskip("h5py")
A = exact_array((40, 30), 600, "f4", "csr").coalesce()
PARTS = {"data": A.data, "indices": A.indices, "indptr": A.indptr}
ENCODING = {"encoding-type": "csr_matrix", "shape": A.shape}


@pytest.fixture
def make(tmp_path):
    def make(attributes=ENCODING, parts=PARTS, group="X", **options):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.require_group(group).attrs.update(attributes)
            for name, values in parts.items():
                file[group].create_dataset(name, data=values, **options)
        return tmp_path / "a.h5"

    return make


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "gzip", "chunks": (7,)},
        {"compression": "gzip", "chunks": (16,), "shuffle": True},
        {"compression": "gzip", "fletcher32": True},
        {"compression": "lzf", "chunks": (7,)},
    ],
    ids=str,
)
@pytest.mark.parametrize("order", "<>")
def test_filters_and_steps(make, monkeypatch, any_threads, options, order):
    monkeypatch.setattr(datasets, "_STEP_BYTES", 200)
    parts = {name: x.astype(x.dtype.newbyteorder(order)) for name, x in PARTS.items()}
    path = make(parts=parts, **options)
    for rows in None, slice(3, 31), [39, 2, 3, 5, 20]:
        st.testing.assert_equal(st.read(path, rows=rows), A[rows or slice(None)], check_dtype=True)


def test_rows_touch_only_their_chunks(make):
    path = make(compression="gzip", chunks=(8,))
    with h5py.File(path, "r+") as file:
        file["X/data"].id.write_direct_chunk((A.indptr[21] // 8 * 8,), b"damaged")
    st.testing.assert_equal(st.read(path, rows=[0, 18, 24, 39]), A[[0, 18, 24, 39]])
    with pytest.raises(ValueError, match="it is damaged"):
        st.read(path)


def test_old_anndata_and_10x(make):
    old = {"h5sparse_format": np.bytes_("csr"), "h5sparse_shape": A.shape}
    st.testing.assert_equal(st.read(make(old, group="raw.X"), "raw/X"), A)
    for group in "matrix", "GRCh38":
        b = st.read(make({}, {**PARTS, "shape": A.shape[::-1], "barcodes": [b"AC"]}, group))
        assert b.format == "csc"
        st.testing.assert_equal(b, A.T)


def test_matlab_7_3(make):
    z = np.array([(1, 2), (3, 4)], [("real", "f8"), ("imag", "f8")])
    for kind, parts, expected in [
        ("double", {"data": z, "ir": [1, 0], "jc": [0, 2]}, [[3 + 4j], [1 + 2j]]),
        ("logical", {"data": np.ones(1, "u1"), "ir": [1], "jc": [0, 1]}, [[False], [True]]),
        ("double", {"jc": [0, 0]}, [[0.0], [0.0]]),
    ]:
        a = st.read(make({"MATLAB_class": np.bytes_(kind), "MATLAB_sparse": 2}, parts, "Problem/A"))
        st.testing.assert_equal(a, np.array(expected), check_dtype=True)
    with h5py.File(path := make(), "r+") as file:
        file.create_dataset("D", data=[[1.0, 0, 2]]).attrs["MATLAB_class"] = np.bytes_("double")
    assert st.read(path, "D").toarray().tolist() == [[1], [0], [2]]


def binsparse(format, shape, type, **fields):
    fields = {
        "version": "0.1",
        "format": format,
        "shape": shape,
        "data_types": {"values": type},
        **fields,
    }
    return {"binsparse": json.dumps({"binsparse": fields})}


ENTRIES = {"indices_0": [0, 1], "indices_1": [0, 0], "values": [1, 2]}
ROWS = {"pointers_to_1": [0, 1, 2], "indices_1": [0, 0], "values": [1, 2]}


@pytest.mark.parametrize(
    ("format", "type", "structure", "parts", "expected"),
    [
        ("COO", "int64", None, ENTRIES, [[1, 0], [2, 0]]),
        ("COOC", "int64", None, ENTRIES, [[1, 2], [0, 0]]),
        ("CSC", "bint8", None, ROWS, [[True, True], [False, False]]),
        ("DCSR", "int64", None, {**ROWS, "indices_0": [0, 2]}, [[1], [0], [2]]),
        ("DCSC", "iso[int64]", None, {**ROWS, "indices_0": [0, 2], "values": [7]}, [[7, 0, 7]]),
        (
            "CVEC",
            "iso[complex[float64]]",
            None,
            {**ENTRIES, "values": [1.0, 2]},
            [1 + 2j, 1 + 2j, 0],
        ),
        ("DVEC", "int64", None, {"values": [0, 3]}, [0, 3]),
        ("DMAT", "int64", None, {"values": [1, 2, 0, 4]}, [[1, 2], [0, 4]]),
        ("DMATC", "int64", None, {"values": [1, 2, 0, 4]}, [[1, 0], [2, 4]]),
        ("CSR", "int64", "symmetric_lower", ROWS, [[1, 2], [2, 0]]),
        ("CSC", "int64", "skew_symmetric_upper", {**ROWS, "values": [0, 2]}, [[0, 2], [-2, 0]]),
        (
            "COOR",
            "complex[float64]",
            "hermitian_lower",
            {**ENTRIES, "values": [1.0, 0, 2, 3]},
            [[1, 2 - 3j], [2 + 3j, 0]],
        ),
    ],
)
def test_binsparse_layouts(make, format, type, structure, parts, expected):
    fields = {"structure": structure} if structure else {}
    path = make(binsparse(format, np.shape(expected), type, **fields), parts, "/")
    st.testing.assert_equal(st.read(path), np.array(expected), check_dtype=True)


def test_binsparse_is_written_by_the_specification(tmp_path):
    st.write(tmp_path / "a.h5", st.coo_array(([1j, 2, 3], ([4, 1, 4],))), "v")
    with h5py.File(tmp_path / "a.h5") as file:
        assert json.loads(file["v"].attrs["binsparse"])["binsparse"] == {
            "version": "0.1.0",
            "format": "CVEC",
            "shape": [5],
            "number_of_stored_values": 2,
            "data_types": {"indices_0": "int32", "values": "complex[float64]"},
        }
        assert [file[f"v/{x}"][:].tolist() for x in ("indices_0", "values")] == [
            [1, 4],
            [2, 0, 3, 1],
        ]


@pytest.mark.parametrize(
    ("attributes", "parts", "message"),
    [
        (ENCODING, {**PARTS, "indices": A.indices + 1}, "'X/indices' holds 30"),
        (ENCODING, {**PARTS, "indptr": A.indptr[::-1]}, "'X/indptr'"),
        (ENCODING, {**PARTS, "data": A.data[1:]}, "'X/indices' has shape"),
        (ENCODING, {**PARTS, "data": [b"a"]}, "not numbers"),
        (ENCODING, {"data": A.data}, "no dataset 'X/indices'"),
        ({**ENCODING, "shape": (2**60, 3)}, PARTS, "'X/indptr' has shape"),
        ({**ENCODING, "shape": (40, -1)}, PARTS, "the shape of 'X'"),
        ({"binsparse": "{"}, {}, "damaged"),
        (binsparse("CSR", (2, 2), "int64", version="1.0"), ROWS, "version 1.0"),
        (binsparse("CSF", (2, 2), "int64"), ROWS, "format is 'CSF'"),
        (binsparse("CSR", (2, 2), "int8"), ROWS, "declared as int8"),
        (binsparse("CSR", (2, 2), "int64", number_of_stored_values=3), ROWS, "is 3, but it has 2"),
        (
            binsparse("CSR", (2, 2), "int64", structure="symmetric_upper"),
            ROWS,
            r"entry at \(1, 0\)",
        ),
        (
            binsparse("CSR", (2, 2), "int64", fill=True),
            {**ROWS, "fill_value": [5]},
            "fill value is 5",
        ),
        (binsparse("DVEC", (2**40,), "iso[int64]"), {"values": [1]}, "cannot hold"),
    ],
)
@pytest.mark.parametrize("rows", [None, slice(None)])
def test_a_damaged_member(make, attributes, parts, message, rows):
    with pytest.raises(ValueError, match=rf"^read: .*a\.h5: .*{message}"):
        st.read(make(attributes, parts), "X", rows=rows)


@pytest.mark.parametrize("options", [{}, {"chunks": (8,)}, {"compression": "gzip"}], ids=str)
@pytest.mark.parametrize(("size", "message"), [(2**40, "cannot hold"), (99, "not written in full")])
def test_a_size_that_the_file_cannot_back(make, options, size, message):
    with h5py.File(path := make(parts={"indptr": [0] * 40 + [size]}), "r+") as file:
        for name in "data", "indices":
            file["X"].create_dataset(name, (size,), "i4", **options)
    with pytest.raises(ValueError, match=message):
        st.read(path)


@pytest.mark.parametrize("kind", ["link", "soft", "external", "virtual"])
def test_other_files_are_not_followed(make, tmp_path, kind):
    other = str(make().rename(tmp_path / "other.h5"))
    with h5py.File(path := make(), "r+") as file:
        del file["X/data"]
        file["outside"] = h5py.ExternalLink(other, "/X")
        if kind == "external":
            file.create_dataset("X/data", A.data.shape, "f4", external=[(other, 0, A.data.nbytes)])
        elif kind == "virtual":
            layout = h5py.VirtualLayout(A.data.shape, "f4")
            layout[:] = h5py.VirtualSource(other, "X/data", A.data.shape)
            file.create_virtual_dataset("X/data", layout)
        else:
            file["X/data"] = (
                h5py.ExternalLink(other, "X/data")
                if kind == "link"
                else h5py.SoftLink("/outside/data")
            )
    with pytest.raises(ValueError, match="not followed"):
        st.read(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_with_anndata(tmp_path, suffix):
    anndata, path = pytest.importorskip("anndata"), tmp_path / f"a{suffix}"
    read = anndata.read_h5ad if suffix == ".h5ad" else anndata.read_zarr
    st.write(path, A.T, "layers/counts")
    st.testing.assert_equal(read(path).layers["counts"], A.T)
    st.write(path, A.tocoo(), overwrite=True)
    theirs = read(path)
    st.testing.assert_equal(theirs.X, A)
    theirs.layers["counts"], theirs.X = A.tocsc().to_scipy(), 2 * A.toarray()
    for version in 2, 3:
        with anndata.settings.override(zarr_write_format=version):
            (theirs.write_h5ad if suffix == ".h5ad" else theirs.write_zarr)(path)
        for source in [path, shutil.make_archive(path, "zip", tmp_path, path.name)][
            : 1 + path.is_dir()
        ]:
            assert [*st.list_arrays(source)] == ["X", "layers/counts"]
            st.testing.assert_equal(st.read(source, rows=[3, 1]), 2 * A[[3, 1]])
            st.testing.assert_equal(st.read(source, "layers/counts"), A)


def test_damaged_zarr(tmp_path):
    pytest.importorskip("zarr")
    path, outside = tmp_path / "a.zarr", tmp_path / "outside"

    def edit(**changes):
        for name in "data", "indices":
            file = path / "X" / name / ".zarray"
            file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    def link():
        (path / "X/data/0").symlink_to((path / "X/data/0").rename(outside))

    for damage, message in [
        ((path / "X/data/0").unlink, "a chunk of 'X/data' is missing"),
        (lambda: (path / "X/data/0").write_bytes(b"0" * 99), "damaged"),
        *[(link, "not followed")] * HAS_SYMLINKS,
        (lambda: edit(shape=[2**40]), "is missing"),
        (lambda: edit(chunks=[2**40]), "cannot hold"),
        (lambda: edit(filters=[{"id": "pickle"}]), "never unpickled"),
    ]:
        st.write(path, A)
        damage()
        with pytest.raises(ValueError, match=f"^read: {re.escape(str(path))}: .*{message}"):
            st.read(path)
    (path / ".zgroup").unlink()
    with pytest.raises(FileExistsError, match="not a Zarr store"):
        st.write(path, A)
