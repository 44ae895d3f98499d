"""A product's cost depends on its entries and result. Naively, these take gigabytes or hours."""

import importlib
import tracemalloc

import numpy as np
import pytest
from support.samples import (
    FORMATS,
    assert_equals,
    dense_of,
    every_format,
    exact_array,
    small_integers,
)

import sptensor as st

# These are imported on first use, which would count towards the peak of whichever test comes first.
importlib.import_module("numpy.ma")  # By np.unique.
importlib.import_module("sptensor._ops.products.einsum.contract")

HUGE = 2**40


def within(megabytes, call):
    tracemalloc.start()
    try:
        result = call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < megabytes << 20
    return result


def stretched(a, steps, format):
    """The same entries, `steps` apart along each axis."""
    coords = [index.astype(int) * step for index, step in zip(a.coords, steps, strict=True)]
    shape = tuple(size * step for size, step in zip(a.shape, steps, strict=True))
    return st.coo_array((a.data, coords), shape=shape).asformat(format)


def shrunk(a, steps):
    coords = [index // step for index, step in zip(a.tocoo().coords, steps, strict=True)]
    shape = tuple(size // step for size, step in zip(a.shape, steps, strict=True))
    return st.coo_array((a.data, coords), shape=shape)


def fits(format, rows, columns):
    return {"coo": 1, "csr": rows, "csc": columns}[format] == 1


@pytest.mark.parametrize(
    ("left", "right", "m", "k", "n"),
    [
        (left, right, m, k, n)
        for left in FORMATS
        for right in FORMATS
        for m in (1, HUGE)
        for k in (1, HUGE)
        for n in (1, HUGE)
        if fits(left, m, k) and fits(right, k, n)
    ],
)
def test_huge_matrices(left, right, m, k, n):
    a, b = exact_array((3, 4), 9), exact_array((4, 5), 12, "i1", seed=1)
    first, second = stretched(a, (m, k), left), stretched(b, (k, n), right)
    c = within(1, lambda: first @ second)
    assert_equals(shrunk(c, (m, n)), dense_of(a) @ dense_of(b))
    usual = "csc" if left == "csc" else "csr"
    assert c.format == (usual if fits(usual, m, n) else "coo")


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_pointers_that_an_operand_has_are_affordable(format):
    a = st.coo_array(([2], ([5], [5])), shape=(2**24 + 1, 2**24 + 1))
    compressed = a.asformat(format)
    assert ((a @ a).format, (compressed @ compressed).format) == ("coo", format)


def test_a_product_with_few_entries_is_still_csr():
    a = st.coo_array(([2], ([5], [5])), shape=(10**6, 10**6))
    assert (a @ a).indptr[4:8].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("left", "right"), [((4,), (4, 3)), ((3, 4), (4,)), ((2, 3, 4), (4, 3)), ((2, 3, 4), (2, 4, 3))]
)
def test_huge_vectors_and_batches(left, right):
    a, b = exact_array(left, 9), exact_array(right, 9, seed=1)
    first, second = (stretched(x, [HUGE] * x.ndim, "coo") for x in (a, b))
    c = within(1, lambda: first @ second)
    assert_equals(shrunk(c, [HUGE] * c.ndim), dense_of(a) @ dense_of(b))


PRODUCTS = {
    "matmul": lambda a, b: a @ b,
    "reflected": lambda a, b: (b.T @ a.T).T,
    "rmatmat": lambda a, b: a.T.conj().rmatmat(b),
    "tensordot": lambda a, b: st.tensordot(a, b, 1),
    "batch": lambda a, b: (a @ b[None])[0],
}
every_product = pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)


@every_product
@pytest.mark.parametrize("format", ["coo", "csr"])
@pytest.mark.parametrize("dtype", ["i1", "c16"])
def test_huge_broadcast_operand(product, format, dtype):
    a, row = exact_array((3, 4), 9, "c16"), small_integers(5, dtype)
    wide = stretched(a, (1, HUGE), format)
    got = within(1, lambda: product(wide, np.broadcast_to(row, (4 * HUGE, 5))))
    assert_equals(got, np.outer(dense_of(a).sum(1), row))


@every_product
@every_format
@pytest.mark.parametrize("count", [2, 30_000])
@pytest.mark.parametrize("real", [(1, 300), (40_000, 1), (1, 1)])
def test_broadcast_operand_is_not_written_out(product, format, count, real):
    a, b = exact_array((3, 40_000), count, format=format), small_integers(real, "f4") + 3
    got = within(8, lambda: product(a, np.broadcast_to(b, (40_000, 300))))
    expected = dense_of(a) @ np.broadcast_to(b, (40_000, real[1]))
    assert_equals(got, np.broadcast_to(expected, (3, 300)))


@every_format
def test_unused_rows_are_not_cast(format):
    a, b = exact_array((3, 20_000), 9, format=format), small_integers((20_000, 50), "i1")
    assert_equals(within(1, lambda: a @ b), dense_of(a) @ b)


def test_sum_along_a_broadcast_axis():
    b = np.broadcast_to([[1], [10]], (2, HUGE))
    assert st.einsum("ij,jk->i", st.coo_array([[2, 3]]), b).tolist() == [32 * HUGE]


@every_format
@pytest.mark.parametrize("real", [(1, 500), (20_000, 1)])
def test_sampled_matmul_of_broadcast_operands(format, real):
    pattern = st.eye_array(20_000, format=format)
    rows = small_integers(real)
    u = np.broadcast_to(rows, (20_000, 500))
    got = within(24, lambda: st.sampled_matmul(pattern, u, u.T))
    assert_equals(got.data, np.einsum("ij,ij->i", u, u))


def duplicates(format, count=10**6):
    zeros = np.zeros(count, np.int32)
    parts = ((zeros, zeros),) if format == "coo" else (zeros, [0, count])
    return getattr(st, f"{format}_array")((np.ones(count), *parts), shape=(1, 1))


@pytest.mark.parametrize("left", FORMATS)
@pytest.mark.parametrize("right", FORMATS)
def test_duplicates_on_both_sides(left, right):
    assert (duplicates(left) @ duplicates(right)).data.tolist() == [10**12]


@every_format
@pytest.mark.parametrize("convert", [np.asarray, st.csr_array])
@pytest.mark.parametrize("product", ["matmul", "reflected", "tensordot"])
def test_duplicates_times_a_long_row(format, convert, product):
    got = PRODUCTS[product](duplicates(format), convert(np.ones((1, 10**6))))
    assert (got.shape, got.min(), got.max()) == ((1, 10**6), 10**6, 10**6)


def arrow(n):
    """One full row and column, so its square is dense."""
    index, zeros = np.arange(n), np.zeros(n, int)
    return st.coo_array((np.arange(2 * n) % 3 + 1, (np.r_[index, zeros], np.r_[zeros, index])))


@every_format
@pytest.mark.parametrize(
    ("subscripts", "kinds", "by_hand"),
    [
        ("ij,jk,k->i", "ssx", lambda s, x, m: s @ (s @ x)),
        ("i,ij,jk->k", "xss", lambda s, x, m: x @ s @ s),
        ("ij,jk,k->i", "ssv", lambda s, x, m: s @ (s @ x)),
        ("i,ij,jk,k->", "xssx", lambda s, x, m: x @ s @ s @ x),
        ("kl,ij,m,jk,lm->i", "ssxss", lambda s, x, m: s @ (s @ (s @ (s @ x)))),
        ("ij,jk,kr->ir", "ssm", lambda s, x, m: s @ (s @ m)),
        ("ri,ij,jk,ks->rs", "Mssm", lambda s, x, m: m.T @ s @ s @ m),
        ("ij,jk,kl->i", "sss", lambda s, x, m: s @ (s @ s.sum(1))),
        ("ij,jk,k->ij", "ssx", lambda s, x, m: s * (s @ x)),
    ],
)
def test_chains_do_not_form_the_square(format, subscripts, kinds, by_hand):
    s = arrow(3000).asformat(format)
    x, m = small_integers(3000, int), small_integers((3000, 4), int)
    operands = [{"s": s, "x": x, "v": st.coo_array(x), "m": m, "M": m.T}[kind] for kind in kinds]
    got = within(8, lambda: st.einsum(subscripts, *operands))
    assert st.array_equal(st.coo_array(got), st.coo_array(by_hand(s, x, m)))


@pytest.mark.parametrize("subscripts", ["ij,ji->", "ij,jk,ki->", "ij,jk,kl,li->"])
def test_traces_do_not_form_the_square(subscripts):
    s, power = arrow(3000).tocsr(), subscripts.count(",") + 1
    # Its rank is 2, so the traces of its powers obey a recurrence of that order.
    corner, loops = int(s[0, 0]), int(s[0, 1:].toarray() @ s[1:, 0].toarray())
    traces = [2, corner]
    for _ in range(3):
        traces.append(corner * traces[-1] + loops * traces[-2])
    assert within(8, lambda: st.einsum(subscripts, *[s] * power)).item() == traces[power]


def test_masked_square():
    s = arrow(3000).tocsr()
    got = within(8, lambda: st.einsum("ij,jk,ik->ik", s, s, s))
    row, column = s[0].toarray(), s[:, 0].toarray()
    assert_equals(got[0], row @ s * row)
    assert_equals(got[:, 0], s @ column * column)
    assert got.nnz == s.nnz


def test_tucker_core_goes_in_steps():
    """In a single contraction, each entry would make 2**20 products."""
    t = exact_array((20,) * 4, 10**6)
    factors = [small_integers((20, 32), seed=seed) for seed in range(4)]
    got = st.einsum("ijkl,ia,jb,kc,ld->abcd", t, *factors)
    assert_equals(got, np.einsum("ijkl,ia,jb,kc,ld->abcd", dense_of(t), *factors, optimize=True))
