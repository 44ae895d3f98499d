"""Paths, names and open files, which Windows treats unlike other systems."""

import ctypes
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.sparse as sp

import sptensor as st

A, B = st.csr_array(np.eye(2)), st.csr_array([[0.0, 2], [3, 0]])
EXTRAS = {"h5ad": "h5py", "h5": "h5py", "zarr": "zarr", "zarr.zip": "zarr"}
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="is about Windows")


@pytest.fixture(params=[*EXTRAS, "mat", "npz", "mtx", "tns.gz"])
def path(request, tmp_path):
    pytest.importorskip(EXTRAS.get(request.param, "numpy"))
    (folder := tmp_path / "é 稀疏 😀").mkdir()
    return folder / f"größe-矩阵.{request.param}"


@pytest.fixture
def store(tmp_path):
    pytest.importorskip("zarr")
    st.write(tmp_path / "a.zarr", A, "layers/old")
    return tmp_path / "a.zarr"


def files_of(path):
    return sorted(x for x in [path, *path.rglob("*")] if x.is_file())


def test_a_path_that_is_not_ascii(path):
    for a in A, B:
        st.write(path, a)
        st.testing.assert_equal(st.read(path), a)
    assert os.listdir(path.parent) == [path.name]


def test_a_folder_may_end_in_a_separator(store):
    st.write(f"{store}{os.sep}", B, labels=(["0", "1"], None))
    st.testing.assert_equal(st.read(f"{store}{os.sep}"), B)


@pytest.mark.parametrize("encoding", ["cp1252", "cp1252:surrogateescape"])
def test_the_command_line_prints_any_name(store, encoding):
    st.write(store, B, "layers/稀")
    command = [sys.executable, "-P", "-m", "sptensor", "info", store]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert rb"layers/\u7a00: shape (2, 2)" in shown


@pytest.mark.parametrize(
    "name", ["layers/OLD", "layers/old.", r"layers\old", r"..\a.zarr\layers\old", "{}/layers/old"]
)
def test_only_its_own_name_reads_a_zarr_member(store, name):
    with pytest.raises(ValueError, match="layers/old"):
        st.read(store, name.format(store))


@pytest.mark.parametrize("key", ["OLD", "old.", "old ", "old:x", "C:x", "nul", "COM1.x", "a?"])
def test_a_zarr_name_is_stored_as_given_or_refused(store, key):
    expected = {"layers/old": A, f"layers/{key}": B}
    try:
        st.write(store, B, f"layers/{key}")
    except ValueError:
        assert sys.platform != "linux"
        del expected[f"layers/{key}"]
    assert ({*st.list_arrays(store)}, os.listdir(store.parent)) == ({*expected}, [store.name])
    for name, a in expected.items():
        st.testing.assert_equal(st.read(store, name), a)


@windows_only
@pytest.mark.parametrize("key", ["a:b", "ab:c", "nul", "CON", "aux.x", "a?"])
def test_a_reserved_name_is_named_as_the_cause(store, key):
    with pytest.raises(ValueError, match=r"cannot be the name of a file or folder .* system$"):
        st.write(store, B, f"layers/{key}")


@windows_only
def test_a_long_path(path):
    for a in A, B:
        st.write(long := rf"\\?\{path}", a)
        st.testing.assert_equal(st.read(long), a)


@windows_only
def test_a_backslash_is_refused_in_an_npz_name(tmp_path):
    np.savez(tmp_path / "a.npz", other=[1])
    with pytest.raises(ValueError, match="backslash"):
        st.write(tmp_path / "a.npz", A, r"a\b")


@windows_only
def test_an_open_file_stays_as_it_is(path):
    st.write(path, A)
    with files_of(path)[-1].open("rb"), pytest.raises(PermissionError, match="is open") as caught:
        st.write(path, B)
    assert (caught.value.filename, os.listdir(path.parent)) == (str(path), [path.name])
    st.testing.assert_equal(st.read(path), A)


@windows_only
def test_a_mapped_file_stays_as_it_is(tmp_path):
    st.save_npz(path := tmp_path / "a.npz", A, compressed=False)
    mapped = st.load_npz(path, mmap_mode="r")
    with pytest.raises(PermissionError, match="open or mapped"):
        st.save_npz(path, B)
    st.testing.assert_equal(mapped, A)
    del mapped
    st.save_npz(path, B)


def test_a_brief_reader_does_not_fail_a_write(tmp_path):
    st.write(path := tmp_path / "a.mtx", A)
    threading.Timer(0.05, path.open("rb").close).start()
    st.write(path, B)
    st.testing.assert_equal(st.read(path), B)


@windows_only
def test_what_a_junction_leads_to_is_not_deleted(store):
    (outside := store.parent / "outside").mkdir()
    (outside / "kept").touch()
    subprocess.run(["cmd", "/c", "mklink", "/j", store / "far", outside], capture_output=True)
    if not (store / "far" / "kept").exists():
        pytest.skip("needs junctions")
    st.write(store, B, overwrite=True)
    assert os.listdir(outside) == ["kept"]


def acl_of(path):
    security, found = ctypes.WinDLL("advapi32"), ctypes.create_string_buffer(4096)
    text, size = ctypes.c_wchar_p(), ctypes.c_ulong()
    assert security.GetFileSecurityW(str(path), 4, found, len(found), ctypes.byref(size))
    to_text = security.ConvertSecurityDescriptorToStringSecurityDescriptorW
    assert to_text(found, 1, 4, ctypes.byref(text), None)
    return text.value


def make_private(path):
    security, descriptor = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
    rules = "".join(rule + ")" for rule in acl_of(path).split(")") if rule.endswith("-1000"))
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse(f"D:P{rules or '(A;;FA;;;OW)'}", 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(path), 4, descriptor)


@windows_only
@pytest.mark.parametrize("overwrite", [False, True])
def test_the_acl_stays(path, overwrite):
    st.write(path, A)
    default = acl_of(path)
    for item in [*path.rglob("*"), path]:
        make_private(item)
    before = {item.is_dir(): acl_of(item) for item in [path, *path.rglob("*")]}
    assert acl_of(path) != default
    st.write(path, B, overwrite=overwrite)
    for item in [path, *path.rglob("*")]:
        assert acl_of(item) == before[item.is_dir()], item


@pytest.mark.parametrize("code", "iIlLqQ")
def test_every_name_of_an_integer_type_is_written(store, code):
    st.write(store, a := sp.csr_array(np.eye(2, dtype=code)))
    st.testing.assert_equal(st.read(store), a, check_dtype=True)
