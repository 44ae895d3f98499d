"""Paths, file objects, compression, atomic writes and progress."""

import bz2
import errno
import gzip
import io
import lzma
import os
import signal
import sys
import zipfile

import pytest
from support.samples import random_array, run_python
from support.text_files import assert_same_entries, written

import sptensor as st
from sptensor._io.access.pool import in_threads

ARRAY = random_array((40, 30), 500)
PAIRS = {
    ".mtx": (st.mmwrite, st.mmread),
    ".tns": (st.write_tns, st.read_tns),
    ".npz": (st.save_npz, st.load_npz),
}
COMPRESSORS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".GZ": gzip}

every_suffix = pytest.mark.parametrize("suffix", PAIRS)
text_suffixes = pytest.mark.parametrize("suffix", [".mtx", ".tns"])
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@every_suffix
@pytest.mark.parametrize("form", [str, os.fsencode, lambda path: path])
def test_paths(tmp_path, suffix, form):
    (write, read), path = PAIRS[suffix], tmp_path / f"größe {'a' * 235}{suffix}"
    write(form(path), ARRAY)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == written(write, ARRAY)
    assert_same_entries(read(form(path)), ARRAY)


def test_a_missing_suffix_is_added_as_in_scipy(tmp_path):
    for write, _ in PAIRS.values():
        write(tmp_path / "a.b", ARRAY)
    assert sorted(os.listdir(tmp_path)) == ["a.b", "a.b.mtx", "a.b.npz"]


@text_suffixes
@pytest.mark.parametrize("ending", COMPRESSORS)
def test_compression(tmp_path, suffix, ending):
    (write, read), path = PAIRS[suffix], tmp_path / f"a{suffix}{ending}"
    write(path, ARRAY)
    assert COMPRESSORS[ending].decompress(path.read_bytes()) == written(write, ARRAY)
    assert_same_entries(read(path), ARRAY)
    for mode in ("rb", "rt"):
        with COMPRESSORS[ending].open(path, mode) as file:
            assert_same_entries(read(file), ARRAY)


@pytest.mark.parametrize("ending", COMPRESSORS)
@pytest.mark.parametrize("damage", ["cut", "changed", "plain"])
def test_damaged_compression(tmp_path, ending, damage):
    text, path = written(st.mmwrite, ARRAY), tmp_path / f"a.mtx{ending}"
    good = COMPRESSORS[ending].compress(text)
    changed = good[:30] + bytes(20) + good[50:]
    path.write_bytes({"cut": good[:-5], "changed": changed, "plain": text}[damage])
    with pytest.raises(ValueError, match=f"mmread: .*a.mtx{ending}: it is damaged"):
        st.mmread(path)


@text_suffixes
@pytest.mark.parametrize("ending", COMPRESSORS)
def test_compression_that_the_name_hides(tmp_path, suffix, ending):
    (write, read), path = PAIRS[suffix], tmp_path / f"a{suffix}"
    path.write_bytes(COMPRESSORS[ending].compress(written(write, ARRAY)))
    with pytest.raises(ValueError, match=r"line 1: this is not plain text.*\.gz"):
        read(path)


def test_gzip_holds_no_name_or_time(tmp_path):
    st.mmwrite(tmp_path / "a.mtx.gz", ARRAY)
    assert (tmp_path / "a.mtx.gz").read_bytes()[3:8] == bytes(5)


@text_suffixes
def test_text_streams_stay_open(suffix):
    (write, read), file = PAIRS[suffix], io.StringIO()
    write(file, ARRAY, comment="\N{SNOWMAN}" * 100_000)
    file.seek(0)
    assert_same_entries(read(file), ARRAY)
    assert not file.closed


@every_suffix
def test_what_is_no_file(tmp_path, suffix):
    write, read = PAIRS[suffix]
    with pytest.raises(TypeError, match="argument #1 must be a path or a file to read, not int"):
        read(0)
    with pytest.raises(TypeError, match="a file to write, not coo_array"):
        write(ARRAY, ARRAY)
    missing = tmp_path / "no" / f"a{suffix}"
    for call in (read, lambda path: write(path, ARRAY)):
        with pytest.raises(FileNotFoundError) as caught:
            call(missing)
        assert caught.value.filename == str(missing)


@posix_only
@pytest.mark.parametrize("name", ["a.mtx", "a.tns", "a.tns.gz", "a.npz"])
@pytest.mark.parametrize("killed", [False, True])
def test_a_failed_write_leaves_the_old_file(tmp_path, name, killed):
    path = tmp_path / name
    path.write_text("old")
    done = run_python(f"""
        import resource, signal, numpy as np, sptensor as st
        a = st.coo_array(np.random.default_rng(0).random((100, 100)))
        signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        st.{PAIRS[name[1:5]][0].__name__}({str(path)!r}, a)
    """)
    assert path.read_text() == "old"
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert done.stderr.endswith(f"{os.strerror(errno.EFBIG)}: {str(path)!r}\n")
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.npz", "a.zarr.zip"])
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_error_in_opening_a_zip_member_stays_itself(tmp_path, monkeypatch, name, error):
    def fail(*arguments):
        raise error

    if "zarr" in name:
        pytest.importorskip("zarr")
    monkeypatch.setattr(zipfile, "_ZipWriteFile", fail)
    with pytest.raises(error):
        st.write(tmp_path / name, ARRAY)
    assert not list(tmp_path.iterdir())


@posix_only
def test_links_and_permissions_are_kept(tmp_path):
    path, link, other = tmp_path / "a.tns", tmp_path / "link.tns", tmp_path / "other"
    st.write_tns(path, [1])
    other.touch()
    assert path.stat().st_mode == other.stat().st_mode
    path.chmod(0o660)
    link.symlink_to(path)
    st.write_tns(link, [[2]])
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "1 1 2\n",
        0o660,
    )


@posix_only
def test_pipes():
    code = "import sptensor as st; st.write_tns('/dev/stdout', st.read_tns('/dev/stdin'))"
    assert run_python(code, input="2 3 4.5").stdout == "2 3 4.5\n"


@posix_only
def test_a_descriptor_keeps_its_file(tmp_path):
    with (tmp_path / "a").open("w+") as file:
        st.write_tns(f"/dev/fd/{file.fileno()}", [[5]])
        file.seek(0)
        assert file.read() == "1 1 5\n"


@pytest.mark.parametrize("name", ["a.mtx", "a.tns.gz", "a.npz"])
def test_progress(tmp_path, capsys, monkeypatch, name):
    monkeypatch.setattr("tqdm.std.tqdm.monitor_interval", 0)
    write, read = PAIRS[name[1:5]]
    write(tmp_path / name, ARRAY)
    read(tmp_path / name)
    assert not capsys.readouterr().err
    write(tmp_path / name, ARRAY, progress=True)
    assert f"{write.__name__}: 100%" in capsys.readouterr().err
    assert_same_entries(read(tmp_path / name, progress=True), ARRAY)
    assert f"{read.__name__}: 100%" in capsys.readouterr().err


@every_suffix
def test_progress_without_tqdm(tmp_path, monkeypatch, suffix):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="pip install tqdm"):
        PAIRS[suffix][0](tmp_path / "a", ARRAY, progress=True)
    assert not os.listdir(tmp_path)


@pytest.mark.usefixtures("any_threads")
def test_threads_keep_the_order_and_pass_errors_on():
    assert in_threads(str, range(1000)) == [*map(str, range(1000))]
    for bad in 0, 1, 999:
        with pytest.raises(ZeroDivisionError):
            in_threads(lambda k: 1 / k, range(-bad, 1000 - bad))


def test_file_formats_load_on_first_use_and_compressors_later():
    done = run_python("""
        import sys, ml_dtypes
        before = set(sys.modules)
        import sptensor
        assert "sptensor._io" not in sys.modules and set(sptensor.__all__) <= set(dir(sptensor))
        from sptensor import *
        assert read is sptensor.read and mmread.__name__ == "mmread"
        print({"bz2", "gzip", "lzma", "mmap", "tqdm", "zipfile"} & (set(sys.modules) - before))
    """)
    assert done.stdout == "set()\n", done.stderr
