"""`read`, `write` and `list_arrays`, whatever the format."""

import io
import os
import re
import stat

import numpy as np
import pytest
from support.samples import every_dtype, every_format, exact_array, run_python, wide
from support.system import needs_rlimits

import sptensor as st

NEEDS = {"h5": "h5py", "zarr": "zarr"}
BINARY = ["a.h5ad", "a.zarr", "a.zarr.zip", "a.bsp.h5", "a.mat"]


@pytest.fixture(params=[*BINARY, "a.npz", "a.mtx.gz", "a.tns"])
def path(request, tmp_path):
    for word, module in NEEDS.items():
        if word in request.param:
            pytest.importorskip(module)
    return tmp_path / request.param


@every_format
@pytest.mark.parametrize(("shape", "count"), [((5, 7), 20), ((3, 1), 0), ((0, 4), 0)])
def test_round_trip(path, format, shape, count):
    a = exact_array(shape, count, format=format)
    st.write(path, st.eye_array(2))
    st.write(path, a)
    b, (info,) = st.read(path), st.list_arrays(path).values()
    st.testing.assert_equal(b, a)
    assert info == (b.shape, b.dtype, b.format, b.nnz)
    assert os.listdir(path.parent) == [path.name]


@every_dtype
@pytest.mark.parametrize("path", ["a.h5ad", "a.h5", "a.mat"], indirect=True)
def test_dtypes(path, dtype):
    a = abs(exact_array((5, 7), 20, "i1").coalesce()).astype(dtype)
    st.write(path, a)
    expected = wide(dtype)
    if path.suffix == ".mat" and dtype.kind != "b":
        expected = np.promote_types(expected, "f8")
    st.testing.assert_equal(st.read(path), a.astype(expected), check_dtype=True)


ROWS = [
    slice(2, 9),
    slice(4, 4),
    slice(None, None, -3),
    [11, 0, 5, 6, 5, -2],
    [],
    np.arange(12) % 5 < 2,
]


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_rows(path, format):
    a = exact_array((12, 7), 30, format=format)
    st.write(path, a)
    for rows in ROWS:
        st.testing.assert_equal(st.read(path, rows=rows), a.toarray()[rows])
    for rows, error in [
        ([12], IndexError),
        ([True], IndexError),
        (3, TypeError),
        ([0.5], TypeError),
    ]:
        with pytest.raises(error, match=r"^read: 'rows'"):
            st.read(path, rows=rows)


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("chunks", ["auto", (5, 3), "100B"], ids=str)
def test_dask(path, format, chunks):
    pytest.importorskip("dask.array")
    a = exact_array((12, 7), 60, format=format)
    st.write(path, a)
    x = st.dask.read(path, chunks=chunks)
    assert (x.npartitions > 1) == (chunks != "auto")
    st.testing.assert_equal(x.compute(), a)
    np.testing.assert_allclose(x.var(axis=0).compute(), a.toarray().var(axis=0))


@pytest.mark.parametrize("path", ["a.h5ad", "a.zarr", "a.npz"], indirect=True)
def test_dask_notices_another_file(path):
    pytest.importorskip("dask.array")
    st.write(path, st.eye_array(3, format="csr"))
    x = st.dask.read(path)
    st.write(path, 2 * st.eye_array(3, format="csr"))
    os.utime(path, (1, 1))
    with pytest.raises(ValueError, match="has changed since"):
        x.compute()


@pytest.mark.parametrize("path", ["a.h5ad", "a.h5", "a.mat", "a.npz", "a.mtx"], indirect=True)
def test_contents_tell_the_format(path):
    st.write(path, st.eye_array(3))
    st.testing.assert_equal(st.read(io.BytesIO(path.read_bytes())), np.eye(3))
    st.testing.assert_equal(st.read(path.rename(path.with_name("unknown"))), np.eye(3))


@pytest.mark.parametrize("path", [*BINARY[::2], "a.h5", "a.npz"], indirect=True)
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
def test_a_file_that_is_cut_short(path, kept):
    st.write(path, st.eye_array(300, format="csr"))
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(ValueError, match=f"^read: {re.escape(str(path))}: "):
        st.read(path)


def test_a_missing_file_or_member(path):
    with pytest.raises(FileNotFoundError):
        st.read(path)
    st.write(path, st.eye_array(2))
    with pytest.raises(ValueError, match=f"^read: {re.escape(str(path))}: it has no member 'Y'"):
        st.read(path, "Y")


@pytest.mark.parametrize(
    ("target", "a", "name", "message"),
    [
        ("a.csv", [[1]], None, "the name must end in"),
        ("a.npz", [[1]], "X", "has no names"),
        ("a.h5ad", [1], None, "can hold only a matrix;"),
        ("a.h5", [[[1]]], None, "only a matrix or a vector"),
        ("a.h5ad", [[1]], "counts", "must be 'X', or"),
        ("a.h5ad", [[1, 2]], "obsp/graph", "is square"),
        ("a.mat", [[1]], "2x", "no MATLAB variable"),
        ("a.mat", [[2**53 + 1]], None, "doubles would round"),
        ("a.mat", [[2**63 - 1]], None, "doubles would round"),
    ],
)
def test_what_cannot_be_written(tmp_path, target, a, name, message):
    with pytest.raises(ValueError, match=f"^write: .*{message}"):
        st.write(tmp_path / target, a, name)
    assert not os.listdir(tmp_path)


@needs_rlimits
def test_a_full_disk_leaves_the_old_file(path):
    st.write(path, st.eye_array(2))
    done = run_python(f"""
        import resource, sptensor as st
        a = st.random_array((500, 500), density=0.5, rng=0)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            st.write({str(path)!r}, a)
        except OSError as error:
            print(error.errno)
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "27\n", "")
    assert (st.read(path).nnz, os.listdir(path.parent)) == (2, [path.name])


def test_contents_are_synced_before_the_name_and_the_folder_after(path, monkeypatch):
    events = []

    def fsync(descriptor):
        status = os.fstat(descriptor)
        assert status.st_size or stat.S_ISDIR(status.st_mode)
        events.append((os.path.samestat(status, path.parent.stat()), path.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    st.write(path, st.eye_array(2))
    if os.name == "posix":  # Windows cannot sync a folder.
        assert events.pop() == (True, True)
    assert {*events} == {(False, False)}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_prefixed_npz(tmp_path, save):
    a, b = exact_array((12, 7), 30, format="csr"), exact_array((12, 7), 30, format="csc")
    path, dense = tmp_path / "a.npz", np.arange(24).reshape(12, 2)

    def parts(prefix, x):
        return {prefix + part: getattr(x, part) for part in ("data", "indices", "indptr", "shape")}

    save(path, **parts("adj_", a), **parts("attr.", b), dense=dense, names=np.array([{}]), y=[1])
    assert {k: v.format for k, v in st.list_arrays(path).items()} == {
        "adj": "csr",
        "attr": "csc",
        "dense": "dense",
    }
    for name, expected in ("adj", a.toarray()), ("attr", b.toarray()), ("dense", dense):
        for rows in [slice(None), *ROWS]:
            st.testing.assert_equal(st.read(path, name, rows=rows), expected[rows])
    with pytest.raises(ValueError, match=r"2 sparse members.* 'adj' \(csr\), 'attr' \(csc\)"):
        st.read(path)
    for prefix in "", "adj_":
        save(path, **parts(prefix, a), dense=dense)
        st.testing.assert_equal(st.read(path), a)


def test_matlabs_structs_and_cells(tmp_path):
    from scipy.io import savemat

    a, cell = st.eye_array(3).to_scipy(), np.empty(2, object)
    cell[:] = ["text", 2 * a]
    savemat(path := tmp_path / "a.mat", {"Problem": {"A": a, "b": np.ones((3, 1)), "aux": cell}})
    assert [*st.list_arrays(path)] == ["Problem/A", "Problem/b", "Problem/aux/2"]
    assert [st.read(path, f"Problem/{name}").sum() for name in ("A", "aux/2")] == [3, 6]
    savemat(path, {"old": a}, format="4")
    st.testing.assert_equal(st.read(path), a)


@pytest.mark.parametrize("path", ["a.h5ad", "a.zarr", "a.h5", "a.npz", "a.tns"], indirect=True)
def test_progress(path, capsys):
    st.write(path, st.eye_array(300, format="csr"), progress=True)
    assert st.read(path, progress=True).nnz == 300
    bars = capsys.readouterr().err
    assert "read: 100%" in bars
    assert bars.count("100%") > bars.count("read: 100%")


@pytest.mark.parametrize("compressed", [False, True])
def test_matlabs_classes_and_damage(compressed):
    from scipy.io import savemat

    dense = {
        name: np.array([[0, 2], [1, 0]], name)
        for name in ("bool", "int16", "float32", "complex128")
    }
    sparse = {f"sparse_{k}": st.csc_array(dense[k]).to_scipy() for k in ("bool", "complex128")}
    savemat(
        file := io.BytesIO(),
        {**dense, **sparse, "s": {"text": "a", "none": []}},
        do_compression=compressed,
    )
    for name, expected in {**dense, **sparse}.items():
        st.testing.assert_equal(
            st.read(io.BytesIO(file.getvalue()), name), expected, check_dtype=True
        )
    refused = 0
    for place in range(128, file.tell()):
        damaged = bytearray(file.getvalue())
        damaged[place] ^= 0x8F
        try:
            st.read(io.BytesIO(damaged), "sparse_complex128").check_format()
        except ValueError:
            refused += 1
    assert refused > 100
