import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import (
    assert_holds,
    assert_sound,
    awkward_layouts,
    every_dtype,
    every_format,
    every_layout,
    random_array,
    random_values,
)
from support.system import needs_long_double

import sptensor as st


def constructor(format):
    return getattr(st, f"{format}_array")


@every_format
@every_dtype
def test_from_dense(format, dtype):
    dense = random_values((5, 7), dtype)
    dense[1] = dense[:, 2:4] = 0
    a = constructor(format)(dense)
    assert_holds(a, dense)
    assert (a.format, a.nnz, a.has_canonical_format) == (format, dense.astype(bool).sum(), True)


@pytest.mark.parametrize("shape", [(), (4,), (0,), (2, 0, 3), (2, 3, 1, 4), (1, 1, 70)])
def test_from_dense_of_any_rank(shape):
    dense = random_values(shape, "i1") % 3
    assert_holds(st.coo_array(np.asarray(dense)), np.asarray(dense))


@every_format
@pytest.mark.parametrize("source", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("family", [sp.coo_array, sp.coo_matrix])
def test_from_scipy(format, source, family):
    dense = np.array([[0, 2.0, 0], [3, 0, 4]])
    assert_holds(constructor(format)(family(dense).asformat(source)), dense)


@every_format
def test_empty_array_holds_real_buffers(format):
    a = constructor(format)((3, 4))
    assert_holds(a, np.zeros((3, 4)))
    assert a.data.shape == (0,)


@every_format
def test_triplets_match_scipy(format):
    parts = ([1, 2, 4, 8], ([2, 0, 2, 1], [1, 3, 1, 0]))
    ours, theirs = constructor(format)(parts), getattr(sp, f"{format}_array")(parts)
    assert_holds(ours, theirs.toarray())
    assert ours.data.tolist() == theirs.data.tolist()


def test_compressed_shape_is_inferred():
    parts = [1, 2, 3], [0, 4, 1], [0, 2, 3]
    assert (st.csr_array(parts).shape, st.csc_array(parts).shape) == ((2, 5), (5, 2))


def test_dense_tail():
    a = st.coo_array((np.ones((3, 2, 4), "f4"), [[0, 5, 0]]))
    assert (a.shape, a.ndim, a.sparse_ndim, a.dense_ndim) == ((6, 2, 4), 3, 1, 2)
    assert (a.nnz, a.size, len(a), a.nbytes, a.device) == (3, 48, 6, 3 * 32 + 12, "cpu")


def test_rank_zero():
    a = st.coo_array(([3, 4], np.empty((0, 2), int)), shape=())
    assert (a.toarray(), a.item(), a.coalesce().data.tolist()) == (7, 7, [7])


def test_element_count_does_not_wrap():
    a = st.coo_array((2**30,) * 3)
    assert a.size == 2**90
    with pytest.raises(MemoryError, match="toarray"):
        a.toarray()


@pytest.mark.parametrize("dtype", [*"bhipBHIP", ">i4", ">u8"])
def test_any_integer_dtype_of_indices(dtype):
    a = st.coo_array(([1, 2], np.array([[0, 3], [2, 1]], dtype)))
    assert_sound(a)
    assert (a.shape, a.row.tolist(), a.col.tolist()) == ((4, 3), [0, 3], [2, 1])


@pytest.mark.parametrize(("size", "dtype"), [(2**31, "i4"), (2**31 + 1, "i8"), (2**63 - 1, "i8")])
def test_index_widths_are_chosen_separately(size, dtype):
    a = st.csr_array(([1], [size - 1], [0, 1]), shape=(1, size))
    assert (a.indices.dtype, a.indptr.dtype, a.indices[0]) == (dtype, "i4", size - 1)


@every_layout
@every_dtype
def test_layout_of_the_parts_makes_no_difference(layout, dtype):
    a = random_array((4, 5), 9, dtype, tail=(3,))
    data, coords = (awkward_layouts(part)[layout] for part in (a.data, np.array(a.coords)))
    assert_holds(st.coo_array((data, coords), shape=a.shape, copy=False), a.toarray())


@pytest.mark.parametrize(
    ("copy", "shares"), [(None, [True, False]), (False, [True, True]), (True, [False, False])]
)
@pytest.mark.parametrize("format", ["coo", "csr"])
def test_copy(copy, shares, format):
    data, index, indptr = np.ones(2), np.array([0, 1], "i4"), np.array([0, 2], "i4")
    a = constructor(format)(
        (data, (index,)) if format == "coo" else (data, index, indptr), copy=copy
    )
    stored = a.col if format == "coo" else a.indices
    assert [np.shares_memory(a.data, data), np.shares_memory(stored, index)] == shares
    assert index.flags.writeable


@pytest.mark.parametrize("size", [3, 600_000])
def test_indices_cannot_be_made_writable(size):
    a = random_array((size, size), size, format="csr")
    for index in (a.indices, a.indptr, a.tocoo().row, (a @ a).indices):
        with pytest.raises(ValueError, match="WRITEABLE"):
            index.flags.writeable = True


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_reshaping_a_part_in_place_does_not_reach_the_array():
    data = np.arange(4.0)
    a = st.coo_array((data, ([0, 1, 2, 3],)))
    data.shape = (2, 2)
    a.data.dtype = a.col.dtype = np.int8
    assert_holds(a, np.arange(4.0))


def test_data_can_be_updated_or_replaced():
    a = st.csr_array([[0, 1, 2]])
    a.data *= 3
    a.data = a.data / 2
    assert_holds(a, np.array([[0, 1.5, 3]]))
    with pytest.raises(ValueError, match=r"shape \(2,\), but got \(3,\)"):
        a.data = np.ones(3)


def test_dtype_casts_before_duplicates_are_added():
    a = st.csr_array((np.array([200, 100], "u1"), ([0, 0], [0, 0])), dtype="i4")
    assert a.item() == 300


def test_large_integers_in_a_list_stay_exact():
    assert st.coo_array([2**64 - 1, 1], dtype="u8").data.tolist() == [2**64 - 1, 1]


@pytest.mark.parametrize(
    ("parts", "shape", "error", "message"),
    [
        (([1, 2], [[0, 1], [3, 0]]), (2, 3), ValueError, "3 at position 0, but axis 1 has size 3"),
        (([1, 2], [[0, -1]]), (2,), ValueError, "'coords' holds -1 at position 1"),
        (([1], [[-1]]), None, ValueError, "holds -1 at position 0"),
        (([1], [[2**32]]), (2,), ValueError, "holds 4294967296"),
        (([1], np.array([[2**63]], "u8")), None, ValueError, "holds 9223372036854775808"),
        (([1, 1], [[0, 2**70]]), None, ValueError, f"holds {2**70} at position 1"),
        (([1], [[0]]), (0,), ValueError, "axis 0 has size 0"),
        (
            ([1], [[0.9], [1.7]]),
            (2, 2),
            TypeError,
            "must hold integers, but holds 0.9 at position 0",
        ),
        (([1], [[True]]), (2,), TypeError, "dtype bool"),
        (([1, 2], [[0]]), (2,), ValueError, "'data' has 2 entries, but .*'coords' has 1"),
        (([1], [[0], [0, 1]]), (2, 2), ValueError, "1 indices for axis 0, but 2 for axis 1"),
        (([1], np.array([0])), (2,), ValueError, r"\(ndim, nnz\)"),
        (([1], [0]), (2,), ValueError, "a 1-D index array for each axis"),
        (([1], [[0], [0]]), (2,), ValueError, "has 2 axes"),
        (([1], [[0]]), (2, 3), ValueError, r"must have shape \(1, 3\)"),
        ((1, [[0]]), (2,), ValueError, "is a scalar"),
        ((["a"], [[0]]), (2,), TypeError, "has dtype <U1"),
        pytest.param(
            (np.ones(1, "g"), [[0]]), (2,), TypeError, "must have one of", marks=needs_long_double
        ),
        (([1], [[0]]), (-2,), ValueError, "'shape' holds -2 at position 0"),
        (([1], [[0]]), (2**63,), ValueError, "'shape' holds"),
        (([1], [[0]]), (2.0,), TypeError, "'shape' must be a tuple of integers"),
        (([1], [0], [0, 1]), None, TypeError, "a tuple of"),
        ((2.0, 3.0), None, TypeError, r"a tuple of \(float, float\)"),
        (5, None, TypeError, "a shape is a tuple"),
        (None, None, TypeError, "dtype object"),
        ([[1], [1, 2]], None, ValueError, "rows of different lengths"),
        ([[1, 2]], (2, 1), ValueError, r"has shape \(1, 2\)"),
        (np.ma.array([1]), None, TypeError, "masked"),
        (([1], [np.ma.array([0])]), None, TypeError, "masked"),
    ],
)
def test_bad_coo(parts, shape, error, message):
    with pytest.raises(error, match=f"^coo_array: .*{message}"):
        st.coo_array(parts, shape=shape)


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize(
    ("indices", "indptr", "message"),
    [
        ([0, 3, 0], [0, 1, 2, 3], "'indices' holds 3 at position 1"),
        ([0, 0, -1], [0, 1, 2, 3], "'indices' holds -1 at position 2"),
        ([0, 1], [0, 1, 2, 2], "'data' has 3 entries, but .*'indices' has 2"),
        ([0, 1, 2], [0, 3, 1, 3], "'indptr' holds 1 at position 2, but it must not fall"),
        ([0, 1, 2], [1, 1, 2, 3], "'indptr' holds 1 at position 0, but it must start at 0"),
        ([0, 1, 2], [0, 1, 2, 5], "'indptr' holds 5 at position 3, but there are 3 entries"),
        ([0, 1, 2], [0, 1, 2, 2], "'indptr' holds 2 at position 3, but there are 3 entries"),
        ([0, 1, 2], [0, 1, 3], r"'indptr' has 3 entries, but the shape \(3, 3\) needs 4"),
        ([0, 1, 2], [], "'indptr' has 0 entries"),
        ([[0, 1, 2]], [0, 1, 2, 3], "'indices' to have 1 dimension"),
    ],
)
def test_bad_compressed(format, indices, indptr, message):
    with pytest.raises(ValueError, match=f"^{format}_array: .*{message}"):
        constructor(format)(([1, 2, 3], indices, indptr), shape=(3, 3))


@pytest.mark.parametrize("position", [0, 499, 999])
@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("bad", [-1, 7, -(2**31), 2**31 - 1])
def test_one_bad_index_among_many_is_found(any_threads, position, dtype, bad):
    index = np.zeros(1000, dtype)
    index[position] = bad
    with pytest.raises(ValueError, match=f"holds {bad} at position {position},"):
        st.coo_array((np.ones(1000), (index,)), shape=(7,))


@pytest.mark.parametrize(("format", "shape"), [("csr", (2, 2, 2)), ("csr", ()), ("csc", (2,))])
def test_compressed_ranks(format, shape):
    with pytest.raises(ValueError, match="coo takes any number"):
        constructor(format)(np.ones(shape))


def test_empty_lists_are_fine():
    assert_holds(st.coo_array(([], ([], [])), shape=(2, 2)), np.zeros((2, 2)))


def test_check_format_notices_shared_indices_that_changed():
    index = np.array([0, 1], "i4")
    a = st.coo_array(([1, 2], (index,)), copy=False)
    assert a.has_canonical_format
    index[:] = 1, 0
    with pytest.raises(ValueError, match="have changed"):
        a.check_format()
    index[0] = 9
    with pytest.raises(ValueError, match="holds 9 at position 0"):
        a.check_format()


@pytest.mark.parametrize(
    ("args", "shape", "nnz"),
    [
        ((), (0,), 0),
        ((5,), (5,), 0),
        ((3, 4), (3, 4), 0),
        ((3, 4, 5), (3, 4, 5), 0),
        (((3, 4),), (3, 4), 0),
        (([[0, 2], [1, 0]], [1, 2]), (3, 2), 2),
        ((np.array([[0, 2]]), np.ones((2, 4)), (7, 4)), (7, 4), 2),
        (([[0]], [1], np.array([3])), (3,), 1),
    ],
)
def test_sparse_tensor(args, shape, nnz):
    a = st.sparse_tensor(*args, dtype="f2", device="cpu")
    assert (type(a), a.shape, a.nnz, a.dtype) == (st.coo_array, shape, nnz, "f2")


@pytest.mark.parametrize(
    ("args", "got"),
    [
        (("a",), "str"),
        ((2.5,), "float"),
        ((3, [1]), "3, list"),
        ((np.eye(2),), "ndarray"),
        (([[0]], [1], 4), "list, list, 4"),
        (([[0]], [1], (1,), (1,)), "list, list, tuple, tuple"),
    ],
)
def test_sparse_tensor_lists_its_forms(args, got):
    with pytest.raises(TypeError, match=rf"got \({got}\)") as caught:
        st.sparse_tensor(*args)
    assert str(caught.value).count("  sparse_tensor(") == 6


def test_asarray_returns_what_already_fits():
    a = st.csr_array([[1.0, 0]])
    assert st.asarray(a, format="csr", dtype=float) is a
    assert not np.shares_memory(st.asarray(a, copy=True).data, a.data)
    assert st.asarray(a, format="csc", dtype="i1").data.dtype == "i1"
    assert st.asarray(((1, 2), (3, 0))).toarray().tolist() == [[1, 2], [3, 0]]
    assert [st.issparse(x) for x in (a, a.toarray(), sp.eye_array(2))] == [True, False, False]


@pytest.mark.parametrize(
    ("device", "error"),
    [("cuda:99", RuntimeError), (99, RuntimeError), ("tpu", ValueError), (-1, ValueError)],
)
def test_other_devices_are_refused(device, error):
    with pytest.raises(error, match="CUDA"):
        st.csr_array((2, 2), device=device)


@pytest.mark.parametrize("function", [np.asarray, np.exp])
def test_nothing_densifies_unasked(function):
    with pytest.raises(TypeError, match=r"toarray\(\)"):
        function(st.coo_array((2, 2)))


def test_text_forms():
    a = st.coo_array((np.ones((12, 2), "i1"), (np.arange(12),)))
    assert repr(a) == "<coo_array: shape=(12, 2), dense_ndim=1, dtype=int8, nnz=12, device=cpu>"
    assert str(a).splitlines()[-2:] == ["  (9,)  [1 1]", "  ... and 2 more"]
