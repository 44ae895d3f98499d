"""Arrays to and from SciPy, PyTorch and pydata/sparse."""

import operator
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph, linalg
from support.samples import (
    BFLOAT16,
    assert_same_bits,
    assert_sound,
    every_dtype,
    every_format,
    exact_array,
    random_array,
    run_python,
    wide,
)

import sptensor as st

pytestmark = pytest.mark.filterwarnings("ignore:(Sparse|ComplexHalf).*:UserWarning")

SQUARE = np.array([[1.0, 0, 2], [0, 3, 0], [4, 0, -5]])
OTHER = np.array([[0.0, 7, 2], [0, 1, 0], [6, 0, 0]])
SCIPY = [
    f"scipy {format}_{family}"
    for format in ("coo", "csr", "csc", "bsr", "dia", "dok", "lil")
    for family in ("array", "matrix")
]
TORCH = ["torch coo", "torch csr", "torch csc"]
PYDATA = ["sparse COO", "sparse DOK", "sparse 0", "sparse 1"]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.matmul, operator.ne, operator.lt]


def foreign(kind, dense):
    library, name = kind.split()
    module = pytest.importorskip(library)
    if library == "scipy":
        return getattr(sp, name)(dense)
    if library == "torch":
        return module.tensor(dense).to_sparse(layout=getattr(module, f"sparse_{name}"))
    coords = np.array(np.nonzero(dense))
    entries = module.COO(coords, dense[tuple(coords)], dense.shape, sorted=True)
    if name in ("COO", "DOK"):
        return entries.asformat(name.lower())
    lines = (sp.csc_array if int(name) else sp.csr_array)(dense)
    parts = lines.data, lines.indices, lines.indptr
    return module.GCXS(parts, shape=dense.shape, compressed_axes=(int(name),))


def values_of(tensor):
    return tensor._values() if tensor.is_sparse else tensor.values()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_importing_sptensor_imports_no_extra():
    done = run_python("""
        import sys, sptensor
        sptensor.csr_array([[1, 0]])._repr_html_()
        assert not {"scipy", "torch", "sparse", "matplotlib", "dask"} & set(sys.modules)
        assert not hasattr(sptensor, "tensorflow")
    """)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("scipy.sparse", "scipy", lambda a: a.to_scipy()),
        ("torch", "torch", lambda a: a.to_torch()),
        ("torch", "torch", lambda a: st.torch),
        ("matplotlib.colors", "plot", st.spy),
    ],
)
def test_missing_extra_is_named(monkeypatch, module, extra, use):
    a = st.csr_array(SQUARE)
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "sptensor.torch", raising=False)
    monkeypatch.delitem(vars(st), "torch", raising=False)
    with pytest.raises(ImportError, match=rf"sptensor\[{extra}\]"):
        use(a)


@pytest.mark.parametrize("kind", SCIPY + TORCH + PYDATA)
@pytest.mark.parametrize("dense", [SQUARE[:2], np.zeros((2, 3))])
def test_every_kind_comes_in(kind, dense):
    theirs = foreign(kind, dense)
    for make in (st.asarray, st.coo_array, st.csr_array, st.csc_array):
        for device in (None, "cpu"):
            a = make(theirs, dtype="f4", device=device)
            assert_sound(a)
            assert_same_bits(a.toarray(order="C"), dense.astype("f4"))


@pytest.mark.parametrize("kind", ["scipy coo_array", "scipy csc_matrix", *TORCH, "sparse 0"])
@pytest.mark.parametrize("copy", [None, False, True])
def test_values_come_in_shared_only_when_asked(kind, copy):
    theirs = foreign(kind, SQUARE)
    values = values_of(theirs).numpy() if kind in TORCH else theirs.data
    assert np.shares_memory(st.asarray(theirs, copy=copy).data, values) == (copy is False)


@pytest.mark.parametrize("kind", SCIPY + TORCH + PYDATA)
@pytest.mark.parametrize("op", OPERATORS)
def test_operators_with_theirs_on_the_right(kind, op):
    st.testing.assert_equal(op(st.csr_array(SQUARE), foreign(kind, OTHER)), op(SQUARE, OTHER))


@pytest.mark.parametrize(
    ("kind", "op"),
    [
        (kind, op)
        for kind in SCIPY + TORCH + PYDATA
        for op in OPERATORS
        if not (op is operator.mul and "matrix" in kind)
        and not (op is operator.matmul and kind in PYDATA)
    ],
)
def test_operators_with_theirs_on_the_left(kind, op):
    result = op(foreign(kind, OTHER), st.csr_array(SQUARE))
    assert st.issparse(result)
    st.testing.assert_equal(result, op(OTHER, SQUARE))


@pytest.mark.parametrize(
    "use",
    [
        np.asarray,
        np.asanyarray,
        sp.coo_array,
        sp.csr_array(OTHER).multiply,
        sp.csr_array(OTHER).maximum,
        lambda a: sp.csr_matrix(OTHER) * a,
    ],
)
def test_only_scipys_operators_escape_the_refusal_to_densify(use):
    with pytest.raises(TypeError, match="toarray"):
        use(st.csr_array(SQUARE))


def test_pydata_of_other_ranks_and_fill_values():
    sparse = pytest.importorskip("sparse")
    cube = sparse.COO([[0, 1], [2, 0], [1, 1]], [5, 6], (2, 3, 2), sorted=True)
    assert_same_bits(st.asarray(cube).toarray(), cube.todense())
    assert st.asarray(sparse.COO.from_numpy(np.array(2.5))).item() == 2.5
    with pytest.raises(ValueError, match=r"argument #1 'x' has the fill value 1\.0"):
        st.asarray(sparse.COO([[0]], [2.0], (3,), fill_value=1.0))


@pytest.mark.parametrize("kind", TORCH)
def test_hybrid_tensors(torch, kind):
    dense = SQUARE[:2, :, None] * [1, 2]
    layout = getattr(torch, kind.replace("torch ", "sparse_"))
    a = st.asarray(torch.tensor(dense).to_sparse(layout=layout, dense_dim=1))
    assert (a.format, a.dense_ndim) == ("coo", 1)
    assert_same_bits(a.toarray(), dense)


def test_uncoalesced_conjugated_and_bfloat16_tensors(torch):
    values = torch.tensor([1 + 2j, 3, 4j])
    tensor = torch.sparse_coo_tensor([[2, 0, 2]], values.conj(), (3,))
    assert st.asarray(tensor).nnz == 3
    assert st.asarray(tensor).toarray().tolist() == [3, 0, 1 - 6j]
    halves = st.asarray(torch.tensor(SQUARE).bfloat16().to_sparse_csr())
    assert_same_bits(halves.toarray(), SQUARE.astype(BFLOAT16))


def test_dense_tensors_that_numpy_refuses(torch):
    halves = torch.tensor([1.5, 0, 2], dtype=torch.bfloat16)
    expected = np.array([1.5, 0, 2], BFLOAT16)
    assert_same_bits(st.asarray(halves).toarray(), expected)
    assert_same_bits(st.sparse_tensor([[0, 1, 2]], halves).toarray(), expected)
    assert_same_bits(st.sparse_to_dense([0, 1, 2], halves), expected)
    assert_same_bits(st.eye_array(3, dtype=BFLOAT16) @ halves, expected)
    assert st.asarray(torch.tensor([1j]).conj()).item() == -1j
    with pytest.raises(ValueError, match="argument #1 'x' requires a gradient"):
        st.asarray(halves.requires_grad_())


@pytest.mark.parametrize("kind", ["scipy coo_array", "torch csr", "sparse COO"])
def test_theirs_as_a_mask_a_value_and_a_file(kind, tmp_path):
    a = st.csr_array(SQUARE)
    st.testing.assert_equal(a[foreign(kind, OTHER > 0)], SQUARE[OTHER > 0])
    a[:] = foreign(kind, OTHER)
    st.testing.assert_equal(a, OTHER)
    st.mmwrite(tmp_path / "a.mtx", foreign(kind, OTHER))
    st.testing.assert_equal(st.csr_array(st.mmread(tmp_path / "a.mtx")), OTHER)


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "bsc"])
@pytest.mark.parametrize("batch", [(), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize("tail", [(), (2,)], ids=str)
@pytest.mark.parametrize("entries", [0, 5])
def test_batches_and_blocks(torch, layout, batch, tail, entries):
    rng, blocks = np.random.default_rng(0), (2, 3) if layout[0] == "b" else None
    stored = rng.permuted(np.broadcast_to(np.arange(12) < entries, (*batch, 12)), axis=-1)
    stored = np.kron(stored.reshape(*batch, 3, 4), np.ones(blocks or (1, 1)))
    dense = stored.reshape(*stored.shape, *[1] * len(tail)) * rng.random((*stored.shape, *tail))
    options = {"blocksize": blocks, "dense_dim": len(tail)}
    a = st.asarray(
        torch.tensor(dense).to_sparse(layout=getattr(torch, f"sparse_{layout}"), **options)
    )
    st.testing.assert_equal(a, dense)
    assert (a.nnz, a.dense_ndim) == (stored.sum(), len(tail))


def test_tensors_that_are_refused(torch):
    dense, values = torch.tensor(SQUARE), torch.ones(1)
    unchecked = {"check_invariants": False}

    def batches(indptr, indices):
        return torch.sparse_csr_tensor(indptr, indices, torch.ones(2, 1), (2, 1, 3), **unchecked)

    for tensor, error, message in [
        (batches([[0, 1], [1, 1]], [[0], [0]]), ValueError, r"from 1 to 1 in batch \(1,\)"),
        (batches([[0, 0], [0, 1]], [[0], [0]]), ValueError, r"from 0 to 0 in batch \(0,\)"),
        (batches([[0, 1], [0, 1]], [[0], [3]]), ValueError, "holds 3"),
        (batches([[0, 1]], [[0], [0]]), ValueError, "do not fit"),
        (dense.to_sparse().requires_grad_(), ValueError, "requires a gradient"),
        (dense.to_sparse().to(torch.float8_e5m2), TypeError, "has dtype torch.float8_e5m2"),
        (torch.sparse_coo_tensor([[7]], values, (3,), **unchecked), ValueError, "holds 7"),
        (torch.sparse_csr_tensor([0, 9], [0], values, (1, 1), **unchecked), ValueError, "holds 9"),
        (
            torch.sparse_csr_tensor([0, 9], [0], values[None], (1, 1, 1), **unchecked),
            ValueError,
            "holds 9",
        ),
    ]:
        with pytest.raises(error, match=message):
            st.asarray(tensor)


@every_dtype
@every_format
def test_to_scipy(dtype, format):
    a = random_array((5, 6), 40, dtype, format)
    theirs = a.to_scipy()
    assert type(theirs) is getattr(sp, f"{format}_array")
    assert theirs.dtype == wide(dtype)
    st.testing.assert_equal(theirs, a.astype(wide(dtype)))


@every_dtype
@every_format
def test_to_torch_and_back(torch, dtype, format):
    a = random_array((5, 6), 40, dtype, format)
    tensor = a.to_torch()
    assert (str(tensor.dtype), str(tensor.layout)) == (f"torch.{dtype}", f"torch.sparse_{format}")
    assert_same_bits(st.asarray(tensor).toarray(), a.toarray())


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(
    ("shape", "count", "format", "tail"),
    [
        ((5, 6), 40, "coo", ()),
        ((5, 6), 40, "csr", ()),
        ((5, 6), 40, "csc", ()),
        ((5, 6), 0, "csr", ()),
        ((7,), 9, "csr", ()),
        ((3, 4, 2), 30, "coo", ()),
        ((4,), 6, "coo", (2, 3)),
    ],
)
class TestShapes:
    def test_in_scipy(self, shape, count, format, tail, merged):
        a = exact_array(shape, count, "f8", format, tail)
        a = a.coalesce() if merged else a
        theirs = a.to_scipy()
        assert theirs.has_canonical_format == (a.has_canonical_format or format != "coo")
        np.testing.assert_array_equal(theirs.toarray(), a.toarray())

    def test_in_torch(self, torch, shape, count, format, tail, merged):
        a = exact_array(shape, count, "f8", format, tail)
        t = (a.coalesce() if merged else a).to_torch()
        assert t.dense_dim() == len(tail)
        if t.is_sparse:
            assert t.is_coalesced() == merged
            torch._validate_sparse_coo_tensor_args(t._indices(), t._values(), t.shape, merged)
        else:
            rows = t if format == "csr" else t.t()
            parts = rows.crow_indices(), rows.col_indices(), rows.values()
            torch.sparse_csr_tensor(*parts, rows.shape, check_invariants=True)
        np.testing.assert_array_equal(t.to_dense().numpy(), a.toarray())


def test_no_axes_and_very_long_ones(torch):
    scalar, long = st.coo_array(np.array(2.5)), st.csr_array(([1.0], [2**40], [0, 1]))
    assert scalar.to_torch().to_dense().item() == 2.5
    assert long.to_torch().crow_indices().dtype == torch.int64
    assert st.array_equal(long.to_torch(), long)
    assert st.array_equal(long.to_scipy(), long)
    with pytest.raises(ValueError, match="to_scipy: the array has no axes"):
        scalar.to_scipy()
    with pytest.raises(ValueError, match="to_torch: the shape"):
        st.coo_array((2**40, 2**40)).to_torch()


@every_format
@pytest.mark.parametrize("copy", [None, False, True])
def test_what_scipy_shares(format, copy):
    a = st.asarray(SQUARE, format=format)
    theirs, index = a.to_scipy(copy), "col" if format == "coo" else "indices"
    assert np.shares_memory(theirs.data, a.data) == (copy is False)
    assert np.shares_memory(getattr(theirs, index), getattr(a, index)) == (copy is False)
    assert getattr(theirs, index).flags.writeable == (copy is not False)


@pytest.mark.parametrize("copy", [None, False, True])
def test_what_torch_shares(torch, copy):
    a = st.csr_array(SQUARE)
    assert (a.to_torch(copy).values().data_ptr() == a.data.ctypes.data) == (copy is False)
    assert (a.to_torch(copy).col_indices().data_ptr() == a.indices.ctypes.data) == (copy is False)
    entries = random_array((4, 4), 30, BFLOAT16)
    assert (entries.to_torch(copy)._values().data_ptr() == entries.data.ctypes.data) == (
        copy is False
    )


@every_format
@pytest.mark.parametrize("copy", [None, False])
def test_scipy_merging_its_array_leaves_ours_alone(format, copy):
    a = random_array((5, 6), 40, format=format)
    before = a.toarray()
    a.to_scipy(copy).sum_duplicates()
    assert_same_bits(a.toarray(), before)


@pytest.mark.parametrize("library", ["scipy", "torch"])
def test_read_only_values_are_not_lent(library):
    pytest.importorskip(library)
    values = np.frombuffer(np.ones(2).tobytes())
    theirs = getattr(st.csr_array((values, [0, 1], [0, 2])), f"to_{library}")(copy=False)
    (theirs.data if library == "scipy" else theirs.values())[0] = 5
    assert values[0] == 1


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("copy", [None, False])
def test_scipys_solver_and_graph_routines(format, copy):
    a = st.asarray(abs(SQUARE), format=format).to_scipy(copy)
    np.testing.assert_allclose(abs(SQUARE) @ linalg.spsolve(a, np.ones(3)), 1)
    assert csgraph.dijkstra(a, indices=0).tolist() == [0, np.inf, 2]
    assert csgraph.connected_components(a)[1].tolist() == [0, 1, 0]


@every_format
@pytest.mark.parametrize("copy", [None, False])
def test_scikit_learn_fits(format, copy):
    models = pytest.importorskip("sklearn.linear_model")
    x, weights = random_array((60, 4), 150, format=format).coalesce(), np.arange(1.0, 5)
    model = models.Lasso(1e-9, tol=1e-12).fit(x.to_scipy(copy), x @ weights)
    np.testing.assert_allclose(model.coef_, weights, rtol=1e-5)


def test_scipy_needs_the_cpu_but_can_be_sent_to_a_gpu(gpu):
    a = st.asarray(sp.csr_array(SQUARE), device=gpu.name)
    gpu.assert_matches(a, st.csr_array(SQUARE))
    with pytest.raises(NotImplementedError, match="to_scipy"):
        a.to_scipy()


@every_format
@pytest.mark.parametrize("dtype", ["f4", BFLOAT16])
def test_tensors_on_a_gpu(real_gpu, torch, format, dtype):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    a = exact_array((5, 6), 40, dtype, format).coalesce()
    there = real_gpu.put(a)
    tensor = there.to_torch(copy=False)
    assert (str(tensor.device), values_of(tensor).data_ptr()) == (there.device, there.data.data.ptr)
    assert values_of(there.to_torch()).data_ptr() != there.data.data.ptr
    assert st.array_equal(tensor.cpu(), a)
    assert st.array_equal(st.asarray(tensor, device="cpu"), a)
    real_gpu.assert_matches(st.asarray(tensor), a)
    ones = np.ones(6, dtype)
    real_gpu.assert_matches(st.matmul(tensor, real_gpu.put(ones)), a @ ones)
