"""Telling damaged containers from valid ones, and saying what is wrong."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.samples import run_python
from support.system import HAS_SYMLINKS

import sptensor as st
from sptensor._io.containers import archive, hdf5

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")
FIXTURES = Path(__file__).parents[1] / "fixtures"
DENSE = np.arange(60.0).reshape(10, 6)
A = st.csr_array(DENSE)
both = pytest.mark.parametrize("kind", ["hdf5", "zarr"])


def open_group(path, **options):
    return (
        h5py.File(path, "w", **options)
        if path.suffix == ".hdf5"
        else zarr.open_group(path, **options)
    )


def create(group, name, shape, dtype, chunks, fill=0, **options):
    if isinstance(group, h5py.Group):
        return group.create_dataset(name, shape, dtype, chunks=chunks, fillvalue=fill, **options)
    return group.create_array(
        name, shape=shape, dtype=dtype, chunks=chunks, fill_value=fill, **options
    )


def add_matrix(root, name="X", a=A, chunks=(16,), **options):
    group = root.create_group(name)
    group.attrs.update({"encoding-type": "csr_matrix", "shape": a.shape})
    for part in "data", "indices", "indptr":
        values = getattr(a, part)
        create(
            group,
            part,
            values.shape,
            values.dtype,
            (min(chunks[0], len(values)),) if isinstance(root, h5py.Group) else chunks,
            **options,
        )[:] = values
    return group


def strings(path, *arguments):
    from sptensor._io.containers import zarr

    with (hdf5 if path.suffix == ".hdf5" else zarr).open_tree(path) as tree:
        return tree.strings(*arguments)


def flip(path, wanted):
    contents = bytearray(path.read_bytes())
    contents[contents.rindex(wanted)] ^= 1
    path.write_bytes(contents)


def test_chunks_that_are_cut_short_do_not_end_the_process(tmp_path):
    import numcodecs

    big = st.csr_array(np.random.default_rng(0).random((100, 1000)))
    blosc, paths = zarr.codecs.BloscCodec(), []
    layouts = [
        (2, {"compressors": numcodecs.Blosc()}),
        (2, {"filters": [numcodecs.Blosc()], "compressors": None}),
        (2, {"compressors": numcodecs.LZ4()}),
        (3, {"compressors": blosc}),
        (3, {}),
        *(
            (3, {"compressors": blosc, "shards": {"shape": (100_000,), "index_location": x}})
            for x in ("start", "end")
        ),
    ]
    for version, options in layouts:
        for a, kept in (big, 0.5), (A[:1, :4], 0.5), (A, 0):
            path = tmp_path / f"{len(paths)}.zarr"
            chunks = (50_000 if a is big or "shards" in options else 3,)
            add_matrix(open_group(path, zarr_format=version), "X", a, chunks, **options)
            if a is big:
                st.testing.assert_equal(st.read(path), a)
            chunk = path / "X/data" / ("0" if version == 2 else "c/0")
            chunk.write_bytes(chunk.read_bytes()[: int(kept * chunk.stat().st_size)])
            paths += [str(path), shutil.make_archive(path, "zip", path)]
    done = run_python(f"""
        import sptensor as st
        for path in {paths}:
            try:
                st.read(path)
            except ValueError as error:
                print("it is damaged" in str(error))
    """)
    assert (done.returncode, done.stdout) == (0, "True\n" * len(paths))


def test_hdf5s_plugins(tmp_path):
    plugins, paths = pytest.importorskip("hdf5plugin"), []
    for name in "Blosc", "LZ4", "Bitshuffle", "BZip2", "Zstd":
        with open_group(path := tmp_path / f"{name}.hdf5") as file:
            add_matrix(
                file, a=st.csr_array(np.ones((9, 999))), chunks=(4001,), **getattr(plugins, name)()
            )
        assert st.read(path).sum() == 9 * 999
        if name == "Blosc":
            shutil.copy(path, tmp_path / "whole")
        with h5py.File(path, "r+") as file:
            mask, chunk = file["X/data"].id.read_direct_chunk((0,))
            file["X/data"].id.write_direct_chunk((0,), chunk[: len(chunk) // 2], mask)
        paths.append(str(path))
    done = run_python(f"""
        import sptensor as st
        for path in {[str(tmp_path / "whole"), *paths]}:
            try:
                st.read(path)
            except ValueError as error:
                print(error)
            import hdf5plugin
    """)
    missing, *damaged = done.stdout.splitlines()
    assert "filter 32001 (blosc), which is not loaded; install hdf5plugin" in missing
    assert ["shorter than its header says" in line for line in damaged] == [True] * len(paths)


@pytest.mark.parametrize("version", [2, 3])
def test_text_in_zarr(tmp_path, version):
    root = open_group(path := tmp_path / "a.zarr", zarr_format=version)
    create(root, "s", (3,), str, (2,), "", compressors=None)[:] = ["é", "b", ""]
    assert strings(path, "s").tolist() == ["é", "b", ""]
    chunk = path / "s" / ("0" if version == 2 else "c/0")
    chunk.write_bytes(b"\xff\xff\xff\x7f" + chunk.read_bytes()[4:])
    with pytest.raises(ValueError, match="shorter than its header says"):
        strings(path, "s")


def test_text_in_hdf5(tmp_path):
    with open_group(path := tmp_path / "a.hdf5") as file:
        file["any"], file["fixed"], file["numbers"] = ["é", ""], np.array(["é".encode(), b""]), [1]
        file["table"] = np.array([("é".encode(), 1), (b"", 2)], [("index", "S4"), ("n", int)])
        file["latin"] = np.array([b"\xe9"])
    for arguments in ["any"], ["fixed"], ["table", "index"], ["table", 0]:
        found = strings(path, *arguments)
        assert (found.tolist(), found.dtype) == (["é", ""], np.dtypes.StringDType())
    for arguments, message in (
        (["numbers"], "not a vector of text"),
        (["latin"], "not UTF-8"),
        (["table", "x"], "no field"),
    ):
        with pytest.raises(ValueError, match=message):
            strings(path, *arguments)


@pytest.mark.parametrize("version", [2, 3])
def test_only_a_store_that_holds_every_chunk_can_lack_one(tmp_path, version):
    a = st.csr_array(np.ones((50, 1)))
    a.data[:20] = 0
    group = add_matrix(open_group(path := tmp_path / "a.zarr", zarr_format=version), a=a)
    st.testing.assert_equal(st.read(path), a)
    group["data"].attrs["sptensor_all_chunks"] = True
    with pytest.raises(ValueError, match="a chunk of 'X/data' is missing"):
        st.read(path)


@pytest.mark.filterwarnings("ignore")
def test_our_unmarked_stores_are_told_from_anndatas(tmp_path):
    shutil.unpack_archive(FIXTURES / "containers-1/x.zarr.zip", path := tmp_path / "a.zarr")
    a = st.read(path)
    (path / "X/data/0").unlink()
    with pytest.raises(ValueError, match="a chunk of 'X/data' is missing"):
        st.read(path)
    anndata, zeros = pytest.importorskip("anndata"), (0 * a).to_scipy()
    anndata.io.write_elem(zarr.open_group(path), "layers/zeros", zeros)
    anndata.AnnData(zeros).write_zarr(theirs := tmp_path / "b.zarr")
    for b in st.read(path, "layers/zeros"), st.read(theirs):
        assert (b.nnz, b.sum()) == (a.nnz, 0)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("hdf5", {"compression": "gzip"}), ("zarr", {}), ("zarr", {"shards": (16, 12)})],
    ids=str,
)
@pytest.mark.parametrize("fill", [0, 7, np.nan])
@pytest.mark.parametrize("width", [5, 28])
def test_unwritten_chunks_hold_the_fill_value(tmp_path, kind, options, fill, width):
    expected, values = np.full((21, 28), fill, "f4"), np.arange(18 * width).reshape(18, -1) % 3
    node = create(
        open_group(path := tmp_path / f"a.{kind}"), "D", (21, 28), "f4", (4, 3), fill, **options
    )
    node[3:, -width:] = expected[3:, -width:] = values
    node[:3, -3:] = expected[:3, -3:] = 1
    del node
    for rows in slice(None), slice(5, 10), [20, 0, 2, 9], []:
        a = st.read(path, "D", rows=rows)
        np.testing.assert_array_equal(a.toarray(), expected[rows], strict=True)
        assert (a.format, a.nnz) == ("csr", np.count_nonzero(expected[rows]))


@both
def test_a_vast_array_costs_what_was_written(tmp_path, kind):
    root = open_group(path := tmp_path / f"a.{kind}")
    create(root, "zeros", (10**6, 10**9), "f8", (10, 10))[999_999, 5] = 2
    create(root, "ones", (10**6, 10**6), "f8", (1, 10**5), 1)
    create(root, "tall", (2**50, 2), "f8", (1, 1))
    del root
    assert [x.tolist() for x in st.find(st.read(path, "zeros"))] == [[999_999], [5], [2]]
    assert st.read(path, "ones", rows=[3]).sum() == 10**6
    assert st.read(path, "tall", rows=[0, 2**49]).shape == (2, 2)
    for name in "ones", "tall":
        with pytest.raises(ValueError, match="cannot hold"):
            st.read(path, name)
    pytest.importorskip("dask.array")
    assert st.dask.read(path, "zeros").compute().nnz == 1
    for name in "ones", "tall":
        with pytest.raises(ValueError, match="cannot hold"):
            st.dask.read(path, name)


@pytest.mark.parametrize("size", [512, 1024, 1 << 16])
def test_a_user_block(tmp_path, size):
    with open_group(path := tmp_path / "a.hdf5", userblock_size=size) as file:
        add_matrix(file, compression="gzip")
    for source in path, io.BytesIO(path.read_bytes()):
        st.testing.assert_equal(st.read(source), A)


def test_an_unfiltered_edge_chunk():
    st.testing.assert_equal(st.read(FIXTURES / "hdf5/unfiltered-edge.h5"), A)


def test_a_flipped_bit_under_fletcher32(tmp_path):
    with open_group(path := tmp_path / "a.hdf5") as file:
        add_matrix(file, fletcher32=True)
    flip(path, A.data[20:22].tobytes())
    with pytest.raises(ValueError, match="it is damaged"):
        st.read(path, rows=[3])


@pytest.mark.parametrize("saver", ["blocks", "stored", "deflated"])
def test_a_flipped_bit_in_part_of_an_npz(tmp_path, monkeypatch, saver):
    a, path = st.csr_array(np.random.default_rng(0).random((100, 100))), tmp_path / "a.npz"
    monkeypatch.setattr(archive, "_CHUNK_BYTES", 1024)
    st.save_npz(path, a, compressed=False)
    if saver != "blocks":
        with (
            np.load(io.BytesIO(path.read_bytes())) as parts,
            zipfile.ZipFile(path, "w", 8 * (saver == "deflated"), compresslevel=0) as file,
        ):
            for name, values in parts.items():
                with file.open(f"{name}.npy", "w") as member:
                    np.save(member, values)
    st.testing.assert_equal(st.read(path, rows=[50, 99]), a[[50, 99]])
    flip(path, a.data[5000:5002].tobytes())
    with pytest.raises(ValueError, match="CRC"):
        st.read(path, rows=[50])
    if saver == "blocks":
        st.testing.assert_equal(st.read(path, rows=[3, 99]), a[[3, 99]])
    pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match="CRC"):
        st.dask.read(path, chunks=(10, -1))[50:60].compute()


def test_dask_verifies_an_npz_once(tmp_path, monkeypatch):
    pytest.importorskip("dask.array")
    st.save_npz(path := tmp_path / "a.npz", A)
    verified = []
    monkeypatch.setattr(archive.Archive, "verify", lambda _, name, *rest: verified.append(name))
    st.testing.assert_equal(st.dask.read(path, chunks=(2, -1)).compute(), A)
    assert sorted(verified) == ["data", "indices", "indptr"]


def test_stored_block_checksums(monkeypatch):
    from scipy.sparse import load_npz

    monkeypatch.setattr(archive.Archive, "verify", lambda _, name, *rest: whole.append(name))
    path, whole = FIXTURES / "npz-blocks/csr.npz", []
    for a in st.read(path, rows=[1, 9]), load_npz(path)[[1, 9]]:
        st.testing.assert_equal(a, A[[1, 9]])
    assert whole == ["indptr"]


@pytest.mark.parametrize(
    ("wanted", "message"), [(b"X/data/0", "directory is wrong"), (b'"shape"', "CRC")]
)
def test_a_damaged_zipped_store(tmp_path, wanted, message):
    shutil.copy(FIXTURES / "containers-1/x.zarr.zip", path := tmp_path / "a.zarr.zip")
    contents = path.read_bytes()
    at = contents.rindex(wanted) if b"/" in wanted else contents.index(wanted)
    path.write_bytes(contents[:at] + b"Y" + contents[at + 1 :])
    with pytest.raises(ValueError, match=f"it is damaged.*{message}"):
        st.read(path)


@both
def test_an_unreadable_member_leaves_the_others(tmp_path, kind):
    root = open_group(path := tmp_path / f"a.{kind}")
    add_matrix(root, "good")
    del add_matrix(root, "bad")["indices"]
    if kind == "hdf5":
        root["obs"], root["far"] = h5py.SoftLink("/good"), h5py.ExternalLink("none.h5", "/X")
    else:
        if HAS_SYMLINKS:
            (path / "far").symlink_to(tmp_path)
        create(root, "torn", (2, 2), "f4", (2, 2))
        (path / "torn/zarr.json").write_text("{")
    del root
    with pytest.warns(UserWarning, match="cannot be read") as caught:
        assert [*st.list_arrays(path)] == ["good"]
    assert "'bad/indices'" in str(caught[0].message)
    assert caught[0].filename == __file__
    st.testing.assert_equal(st.read(path, "good"), A)
    for name, message in ("bad", "'bad/indices'"), (None, r"give a name.*'bad' \(unreadable\)"):
        with pytest.raises(ValueError, match=message):
            st.read(path, name)


def test_anndata_without_x_asks_for_a_name(tmp_path):
    with open_group(path := tmp_path / "a.hdf5") as file:
        file.create_group("obs")
        file["layers/counts"] = DENSE
        add_matrix(file, "obsp/distances")
    with pytest.raises(ValueError, match="no 'X', so give a name; it holds 'layers/counts'"):
        st.read(path)


def test_cells_and_struct_arrays_of_matlab_7_3(tmp_path):
    def of_class(node, name):
        node.attrs["MATLAB_class"] = np.bytes_(name)
        return node

    with open_group(path := tmp_path / "a.hdf5", userblock_size=512) as file:
        x = [
            of_class(file.create_dataset(f"#refs#/{k}", data=[[k]]), "double").ref
            for k in range(1, 7)
        ]
        sparse = of_class(file.create_group("#refs#/b"), "double")
        sparse.attrs["MATLAB_sparse"] = 2
        sparse.update(data=[9.0], ir=[1], jc=[0, 1])
        inner = of_class(file.create_dataset("#refs#/c", (1, 2), h5py.ref_dtype), "cell")
        inner[0] = [x[1], inner.ref]
        cell = file.create_dataset(
            "C", data=[[sparse.ref, x[0]], [inner.ref, x[2]]], dtype=h5py.ref_dtype
        )
        of_class(cell, "cell")
        of_class(file.create_group("S"), "struct").create_dataset(
            "f", data=[[x[3]], [x[4]]], dtype=h5py.ref_dtype
        )
        cell = of_class(file.create_group("T"), "struct").create_dataset(
            "c", data=[[x[5]]], dtype=h5py.ref_dtype
        )
        of_class(cell, "cell")
    sums = {name: st.read(path, name).sum() for name in st.list_arrays(path)}
    assert sums == {"C/1": 9, "C/2": 1, "C/3/1": 2, "C/4": 3, "S/1/f": 4, "S/2/f": 5, "T/c/1": 6}


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_short_lzf_chunk_is_refused(tmp_path, shuffle):
    with open_group(path := tmp_path / "a.hdf5") as file:
        options = {"chunks": DENSE.shape, "compression": "lzf", "shuffle": shuffle}
        chunk = file.create_dataset("a", data=DENSE, **options).id.read_direct_chunk((0, 0))[1]
    st.testing.assert_equal(st.read(path, "a"), A)
    for length in range(len(chunk) - 20, len(chunk)):
        with h5py.File(path, "r+") as file:
            del file["a"]
            file.create_dataset("a", DENSE.shape, "f8", **options).id.write_direct_chunk(
                (0, 0), chunk[:length]
            )
        with pytest.raises(ValueError, match="damaged"):
            st.read(path, "a")


def test_a_damaged_heap_does_not_hang(tmp_path):
    with open_group(path := tmp_path / "a.hdf5") as file:
        add_matrix(file)
    contents = bytearray(path.read_bytes())
    contents[contents.index(b"GCOL") + 25] ^= 1  # The first text now ends among zeros.
    path.write_bytes(contents)
    program = [sys.executable, "-P", "-m", "sptensor", "info", str(path)]
    assert b"heap of text" in subprocess.run(program, capture_output=True, timeout=60).stderr


def test_a_file_that_h5py_is_writing_reads(tmp_path):
    with open_group(path := tmp_path / "a.hdf5") as file:
        add_matrix(file)
        st.testing.assert_equal(st.read(path), A)


def test_dask_notices_a_replaced_member_of_a_store(tmp_path):
    pytest.importorskip("dask.array")
    import sptensor.dask

    root = open_group(path := tmp_path / "a.zarr")
    add_matrix(root, "layers/a")
    os.utime(path / "layers/a", (0, 0))
    lazy = sptensor.dask.read(path)
    del root["layers/a"]
    add_matrix(root, "layers/a", 2 * A)
    with pytest.raises(ValueError, match="has changed"):
        lazy.compute()
