"""The operands that rows are called with, each beside the dense array that it stands for."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import ml_dtypes
import numpy as np
from support.samples import DTYPES, entries_of, wide

import sptensor as st

MATRICES = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]
SHAPES = dict.fromkeys(MATRICES, (4, 6)) | {
    "csr 1-D": (6,),
    "coo 1-D": (6,),
    "coo 3-D": (2, 4, 3),
    "coo tail": (2, 4, 3),  # The last axis is dense.
}
ANY_RANK = list(SHAPES)

FLOATS = [dtype for dtype in DTYPES if wide(dtype).kind in "fc"]
CASES = {
    "plain": DTYPES,  # Canonical, with an empty line. BSR and DIA always have padding.
    "no entries": DTYPES,
    "no elements": DTYPES,  # The first axis has length 0.
    "stored zeros": DTYPES,  # One line holds nothing else. For bool they are stored Falses.
    "duplicates": DTYPES,  # They are unsorted, and some cancel or wrap.
    "not finite": FLOATS,
    "huge": DTYPES[1:],  # Squares overflow, and so do sums of integers.
    "tiny": FLOATS,  # Squares underflow.
}


@dataclass
class Operand:
    """`make` builds what the call gets. The reference gets `dense`, and may ask for `stored`."""

    make: Callable[[], Any]
    dense: Any
    stored: np.ndarray | None = None
    fingerprint: Any = field(default=None, init=False)  # Of what `make` builds, once known.

    def map(self, convert):
        """The same elements in another class, such as SciPy's."""
        return replace(self, make=lambda: convert(self.make()))


def as_operand(value):
    if isinstance(value, Operand):
        return value
    return Operand(value.copy if isinstance(value, np.ndarray) else lambda: value, value)


@dataclass(frozen=True)
class Sample:
    """One format, dtype, degenerate case and thread count. A row draws its operands from it."""

    layout: str
    dtype: np.dtype
    case: str
    threads: int = field(default=1, compare=False)

    @property
    def format(self):
        return self.layout[:3]

    @property
    def shape(self):
        shape = SHAPES[self.layout]
        return (0, *shape[1:]) if self.case == "no elements" else shape

    @property
    def ndim(self):
        return len(self.shape)

    def but(self, **changes):
        """This sample with another `layout`, `dtype` or `case`."""
        return replace(self, **changes)

    def sparse(self, shape=None, seed=0):
        """A sparse operand. Only seed 0 is made huge or tiny, so that products stay in range."""
        return _sparse(self, self.shape if shape is None else tuple(shape), seed)

    def dense(self, shape=None, seed=0):
        """A NumPy operand with few zeros."""
        return _dense(self, self.shape if shape is None else tuple(shape), seed)

    def holding(self, dense):
        """A sparse operand with given elements, stored in the way that the case calls for."""
        dense = np.asarray(dense).astype(self.dtype)
        return _stored_as(self, dense, (dense != 0) | self._extra_zeros(dense.shape))

    def _extra_zeros(self, shape):
        every_third = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 3 == 1
        return every_third & (self.case == "stored zeros")


def _values(s, shape, seed):
    return _drawn(s.but(layout=None), shape, seed).copy()


@functools.cache
def _drawn(s, shape, seed):
    """Small multiples of a power of two, so that sums of products are exact in any order."""
    rng, kind = np.random.default_rng([seed, *shape]), wide(s.dtype).kind
    values = rng.choice([1, 2, 3, 4] if kind in "bu" else [-3, -2, -1, 1, 2, 3, 4], shape)
    if kind in "iu" and s.case == "huge" and seed == 0:
        return values.astype(s.dtype) * s.dtype.type(np.iinfo(s.dtype).max // 4)
    if kind not in "fc":
        return np.asarray(values).astype(s.dtype)
    values = np.array((values + 1j * rng.integers(-2, 3, shape) if kind == "c" else values) / 2)
    if s.case in ("huge", "tiny") and seed == 0:
        exponent = 5 * np.log2(float(ml_dtypes.finfo(s.dtype).max)) // 8
        values *= 2.0 ** (exponent if s.case == "huge" else -exponent - 3)
    if s.case == "not finite":
        places = rng.permutation(values.size)[:3]
        values.flat[places] = [np.nan, np.inf, -np.inf][: len(places)]
    return values.astype(s.dtype)


@functools.cache
def _dense(s, shape, seed):
    values = _values(s, shape, seed)
    if values.size > 2:
        values.flat[2 :: 1 if s.case in ("no entries", "stored zeros") else 7] = 0
    values.flags.writeable = False
    return as_operand(values)


@functools.cache
def _sparse(s, shape, seed):
    dense = _values(s, shape, seed)
    stored = np.asarray(np.random.default_rng([1, seed, *shape]).random(shape) < 0.55)
    if len(shape) > 1 and dense.size:  # A full line, and an empty one on each of two axes.
        stored[..., 0, :] = True
        if min(shape[-2:]) > 2:
            stored[..., -2, :], stored[..., 1:, -2] = False, False
    stored |= ~np.isfinite(dense.astype(wide(s.dtype)))
    stored &= s.case != "no entries"
    dense[~stored] = 0
    if s.case == "stored zeros" and shape and dense.size:
        dense[-1], dense[..., 0], stored[-1, ...], stored[..., 0] = 0, 0, True, True
    return _stored_as(s, dense, stored)


def _stored_as(s, dense, stored):
    rank = dense.ndim - (s.layout == "coo tail" and dense.ndim > 0)
    if rank < dense.ndim:
        stored = np.broadcast_to(stored.any(-1, keepdims=True), dense.shape)
    coords = np.argwhere(stored.any(-1) if rank < dense.ndim else stored).T
    data = dense[stored].reshape(coords.shape[1], *dense.shape[rank:])
    if s.format == "csc":
        order = np.lexsort(coords)
        coords, data = coords[:, order], data[order]
    if s.case == "duplicates":
        coords, data = _split(coords, data)
    build = _builder(s.format, coords, data, dense)
    if s.format in ("bsr", "dia"):  # Their zeros are padding.
        stored = dense != 0
    elif s.format in ("dok", "lil"):
        stored = np.zeros(dense.shape, bool)
        stored[entries_of(build()).coords] = True
    dense.flags.writeable = False
    return Operand(build, dense, stored)


def _split(coords, data):
    """Store each value as two that add up to it, and shuffle them."""
    if data.dtype == bool:
        first, second = data & (np.arange(data.size).reshape(data.shape) % 2 == 0), data
    elif data.dtype.kind in "iu":  # Unsigned ones wrap.
        first, second = data + data.dtype.type(5), np.full(data.shape, -5).astype(data.dtype)
    else:  # Doubling is exact, whatever the value.
        data_wide = data.astype(wide(data.dtype))
        first, second = (2 * data_wide).astype(data.dtype), (-data_wide).astype(data.dtype)
    order = np.random.default_rng(0).permutation(2 * len(data))
    return np.hstack([coords, coords])[:, order], np.concatenate([first, second])[order]


def _builder(format, coords, data, dense):
    shape, cls = dense.shape, getattr(st, f"{format}_array")
    if format == "coo":
        return lambda: cls((data, coords), shape=shape, copy=True)
    if format in ("csr", "csc"):
        lines, places = (
            coords[:: -1 if format == "csc" else 1] if dense.ndim > 1 else (None, *coords)
        )
        lines = np.zeros(len(data), int) if lines is None else lines
        order = np.argsort(lines, kind="stable")
        count = shape[format == "csc"] if dense.ndim > 1 else 1
        arrays = data[order], places[order], np.searchsorted(lines[order], np.arange(count + 1))
        return lambda: cls(arrays, shape=shape, copy=True)
    if format == "bsr":
        return _bsr_builder(coords, data, shape)
    return st.coo_array((data, coords), shape=shape).asformat(format).copy


def _bsr_builder(coords, data, shape):
    height, width = (next(n for n in (2, 3, 1) if size % n == 0) for size in shape)
    blocks, seen = {}, set()
    for i, j, value in zip(*coords.tolist(), data, strict=True):
        key = i // height, j // width, (i, j) in seen
        blocks.setdefault(key, np.zeros((height, width), data.dtype))[i % height, j % width] = value
        seen.add((i, j))
    keys = sorted(blocks, key=(lambda key: key[0]) if len(seen) < len(data) else None)
    arrays = (
        np.array([blocks[key] for key in keys], data.dtype).reshape(-1, height, width),
        np.array([key[1] for key in keys], int),
        np.searchsorted([key[0] for key in keys], np.arange(shape[0] // height + 1)),
    )
    return lambda: st.bsr_array(arrays, shape=shape, copy=True)


def _square(s):
    return s.sparse((0, 0) if s.case == "no elements" else (6, 6))


# A function of a row gets one of these by having a parameter of its name.
OPERANDS = {
    "a": lambda s: s.sparse(),
    "b": lambda s: s.sparse(seed=1),
    "square": _square,
    "d": lambda s: s.dense(seed=2),
    "vector": lambda s: s.dense(s.shape[-1:], seed=3),  # For a @ vector.
    "matrix": lambda s: s.dense((s.shape[-1], 3), seed=4),  # For a @ matrix.
}
