"""Chains of operations on an Array, each step compared with NumPy on the dense equivalent."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as hs

import sptensor.array_api as xp

FILLS = [0, 0.0, -0.0, 1, 1.0, np.nan, np.inf, True]


def draw_dense(rng, shape, fill):
    values = rng.integers(-2, 4, shape).astype(type(fill))
    if values.dtype.kind == "f" and rng.random() < 0.3:
        values = np.where(rng.random(shape) < 0.2, rng.choice([np.nan, np.inf, -np.inf]), values)
    return np.where(rng.random(shape) < rng.choice([0, 0.3, 0.3, 1]), values, fill)


class Draws:
    """The same random arguments twice: once with sparse arrays, and once with dense ones."""

    def __init__(self, seed, x):
        self.rng, self.x = np.random.default_rng(seed), x

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def axis(self):
        return int(self.rng.integers(-self.x.ndim, self.x.ndim))

    def axes(self):
        some = tuple(k for k in range(self.x.ndim) if self.rng.random() < 0.5)
        return {"axis": self.choice(None, self.axis(), some), "keepdims": self.choice(True, False)}

    def array(self, shape, fill=None):
        fill = self.choice(*FILLS) if fill is None else fill
        dense = draw_dense(self.rng, shape, fill)
        is_sparse = self.rng.random() < 0.75 and isinstance(self.x, xp.Array)
        return xp.asarray(dense, fill_value=fill) if is_sparse else dense

    def partner(self, fill=None):
        shape = [self.choice(n, n, 1) if n != 1 else self.choice(1, 3) for n in self.x.shape]
        return self.array(shape[self.choice(0, 0, 1) :], fill)

    def key(self):
        def item(n):
            positions = self.rng.permutation(n)[:2]
            return self.choice(slice(None), slice(1, None), slice(None, None, -2), n - 1, positions)

        keys = [item(n) if n > 1 else slice(None) for n in self.x.shape]
        return (*keys[:1], *self.choice((), (None,)), *keys[1:])


def assigned(x, d):
    x, key = x.copy(), d.key()
    shape = np.empty(x.shape)[key].shape
    x[key] = d.array(shape[d.choice(0, 1, 9) :], d.choice(0, 1)).astype(x.dtype)
    return x


def masked(x, d):
    x = x.copy()
    x[d.choice(x > 0, x <= 1)] = 1
    return x


def on_axes(function):
    return lambda x, d: function(x, **d.axes())


def on_axis(function):
    return lambda x, d: function(x, axis=d.choice(None, d.axis(), d.axis()))


def binary(ufunc):
    return lambda x, d: ufunc(x * 1, d.partner()) if d.choice(0, 1) else ufunc(d.partner(), x * 1)


MODES = "edge", "reflect", "symmetric", "wrap"
REDUCTIONS = "sum prod mean var std min max any all count_nonzero"
NAN_REDUCTIONS = "nansum nanprod nanmean nanvar nanstd nanmin nanmax"
ALONG = "argmin argmax nanargmin nanargmax sort cumsum nancumsum"
UFUNCS = "add subtract multiply maximum fmin equal less logical_and logical_or"
STEPS = {
    **{name: on_axes(getattr(np, name)) for name in f"{REDUCTIONS} {NAN_REDUCTIONS}".split()},
    **{name: on_axis(getattr(np, name)) for name in ALONG.split()},
    **{name: binary(getattr(np, name)) for name in UFUNCS.split()},
    "median": lambda x, d: np.median(x * 1, **d.axes()),
    "nanmedian": lambda x, d: np.nanmedian(x * 1, axis=d.axis()),
    "quantile": lambda x, d: np.quantile(
        np.nan_to_num(x * 1.0, posinf=9, neginf=-9), 0.25, d.axis()
    ),
    "scalar": lambda x, d: x * 2 + 1,
    "signs": lambda x, d: x * d.rng.choice([-2.0, 1.0], [d.choice(1, n) for n in x.shape]),
    "reciprocal": lambda x, d: 1 / (x * 1.0),
    "astype": lambda x, d: (x * 1.0).astype(np.float32).astype(float),
    "diagonal": lambda x, d: np.diagonal(x[..., None] * np.ones(2), d.choice(-1, 0, 1), -1, 0),
    "pickle": lambda x, d: pickle.loads(pickle.dumps(x)),
    "pattern": lambda x, d: np.pad(x, d.rng.integers(0, 6, 2), d.choice(*MODES)),
    "isnan": lambda x, d: ~np.isnan(x),
    "where": lambda x, d: np.where(d.partner(True), x, d.choice(np.nan, d.partner())),
    "clip": lambda x, d: np.clip(x * 1, 0, 2),
    "getitem": lambda x, d: x[d.key()],
    "mask": lambda x, d: x[d.choice(x > 0, x <= 1)],
    "setitem": assigned,
    "setmask": masked,
    "transpose": lambda x, d: np.transpose(x, d.rng.permutation(x.ndim)),
    "reshape": lambda x, d: x.reshape(-1, x.shape[0]),
    "broadcast": lambda x, d: np.broadcast_to(x[:1], (2, 3, *x.shape[1:])),
    "roll": lambda x, d: np.roll(x, d.choice(-1, 2, 7), d.choice(None, d.axis())),
    "flip": lambda x, d: np.flip(x, d.axis()),
    "repeat": lambda x, d: np.repeat(x, 2, d.axis()),
    "tile": lambda x, d: np.tile(x, (2, 1)),
    "concatenate": lambda x, d: np.concatenate([x, d.array(x.shape)], d.axis()),
    "stack": lambda x, d: np.stack([d.array(x.shape), x], d.axis()),
    "pad": lambda x, d: np.pad(x, (1, 0), constant_values=d.choice(0, 1)),
    "split": lambda x, d: np.array_split(x, d.choice(2, 3, [1, 2]), d.axis())[d.choice(0, -1)],
    "delete": lambda x, d: np.delete(
        x, d.choice(0, slice(1, 3), slice(0, 9, 2), [-1, 0]), d.choice(None, d.axis())
    ),
    "vstack": lambda x, d: d.choice(np.vstack, np.hstack)([x, d.array(x.shape)]),
    "kron": lambda x, d: np.kron(x, d.array((2, 2))),
    "inner": lambda x, d: np.inner(np.tile(x, 2), d.array((2, 2 * x.shape[-1]))),
    "norm": lambda x, d: np.linalg.norm(x, axis=d.axis()),
    "average": lambda x, d: np.average(x, -1, np.arange(x.shape[-1]) + 1),
    "diff": lambda x, d: np.diff(x, axis=d.axis()),
    "triu": lambda x, d: np.triu(x[None], d.choice(-1, 0, 1)),
    "unique": lambda x, d: np.unique(x, True, True, True)[d.choice(0, 1, 3)],
    "isin": lambda x, d: np.isin(x, d.array((3,))),
    "searchsorted": lambda x, d: np.searchsorted(np.sort(x, None), d.array((4,)), "right"),
    "nonzero": lambda x, d: np.argwhere(x),
    "matmul": lambda x, d: x @ d.array((x.shape[-1], 2)),
    "einsum": lambda x, d: np.einsum(
        "...i,i,j->j...", x * 1, *(d.array((n,), 1) for n in (x.shape[-1], 2))
    ),
    "vecdot": lambda x, d: np.vecdot(x, d.array(x.shape[-1:])),
}
# These round differently from NumPy, which a later comparison would turn into another answer.
INEXACT = {"norm", "average", "mean", "var", "std", "nanmean", "nanvar", "nanstd"}
# Of two zeros with different signs, NumPy may give either.
ANY_ZERO = "min max nanmin nanmax maximum fmin clip sort unique median nanmedian quantile inner"


def check_step(name, x, dense, seed):
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = np.asarray(STEPS[name](dense, Draws(seed, dense)))
    except ValueError:
        with pytest.raises(ValueError):  # noqa: PT011
            STEPS[name](x, Draws(seed, x))
        return x, dense
    result = STEPS[name](x, Draws(seed, x))
    assert isinstance(result, xp.Array)
    np.testing.assert_allclose(result.toarray(), expected, 1e-12, 1e-12, strict=True, err_msg=name)
    if name not in ANY_ZERO.split() and name not in INEXACT:
        signs = (np.signbit(a[expected == 0]) for a in (result.toarray(), expected))
        np.testing.assert_array_equal(*signs, err_msg=name)
    np.testing.assert_array_equal(x.toarray(), dense)
    assert not np.shares_memory(result._stored.data, x._stored.data)
    is_usable = expected.ndim and 0 < expected.size < 500 and name not in INEXACT
    return (
        (result, result.toarray())
        if is_usable and (np.abs(np.nan_to_num(expected * 1.0, posinf=0, neginf=0)) < 1e3).all()
        else (x, dense)
    )


def start(seed, fill):
    rng = np.random.default_rng(seed)
    dense = draw_dense(rng, rng.integers(1, 5, rng.integers(1, 4)), fill)
    return xp.asarray(dense, fill_value=fill), dense


@pytest.mark.parametrize("fill", FILLS, ids=repr)
@pytest.mark.parametrize("name", STEPS)
def test_one_step(name, fill):
    for seed in range(3):
        check_step(name, *start(seed, fill), seed)


@pytest.mark.parametrize("fill", FILLS, ids=repr)
@given(hs.integers(0, 2**32), hs.lists(hs.sampled_from(list(STEPS)), min_size=2, max_size=6))
@settings(max_examples=50)
def test_chain(fill, seed, names):
    x, dense = start(seed, fill)
    for number, name in enumerate(names):
        x, dense = check_step(name, x, dense, seed + number)


@pytest.mark.parametrize("first", ["signs signs", "signs broadcast"])
@pytest.mark.parametrize("name", STEPS)
def test_one_step_with_zeros_of_both_signs(name, first):
    for seed in range(4):
        x, dense = start(seed, 0.0)
        for number, step in enumerate([*first.split(), name]):
            x, dense = check_step(step, x, dense, seed + number)
