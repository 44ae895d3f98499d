"""What `write` stores besides the array: labels, checksums and the old file's access."""

import datetime
import errno
import os
import struct
import sys

import numpy as np
import pytest
from support.samples import exact_array, run_python

import sptensor as st

h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")
pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
A = exact_array((2, 3), 5, "f8", "csr").coalesce()
TEXT, DATES = ["größe", " a/b "], ["2024-02-29", "2024-03-01"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's ACLs and renames")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        *((make(TEXT), TEXT) for make in (list, np.array, pd.Index, pd.Categorical, pa.array)),
        (np.array(TEXT, "T"), TEXT),
        (np.array([x.encode() for x in TEXT]), TEXT),
        (pa.chunked_array([TEXT]).dictionary_encode(), TEXT),
        (["", ""], ["", ""]),
        (range(5, 7), ["5", "6"]),
        (np.array([2**64 - 1, 0], "u8"), [str(2**64 - 1), "0"]),
        (np.array(DATES, "M8[D]"), DATES),
        (pd.to_datetime(DATES), DATES),
        ([*pd.to_datetime(DATES)], DATES),
        ([*map(datetime.date.fromisoformat, DATES)], DATES),
    ],
)
def test_kinds_of_labels(tmp_path, names, expected):
    for _ in range(2):  # The second time they must equal the stored ones.
        st.write(path := tmp_path / "a.h5ad", A, labels=(names, None))
    data = pytest.importorskip("anndata").io.read_elem
    with h5py.File(path) as file:
        assert [[*data(file[x]).index] for x in ("obs", "var")] == [expected, [*"012"]]


@pytest.mark.parametrize("history", ["new", "labelled later", "repacked"])
def test_labels_have_variable_length_and_a_checksum(tmp_path, history):
    path, names = tmp_path / "a.h5ad", ["x" * 5000, *(f"cell{k}" for k in range(299))]
    if history != "new":
        st.write(path, np.ones((300, 300)) if history == "repacked" else np.eye(300))
    if history == "repacked":
        st.write(path, np.eye(300), "layers/a", labels=(names, None))
    st.write(
        path, np.eye(300), "layers/a" if history == "labelled later" else "X", labels=(names, None)
    )
    with h5py.File(path) as file:
        assert h5py.check_string_dtype(file["obs/_index"].dtype) == ("utf-8", None)
    assert st.read_labels(path)[0].tolist() == names
    path.write_bytes(path.read_bytes().replace(b"cell298", b"cell299"))
    with pytest.raises(ValueError, match="'obs/_index' fails its checksum"):
        st.read_labels(path)


@pytest.mark.parametrize("at", [0, 1, slice(None)])
def test_labels_that_h5py_rewrote_are_not_damaged(tmp_path, at):
    st.write(path := tmp_path / "a.h5ad", A, labels=(names := np.array(["a", "b"]), None))
    for text in "cd":
        with h5py.File(path, "r+") as file:
            file["obs/_index"][at] = names[at] = text
        assert st.read_labels(path)[0].tolist() == names.tolist()


@pytest.mark.parametrize("name", ["a\0b", "\udc80", "adj_"])
def test_names_that_would_not_come_back(tmp_path, name):
    np.savez(path := tmp_path / "a.npz", weights=[1])
    with pytest.raises(ValueError, match=r"^write: argument #3 'name'"):
        st.write(path, A, name)


def test_all_parts_of_a_binsparse_tensor_are_replaced(tmp_path):
    st.write(path := tmp_path / "a.h5", A)
    with h5py.File(path, "r+") as file:
        file["indices_2"] = file[b"not UTF-8: \xff"] = [0]
    st.write(path, A)
    with h5py.File(path) as file:
        assert {*file} == {"indices_1", "pointers_to_1", "values", b"not UTF-8: \xff"}


@pytest.mark.parametrize(
    ("file", "name", "labels", "error", "message"),
    [
        *(
            ("a.h5ad", None, (names, None), ValueError, "missing name, .* at position 1")
            for names in (
                *(["a", missing] for missing in (None, np.nan, pd.NA, pd.NaT)),
                pa.array([1, None]),
                pa.array(["a", None]).dictionary_encode(),
                np.array(["2024", "NaT"], "M8[D]"),
                np.ma.array([1, 2], mask=[0, 1]),
            )
        ),
        ("a.zarr", None, (None, TEXT), ValueError, r"labels\[1\] has 2 names, .* length 3"),
        ("a.zarr", None, (TEXT,), ValueError, "each of the 2 axes"),
        ("a.zarr", None, TEXT, TypeError, "flat sequence of names, not str"),
        ("a.zarr", None, {"obs": TEXT}, TypeError, "must be a tuple"),
        ("a.zarr", None, ([{}, {}], None), TypeError, "has a dict at position 0"),
        ("a.zarr", None, (["a", "b\0"], None), ValueError, "position 1, with a NUL"),
        ("a.zarr", None, ([b"\xff", "b"], None), ValueError, "invalid UTF-8"),
        ("a.zarr", "obsm/pca", (TEXT, [*"abc"]), ValueError, "no names for columns"),
        *(
            (f"a.{suffix}", None, (TEXT, None), ValueError, "no place .* only .h5ad, .zarr and")
            for suffix in ("h5", "mat", "npz", "mtx", "tns.gz")
        ),
    ],
)
def test_bad_labels(tmp_path, file, name, labels, error, message):
    with pytest.raises(error, match=f"^write: .*{message}"):
        st.write(tmp_path / file, A, name, labels=labels)
    assert not os.listdir(tmp_path)


def test_a_graph_has_one_set_of_labels(tmp_path):
    with pytest.raises(ValueError, match="their 'labels' differ"):
        st.write(tmp_path / "a.zarr", np.eye(2), "obsp/graph", labels=(TEXT, DATES))
    st.write(tmp_path / "a.zarr", np.eye(2), "obsp/graph", labels=(None, TEXT))
    assert zarr.open_array(tmp_path / "a.zarr/obs/_index")[...].tolist() == TEXT


@pytest.mark.parametrize("suffix", ["h5ad", "h5", "mat", "zarr"])
def test_a_flipped_bit_is_never_read_as_data(tmp_path, suffix):
    path, labels = tmp_path / f"a.{suffix}", (TEXT, [*"xyz"])
    st.write(path, A, labels=labels if suffix in ("h5ad", "zarr") else None)
    expected, refused = str(st.read_labels(path)), 0
    for file in path.rglob("0") if path.is_dir() else [path]:
        good = file.read_bytes()
        for place in np.flatnonzero(np.frombuffer(good, "u1"))[:: 11 if "h5" in suffix else 3]:
            file.write_bytes(good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :])
            try:
                a, names = st.read(path), st.read_labels(path)
            except ValueError:
                refused += 1
            else:
                assert (a.toarray().tolist(), str(names)) == (A.toarray().tolist(), expected)
        file.write_bytes(good)
    assert refused > 10


def test_a_damaged_length_of_text_does_not_hang_hdf5(tmp_path):
    st.write(path := tmp_path / "a.h5ad", A)
    damaged = bytearray(path.read_bytes())
    damaged[damaged.rindex(b"csr_matrix") - 7] ^= 1
    path.write_bytes(damaged)
    done = run_python(f"import sptensor as st; st.read({str(path)!r})")
    assert "ValueError: read: " in done.stderr
    done = run_python(f"import sptensor as st; st.write({str(path)!r}, [[1, 2, 3]] * 2)")
    assert "ValueError: write: " in done.stderr


@pytest.mark.parametrize("a", [A, A.tocsc() * 1j, A.tocoo() != 0, A[0], 0 * A[:0]], ids=repr)
def test_the_binsparse_package_loads_ours(tmp_path, a):
    st.write(tmp_path / "a.h5", a)
    theirs = pytest.importorskip("binsparse").load_binsparse(tmp_path / "a.h5")
    assert (theirs.shape, theirs.values.tolist()) == (a.shape, a.data.tolist())


def access(path):
    status = path.stat()
    acls = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_mode, status.st_uid, status.st_gid, acls


def everything(path):
    return [path, *path.rglob("*")]


def set_acl(path, kind, user):
    """Give all rights to the owner and to one more user, and none to anyone else."""
    entries = (1, 7, -1), (2, 7, user), (4, 0, -1), (16, 7, -1), (32, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", acl)
    except OSError:
        pytest.skip("this file system has no ACLs")


@linux_only
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("acl", [None, "own", "inherited"])
def test_access_stays(tmp_path, suffix, overwrite, acl):
    st.write(path := tmp_path / f"a.{suffix}", A)
    is_root = os.geteuid() == 0
    for item in everything(path):
        os.chown(item, *((123, 456) if is_root else (-1, max(os.getgroups(), default=-1))))
        item.chmod(0o2750 if item.is_dir() else 0o640)
        if acl == "own":
            set_acl(item, "access", 77)
    if acl:
        set_acl(tmp_path, "default", 88)
    before = {item.is_dir(): access(item) for item in everything(path)}
    st.write(path, A, "layers/new", overwrite=overwrite)
    for item in everything(path):
        assert access(item) == before[item.is_dir()], item


@linux_only
@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="only root can set this up")
def test_a_group_that_cannot_stay_passes_no_rights_on(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError(errno.EPERM, "")

    st.write(path := tmp_path / "a.mtx", A)
    os.chown(path, -1, 456)
    path.chmod(0o664)
    monkeypatch.setattr(os, "chown", refuse)
    st.write(path, A)
    assert path.stat().st_mode & 0o777 == 0o644


@linux_only
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_the_new_copy_starts_private(tmp_path, monkeypatch, suffix):
    st.write(path := tmp_path / f"a.{suffix}", A)
    modes = []
    monkeypatch.setattr(
        os, "chown", lambda *_: modes.extend(x.stat().st_mode for x in tmp_path.glob(".*.tmp"))
    )
    st.write(path, A)
    assert {mode & 0o77 for mode in modes} == {0}


@linux_only
@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_zarr_folder_is_exchanged_in_one_step(tmp_path, monkeypatch, platform):
    st.write(path := tmp_path / "a.zarr", A)
    renames, rename = [], os.replace
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(os, "replace", lambda *names: renames.append(rename(*names)))
    st.write(path, 2 * A)
    assert (bool(renames), os.listdir(tmp_path)) == (platform != "linux", [path.name])
    st.testing.assert_equal(st.read(path), 2 * A)
