"""`write` into a file that exists: one member changes, or nothing does."""

import io
import os
import re
import shutil
import struct
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from support.samples import exact_array, run_python
from support.system import needs_symlinks

import sptensor as st

h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")
A, B = (exact_array((4, 3), count, "f8", "csr").coalesce() for count in (5, 9))
FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = {"h5ad": "layers/", "zarr": "layers/", "zarr.zip": "layers/", "h5": "in/", "mat": ""}
pytestmark = pytest.mark.filterwarnings(
    "ignore:Writing zarr v2", "ignore:Consolidated metadata", "ignore:zarr v3 autosharding"
)


def contents(path):
    files = path.rglob("*") if path.is_dir() else [path]
    return {file: file.read_bytes() for file in files if file.is_file()}


def assert_refused(path, message, *arguments, **options):
    before = contents(path.parent)
    with pytest.raises(
        ValueError, match=f"^write: {re.escape(str(path))}: .*{message}.*overwrite=True"
    ):
        st.write(path, *arguments, **options)
    assert contents(path.parent) == before


def read_anndata(path):
    anndata = pytest.importorskip("anndata")
    if path.suffix == ".zip":
        with zarr.storage.ZipStore(path) as store:
            return anndata.read_zarr(store)
    return (anndata.read_h5ad if path.suffix == ".h5ad" else anndata.read_zarr)(path)


@pytest.fixture(params=["h5ad", "2.zarr", "3.zarr", "plain.3.zarr", "2.zarr.zip", "3.zarr.zip"])
def cells(request, tmp_path):
    anndata, pandas = pytest.importorskip("anndata"), pytest.importorskip("pandas")
    obs = pandas.DataFrame({"kind": pandas.Categorical([*"xyyx"])}, [*"abcd"])
    data = anndata.AnnData(A.to_scipy(), obs, uns={"note": "kept"}, layers={"dense": A.toarray()})
    data.raw = data
    data.varm["table"] = pandas.DataFrame({"n": [1, 2, 3]}, data.var_names)
    path = tmp_path / f"a.{request.param}".removesuffix(".zip")
    if request.param == "h5ad":
        data.write_h5ad(path)
        return path
    with anndata.settings.override(zarr_write_format=int(path.suffixes[-2][1])):
        data.write_zarr(path)
    if "plain" in request.param:
        zarr.open_group(path, use_consolidated=False).attrs["note"] = "not consolidated"
    if request.param.endswith(".zip"):
        return Path(shutil.make_archive(path, "zip", path))
    return path


def test_anndata_keeps_all_else(cells):
    for name in "layers/new", "layers/dense", "X":
        st.write(cells, B, name)
    st.write(cells, B.T, "varm/loadings", labels=([*"pqr"], None))
    assert_refused(cells, "its obs has length 4, but 'a' has 3", B.T)
    assert_refused(cells, "its var has length 3", st.eye_array(4), "varp/graph")
    assert_refused(cells, "holds other things", B.T, "varm/table")
    assert_refused(cells, "'b' at position 1, but 'labels' has 'c'", B, labels=([*"acbd"], None))
    data = read_anndata(cells)
    for matrix in data.X, data.layers["new"], data.layers["dense"], data.varm["loadings"].T:
        st.testing.assert_equal(matrix, B)
    st.testing.assert_equal(data.raw.X, A)
    assert data.obs["kind"].to_dict() == dict(zip("abcd", "xyyx", strict=True))
    assert data.varm["table"]["n"].to_dict() == {"p": 1, "q": 2, "r": 3}
    assert (data.uns["note"], [*data.var_names]) == ("kept", [*"pqr"])


@pytest.mark.parametrize("suffix", NAMES)
def test_adding_replacing_and_overwriting(tmp_path, suffix):
    path, prefix = tmp_path / f"a.{suffix}", NAMES[suffix]
    for name, a in ("a", A), ("ab", A), ("a", B):
        st.write(path, a, prefix + name)
    st.testing.assert_equal(st.read(path, f"{prefix}a"), B)
    st.testing.assert_equal(st.read(path, f"{prefix}ab"), A)
    st.write(path, A.T, f"{prefix}c", overwrite=True)
    assert ([*st.list_arrays(path)], os.listdir(tmp_path)) == ([f"{prefix}c"], [path.name])


@pytest.mark.parametrize("suffix", [*NAMES, "npz"])
@pytest.mark.parametrize(
    "junk", [b"some text" * 30, b"\0\0\0\0text", b"PK\3\4", None], ids=range(4)
)
def test_a_file_that_is_something_else(tmp_path, suffix, junk):
    (path := tmp_path / f"a.{suffix}").write_bytes(junk or b"")
    if junk is None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("notes.txt", "text")
    assert_refused(path, "", A)
    st.write(path, A, overwrite=True)
    st.testing.assert_equal(st.read(path), A)


@pytest.mark.parametrize("suffix", [*NAMES, "npz"])
def test_an_empty_file_is_as_good_as_none(tmp_path, suffix):
    (Path.mkdir if suffix == "zarr" else Path.touch)(path := tmp_path / f"a.{suffix}")
    st.write(path, A)
    st.testing.assert_equal(st.read(path), A)


@pytest.mark.parametrize("suffix", NAMES)
def test_writers_take_turns(tmp_path, suffix):
    path, names = tmp_path / f"a.{suffix}", [NAMES[suffix] + key for key in "abcdef"]
    with ThreadPoolExecutor(6) as pool:
        [*pool.map(lambda name: st.write(path, A, name), names)]
    assert (sorted(st.list_arrays(path)), os.listdir(tmp_path)) == (names, [path.name])


def test_processes_take_turns(tmp_path):
    code = f"""
        import os, pathlib, time, h5py, sptensor as st
        folder = pathlib.Path({str(tmp_path)!r})
        (folder / f"{{os.getpid()}}.ready").touch()
        while len([*folder.glob("*.ready")]) < 2:
            time.sleep(0.01)
        for k in range(8):
            st.write(folder / "a.h5", [[k]], f"{{os.getpid()}} {{k}}")
    """
    with ThreadPoolExecutor(2) as pool:
        assert [done.stderr for done in pool.map(run_python, [code] * 2)] == ["", ""]
    assert len(st.list_arrays(tmp_path / "a.h5")) == 16


def test_a_file_that_is_open_elsewhere(tmp_path):
    st.write(path := tmp_path / "a.h5ad", A)
    if os.name == "posix":
        with h5py.File(path, "r"):
            st.write(path, B, "layers/b")
    with h5py.File(path, "r+"), pytest.raises(BlockingIOError, match="open for writing"):
        st.write(path, B)
    st.testing.assert_equal(st.read(path), A)


def test_an_axis_that_nothing_else_uses_may_change(tmp_path):
    st.write(path := tmp_path / "a.h5ad", A)
    assert_refused(path, "its obs has length 4", A.T, "layers/b")
    st.write(path, A.T, labels=([*"abc"], None))
    assert read_anndata(path).shape == (3, 4)
    assert_refused(path, "its obs has length 3", A)


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("containers-*/*")), ids=lambda x: x.parent.name[-1] + x.name
)
def test_stored_files_open_and_can_be_added_to(tmp_path, file):
    path, expected = Path(shutil.copy(file, tmp_path)), np.array([[1.0, 0], [0, 2], [3, 0]])
    (old,), suffix = st.list_arrays(path), file.name.partition(".")[2]
    st.write(path, 2 * expected, new := NAMES[suffix] + "new")
    st.testing.assert_equal(st.read(path, old), expected)
    st.testing.assert_equal(st.read(path, new), 2 * expected)
    if NAMES[suffix] == "layers/":
        st.testing.assert_equal(read_anndata(path).layers["new"], 2 * expected)


@pytest.mark.parametrize(
    ("suffix", "datasets", "name", "message"),
    [
        ("h5", {"g/notes": [1]}, "g", "a group that holds other things, such as 'notes'"),
        ("h5", {"g/data": [1]}, "g", "holds other things"),
        ("h5", {"v": [1]}, "v", "not a matrix"),
        ("h5", {"v": [1]}, "v/a", "'v' is not a group"),
        ("h5", {"values": [1]}, None, "give a name"),
        ("h5", {"g": h5py.SoftLink("/v"), "v/w": [1]}, "g/a", "a link to '/v'"),
        ("h5", {"matrix/barcodes": [1], "matrix/indptr": [1]}, "a", "10x"),
        ("h5ad", {"matrix/barcodes": [1]}, None, "not an AnnData file"),
        ("h5ad", {"obs": np.zeros(4, "S1,i1"), "var": np.zeros(3, "S1,i1")}, None, "before 0.7"),
    ],
)
def test_what_is_in_the_way(tmp_path, suffix, datasets, name, message):
    with h5py.File(path := tmp_path / f"a.{suffix}", "w") as file:
        file.update(datasets)
    assert_refused(path, message, A, name)


@pytest.mark.parametrize("suffix", ["h5", "mat"])
def test_hdf5_keeps_links_and_references_but_no_holes(tmp_path, suffix):
    path, header = tmp_path / f"a.{suffix}", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"
    with h5py.File(path, "w", userblock_size=512, track_order=True) as file:
        file["z"], file["#refs#/a"] = np.arange(3), [7]
        file.update(hard=file["z"], soft=h5py.SoftLink("/z"), far=h5py.ExternalLink("b.h5", "/"))
        file["cell"] = np.array([file["#refs#/a"].ref, h5py.Reference()], h5py.ref_dtype)
        file.attrs.update(text="kept", fixed=np.bytes_("too"), to=file["z"].ref, no=h5py.Empty("f"))
        file["z"].make_scale()
        file.create_dataset("scaled", data=[4, 5, 6], compression="gzip").dims[0].attach_scale(
            file["z"]
        )
    with path.open("r+b") as file:
        file.write(header)
    sizes, large = [], st.eye_array(5000)
    for _ in range(5):
        for name, a in ("p", large), ("q", large), ("p", A), ("q", A):
            st.write(path, a, name)
        sizes.append(path.stat().st_size)
    assert max(sizes) < large.nbytes
    assert path.read_bytes().startswith(header)
    st.testing.assert_equal(st.read(path, "p"), A)
    with h5py.File(path) as file:
        assert [*file] == ["z", "#refs#", "hard", "soft", "far", "cell", "scaled", "p", "q"]
        assert file["hard"] == file["z"] == file[file.attrs["to"]] == file["scaled"].dims[0][0]
        assert file[file["z"].attrs["REFERENCE_LIST"][0][0]] == file["scaled"]
        assert [file.get(x, getlink=True).path for x in ("soft", "far")] == ["/z", "/"]
        assert (file[file["cell"][0]][0], bool(file["cell"][1])) == (7, False)
        assert [file.attrs[x] for x in ("text", "fixed", "no")] == ["kept", b"too", h5py.Empty("f")]


def test_small_leaks_do_not_add_up(tmp_path):
    st.write(path := tmp_path / "a.h5ad", A)
    size = path.stat().st_size
    for _ in range(30):
        st.write(path, A)
    assert path.stat().st_size < 2 * size


def test_binsparse_groups_keep_their_attributes_children_and_other_names(tmp_path):
    for name in None, "g", "g/inner", "shared":
        st.write(path := tmp_path / "a.h5", A.tocoo(), name)
    with h5py.File(path, "r+") as file:
        file["g"].attrs["note"], file["alias"] = "kept", file["shared"]
    for name in None, "g", "shared":
        st.write(path, B, name)
    for name, expected in {"": B, "g": B, "g/inner": A, "shared": B, "alias": A}.items():
        st.testing.assert_equal(st.read(path, name), expected)
    with h5py.File(path) as file:
        assert (file["g"].attrs["note"], "indices_0" in file["g"]) == ("kept", False)


def test_zarr_links_its_other_files_or_else_copies_them(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    st.write(path := tmp_path / "a.zarr", A)
    chunk = (path / "X/data/0").stat()
    st.write(path, B, "layers/b")
    assert os.path.samestat(chunk, (path / "X/data/0").stat())
    monkeypatch.setattr(os, "link", refuse)
    st.write(path, B, "layers/c")
    st.testing.assert_equal(st.read(path), A)


@needs_symlinks
def test_zarr_keeps_a_symbolic_link(tmp_path):
    st.write(path := tmp_path / "a.zarr", A)
    (path / "notes").symlink_to("X")
    st.write(path, B, "layers/b")
    assert os.readlink(path / "notes") == "X"


def test_a_zipped_folder_with_repeated_entries(tmp_path):
    st.write(tmp_path / "a.zarr", A)
    path = Path(shutil.make_archive(tmp_path / "a.zarr", "zip", tmp_path, "a.zarr"))
    with zipfile.ZipFile(path, "a") as archive, warnings.catch_warnings(action="ignore"):
        archive.writestr("a.zarr/notes", "old")
        archive.writestr("a.zarr/notes", "new")
    st.write(path, B, "layers/b")
    with zipfile.ZipFile(path) as archive:
        assert archive.read("a.zarr/notes") == b"new"
    assert [*st.list_arrays(path)] == ["X", "layers/b"]


MATLAB_VALUES = [A, A * (1 + 2j), A != 0, 0 * A[:, :0]]


@pytest.mark.parametrize("options", [{"format": "4"}, {}, {"do_compression": True}], ids=str)
@pytest.mark.parametrize("a", MATLAB_VALUES, ids=["real", "complex", "bool", "empty"])
def test_matlab_keeps_other_variables_to_the_byte(tmp_path, options, a):
    others = {"text": "abc", "z": np.array([[1j]])}
    others |= {} if "format" in options else {"cell": np.array([1, "a"], object), "s": {"x": 1}}
    scipy.io.savemat(kept := io.BytesIO(), others, **options)
    scipy.io.savemat(path := tmp_path / "a.mat", {"A": np.eye(2), **others}, **options)
    st.write(path, a)
    assert kept.getvalue()[0 if "format" in options else 128 :] in path.read_bytes()
    st.testing.assert_equal(scipy.io.loadmat(path, spmatrix=False)["A"], a, check_dtype=False)
    assert len(scipy.io.whosmat(path)) == len(others) + 1
    for name in others.keys() - {"z"}:
        assert_refused(path, "not a matrix of numbers", a, name)


@pytest.mark.parametrize("a", MATLAB_VALUES, ids=["real", "complex", "bool", "empty"])
def test_matlab_7_3(tmp_path, a):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_group("s").attrs["MATLAB_class"] = np.bytes_("struct")
        file.create_dataset("A", data=np.eye(2)).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    st.write(path, a)
    st.testing.assert_equal(st.read(path, "A"), a, check_dtype=True)
    assert_refused(path, "not a matrix of numbers", a, "s")


@pytest.mark.parametrize("order", "<>")
def test_matlab_objects_and_byte_orders(tmp_path, order):
    def element(type, data):
        return struct.pack(f"{order}II", type, len(data)) + data + bytes(-len(data) % 8)

    def numbers(type, *values):
        return element(type, struct.pack(f"{order}{len(values)}I", *values))

    instance = element(14, numbers(6, 17, 0) + element(1, b"when") + element(1, b"MCOS"))
    store = element(14, numbers(6, 9, 0) + numbers(5, 1, 3) + element(1, b"") + element(2, b"abc"))
    ending = struct.pack(f"{order}QHH", 128 + len(instance), 0x100, 0x4D49)
    (path := tmp_path / "a.mat").write_bytes(b"MATLAB 5.0".ljust(116) + ending + instance + store)
    for a in B, A:
        st.write(path, a)
    after = path.read_bytes()
    assert after[128:].startswith(instance)
    assert after[struct.unpack_from(f"{order}Q", after, 116)[0] :] == store
    st.testing.assert_equal(st.read(path), A)
    assert_refused(path, "not a matrix of numbers", A, "when")
    path.write_bytes(struct.pack(f"{order}5i2sd", 1000 * (order == ">"), 1, 1, 0, 2, b"x", 5))
    st.write(path, A)
    theirs = scipy.io.loadmat(path, spmatrix=False)
    assert (theirs["x"].item(), theirs["A"].toarray().tolist()) == (5, A.toarray().tolist())


def test_npz_with_named_members(tmp_path):
    parts = {f"adj.{part}": getattr(A, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(path := tmp_path / "a.npz", **parts, dense=np.eye(2), y=[1], z_data=[2], o=[{}])
    for name in "adj", "dense", "new":
        st.write(path, B.tocsc(), name)
        st.testing.assert_equal(st.read(path, name), B)
    for name, message in (None, "give a name"), ("y", "'y' for something"), ("z", "'z_data'"):
        assert_refused(path, message, A, name)
    with np.load(path, allow_pickle=True) as file:
        assert (file["y"], file["o"], len(file)) == ([1], [{}], 15)


def test_npz_of_one_array_with_extras(tmp_path):
    st.write(path := tmp_path / "a.npz", A.astype("f2"))
    with zipfile.ZipFile(path, "a") as archive, archive.open("genes.npy", "w") as member:
        np.save(member, ["a", "b"])
    st.write(path, B.tocoo())
    st.testing.assert_equal(scipy.sparse.load_npz(path), B)
    with np.load(path) as file:
        assert (file["genes"].tolist(), "indptr" in file) == (["a", "b"], False)
    with pytest.raises(ValueError, match=r"has no names: .* marks it as one array$"):
        st.write(path, A, "adj")


@pytest.mark.parametrize("suffix", ["h5ad", "mat", "npz"])
def test_a_bad_argument_is_not_blamed_on_the_file(tmp_path, suffix):
    st.write(path := tmp_path / f"a.{suffix}", A)
    with pytest.raises(TypeError, match="argument #2"):
        st.write(path, [["text"]])
    with pytest.raises(TypeError, match="'overwrite' must be a bool"):
        st.write(path, A, overwrite="no")
