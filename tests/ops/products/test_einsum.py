import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.samples import (
    assert_equals,
    assert_same_bits,
    dense_of,
    every_dtype,
    exact_array,
    random_array,
    random_values,
    small_integers,
    wide,
)

import sptensor as st
from sptensor._ops.products.einsum import contract, dense_factors, path

SIZES = dict(zip("ijklrs", (5, 4, 6, 3, 7, 2), strict=True))


def operands_for(subscripts, kinds, dtype="f8"):
    """`kinds` has a letter for each operand: s for sparse, d for dense, t for a dense tail."""
    operands = []
    for seed, (term, kind) in enumerate(
        zip(subscripts.split("->")[0].split(","), kinds, strict=True)
    ):
        shape = tuple(SIZES[label] for label in term)
        split = len(shape) - (kind == "t")
        a = exact_array(shape[:split], 12, dtype, tail=shape[split:], seed=seed)
        operands.append(small_integers(shape, dtype, seed) if kind == "d" else a)
    return operands


def dense_einsum(subscripts, operands):
    arrays = [dense_of(x) if st.issparse(x) else x for x in operands]
    dtype = np.result_type(*arrays)
    return np.asarray(np.einsum(subscripts, *(x.astype(wide(dtype)) for x in arrays))).astype(dtype)


@every_dtype
@pytest.mark.parametrize(
    ("subscripts", "kinds", "sparse_ndim"),
    [
        ("ijk,jr,kr->ir", "sdd", None),
        ("ir,ijk,rj->rk", "dsd", None),
        ("ijkl,ir,jr,lr->kr", "sddd", None),
        ("ijk,jr,kr,r->ir", "sddd", None),
        ("ijk,ir,jr,kr->", "sddd", None),
        ("ijk,jr,ks->irs", "sdd", None),
        ("ijk,j,k->i", "sdd", None),
        ("ijk,k->ij", "sd", 2),
        ("ijk,kr->ijr", "sd", 2),
        ("ijk,jr->irk", "sd", 3),
        ("ij,ir,jr->ij", "sdd", 2),
        ("ij,jk,kl->il", "sdd", None),
        ("ij,jk,kl->il", "sds", None),
        ("ij,jk,kl->il", "sss", 2),
        ("ijr,jr->ir", "td", None),
        ("ijr,rs->ijs", "td", 2),
        ("ij,ij->ij", "ss", 2),
        ("ij,ij", "ss", 0),
        ("i,j", "ss", 2),
        ("ii->i", "s", 1),
        ("iji", "t", 1),
        ("ji", "s", 2),
        ("ij,jk", "dd", None),
    ],
)
def test_patterns(dtype, subscripts, kinds, sparse_ndim):
    operands = operands_for(subscripts, kinds, dtype)
    got = st.einsum(subscripts, *operands)
    assert_equals(got, dense_einsum(subscripts, operands))
    assert getattr(got, "sparse_ndim", None) == sparse_ndim


@pytest.fixture(params=["as small", "as large"])
def any_route(request, monkeypatch):
    """Send small operands down the routes that large ones take, too."""
    if request.param == "as large":
        for name in ("ELEMENT_COST", "SORT_COST", "STEP_COST"):
            monkeypatch.setattr(path, name, 0)
        monkeypatch.setattr(dense_factors, "MIN_ELEMENTS_PER_KERNEL_CALL", 0)
        monkeypatch.setattr(contract, "LARGE_BROADCAST", 0)


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "c16"])
@pytest.mark.parametrize(
    ("subscripts", "kinds", "sparse_ndim"),
    [
        ("ijk,il,jr,ks->lrs", "sddd", None),
        ("ijk,il,jr,ks->slr", "tddd", None),
        ("ijk,jr,ks->sir", "sdd", None),
        ("ijkl,kr,ls->ijrs", "sdd", 2),
        ("ijk,ir,jr,ks->rs", "sddd", None),
        ("ij,ir,js->rs", "sdd", None),
        ("ij,ir,js,rs->", "sddd", None),
        ("ij,jk,kr->ir", "ssd", None),
        ("ij,jk,kr->ijr", "ssd", 2),
        ("ij,jk,kl,ir->klr", "sssd", 2),
        ("i,ij,jk,k->", "dssd", None),
        ("ij,jk,ki->", "sss", 0),
        ("ij,jk,ik->ik", "sss", 2),
        ("ij,jk,ki,kr->ijr", "sssd", 2),
        ("ij,jk,kl,li->i", "ssts", 1),
    ],
)
def test_patterns_in_steps(any_route, dtype, subscripts, kinds, sparse_ndim):
    operands = operands_for(subscripts, kinds, dtype)
    got = st.einsum(subscripts, *operands)
    assert_equals(got, dense_einsum(subscripts, operands))
    assert getattr(got, "sparse_ndim", None) == sparse_ndim


@given(data=some.data(), dtype=some.sampled_from(["?", "i1", "f4", "c16"]))
def test_random_expressions(any_threads, any_route, data, dtype):
    sizes = {label: data.draw(some.sampled_from([0, 1, 2, 3, 3, 4, 4, 5])) for label in "ijkA"}
    terms = data.draw(some.lists(some.text("ijkA", max_size=4), min_size=1, max_size=4))
    operands = []
    for seed, term in enumerate(terms):
        broadcast = data.draw(some.sampled_from("ijkA    "))
        shape = tuple(1 if label == broadcast else sizes[label] for label in term)
        split = data.draw(some.sampled_from([len(shape), *range(len(shape) + 1)]))
        count = data.draw(some.sampled_from([0, 1, 7, 7, 30])) if all(shape[:split]) else 0
        a = exact_array(shape[:split], count, dtype, tail=shape[split:], seed=seed)
        dense = small_integers(shape, dtype, seed)
        repeated = np.broadcast_to(dense[(slice(1),) * split + (...,)], shape)
        operands.append(data.draw(some.sampled_from([a, a, dense, repeated])))
    output = data.draw(some.permutations(sorted(set("".join(terms)))))[
        : data.draw(some.integers(0, 4))
    ]
    subscripts = ",".join(terms) + data.draw(some.sampled_from(["->" + "".join(output), ""]))
    assert_equals(st.einsum(subscripts, *operands), dense_einsum(subscripts, operands))


@pytest.mark.parametrize(
    "subscripts", ["...ij,...jk", "a...j,...jk->k...a", "...j, b...jk -> ...bk", "ab..., ...c"]
)
@pytest.mark.parametrize("sparse", [False, True])
def test_ellipsis(subscripts, sparse):
    a, b = exact_array((2, 3, 3, 3), 40), small_integers((1, 3, 3))
    operands = a, st.coo_array(b) if sparse else b
    assert_equals(st.einsum(subscripts, *operands), dense_einsum(subscripts, operands))


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("rank", [1, 10, 130])
def test_large_mttkrp_repeats_on_any_threads(any_threads, mode, rank):
    t = random_array((2, 90, 70), 90_000)
    others = [axis for axis in range(3) if axis != mode]
    subscripts = "ijk,{}r,{}r->{}r".format(*("ijk"[axis] for axis in (*others, mode)))
    operands = [t, *(random_values((t.shape[axis], rank), "f8", axis) for axis in others)]
    got = st.einsum(subscripts, *operands)
    np.testing.assert_allclose(got, dense_einsum(subscripts, operands), atol=1e-8)
    st.set_num_threads(1)
    assert_same_bits(got, st.einsum(subscripts, *operands))


@pytest.mark.parametrize("subscripts", ["ijk,ia,jb,kc->abc", "ijk,ia,jb,kc->cab"])
def test_large_tucker_core_repeats_on_any_threads(any_threads, subscripts):
    t = random_array((90, 3, 70), 70_000)
    factors = [random_values((size, 6), "f8", size) for size in t.shape]
    got = st.einsum(subscripts, t, *factors)
    expected = np.einsum(subscripts, dense_of(t), *factors, optimize=True)
    np.testing.assert_allclose(got, expected, atol=1e-7)
    st.set_num_threads(1)
    assert_same_bits(got, st.einsum(subscripts, t, *factors))


@pytest.mark.parametrize("width", [(), (3,)])
def test_unstored_entries_take_no_part_in_a_chain(any_route, width):
    a, b = st.coo_array([[np.inf, 2.0]]), st.coo_array([[0, 0], [3.0, 0]])
    x = np.ones((2, *width))
    x[1] = np.nan
    assert (st.einsum("ij,jk,k...->i...", a, b, x) == 6).all()


@pytest.mark.parametrize(
    "optimize",
    [False, True, None, "greedy", "optimal", ("greedy", 100), ["einsum_path", (1, 2), (0, 1)]],
)
def test_optimize(optimize):
    operands = operands_for("ij,jk,k", "ssd")
    got = st.einsum("ij,jk,k", *operands, optimize=optimize)
    assert_equals(got, dense_einsum("ij,jk,k", operands))


@pytest.mark.parametrize(
    ("optimize", "error"),
    [
        ("best", ValueError),
        (1, TypeError),
        ([(0, 1), (0, 1)], TypeError),
        (["einsum_path", 0], TypeError),
        (["einsum_path", (0, 1)], ValueError),
        (["einsum_path", (0, 1), (1, 2)], ValueError),
    ],
)
def test_bad_optimize(optimize, error):
    with pytest.raises((TypeError, LookupError, RuntimeError)):
        np.einsum("i,i,i", [1], [1], [1], optimize=optimize)
    with pytest.raises(error, match=r"^einsum: argument 'optimize' is"):
        st.einsum("i,i,i", st.coo_array([1]), [1], [1], optimize=optimize)


def test_cost_follows_the_entries():
    t = st.coo_array(([2, 3], ([2**40 - 1, 0], [7, 7], [1, 2**39])), shape=(2**40,) * 3)
    gram = st.einsum("ijk,ljm->iklm", t, t)
    assert (gram.nnz, gram[-1, 1, 0, 2**39]) == (4, 6)
    assert st.einsum("ijk,k->ij", t, np.broadcast_to(10, 2**40)).data.tolist() == [30, 20]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("rank", [1, 19, 600])
@pytest.mark.parametrize("ndim", [3, 4])
def test_a_model_at_the_entries_of_a_huge_array(any_threads, dtype, rank, ndim):
    labels, a = "ijkl"[:ndim], random_array((2000,) * ndim, 60, dtype).coalesce()
    a.data[:] = np.arange(a.nnz)
    factors = np.random.default_rng(0).integers(-2, 3, (ndim, 2000, rank), "i1").astype(dtype)
    result = st.einsum(f"{labels},{'r,'.join(labels)}r->{labels}", a, *factors)
    rows = [factor[index] for factor, index in zip(factors, a.coords, strict=True)]
    np.testing.assert_array_equal(result.coords, a.coords)
    np.testing.assert_array_equal(result.data, a.data * np.prod(rows, 0).sum(1))


def test_unstored_entries_take_no_part():
    t = st.coo_array(([2.0], ([0], [0], [0])), shape=(2, 2, 2))
    factor = np.array([[1, 3], [np.nan, np.inf]])
    assert st.einsum("ijk,jr,kr->ir", t, factor, factor).tolist() == [[2, 18], [0, 0]]


def test_result_has_values_of_its_own():
    a = st.coo_array([[1, 2]])
    assert not np.shares_memory(st.einsum("ij->ij", a).data, a.data)


@pytest.mark.parametrize(
    ("subscripts", "message"),
    [
        ("ij", "for 1 operands, but got 2"),
        ("i,jk", r"argument #2 has shape \(2, 3\)"),
        ("ij,j1", "must be letters"),
        ("i..j,jk", "must be letters"),
        ("ij,jk->ii", "each label once"),
        ("ij,jk->z", "each label once"),
        ("...j,jk->k", "needs a '...'"),
        ("ij,ik", r"label 'i' has sizes 2 and 3 in \(2, 3\) and \(3, 4\)"),
        ("ii,jk", r"label 'i' has sizes 2 and 3 in \(2, 3\)$"),
    ],
)
def test_bad_subscripts(subscripts, message):
    with pytest.raises(ValueError, match=f"^einsum: .*{message}"):
        st.einsum(subscripts, st.csr_array((2, 3)), np.ones((3, 4)))


@pytest.mark.parametrize("axes", [0, 1, 3, (2, 0), ([0, -1], [1, 0]), ([], [])])
@pytest.mark.parametrize("kinds", ["ss", "sd", "ds", "ts"])
def test_tensordot(axes, kinds):
    a, b = operands_for("iii,iii", kinds)
    got = st.tensordot(a, b, axes)
    dense = (dense_of(x) if st.issparse(x) else x for x in (a, b))
    assert_equals(got, np.tensordot(*dense, axes))
    assert st.issparse(got) == ("d" not in kinds and axes != 3)


@pytest.mark.parametrize(
    ("axes", "error", "message"),
    [
        (2, ValueError, r"\(2, 3\) do not match .* \(1, 3\)"),
        (3, ValueError, "'axes' is 3"),
        (([1, 1], [1, 1]), ValueError, "repeats"),
        (([2], [0]), ValueError, "is 2"),
        (1.5, TypeError, "two sequences"),
    ],
)
def test_bad_tensordot(axes, error, message):
    with pytest.raises(error, match=f"^tensordot: .*{message}"):
        st.csr_array((2, 3)).tensordot(np.ones((1, 3)), axes)


@pytest.mark.parametrize(
    "sublists",
    [
        ([0, 1], [1, 2]),
        ([30, 1], [1, 2]),
        ([0, 1], (1, 2), np.array([2, 0])),
        ([..., 51], [51, 0], [0, ...]),
        ([0, 0], range(2), []),
    ],
    ids=str,
)
@pytest.mark.parametrize("einsum", [st.einsum, np.einsum])
def test_sublists(einsum, sublists):
    a, b = np.arange(9).reshape(3, 3), np.arange(6).reshape(3, 2)
    first, *rest = sublists
    found = einsum(st.csr_array(a), first, b, *rest)
    np.testing.assert_array_equal(found, np.einsum(a, first, b, *rest))


@pytest.mark.parametrize(
    ("sublist", "error"), [([0, 52], ValueError), ([-1, 0], ValueError), ([0, 1.0], TypeError)]
)
def test_bad_sublist(sublist, error):
    with pytest.raises(error, match=r"einsum: .*argument #2"):
        st.einsum(st.eye_array(2), sublist)


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_sum_over_a_sparse_axis_does_not_stall(dtype):
    a = st.csr_array(np.array([[2**24, 1, 1]], dtype))
    assert st.einsum("ij->i", a).data.tolist() == [2**24 + 2]
    assert st.einsum("ij,j->i", a, np.ones(3, dtype)).tolist() == [2**24 + 2]
