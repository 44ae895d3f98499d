"""`save` and `load` of sptensor.dask."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.samples import assert_holds, dense_of, every_dtype, every_kind, of_kind, random_array

import sptensor as st

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
sd = pytest.importorskip("sptensor.dask")

DENSE = np.array([[0, 1.5, 0], [2, 0, 3], [0, 0, 0], [0, 4, 0]])


@pytest.fixture
def folder(tmp_path):
    sd.save(tmp_path / "saved", sd.from_sparse(st.csr_array(DENSE), 2), compressed=False)
    return tmp_path / "saved"


def chunk(folder, name):
    (path,) = folder.glob(f"chunks-*/{name}.npz")
    return path


@every_kind
def test_round_trip(tmp_path, kind):
    a = of_kind(kind)
    x = sd.from_sparse(a, 3)
    sd.save(tmp_path, x)
    y = sd.load(tmp_path)
    assert (y.chunks, y.dtype, y.compute().format) == (x.chunks, a.dtype, a.format)
    assert_holds(y.compute(), dense_of(a))


@every_dtype
def test_every_dtype(tmp_path, dtype):
    a = random_array((4, 5), 30, dtype)
    sd.save(tmp_path, sd.from_sparse(a, 3))
    assert sd.load(tmp_path).dtype == dtype
    assert_holds(sd.load(tmp_path).compute(), dense_of(a))


def test_the_dtype_is_that_of_the_chunks(tmp_path):
    x = sd.from_sparse(st.csr_array(DENSE, dtype="f4"), 2)
    sd.save(tmp_path, x.map_blocks(lambda chunk: chunk / 3, meta=st.zeros((0, 0), "f4")))
    assert sd.load(tmp_path).dtype == np.float64
    assert_holds(sd.load(tmp_path).compute(), DENSE / 3)


def test_dense_chunks_among_sparse_ones(tmp_path):
    sd.save(tmp_path, da.concatenate([sd.from_sparse(st.csc_array(DENSE)), DENSE]))
    assert_holds(sd.load(tmp_path).compute(), np.vstack([DENSE, DENSE]))


def test_folders_of_the_first_version_open():
    x = sd.load(Path(__file__).parents[1] / "fixtures" / "dask-1")
    assert (x.chunks, x.compute().format) == (((2, 2), (2, 1)), "csr")
    assert_holds(x.compute(), DENSE)


def test_saving_over_the_source(folder, monkeypatch):
    (folder / "notes.txt").write_text("mine")
    monkeypatch.chdir(folder)
    old = sd.load(".")
    assert old.name == sd.load(folder).name
    monkeypatch.chdir(folder.parent)
    sd.save(folder, 2 * old)
    assert sd.load(folder).name != old.name
    assert_holds(sd.load(folder).compute(), 2 * DENSE)
    assert sorted(path.name[:6] for path in folder.iterdir()) == ["chunks", "notes.", "sptens"]
    with pytest.raises(ValueError, match="saved over since it was loaded"):
        old.compute()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda c: c if c.nnz < 2 else 1 / 0, ZeroDivisionError, "division"),
        (lambda c: c[:1], ValueError, "but 'x.chunks' says"),
        (lambda c: c if c.nnz else c.astype("f4"), ValueError, "has chunks of dtypes"),
    ],
)
def test_a_failed_save_leaves_the_old_array(folder, change, error, message):
    before, x = sorted(folder.rglob("*")), -sd.load(folder)
    with pytest.raises(error, match=message), dask.config.set(scheduler="sync"):
        sd.save(folder, x.map_blocks(change, meta=x._meta))
    assert sorted(folder.rglob("*")) == before
    assert_holds(sd.load(folder).compute(), DENSE)


def flip_a_value(folder):
    path = chunk(folder, "0.0")
    path.write_bytes(path.read_bytes().replace(np.float64(1.5).tobytes(), np.float64(7).tobytes()))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "sptensor.json").unlink(), "no save finished"),
        (lambda f: (f / "sptensor.json").write_text('{"version": 1, "dir'), "it is not JSON"),
        (lambda f: (f / "sptensor.json").write_text("[]"), "no 'version'"),
        (lambda f: (f / "sptensor.json").write_text('{"version": 1}'), "no 'directory'"),
        (lambda f: chunk(f, "1.0").unlink(), r"1\.0\.npz is missing"),
        (lambda f: shutil.rmtree(chunk(f, "1.0").parent), r"0\.0\.npz is missing"),
        (lambda f: chunk(f, "1.0").write_bytes(chunk(f, "1.0").read_bytes()[:99]), r"1\.0\.npz: "),
        (lambda f: shutil.copy(chunk(f, "0.0"), chunk(f, "1.0")), "its checksum differs"),
        (lambda f: shutil.copy(chunk(f, "0.1"), chunk(f, "1.0")), r"has shape \(2, 1\)"),
        (flip_a_value, r"0\.0\.npz: .*(CRC|checksum)"),
    ],
)
def test_damage_is_named(folder, damage, message):
    damage(folder)
    with pytest.raises(ValueError, match=message):
        sd.load(folder).compute()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 2}, "upgrade sptensor"),
        ({"directory": "../other"}, "'directory' is '../other'"),
        ({"dtype": "object"}, "'dtype' is 'object'"),
        ({"dtype": "int64"}, r"says \(2, \d\) and int64"),
        ({"format": "bsr"}, "'format' is 'bsr'"),
        ({"chunks": 4}, "'chunks' is 4"),
        ({"chunks": [[2, -2], [2, 1]]}, "'chunks' holds"),
        ({"chunks": [[2, 2**63], [2, 1]]}, "the shape"),
        ({"chunks": [[2], [2, 1]]}, "4 checksums for 2 chunks"),
        ({"checksums": None}, "'checksums' holds None"),
    ],
)
def test_a_bad_manifest_is_named_and_can_be_saved_over(folder, fields, message):
    manifest, other = folder / "sptensor.json", folder.parent / "other"
    other.mkdir()
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | fields))
    with pytest.raises(ValueError, match=message):
        sd.load(folder).compute()
    sd.save(folder, sd.from_sparse(DENSE))
    assert_holds(sd.load(folder).compute(), DENSE)
    assert other.exists()


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("sd.load(path)", FileNotFoundError, "there is no folder"),
        ("sd.load(3)", TypeError, "must be a path"),
        ("sd.save('memory://x', x)", ValueError, "must be a local path"),
        ("sd.save(path, x.compute())", TypeError, "must be a Dask array"),
        ("sd.save(path, x[x > 0])", ValueError, "compute_chunk_sizes"),
        ("sd.save(path, x.astype(str))", TypeError, "argument #2 'x'"),
    ],
)
def test_bad_arguments(tmp_path, code, error, message):
    with pytest.raises(error, match=message):
        eval(code, {"sd": sd, "path": tmp_path / "new", "x": da.ones(3)})
    assert not list(tmp_path.iterdir())
