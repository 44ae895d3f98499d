"""Random chains of operations, against the same chains on dense arrays."""

import operator
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from hypothesis.extra import numpy as arrays
from support.samples import DTYPES, assert_close, dense_of, exact_array, wide

import sptensor as st
from sptensor._core.runtime.tier import merge_path

SIZES = some.sampled_from([1, 2, 3, 3, 4, 5, 2, 0])


def shapes(most=4):
    return some.lists(SIZES, max_size=most).map(tuple)


@some.composite
def sparse(draw, shape, dtype=None):
    """An array in any format and with any tail that the shape allows, canonical or not."""
    dtype = dtype or draw(some.sampled_from(DTYPES))
    format = draw(
        some.sampled_from({1: ["csr", "coo"], 2: ["csr", "csc", "coo"]}.get(len(shape), ["coo"]))
    )
    split = len(shape) - (draw(some.sampled_from([0, 0, 1, 2])) if format == "coo" else 0)
    sizes, tail = shape[: max(split, 0)], shape[max(split, 0) :]
    count = 0 if 0 in sizes else draw(some.integers(0, 14))
    array = exact_array(sizes, count, dtype, format, tail, draw(some.integers(0, 99)))
    return array.coalesce() if draw(some.booleans()) else array


def axes_of(ndim):
    return some.none() | some.permutations(range(ndim)).flatmap(
        lambda order: some.integers(0, ndim).map(lambda count: tuple(order[:count]))
    )


@some.composite
def keys(draw, shape):
    common = draw(some.lists(some.integers(1, 3), min_size=1, max_size=2))
    items, axis = [], 0
    while axis < len(shape) and draw(some.integers(0, 9)):
        size, kind = shape[axis], draw(some.sampled_from("ssiaaamn."))
        if kind == "n" or (kind == "." and any(item is ... for item in items)):
            items.append(None)
        elif kind == ".":
            items.append(...)
            axis = draw(some.integers(axis, len(shape)))
            return (*items, *draw(some.tuples(*(some.slices(n) for n in shape[axis:]))))
        elif kind == "m":
            sizes = shape[axis : axis + draw(some.integers(0, 2))]
            items.append(draw(arrays.arrays(bool, sizes, fill=some.nothing())))
            axis += len(sizes)
        else:
            index, own = (
                some.integers(-size, max(size - 1, 0)),
                [draw(some.sampled_from([n, 1])) for n in common],
            )
            choices = {
                "s": some.slices(size),
                "i": index,
                "a": arrays.arrays("i2", own, elements=index, fill=some.nothing()),
            }
            items.append(draw(choices[kind if size else "s"]))
            axis += 1
    return tuple(items)


def reaching(draw, shape):
    return tuple(
        draw(some.sampled_from([n, n, 1])) for n in shape[draw(some.integers(0, len(shape))) // 2 :]
    )


def index(draw, a, d):
    key = draw(keys(d.shape))
    try:
        expected = d[key]
    except IndexError:
        with pytest.raises(IndexError):
            a[key]
        return a, d
    return a[key], expected


def assign(draw, a, d):
    key, a, d = draw(keys(d.shape)), a.copy(), d.copy()
    try:
        value = draw(sparse(reaching(draw, d[key].shape), d.dtype))
    except IndexError:
        return a, d
    dense = dense_of(value)
    # Through flat positions, so that the last of repeated indices wins whatever NumPy's loop order.
    places = np.arange(d.size).reshape(d.shape)[key]
    d.reshape(-1)[places.ravel()] = np.broadcast_to(dense, places.shape).ravel()
    before = a.format, a.dense_ndim
    a[key] = value if draw(some.booleans()) else dense
    assert (a.format, a.dense_ndim) == before
    return a, d


def unary(draw, a, d):
    ufunc = draw(some.sampled_from([np.absolute, np.square, np.conjugate, np.isnan]))
    return ufunc(a), ufunc(d)


def binary(draw, a, d):
    ufunc = draw(
        some.sampled_from(
            [
                np.add,
                np.multiply,
                np.maximum,
                np.not_equal,
                np.less,
                np.equal,
                np.logical_and,
                np.logical_xor,
            ]
        )
    )
    shape = reaching(draw, d.shape)
    shape = tuple(
        draw(SIZES) if n == own == 1 else n
        for n, own in zip(shape[::-1], d.shape[::-1], strict=False)
    )[::-1]
    b = draw(sparse(shape, draw(some.sampled_from([d.dtype, np.dtype("f8"), np.dtype(bool)]))))
    e = dense_of(b)
    b = e if e.ndim and draw(some.booleans()) else b
    return (ufunc(a, b), ufunc(d, e)) if draw(some.booleans()) else (ufunc(b, a), ufunc(e, d))


def scalar(draw, a, d):
    op = draw(some.sampled_from([operator.mul, operator.gt, operator.ne, np.minimum]))
    number = draw(some.sampled_from([2, 0, 1.5]))
    return op(a, number), op(d, number)


def reduce(draw, a, d):
    name = draw(
        some.sampled_from(["sum", "mean", "var", "min", "max", "any", "all", "count_nonzero"])
    )
    options = {"axis": draw(axes_of(d.ndim)), "keepdims": draw(some.booleans())}
    function, kind = getattr(np, name), wide(d.dtype).kind
    try:
        expected = np.asarray(
            function(d.astype("c16" if kind == "c" else "f8") if kind in "fc" else d, **options)
        )
    except ValueError:
        with pytest.raises(ValueError, match="no elements"):
            function(a, **options)
        return a, d
    if kind in "fc" and expected.dtype.kind in "fc":
        expected = expected.astype(np.abs(d).dtype if name == "var" else d.dtype)
    got = function(a, **options)
    assert_close(got, expected)
    return (a, d) if name in ("mean", "var") else (got, expected)


def place(draw, a, d):
    function = draw(some.sampled_from([np.argmin, np.argmax]))
    axis = draw(some.sampled_from([None, *range(d.ndim)]))
    if d.size:
        assert_close(function(a, axis), function(d.astype(wide(d.dtype)), axis))
    return a, d


def reshape(draw, a, d):
    factors = [f for n in d.shape for f in ((2, 2) if n == 4 else (n,))] + [1]
    shape = []
    for factor in draw(some.permutations(factors)):
        shape[-1:] = (
            [shape[-1] * factor] if shape and draw(some.booleans()) else [*shape[-1:], factor]
        )
    order = draw(some.sampled_from("CF"))
    return a.reshape(shape, order=order), d.reshape(shape, order=order)


def resize(draw, a, d):
    shape, a = tuple(draw(SIZES) for _ in d.shape), a.copy()
    a.resize(shape)
    expected, shared = np.zeros(shape, d.dtype), tuple(map(slice, map(min, shape, d.shape)))
    expected[shared] = d[shared]
    return a, expected


def transpose(draw, a, d):
    axes = draw(some.permutations(range(d.ndim)))
    return a.transpose(axes), d.transpose(axes)


def join(draw, a, d):
    axis = draw(some.integers(0, d.ndim))
    if axis == d.ndim or draw(some.booleans()):
        b = draw(sparse(d.shape, d.dtype))
        return np.stack([a, b], axis), np.stack([d, dense_of(b)], axis)
    b = draw(sparse((*d.shape[:axis], draw(SIZES), *d.shape[axis + 1 :]), d.dtype))
    return np.concatenate([a, b, a], axis), np.concatenate([d, dense_of(b), d], axis)


def build(draw, a, d):
    b = draw(sparse(draw(shapes(2)), d.dtype))
    shape = (draw(SIZES), *(draw(SIZES) if n == 1 else n for n in d.shape))
    steps = [
        lambda x, y: np.kron(x, y),
        lambda x, y: np.broadcast_to(x, shape),
        lambda x, y: np.squeeze(x),
    ]
    if d.ndim >= 2:
        k = draw(some.integers(-3, 3))
        steps += [lambda x, y: np.triu(x, k), lambda x, y: np.diagonal(x, k, -1, 0)]
    step = draw(some.sampled_from(steps))
    return step(a, b), step(d, dense_of(b))


def where(draw, a, d):
    condition, other = (
        draw(sparse(reaching(draw, d.shape), dtype)) for dtype in (np.dtype(bool), d.dtype)
    )
    dense = dense_of(condition), dense_of(other), d
    x = draw(some.sampled_from([other, dense[1]])) if other.ndim else other
    return np.where(draw(some.sampled_from([condition, dense[0]])), x, a), np.where(*dense)


def rearrange(draw, a, d):
    if not d.ndim:
        return a, d
    axis, count = draw(some.integers(0, d.ndim - 1)), draw(some.integers(0, 3))
    step = draw(
        some.sampled_from(
            [
                lambda x: np.flip(x, axis),
                lambda x: np.roll(x, count, axis),
                lambda x: np.repeat(x, count, axis),
                lambda x: np.tile(x, count),
                lambda x: np.pad(x, (count, 1)),
            ]
        )
    )
    return step(a), step(d)


def quantile(draw, a, d):
    if not d.size or d.dtype.kind not in "iuf":
        return a, d
    options = {"q": draw(some.sampled_from([0, 0.3, 0.5, 1])), "axis": draw(axes_of(d.ndim))}
    return np.quantile(a, method="lower", **options), np.quantile(d, method="lower", **options)


STEPS = [
    rearrange,
    quantile,
    index,
    assign,
    unary,
    binary,
    scalar,
    reduce,
    place,
    reshape,
    resize,
    transpose,
    join,
    build,
    where,
]


@pytest.fixture
def small_chunks():
    former = merge_path.set_chunk_size(3)
    yield
    merge_path.set_chunk_size(former)


def run_chain(draw, steps):
    a = draw(sparse(draw(shapes())))
    d = dense_of(a)
    for step in steps:
        before = [part.copy() for part in (a.data, *a._storage.index_arrays)]
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            got, expected = step(draw, a, d)
        assert_close(got, expected)
        for old, new in zip(before, (a.data, *a._storage.index_arrays), strict=True):
            assert old.tobytes() == new.tobytes()
        d = np.array(expected)
        a = got if st.issparse(got) else st.coo_array(d)
        if d.size > 2000 or d.ndim > 6 or np.abs(d.astype("c16")).max(initial=0) > 60:
            return


@settings(max_examples=2 * settings().max_examples)
@given(data=some.data(), steps=some.lists(some.sampled_from(STEPS), min_size=2, max_size=6))
def test_chains(any_threads, small_chunks, data, steps):
    run_chain(data.draw, steps)
