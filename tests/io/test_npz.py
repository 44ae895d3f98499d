import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs
from hypothesis.extra import numpy as hn
from support.samples import (
    COMPLEX32,
    assert_holds,
    dense_of,
    every_dtype,
    every_format,
    random_array,
    wide,
)
from support.text_files import as_file, assert_same_entries, written

import sptensor as st

DENSE = np.array([[0, 1.5, 0, 0], [2, 0, 3, 0]])
CSR = {
    "format": "csr",
    "shape": (2, 4),
    "data": [1.5, 2, 3],
    "indices": [1, 0, 2],
    "indptr": [0, 1, 3],
}
COO = {"shape": (2, 4), "data": [1.5, 2, 3], "coords": [[0, 1, 1], [1, 0, 2]], "fill_value": 0.0}
BSR = {**CSR, "format": "bsr", "data": np.reshape(CSR["data"], (3, 1, 1))}
DIA = {
    "format": "dia",
    "shape": (2, 4),
    "data": [[9, 1.5, 3, 9, 9], [2, 9, 9, 9, 9]],
    "offsets": [1, -1],
}
GCXS = {**CSR, "format": "gcxs", "compressed_axes": [0], "fill_value": 0.0}


def load(members, **changes):
    members = {name: value for name, value in (members | changes).items() if value is not None}
    return st.load_npz(as_file(written(np.savez, **members)))


def check_round_trip(tmp_path, a, for_scipy):
    path = tmp_path / "a.npz"
    for compressed in (True, False):
        st.save_npz(path, a, compressed)
        assert_same_entries(st.load_npz(path), a)
        if for_scipy:
            assert_same_entries(st.asarray(sp.load_npz(path)), a)
            assert isinstance(sp.load_npz(path), sp.sparray)
        else:
            with pytest.raises(ValueError, match='Unknown format "sptensor_'):
                sp.load_npz(path)
    assert_same_entries(st.load_npz(path, mmap_mode="r"), a)


@every_format
@every_dtype
def test_round_trip(tmp_path, format, dtype):
    check_round_trip(tmp_path, random_array((4, 5), 30, dtype, format), wide(dtype) == dtype)


@pytest.mark.parametrize("shape", [(), (7,), (3, 4), (2, 3, 4), (2**40, 2)])
@pytest.mark.parametrize("tail", [(), (2, 3), (0,)])
@pytest.mark.parametrize("count", [0, 1, 9])
def test_round_trip_of_any_rank(tmp_path, shape, tail, count):
    check_round_trip(tmp_path, random_array(shape, count, tail=tail), shape and not tail)


def test_round_trip_of_a_compressed_vector(tmp_path):
    check_round_trip(tmp_path, random_array((9,), 4, format="csr"), True)


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia"])
@pytest.mark.parametrize("form", [sp.coo_array, sp.coo_matrix])
@pytest.mark.parametrize("count", [0, 12])
def test_scipys_files(tmp_path, format, form, count):
    dense = dense_of(random_array((6, 9), count))
    a = form(dense).tobsr((2, 3)) if format == "bsr" else form(dense).asformat(format)
    sp.save_npz(tmp_path / "a.npz", a, compressed=False)
    for mode in (None, "r"):
        b = st.load_npz(tmp_path / "a.npz", mmap_mode=mode)
        assert (b.format, b.nnz) == (format if "c" in format else "csr", np.count_nonzero(dense))
        assert_holds(b, dense)
    assert_holds(st.load_npz(as_file(written(st.save_npz, a))), dense)


@pytest.mark.parametrize(
    "members",
    [
        CSR,
        CSR | {"format": b"csr", "data": np.array(CSR["data"], ">f8")},
        CSR | {"indices": np.array(CSR["indices"], ">u2")},
        COO,
        COO | {"format": "coo", "coords": np.asfortranarray(COO["coords"])},
        BSR,
        DIA,
        GCXS,
        GCXS | {"format": None},
    ],
)
def test_other_writers(members):
    assert_holds(load(members), DENSE)


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (1, 2)])
def test_pydatas_compressed_tensors(axes):
    dense = dense_of(random_array((2, 3, 4), 9))
    moved = np.moveaxis(dense, axes, range(len(axes)))
    rows = sp.csr_array(moved.reshape(np.prod(moved.shape[: len(axes)]), -1))
    parts = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    assert_holds(load(GCXS, **parts, shape=dense.shape, compressed_axes=axes), dense)


def test_a_stray_byte_is_true():
    data = np.array([1, 2, 0], "u1").view(bool)
    assert load(CSR, data=data).data.tobytes() == b"\1\1\0"


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a": 1}, r"no sparse array, only the members \['a'\]"),
        (CSR | {"sptensor_version": 2, "format": "new"}, "format version 2, .* upgrade"),
        (CSR | {"format": "sptensor_csr", "dtype": "bfloat16"}, "'dtype' is 'bfloat16', but"),
        (CSR | {"format": "lil"}, "format is 'lil'"),
        (CSR | {"indptr": None}, "no member 'indptr'"),
        (CSR | {"indices": [1, 0, 4]}, "holds 4 at position 2"),
        (CSR | {"indices": [1.0, 0, 2]}, "must hold integers"),
        (CSR | {"indptr": [0, 4, 3]}, "'indptr' holds 4"),
        (CSR | {"shape": (2, -4)}, "'shape' holds -4"),
        (CSR | {"data": ["a", "b", "c"]}, "'data' has dtype <U1"),
        (CSR | {"data": np.array([1, 2, 3], object)}, "never unpickled"),
        (COO | {"fill_value": np.nan}, "fill value is nan"),
        (COO | {"coords": [[0, 1, 2], [1, 0, 2]]}, "holds 2 at position 2"),
        (BSR | {"data": np.ones((3, 1, 3))}, "do not tile"),
        (BSR | {"indices": [1, 0, 4]}, "holds 4 at position 2"),
        (DIA | {"offsets": [1]}, "has 2 diagonals"),
        (GCXS | {"compressed_axes": [0, 0]}, "'compressed_axes'"),
    ],
)
def test_bad_members(members, message):
    with pytest.raises(ValueError, match=f"^load_npz: <BytesIO>: .*{message}"):
        load(members)


@given(hs.data())
def test_any_member_gives_a_sound_array_or_a_value_error(data):
    members = data.draw(hs.sampled_from([CSR, COO, BSR, DIA, GCXS]))
    name = data.draw(hs.sampled_from([*members, "sptensor_version"]))
    shapes = hn.array_shapes(min_dims=0, min_side=0, max_side=3)
    value = data.draw(hn.arrays(hs.sampled_from(["i1", "u1", "f8", "?", "S3", "M8[s]"]), shapes))
    try:
        load(members, **{name: value}).check_format()
    except ValueError as error:
        message = str(error)
    else:
        return
    assert message.startswith("load_npz: <BytesIO>: ")


@pytest.mark.parametrize("compressed", [True, False])
def test_damage_is_never_misread(compressed):
    a = st.csr_array(DENSE, dtype="bfloat16")
    good = written(st.save_npz, a, compressed)
    for position in range(0, len(good), 3):
        flipped = good[:position] + bytes([good[position] ^ 0x41]) + good[position + 1 :]
        with pytest.raises(ValueError, match="load_npz: <BytesIO>: it is damaged"):
            st.load_npz(as_file(good[:position]))
        try:
            b = st.load_npz(as_file(flipped))
        except ValueError:
            continue
        assert_same_entries(b, a)


@pytest.mark.parametrize("in_the_directory_too", [False, True])
def test_a_false_size_is_refused(in_the_directory_too):
    file = as_file(written(np.savez, format="csr", shape=(2, 2)))
    with zipfile.ZipFile(file, "a") as archive:
        with archive.open("data.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": (2**50,)}
            np.lib.format.write_array_header_1_0(member, header)
        archive.getinfo("data.npy").file_size += 2**53 * in_the_directory_too
    with pytest.raises(ValueError, match="'data' claims"):
        st.load_npz(file)


@pytest.mark.parametrize("shape", [(9, 9), (9, 9, 9)])
def test_mapping_copies_nothing(tmp_path, shape):
    path, a = tmp_path / "a.npz", random_array(shape, 33)
    st.save_npz(path, a, compressed=False)
    mapped = st.load_npz(path, mmap_mode="r")
    assert not mapped.data.flags.writeable
    if sys.platform != "win32":  # Windows cannot replace a mapped file.
        st.save_npz(path, mapped, compressed=False)
    assert_same_entries(mapped, a)

    mapped, contents = st.load_npz(path, mmap_mode="r"), path.read_bytes()
    with path.open("r+b") as file:
        for part in (a.data, a.col):
            file.seek(contents.index(part.tobytes()))
            file.write(bytes(part.nbytes))
    assert not mapped.data.any()
    assert not mapped.col.any()


def test_loaded_values_are_writable_and_indices_are_not():
    a = load(CSR)
    a.data[0] = 7
    assert a[0, 1] == 7
    with pytest.raises(ValueError, match="WRITEABLE"):
        a.indices.flags.writeable = True


def test_bad_arguments(tmp_path):
    st.save_npz(tmp_path / "a.npz", DENSE)
    with pytest.raises(ValueError, match=r"a\.npz: it is compressed; .*compressed=False"):
        st.load_npz(tmp_path / "a.npz", mmap_mode="r")
    with pytest.raises(ValueError, match="'mmap_mode' is 'w'"):
        st.load_npz(tmp_path / "a.npz", mmap_mode="w")
    with pytest.raises(ValueError, match="must be a path"):
        st.load_npz(io.BytesIO(), mmap_mode="r")
    with pytest.raises(TypeError, match="binary mode"):
        st.save_npz(io.StringIO(), DENSE)


@pytest.mark.parametrize(
    ("name", "format", "sparse_ndim", "expected"),
    [
        ("coo", "coo", 2, DENSE),
        ("csr", "csr", 2, DENSE.astype("bfloat16")),
        ("csc", "csc", 2, DENSE.astype("c8")),
        ("tail", "coo", 1, DENSE.astype("f2")),
        ("tensor", "coo", 3, DENSE.astype("i1").reshape(2, 2, 2)),
        ("scalar", "coo", 0, np.array(True)),
        *[("complex32", "coo", 2, (DENSE * (1 + 2j)).astype(dtype)) for dtype in COMPLEX32],
    ],
)
def test_files_of_the_first_version_open(name, format, sparse_ndim, expected):
    a = st.load_npz(Path(__file__).parents[1] / "fixtures" / "npz-1" / f"{name}.npz")
    assert (a.format, a.sparse_ndim) == (format, sparse_ndim)
    assert_holds(a, expected)
