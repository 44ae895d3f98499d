"""`matmul` with semirings, masks, thresholds, top-k and a dense `out`, against dense NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as hs
from support.samples import (
    FORMATS,
    assert_equals,
    assert_same_bits,
    assert_sound,
    dense_of,
    every_dtype,
    every_format,
    exact_array,
    random_array,
    small_integers,
    wide,
)
from support.semirings import SEMIRINGS, integer_terms

import sptensor as st

every_ring = pytest.mark.parametrize("semiring", SEMIRINGS)


def stored(x):
    if not st.issparse(x):
        return np.ones(x.shape, bool)
    pattern = np.zeros((1, *x.shape), bool)
    pattern[(0, *x.tocoo().coords)] = x.nnz > 0
    return pattern[0]


def marked(mask):
    if not st.issparse(mask):
        return mask != 0
    return dense_of(mask) if mask.dtype == bool else stored(mask)


def identity(add, dtype):
    if add in (np.add, np.logical_or) or dtype.kind == "b":
        return 0
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    low, high = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    return high if add is np.minimum else low


def reference(a, b, semiring, mask=None, complement=False, topk=None, threshold=None):
    """The values, with the identity where there is no entry, and which positions have one."""
    add, multiply = SEMIRINGS[semiring]
    x, y = (dense_of(v) if st.issparse(v) else v for v in (a, b))
    dtype = np.dtype(bool) if semiring == "or_and" else np.result_type(x, y)
    shape, rows = (*a.shape[:-1], *b.shape[1:]), np.prod(a.shape[:-1], dtype=int)
    left, right = (rows, len(b), 1), (1, len(b), np.prod(b.shape[1:], dtype=int))
    has_term = stored(a).reshape(left) & stored(b).reshape(right)
    with np.errstate(all="ignore"):
        terms = multiply(x.astype(wide(dtype)).reshape(left), y.astype(wide(dtype)).reshape(right))
        start = identity(add, terms.dtype)
        if dtype.kind in "iu" and semiring in ("min_plus", "max_plus", "max_times"):
            terms = integer_terms(multiply, x.reshape(left), y.reshape(right), start, has_term)
        values = add.reduce(terms, 1, terms.dtype, initial=start, where=has_term).reshape(shape)
    kept = has_term.any(1).reshape(shape) & ((values != 0) | (semiring != "plus_times"))
    if mask is not None:
        kept &= marked(mask) != complement
    if threshold is not None:
        kept &= values > threshold
    if topk is not None:
        for line, flags in zip(np.atleast_2d(values), np.atleast_2d(kept), strict=True):
            ranked = sorted(np.flatnonzero(flags), key=lambda j: -line[j].item())
            flags[ranked[topk:]] = False
    return np.where(kept, values, values.dtype.type(start)).astype(dtype), np.asarray(kept)


def assert_product(a, b, semiring="plus_times", **options):
    expected, kept = reference(a, b, semiring, **options)
    found = st.matmul(a, b, semiring=semiring, **options)
    is_filtered = any(options.get(key) is not None for key in ("mask", "topk", "threshold"))
    assert st.issparse(found) == (
        is_filtered or (st.issparse(a) and st.issparse(b) and kept.ndim > 0)
    )
    if st.issparse(found):
        assert_equals(found, np.where(kept, expected, np.zeros_like(expected)))
        assert semiring == "plus_times" or np.array_equal(stored(found), kept)
        assert not is_filtered or found.nnz == kept.sum()
    else:
        assert_equals(np.asarray(found), expected)
    out = np.ones_like(expected)
    assert st.matmul(a, b, out=out, semiring=semiring, **options) is out
    assert_equals(out, expected)


@hs.composite
def operands(draw, shape):
    format, seed = draw(hs.sampled_from([*FORMATS, "dense"])), draw(hs.integers(0, 99))
    if format == "dense":
        return small_integers(shape, seed=seed)
    count = draw(hs.sampled_from([0, 2, 12, 60])) if all(shape) else 0
    if not shape or not count:
        return st.coo_array(np.zeros(shape))
    return exact_array(shape, count, format=format if len(shape) == 2 else "coo", seed=seed)


@every_ring
@given(hs.data())
def test_keywords_combine(semiring, data):
    rows, columns = (data.draw(hs.sampled_from([(), (0,), (1,), (5,), (12,)])) for _ in range(2))
    inner = data.draw(hs.sampled_from([0, 1, 6, 40]))
    a, b = data.draw(operands((*rows, inner))), data.draw(operands((inner, *columns)))
    mask = data.draw(hs.none() | operands((*rows, *columns)))
    options = {
        "mask": mask,
        "complement": mask is not None and data.draw(hs.booleans()),
        "topk": data.draw(hs.sampled_from([None, None, 0, 1, 3, 2**62])),
        "threshold": data.draw(hs.sampled_from([None, None, -1, 0, 0.5])),
    }
    assert_product(a, b, semiring, **options)


@every_ring
@every_dtype
def test_any_dtype(semiring, dtype):
    a, b = exact_array((7, 9), 30, dtype, "csr"), exact_array((9, 20), 90, dtype, "csc", seed=1)
    kind, mask = wide(dtype).kind, random_array((7, 20), 60)
    if (kind == "c" and semiring[0] == "m") or (kind == "b" and semiring.endswith("plus")):
        with pytest.raises(TypeError, match="needs real numbers"):
            st.matmul(a, b, semiring=semiring)
        return
    if kind == "u":  # The negative numbers have wrapped to huge ones.
        a, b = a.coalesce(), b.coalesce()
        a.data, b.data = a.data % 8, b.data % 8
    for right in b, dense_of(b), dense_of(b)[:, 0]:
        assert_product(a, right, semiring)
    assert_product(a, b, semiring, mask=mask)
    assert_product(a, b, semiring, mask=mask, complement=True)
    if kind != "c":
        assert_product(a, b, semiring, topk=2, threshold=-0.5)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
@pytest.mark.parametrize("semiring", ["min_plus", "max_plus", "max_times"])
@pytest.mark.parametrize("convert", [np.asarray, st.csr_array])
def test_integer_terms_do_not_wrap(dtype, semiring, convert):
    limits, out = np.iinfo(dtype), np.ones((1, 1), dtype)
    numbers = {limits.min, limits.min + 1, -3, 1, 3, limits.max // 2, limits.max - 1, limits.max}
    for x, y in itertools.product([x for x in numbers if x >= limits.min and x], repeat=2):
        a, b = st.csr_array(np.array([[x]], dtype)), convert(np.array([[y]], dtype))
        try:
            reference(a, b, semiring)
        except OverflowError:
            for options in {}, {"topk": 1}, {"out": out}:
                with pytest.raises(OverflowError, match=f"matmul: .* range of {out.dtype}"):
                    st.matmul(a, b, semiring=semiring, **options)
            assert out == 1
        else:
            assert_product(a, b, semiring)


def test_an_unreached_node_stays_infinitely_far():
    roads, far = st.csr_array([[0, 0, 0], [4, 0, 0], [0, 5, 0]]), np.iinfo(int).max
    once = st.matmul(roads, [0, far, far], semiring="min_plus")
    assert once.tolist() == [far, 4, far]
    assert st.matmul(roads, once, semiring="min_plus").tolist() == [far, far, 9]


@pytest.mark.parametrize("format", ["coo", "csr", "csc"])
@pytest.mark.parametrize("complement", [False, True])
def test_a_bool_mask_goes_by_value(format, complement):
    coords = [0, 0, 1, 1, 1], [0, 1, 1, 1, 2]
    mask = st.coo_array(([True, False, False, True, False], coords), (2, 3)).asformat(format)
    a, b = np.ones((2, 4)), np.ones((4, 3))
    for left, right in (a, b), (st.csr_array(a), b), (st.csc_array(a), st.csr_array(b)):
        assert_product(left, right, mask=mask, complement=complement)
    assert_equals(st.sampled_matmul(mask, a, b), 4.0 * dense_of(mask))


@pytest.mark.parametrize(("complement", "kept"), [(False, [2**39]), (True, [1, 5])])
def test_a_bool_mask_of_a_long_vector_goes_by_value(complement, kept):
    b = st.coo_array(([1, 1, 1], ([0, 0, 0], [1, 5, 2**39])), (1, 2**40))
    mask = st.coo_array(([True, False], ([2**39, 5],)), (2**40,))
    found = st.matmul(st.coo_array([1]), b, mask=mask, complement=complement)
    assert found.coords[0].tolist() == kept


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "options",
    [
        {"topk": 3},
        {"threshold": 2},
        {"mask": 30, "topk": 1},
        {"mask": 900, "threshold": -1},
        {"mask": 300, "complement": True},
        {"mask": 300, "complement": True, "topk": 10},
    ],
    ids=str,
)
def test_dense_factors(dtype, order, options, any_threads):
    a, b = small_integers((20, 5), dtype), np.asarray(small_integers((5, 75), dtype), order=order)
    a[3], a[4, 0] = 0, -np.inf
    masks = {"mask": random_array((20, 75), options["mask"])} if "mask" in options else {}
    if "topk" in options:
        b[0, b[0] == 0] = 1  # The reference cannot rank NaN.
    assert_product(a, b, **options | masks)
    assert_product(a[0], b, **options | {key: mask.tocsr()[0] for key, mask in masks.items()})


def test_nan_is_the_largest_score():
    b = np.arange(100.0)[None]
    b[0, [7, 60]] = np.nan
    assert st.matmul(np.ones((1, 1)), b, topk=3).indices.tolist() == [7, 60, 99]
    assert st.matmul(np.ones((1, 1)), b, topk=1).indices.tolist() == [7]


@every_ring
def test_nan_and_infinity(semiring):
    a, b = exact_array((9, 9), 30, format="csr").coalesce(), small_integers((9, 11))
    a.data[::7], b[2, ::2], b[4, 1::3] = np.nan, np.inf, -np.inf
    for right in b, st.csr_array(b), b[:, 0]:
        assert_product(a, right, semiring)


@every_ring
@pytest.mark.parametrize(
    "options",
    [{}, {"topk": 3}, {"threshold": 1}, {"mask": 40}, {"mask": 900, "complement": True}],
    ids=str,
)
def test_long_rows_on_threads(semiring, options, any_threads):
    a, b = exact_array((30, 8), 60, format="csr"), exact_array((8, 400), 1500, format="csr")
    masks = {"mask": random_array((30, 400), options["mask"])} if "mask" in options else {}
    assert_product(a, b, semiring, **options | masks)


def test_threads_change_no_bit(on_each_thread_count):
    a = random_array((60, 60), 900, "f4", "csr")
    for call in (
        lambda: st.matmul(a, a, topk=5).data,
        lambda: st.matmul(dense_of(a)[:47], dense_of(a).T, topk=5).data,
        lambda: st.matmul(a, a, mask=a, complement=True).data,
        lambda: st.matmul(a.T, a, out=np.empty((60, 60), "f4")),
    ):
        first, *others = on_each_thread_count(call)
        for other in others:
            assert_same_bits(other, first)


@every_format
@pytest.mark.parametrize("dtype", ["f4", "i2", "c16"])
@pytest.mark.parametrize("semiring", ["plus_times", "or_and"])
def test_gram_matrix(format, dtype, semiring):
    a = exact_array((20, 300), 900, dtype, format)
    assert_product(a.T, a, semiring)
    assert_product(a, a.T, semiring)


def test_out_of_any_layout():
    a = exact_array((6, 6), 20, format="csr")
    expected = dense_of(a) @ dense_of(a)
    for out in np.ones((6, 6), order="F"), np.ones((6, 12))[:, ::2], np.ones((6, 6), ">f8"):
        np.testing.assert_array_equal(st.matmul(a, a, out=out), expected)
    out = np.resize(a.data, (6, 6))
    a.data = out.ravel()[:20]
    assert_equals(st.matmul(a, a, out=out), expected)
    t = exact_array((2, 3, 3), 9)
    assert_equals(np.matmul(t, t, out=np.ones((2, 3, 3))), dense_of(t) @ dense_of(t))


@every_format
def test_result_format(format):
    a = exact_array((6, 6), 20, format=format)
    for options in {"mask": a}, {"topk": 1}, {"semiring": "max_min"}:
        assert st.matmul(a, a, **options).format == (a @ a).format


@every_ring
@pytest.mark.parametrize(
    "options", [{}, {"topk": 2}, {"complement": False}, {"complement": True}], ids=str
)
@pytest.mark.parametrize("is_vector", [False, True])
def test_cost_follows_the_entries(semiring, options, is_vector):
    def spread(x):
        return st.coo_array(
            (x.data, [index * np.int64(2**50) for index in x.coords]), (2**60,) * x.ndim
        )

    left = (9,) if is_vector else (9, 9)
    a, b, mask = (
        exact_array(left, 30),
        exact_array((9, 9), 30, seed=1),
        random_array(left, 9, seed=2),
    )
    small, large = ({"mask": x} if "complement" in options else {} for x in (mask, spread(mask)))
    found = st.matmul(spread(a), spread(b), semiring=semiring, **options, **large)
    expected = st.matmul(a, b, semiring=semiring, **options, **small)
    assert_sound(found)
    st.testing.assert_equal(found, spread(expected.tocoo()))


def test_a_sparse_vector_reads_only_its_rows():
    """The other rows hold indices that would be refused or crash, if anything read them."""
    indices = np.arange(1, 10**5 + 1, dtype="i4") % 10**5
    graph = st.csr_array((np.ones(10**5), indices[:], np.arange(10**5 + 1, dtype="i4")), copy=False)
    indices[10:] = -(2**31)
    frontier = visited = st.coo_array(([True], ([0],)), (10**5,))
    for _ in range(5):
        frontier = st.matmul(frontier, graph, semiring="or_and", mask=visited, complement=True)
        visited = visited + frontier
    assert visited.nonzero()[0].tolist() == [0, 1, 2, 3, 4, 5]
    assert ((frontier * 1j) @ graph)[6] == (graph.T @ frontier)[6] * 1j == 1j


@pytest.mark.parametrize("threshold", [-(10**30), -np.inf, -1.5, 2**63 - 2, 10**30, np.inf])
def test_threshold_beyond_the_dtype(threshold):
    values = [-2, -1, 2**63 - 2, 2**63 - 1]
    found = st.matmul(st.csr_array([values]), st.eye_array(4, dtype=int), threshold=threshold)
    assert found.data.tolist() == [x for x in values if x > threshold]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"semiring": "min_max"}, ValueError, "'semiring' is 'min_max'"),
        ({"semiring": None}, ValueError, "'semiring' is None"),
        ({"mask": st.eye_array(3)}, ValueError, "'mask'"),
        ({"complement": True}, ValueError, "needs a 'mask'"),
        ({"topk": -1}, ValueError, "'topk'"),
        ({"topk": 1.5}, TypeError, "'topk'"),
        ({"threshold": "1"}, TypeError, "'threshold'"),
        ({"threshold": np.nan}, ValueError, "'threshold' is NaN"),
        ({"topk": 1, "b": np.eye(2) * 1j}, TypeError, "need real numbers"),
        ({"topk": 1, "b": np.ones((3, 2, 2))}, ValueError, "only vectors and matrices"),
        ({"out": np.ones((2, 3))}, ValueError, "'out'"),
        ({"out": np.ones((2, 2), "f4")}, TypeError, "'out'"),
        ({"out": np.broadcast_to(1.0, (2, 2)), "topk": 1}, ValueError, "'out'"),
    ],
)
def test_refused(options, error, message):
    with pytest.raises(error, match=f"matmul: .*{message}"):
        st.matmul(**{"a": st.eye_array(2), "b": st.eye_array(2), **options})


@pytest.mark.parametrize("form", [st.csr_array, np.asarray])
def test_a_term_that_a_complemented_mask_hides_may_overflow(form):
    a = np.array([[100, 1], [1, -1]], np.int8)
    operands, options = (st.csr_array(a), form(a)), {"semiring": "max_plus", "complement": True}
    result = st.matmul(*operands, mask=[[1, 0], [0, 0]], **options)
    assert result.toarray().tolist() == [[0, 101], [101, 2]]
    with pytest.raises(OverflowError):
        st.matmul(*operands, mask=[[0, 1], [0, 0]], **options)


@pytest.mark.parametrize("form", [np.asarray, st.csr_array])
def test_a_complemented_mask_may_hide_more_than_the_product_has(form):
    a, mask = st.csr_array([[0.0, 0], [1, 2]]), st.csr_array([[1, 1], [1, 0]])
    product = st.matmul(a, form(np.ones((2, 2))), mask=mask, complement=True)
    assert product.toarray().tolist() == [[0, 0], [0, 3]]
