import numpy as np
import pytest
from support.samples import (
    assert_equals,
    assert_sound,
    dense_of,
    every_format,
    every_kind,
    exact_array,
    of_kind,
)

import sptensor as st

RNG = np.random.default_rng(0)
ROWS, COLUMNS = RNG.integers(-300, 300, 500), RNG.permutation(400)[:150]
KEYS = {
    "rows": np.s_[17:250],
    "steps": np.s_[250:3:-7, 5::6],
    "repeated rows": np.s_[ROWS],
    "columns": np.s_[:, COLUMNS],
    "repeated columns": np.s_[::2, ROWS],
    "outer": np.ix_(ROWS[:200], COLUMNS),
    "swapped outer": (ROWS[None, :50], COLUMNS[:, None]),
    "points": np.s_[ROWS, ROWS[::-1]],
    "a column": np.s_[:, 77],
    "mask": RNG.random((300, 400)) < 0.1,
}


@every_format
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_large_selections(any_threads, key, merged, format):
    a = exact_array((300, 400), 12_000, "f4", format)
    a, dense = a.coalesce() if merged else a, dense_of(a)
    assert_equals(a[key], dense[key])
    value = (np.arange(dense.size, dtype="f4") % 3).reshape(dense.shape)[key]
    a[key] = dense[key] = value
    assert_equals(a, dense)


@every_kind
def test_iteration(kind):
    a = of_kind(kind)
    if not a.ndim:
        with pytest.raises(TypeError, match="no axes"):
            iter(a)
        return
    for got, expected in zip(a, dense_of(a), strict=True):
        assert_equals(got if st.issparse(got) else np.asarray(got), np.asarray(expected))


@every_format
@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.s_[[0, 1, 5]], "holds 5 at position 2, but axis 0 has size 5"),
        (np.s_[:, [-8]], "holds -8 at position 0, but axis 1 has size 7"),
        (np.s_[[2**64]], "holds 18446744073709551616"),
        (np.array([2**63], "u8"), "holds 9223372036854775808"),
        (np.s_[1, 2**70], "axis 1 has size 7"),
        (np.s_[[0.5]], r"but got \[0.5\]"),
        (1.0, "but got 1.0"),
        ("row", "but got 'row'"),
        ([[0], [1, 2]], "but got"),
        (np.ones(4, bool), r"mask has shape \(4,\)"),
        (st.coo_array([1, 0]), "but got"),
        (np.s_[0, 0, :], "got 3 indices"),
    ],
)
def test_bad_keys_change_nothing(format, key, message):
    a = exact_array((5, 7), 12, format=format)
    dense = dense_of(a)
    with pytest.raises(IndexError, match=message):
        a[key]
    with pytest.raises(IndexError, match=message):
        a[key] = 1
    assert_equals(a, dense)


@every_format
@pytest.mark.parametrize(
    ("value", "error"),
    [
        (300, OverflowError),
        ([1, 300], OverflowError),
        (np.nan, ValueError),
        (1j, TypeError),
        (np.ones(2, "c8"), TypeError),
        ([1, 2, 3], ValueError),
        ("1", TypeError),
    ],
)
def test_bad_values_change_nothing(format, value, error):
    a = st.asarray([[1, 2], [0, 3]], format=format, dtype="u1")
    with pytest.raises(error):
        a[0] = value
    with pytest.raises(error):
        a[[0, 1], [0, 0]] = value
    assert a.toarray().tolist() == [[1, 2], [0, 3]]


@every_format
def test_assigning_an_array_to_itself(format):
    a = exact_array((6, 6), 30, format=format).coalesce()
    dense = dense_of(a)
    a[::-1] = a
    a[:] = a.T
    assert_equals(a, dense[::-1].T)


@every_format
def test_assignment_copies_read_only_values(format):
    a = st.asarray(np.eye(3), format=format)
    frozen = a.data.copy()
    frozen.flags.writeable = False
    for key in (np.s_[0], np.s_[[0], [0]], np.s_[[0, 0], [0, 0]]):
        a = st.asarray(np.eye(3), format=format)
        a.data = frozen
        a[key] = 0
        assert_equals(a, np.diag([0.0, 1, 1]))


def test_zeroing_a_row_keeps_a_compressed_pattern():
    a = st.csr_array(np.ones((3, 3)))
    a[1] = 0
    assert (a.nnz, a.count_nonzero()) == (9, 6)


@pytest.mark.parametrize("k", [-1, 0, 2])
@pytest.mark.parametrize("tail", [(), (5,)])
def test_setdiag_on_the_last_two_axes(k, tail):
    a = exact_array((2, 4, 5)[: 3 - len(tail)], 12, tail=tail)
    dense = dense_of(a)
    a.setdiag([7, 0, 9], k)
    dense[:, np.arange(3) + max(-k, 0), np.arange(3) + max(k, 0)] = [7, 0, 9]
    assert_equals(a, dense)


def test_an_unsorted_product_can_be_sliced():
    product = st.csr_array([[1, 1]]) @ st.csr_array([[2, 0, 3], [0, 5, 0]])
    assert product[0, :2].toarray().tolist() == [2, 5]


def test_cost_follows_the_entries():
    for a in (st.csr_array((1000, 2**40)), st.coo_array((2**40, 2**40))):
        a[:10, :] = 0
        assert a.nnz == 0
        a[5:, 2**39 :] = a[5:, : 2**39]
        a[[3, 3], [2**39, 2**39]] = [1, 2]
        assert a[:, [2**39, 7, 2**39]].data.tolist() == [2, 2]
        assert a[::-1, 2**39 :: 2**20].coalesce().nnz == a[a > 0].size == 1
        assert_sound(a[:9, 2**39 - 3 : 2**39 + 3])
        with pytest.raises(MemoryError):
            a[:, :] = 1
    assert st.coo_array(([1], [[2]] * 5), (1000,) * 5)[2].nnz == 1
    many = np.arange(200_000)
    assert st.eye_array(200_000)[np.ix_(many, many)].nnz == 200_000


def test_a_result_past_memory_is_refused():
    row = st.csr_array(np.ones((1, 1_000_000), "i1"))
    with pytest.raises(MemoryError, match="1000000000000 entries"):
        row[np.zeros(1_000_000, int)]


def test_assigned_indices_are_validated():
    a, b = st.coo_array([[1, 0], [0, 2]]), st.csr_array([[1, 0], [0, 2]])
    a.row, b.indices = [1, 1], np.array([1, 0], "u8")
    assert (a.toarray().tolist(), b.toarray().tolist()) == ([[0, 0], [1, 2]], [[0, 1], [2, 0]])
    for array, name in [(a, "col"), (a, "coords"), (b, "indices"), (b, "indptr")]:
        with pytest.raises(ValueError, match=r"holds 2|has 2|shape"):
            setattr(array, name, [0, 2])
        assert_sound(array)


def random_key(rng, shape):
    def item(size):
        picks = rng.integers(-size, size, [(1,), (3,), (3,), (2, 1), (2, 3)][rng.integers(5)])
        steps = slice(None, None, int(rng.choice([-2, -1, 2])))
        return [slice(None), slice(1, None), steps, int(rng.integers(size)), picks][rng.integers(5)]

    items = [item(size) for size in shape[: rng.integers(1, len(shape) + 1)]]
    if rng.random() < 0.2:
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


def with_tail(rng, dense):
    """The same elements, with any number of dense axes."""
    sparse = rng.integers(dense.ndim + 1)
    coords = np.indices(dense.shape[:sparse]).reshape(sparse, np.prod(dense.shape[:sparse], 0, int))
    return st.coo_array((dense.reshape(-1, *dense.shape[sparse:]).copy(), coords), dense.shape)


@pytest.mark.parametrize("form", ["dense", "broadcast", "sparse"])
@pytest.mark.parametrize(
    ("format", "shape", "tail"),
    [
        *((format, (5, 4), ()) for format in ("coo", "csr", "csc")),
        ("coo", (5,), (4,)),
        ("coo", (5,), (4, 3)),
        ("coo", (3, 5), (4,)),
        ("coo", (3, 5, 4), ()),
    ],
)
def test_assignment_with_any_key_and_value(format, shape, tail, form):
    rng = np.random.default_rng(0)

    def draw(sizes):
        own = [size if rng.random() < 0.6 else 1 for size in sizes][rng.integers(2) :]
        dense = np.asarray(rng.integers(0, 4, own) * (rng.random(own) < rng.random()), float)
        if form == "sparse":
            return with_tail(rng, dense), dense
        return np.broadcast_to(dense, sizes) if form == "broadcast" else dense, dense

    for seed in range(120):
        a = exact_array(shape, seed % 7, format=format, tail=tail, seed=seed)
        dense = dense_of(a)
        key = random_key(rng, a.shape)
        a[key], dense[key] = draw(dense[key].shape)
        assert_equals(a, dense)

        a = exact_array(shape, seed % 7, format=format, tail=tail, seed=seed)
        dense, k = dense_of(a), seed % 3 - 1
        rows, columns = np.eye(*a.shape[-2:], k).nonzero()
        value, values = draw((*a.shape[:-2], len(rows)))
        length = value.shape[-1] if value.ndim else len(rows)
        a.setdiag(value, k)
        dense[..., rows[:length], columns[:length]] = values
        assert_equals(a, dense)


@every_format
def test_find_gives_int64(format):
    a = st.coo_array(([1], [[90_000], [5]]), (100_000, 100_000)).asformat(format)
    rows, columns, _ = st.find(a)
    assert (rows * 100_000 + columns).tolist() == [9_000_000_005]
    assert columns.dtype == np.int64
