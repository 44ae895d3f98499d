"""What BSR, DIA, DOK and LIL have in common: conversion, exchange, pickles and files."""

import copy
import io
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import (
    BFLOAT16,
    FORMATS,
    assert_equals,
    dense_of,
    every_further_format,
    exact_array,
)

import sptensor as st

FIXTURES = Path(__file__).parents[1] / "fixtures"
D = np.array([[1.0, 0, 2, 0], [0, 0, 3, 0], [4, -5, 0, 0.5], [0, 0, 0, 0]])


def make(format, *args, **options):
    return getattr(st, f"{format}_array")(*args, **options)


class Tagged(st.dok_array):
    def __init__(self, tag):
        super().__init__(D)
        self.tag = tag


@every_further_format
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 2)])
def test_no_entries(format, shape):
    a, zeros = make(format, shape, dtype="f4"), np.zeros(shape, "f4")
    for result in a, a.T.T, -a, a * 2, a + a, a.copy(), a[:], pickle.loads(pickle.dumps(a)):
        assert_equals(result, zeros)
    assert_equals(a @ np.ones(shape[1], "f4"), zeros.sum(1))
    assert_equals(np.ones(shape[0], "f4") @ a, zeros.sum(0))
    assert a.to_scipy().shape == shape


@pytest.mark.parametrize("format", ["dia", "dok"])
def test_cost_follows_the_entries(format):
    a = st.coo_array(([1.0, 2], ([0, 2**50], [1, 0])), shape=(2**60, 2**60)).asformat(format)
    assert (a * 2 + a).sum() == 9
    assert a[2**50, 0] == 2


@every_further_format
def test_asarray(format):
    a = st.asarray(D, format=format)
    assert st.asarray(a) is st.asarray(a, format=format, device="cpu") is a.to_device("cpu") is a
    assert st.asarray(a, dtype="f4").format == st.asarray(a, copy=True).format == format
    assert st.asarray(a, format="csr").format == "csr"
    assert st.asarray(a.to_scipy()).format == "coo"
    assert st.zeros((2, 2), format=format).format == np.zeros_like(a).format == format
    assert st.AssemblyPlan(([0], [1]), (2, 2)).assemble([3], format=format).format == format


@every_further_format
def test_a_copy_shares_nothing(format):
    a = make(format, D)
    for twin in a.copy(), make(format, a, copy=True), a.tocsr(), a.astype(float), a.coalesce():
        twin *= 2
        assert_equals(twin, 2 * D)
    assert_equals(a, D)


@every_further_format
def test_out_keeps_its_format(format):
    out = make(format, D.shape)
    assert np.add(st.coo_array(D), st.csc_array(D), out=out) is out
    assert out.format == format
    assert_equals(out, 2 * D)


@every_further_format
def test_is_only_for_the_cpu(format):
    with pytest.raises(ValueError, match=f"to_device: .* the {format} format is only for 'cpu'"):
        make(format, D).to_device("cuda")
    with pytest.raises(ValueError, match="only for 'cpu'"):
        make(format, D, device="cuda")


@pytest.mark.parametrize("format", ["bsr", "dia", "lil"])
@pytest.mark.parametrize("source", [(4,), D[0], D[None]], ids=["shape", "vector", "tensor"])
def test_needs_two_axes(format, source):
    with pytest.raises(ValueError, match=f"{format}_array: the {format} format has 2 dimensions"):
        make(format, source)


@every_further_format
def test_display(format):
    a = make(format, D, maxprint=1)
    assert str(a).startswith(f"<{format}_array: shape=(4, 4), dtype=float64, nnz={a.nnz}, device")
    assert f">{format}<" in a._repr_html_()
    assert a.nbytes >= 8 * a.nnz


@every_further_format
@pytest.mark.parametrize("dtype", ["f8", BFLOAT16], ids=str)
@pytest.mark.parametrize("protocol", [2, 5])
def test_pickle(format, dtype, protocol):
    a = exact_array((6, 8), 30, dtype).asformat(format)
    a.note, a.maxprint = "kept", 3
    for twin in pickle.loads(pickle.dumps(a, protocol)), copy.deepcopy(a), copy.copy(a):
        assert (type(twin), twin.nnz, twin.note, twin.maxprint) == (type(a), a.nnz, "kept", 3)
        assert_equals(twin, dense_of(a))


def test_pickle_of_a_subclass():
    twin = pickle.loads(pickle.dumps(Tagged("kept")))
    assert (type(twin), twin.tag, type(twin * 2)) == (Tagged, "kept", Tagged)
    assert_equals(twin, D)


@every_further_format
@pytest.mark.parametrize("dtype", ["f8", BFLOAT16], ids=str)
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_npz(tmp_path, format, dtype, mmap_mode):
    a = exact_array((6, 8), 30, dtype)
    a = a.tobsr((3, 2)) if format == "bsr" else a.asformat(format)
    st.save_npz(tmp_path / "a.npz", a, compressed=False)
    twin = st.load_npz(tmp_path / "a.npz", mmap_mode=mmap_mode)
    assert (twin.format, twin.nnz) == (format, a.nnz)
    assert_equals(twin, dense_of(a))


@pytest.mark.parametrize(
    ("format", "theirs"), [("bsr", "bsr"), ("dia", "dia"), ("dok", "coo"), ("lil", "csr")]
)
def test_scipy_opens_npz(format, theirs):
    file = io.BytesIO()
    st.save_npz(file, make(format, D))
    loaded = sp.load_npz(io.BytesIO(file.getvalue()))
    assert loaded.format == theirs
    assert_equals(loaded.toarray(), D)


@every_further_format
def test_stored_files_still_open(format):
    pickled = pickle.loads((FIXTURES / "further-formats.pickle").read_bytes())[format]
    for a in pickled, st.load_npz(FIXTURES / "npz-1" / f"{format}.npz"):
        assert a.format == format
        assert_equals(a, D)
        assert format != "bsr" or a.blocksize == (2, 4)


@every_further_format
@pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")
def test_torch_round_trip(format):
    pytest.importorskip("torch")
    a = st.bsr_array(D, blocksize=(2, 1)) if format == "bsr" else make(format, D)
    tensor = a.to_torch()
    assert str(tensor.layout) == ("torch.sparse_bsr" if format == "bsr" else "torch.sparse_csr")
    assert_equals(tensor.to_dense().numpy(), D)
    for twin in make(format, tensor), st.asarray(tensor), st.csc_array(tensor):
        assert_equals(twin, D)
    assert format != "bsr" or st.asarray(tensor).blocksize == (2, 1)
    assert_equals(st.torch.spmm(a, tensor.to_dense()).numpy(), D @ D)


@pytest.mark.parametrize("format", ["csr", "csc", "bsr"])
@pytest.mark.parametrize("key", [(3, 3), (3, slice(2)), ([3, 0], [1, 0])], ids=str)
@pytest.mark.filterwarnings("error")
def test_adding_an_entry_warns_before_it_writes(format, key):
    a = make(format, D)
    a[0, 0] = 1
    with pytest.raises(st.SparseEfficiencyWarning, match="use lil_array or dok_array"):
        a[key] = 7
    assert_equals(a, D)


@pytest.mark.parametrize("name", [n for n in sp.__all__ if callable(vars(sp).get(n))])
def test_scipys_name_is_there_or_has_advice(name):
    if name not in st.__all__:
        with pytest.raises(AttributeError, match=r"Use \w+.*sptensor\.accelerate\(\)") as caught:
            getattr(st, name)
        name = str(caught.value).split("Use ")[1].replace("(", ",").split(",")[0]
    assert callable(getattr(st, name))


@pytest.mark.parametrize("check_contents", [False, True])
@pytest.mark.parametrize("maxval", [None, 2**31 - 1, 2**31])
@pytest.mark.parametrize(
    "arrays",
    [(), [[1]], [[2**31]], [[-(2**31) - 1]], [[]], [[1.0]], np.ones(2, "i4"), [np.ones(2, "u4")]],
    ids=str,
)
def test_get_index_dtype(arrays, maxval, check_contents):
    arguments = arrays, maxval, check_contents
    assert st.get_index_dtype(*arguments) is sp.get_index_dtype(*arguments)


@pytest.mark.parametrize("format", [*FORMATS, "bsr", "dia"])
def test_safely_cast_index_arrays(format):
    found = st.safely_cast_index_arrays(make(format, D), np.int8)
    expected = sp.safely_cast_index_arrays(make(format, D).to_scipy(), np.int8)
    for pair in zip(found, expected, strict=True):
        assert_equals(*pair)
    with pytest.raises(ValueError, match="values too large for SuperLU"):
        st.safely_cast_index_arrays(st.eye_array(400, k=-200, format=format), np.int8, "SuperLU")
    with pytest.raises(TypeError, match="with no index arrays"):
        st.safely_cast_index_arrays(st.lil_array(D))


CALLS = {
    "a @ wider vector": lambda a: a @ np.ones(4),
    "a @ list": lambda a: a @ [1, 2, 3, 4],
    "a @ sparse": lambda a: a @ st.csr_array(D),
    "dense @ a": lambda a: D @ a,
    "matmul": lambda a: st.matmul(a, D),
    "dot": lambda a: a.dot(D),
    "matvec": lambda a: a.matvec(D[0]),
    "rmatvec": lambda a: a.rmatvec(D[0]),
    "a + sparse": lambda a: a + st.csr_array(D),
    "sparse - a": lambda a: st.csr_array(D) - a,
    "a * dense": lambda a: a * D,
    "a * list": lambda a: a.multiply([1, 2, 3, 4]),
    "a / scalar": lambda a: a / np.float32(2),
    "a *= scalar": lambda a: a.__imul__(np.array(2)),
    "a > scalar": lambda a: a > 1,
    "power": lambda a: a.power(2),
    "power with a dtype": lambda a: a.power(3, float),
    "ufunc": lambda a: np.maximum(a, D),
    "astype": lambda a: a.astype(int),
    "reshape": lambda a: a.reshape(2, 8),
    "T": lambda a: a.T,
    "subscript": lambda a: a[1:, ::2],
    "setdiag": lambda a: a.setdiag(1),
    "along an axis": lambda a: a.max(axis=0),
    **{
        name: operator.methodcaller(name)
        for name in (
            *("sum", "mean", "std", "max", "argmin", "any", "count_nonzero", "median", "trace"),
            *("diagonal", "nonzero", "sin", "conj", "coalesce", "toarray", "tocsc", "__neg__"),
        )
    },
}


@every_further_format
@pytest.mark.parametrize("call", CALLS)
def test_a_call_converts_at_most_once(format, call, monkeypatch):
    a, conversions = make(format, D, dtype="f4"), []
    layout = type(a._layout)
    to_storage = layout.to_storage
    monkeypatch.setattr(
        layout, "to_storage", lambda *args: conversions.append(args) or to_storage(*args)
    )
    CALLS[call](a)
    assert len(conversions) <= 1
