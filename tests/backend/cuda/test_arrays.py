import copy
import pickle
import platform
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.gpus import every_gpu_dtype, skewed_index
from support.samples import (
    BFLOAT16,
    COMPLEX32,
    DTYPES,
    FORMATS,
    assert_same_bits,
    dense_of,
    every_format,
    exact_array,
    random_array,
    random_coords,
    random_values,
)

import sptensor as st


@every_gpu_dtype
@every_format
def test_coalescing_conversion_and_toarray(gpu, dtype, format):
    a = random_array((23, 31), 900, dtype, format)
    b = gpu.put(a)
    gpu.assert_matches(b, a)
    gpu.assert_matches(b.toarray(), dense_of(a))
    gpu.assert_matches(b.coalesce(), a.coalesce())
    for other in FORMATS:
        gpu.assert_matches(b.asformat(other), a.asformat(other))
        gpu.assert_matches(b.coalesce().asformat(other), a.coalesce().asformat(other))


@given(some.data())
def test_any_rank_and_tail(gpu, data):
    sizes = some.lists(some.integers(1, 4), max_size=3).map(tuple)
    shape, tail = data.draw(sizes), data.draw(some.sampled_from([(), (0,), (2,), (3, 2)]))
    count = data.draw(some.integers(0, 30))
    parts = random_values((count, *tail), "f4"), random_coords(shape, count)
    a = st.coo_array(parts, shape=(*shape, *tail))
    b = st.coo_array(gpu.put(parts), shape=a.shape)
    gpu.assert_matches(b.coalesce(), a.coalesce())
    axes = data.draw(some.permutations(range(a.ndim)))
    gpu.assert_matches(b.transpose(axes), a.transpose(axes))
    for order in "CF":
        for x in (b, b.coalesce()):
            dense = x.toarray(order)
            assert dense.flags.c_contiguous if order == "C" else dense.flags.f_contiguous
            gpu.assert_matches(dense, a.toarray())
    for format in ["csr", "csc"][: a.ndim] if a.ndim <= 2 else []:
        gpu.assert_matches(b.asformat(format), a.asformat(format))
        gpu.assert_matches(b.asformat(format).tocoo(), a.asformat(format).tocoo())


@pytest.mark.parametrize(
    "shape",
    [(2**31,), (2**31 + 1,), (2**16, 2**16), (3, 2**40), (2**22,) * 3, (2**63 - 1,) * 3, (1, 1)],
    ids=str,
)
def test_keys_of_any_width(gpu, shape):
    rng = np.random.default_rng(0)
    coords = tuple(rng.choice([0, size // 3, size // 2, size - 1], 400) for size in shape)
    parts = random_values(400, "f4"), coords
    a, b = st.coo_array(parts, shape=shape), st.coo_array(gpu.put(parts), shape=shape)
    gpu.assert_matches(b.coalesce(), a.coalesce())
    if shape == (3, 2**40):
        gpu.assert_matches(b.tocsr(), a.tocsr())
        gpu.assert_matches(b.tocsr().tocoo(), a.tocsr().tocoo())


def test_positions_of_64_bits(gpu, monkeypatch):
    """Use the index dtype of an array with more than 2**31 entries."""
    from sptensor._backend.cuda import indices, sort

    for module in (indices, sort):
        monkeypatch.setattr(module, "index_dtype", lambda largest: np.dtype("i8"))
    a = random_array((3, 4), 4000, "f4")
    b = gpu.put(a)
    gpu.assert_matches(b.coalesce(), a.coalesce())
    gpu.assert_matches(b.toarray(), a.toarray())
    assert b.tocsr().indptr.dtype == "i8"
    gpu.assert_matches(b.tocsr().tocsc().toarray(), a.toarray())


def test_a_lone_entry_keeps_its_bits(gpu):
    data = np.array([0x7FA00001, 0x80000000, 1, 0x80000000, 0x80000000], "u4").view("f4")
    a = st.coo_array((data, ([3, 2, 1, 0, 0],)))
    assert_same_bits(gpu.get(gpu.put(a).coalesce().data), a.coalesce().data)


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_sorting_indices_keeps_duplicates(gpu, format):
    a = random_array((9, 7), 200, format=format)
    b = gpu.put(a)
    assert not b.has_sorted_indices
    assert b.sorted_indices().has_sorted_indices
    gpu.assert_matches(b.sorted_indices(), a.sorted_indices())


@every_gpu_dtype
@every_format
def test_from_dense_and_eliminate_zeros(gpu, dtype, format):
    a = exact_array((6, 9), 30, dtype, format)
    dense, b = a.toarray(), gpu.put(a)
    gpu.assert_matches(type(a)(gpu.put(dense).T), type(a)(dense.T))
    a.eliminate_zeros()
    b.eliminate_zeros()
    gpu.assert_matches(b, a)


@pytest.mark.parametrize(
    "dense", [np.array(3), np.array(0), np.zeros((2, 0)), np.array([1e-44, -0.0, np.nan], "f4")]
)
def test_unusual_dense_arrays(gpu, dense):
    gpu.assert_matches(st.asarray(gpu.put(dense)), st.asarray(dense))


@every_gpu_dtype
def test_casts_are_numpys(gpu, dtype):
    near_ties = [1 + 2**-11 + 2**-40, 1e-40, 3e-8, 100.9]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        values = random_values(200, dtype)
        if values.dtype.kind not in "biu":  # Floats that an integer cannot hold have no answer.
            values = np.concatenate([values * values.conj(), np.array(near_ties).astype(dtype)])
            values = values[abs(values) < 127]
        a = st.coo_array((values, (np.arange(len(values)),)))
        for other in set(DTYPES) - set(COMPLEX32):
            gpu.assert_matches(gpu.put(a).astype(other), a.astype(other))


@pytest.mark.parametrize(
    ("value", "expected"), [(1 + 2**-8 + 2**-40, 1 + 2**-7), (2**60 + 2**52 + 1, 2**60 + 2**53)]
)
def test_a_cast_to_bfloat16_rounds_once(gpu, value, expected):
    a = st.coo_array(gpu.put([value])).astype(BFLOAT16)
    assert float(gpu.get(a.data)[0]) == expected


def test_duplicates_merge_before_a_cast_but_not_before_the_constructors(gpu):
    parts = gpu.put((np.array([200, 100], "u1"), ([0, 0],)))
    gpu.assert_matches(st.coo_array(parts, dtype="i4").toarray(), np.array([300], "i4"))
    gpu.assert_matches(st.coo_array(parts).astype("i4").toarray(), np.array([44], "i4"))


DENSE = np.array([[0, 2.0], [3, 0]])
MAKERS = {
    "dense": lambda put, **k: st.csc_array(put(DENSE), **k),
    "sparse": lambda put, **k: st.csr_array(put(st.coo_array(DENSE)), **k),
    "coords": lambda put, **k: st.csr_array((put([3, 2]), (put([1, 0]), put([0, 1]))), **k),
    "stacked": lambda put, **k: st.coo_array((put([3, 2]), put([[1, 0], [0, 1]])), **k),
    "lists": lambda put, **k: st.coo_array(([3, 2], ([1, 0], put([0, 1]))), **k),
    "compressed": lambda put, **k: st.csr_array((put([2, 3]), put([1, 0]), [0, 1, 2]), **k),
    "asarray": lambda put, **k: st.asarray(put(DENSE), format="csr", **k),
    "sparse_tensor": lambda put, **k: st.sparse_tensor(put([[1, 0], [0, 1]]), put([3, 2]), **k),
}


@pytest.mark.parametrize("form", MAKERS)
def test_constructors_follow_their_inputs_or_device(gpu, form):
    def cpu_storage(x):
        return x if st.issparse(x) else np.array(x)

    make = MAKERS[form]
    expected = make(cpu_storage, dtype="f4")
    gpu.assert_matches(make(gpu.put, dtype="f4"), expected)
    gpu.assert_matches(make(cpu_storage, dtype="f4", device=gpu.name), expected)
    for device, name in ((0, "cuda:0"), ("cuda", "cuda:0"), ("cpu", "cpu")):
        a = make(gpu.put, dtype="f4", device=device)
        assert a.device == name
        gpu.assert_matches(gpu.put(a), expected)


@every_format
def test_empty_arrays(gpu, format):
    make = getattr(st, f"{format}_array")
    gpu.assert_matches(make((2, 3), device=gpu.name), make((2, 3)))
    gpu.assert_matches(make((2, 3), device=gpu.name).toarray(), np.zeros((2, 3)))
    gpu.assert_matches(make((gpu.put([]), gpu.put(([], [])))), make(([], ([], []))))
    gpu.assert_matches(st.sparse_tensor(2, 3, device=gpu.name), st.sparse_tensor(2, 3))


@pytest.mark.parametrize(
    "call",
    [
        lambda put: st.csr_array((put([1, 2]), put([0, 3]), put([0, 1, 2])), shape=(2, 3)),
        lambda put: st.coo_array((put([1, 2]), put([[0, 1], [-1, 0]]))),
        lambda put: st.coo_array((put([1]), put(np.array([[2**63]], "u8")))),
        lambda put: st.coo_array((put([1]), ([2**64],)), shape=(2,)),
        lambda put: st.coo_array((put([1]), put([[0.9]]))),
        lambda put: st.coo_array((put([1, 2]), put([[0]]))),
        lambda put: st.coo_array((put(1), put([[0]]))),
        lambda put: st.coo_array(([300], put([[0]])), dtype="u1"),
        lambda put: st.coo_array((put([1]), put([0]), put([0, 1]))),
        lambda put: st.csr_array(put(np.ones((2, 2, 2)))),
        lambda put: st.AssemblyPlan(put([[0, 2]]), (2,)),
        lambda put: st.AssemblyPlan(put([[0, 1]]), (2,)).assemble(put([1])),
        *[
            lambda put, p=indptr: st.csr_array((put([1, 2, 3]), put([0, 1, 2]), put(p)), (3, 3))
            for indptr in ([0, 3, 1, 3], [1, 1, 2, 3], [0, 1, 2, 5], [0, 1, 2, 2], [0, 1, 3])
        ],
    ],
)
def test_errors_are_the_cpus(gpu, call):
    with pytest.raises((OverflowError, TypeError, ValueError)) as expected:
        call(np.array)
    with pytest.raises(expected.type) as got:
        call(gpu.put)
    assert str(got.value) == str(expected.value)


@pytest.mark.parametrize("mode", [None, False, True])
def test_what_is_shared(gpu, mode):
    data, index = gpu.put([1.0, 2.0]), gpu.put(np.array([0, 1], "i4"))
    a = st.coo_array((data, (index,)), copy=mode)
    assert (a.data.data.ptr == data.data.ptr) == (mode is not True)
    for other in (a.copy(), a.coalesce(), a.astype("f8"), a.tocsr()):
        assert other.data.data.ptr != a.data.data.ptr
    with gpu.current():
        a.coords[0][...] = gpu.put(np.int32(-1))
        a.check_format()
        index[...] = gpu.put(np.int32(7))
    if mode is False:
        with pytest.raises(ValueError, match="holds 7 at position 0"):
            a.check_format()
    else:
        gpu.assert_matches(a.coords[0], np.array([0, 1], "i4"))


def test_new_values_and_out(gpu):
    a = st.csr_array(DENSE, device=gpu.name)
    assert a.to_device(gpu.name) is a
    assert st.asarray(a) is a
    assert repr(a).endswith(f"nnz=2, device={gpu.name}>")
    a.data = [5.0, 6.0]
    out = gpu.put(np.full((2, 2), np.nan)).T
    assert a.toarray(out=out) is out
    gpu.assert_matches(out, np.array([[0, 5.0], [6, 0]]))
    a.data = gpu.put([1, 0, 2, 0])[::2]
    gpu.assert_matches(a.toarray(), np.array([[0, 1], [2, 0]]))


@every_format
def test_pickles_name_only_public_things_and_keep_the_device(gpu, format):
    a = random_array((4, 5), 12, format=format)
    stored = pickle.dumps(gpu.put(a))
    assert b"cupy" not in stored
    assert b"sptensor._" not in stored
    gpu.assert_matches(pickle.loads(stored), a)
    gpu.assert_matches(copy.deepcopy(gpu.put(a)), a)


@every_format
@pytest.mark.parametrize("count", [0, 1, 2000])
def test_assembly_plans(gpu, format, count):
    coords, values = (skewed_index(count, 8), skewed_index(count, 6, 1)), random_values(count, "f4")
    expected = st.AssemblyPlan(coords, (8, 6)).assemble(values, format=format)
    plan = st.AssemblyPlan(gpu.put(coords), (8, 6))
    for each in (plan, plan, pickle.loads(pickle.dumps(plan))):
        assert each.device == gpu.name
        gpu.assert_matches(each.assemble(gpu.put(values), format=format), expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors saturate")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("to", ["i1", "u1", "i2", "u2", "i4", "i8", "u8"])
def test_a_float_that_an_integer_cannot_hold(gpu, dtype, to):
    sizes = np.array([np.nan, np.inf, 300.5, 7e4, 2**31, 5e9, 2**63, 1e19, 2**64, 1e30], dtype)
    a = st.coo_array(np.concatenate([sizes, -sizes]))
    gpu.assert_matches(gpu.put(a).astype(to), a.astype(to))
