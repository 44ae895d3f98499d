"""Rearranging, selecting, assigning and joining."""

import operator

import numpy as np
import scipy.linalg
from sweep.inputs import ANY_RANK, MATRICES
from sweep.references import can_hold, cast, refuse, rounded, widened
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK)

MATRIX_LIKE = [layout for layout in ANY_RANK if "1-D" not in layout]
FORMAT = {"format": [None, *MATRICES], "gives": lambda format: format or "sparse"}
DTYPE = {"dtype": [None, np.dtype("f8")], "when": can_hold}


def alike(calls, **keywords):
    """Add a row of calls that mean the same on a dense array, where `m` is NumPy.

    The key is the name, and a function of both libraries is called as each has it.
    """
    cases = [
        (module, name)
        for name in calls
        for module in (st, np)
        if module is st or not name.startswith(".")
        if module is np or name.startswith(".") or hasattr(st, name.split()[0])
    ]
    names = {f"{'numpy.' * (m is np)}{name.split()[0]}" for m, name in cases}
    row(
        " ".join(sorted(names)),
        lambda a, call: calls[call[1]](call[0], a),
        lambda a, call: calls[call[1]](np, a),
        options={"call": cases},
        **keywords,
    )


alike(
    {
        ".T": lambda m, a: a.T,
        ".squeeze": lambda m, a: a.reshape(1, *a.shape).squeeze(0),
        "broadcast_to": lambda m, a: m.broadcast_to(a, (2, *a.shape)),
        "moveaxis": lambda m, a: m.moveaxis(a, 0, -1),
        "ravel": lambda m, a: m.ravel(a),
        "reshape": lambda m, a: m.reshape(a, a.shape[::-1]),
        "rollaxis": lambda m, a: m.rollaxis(a, -1),
        "squeeze": lambda m, a: m.squeeze(a),
        "transpose": lambda m, a: m.transpose(a),
    },
    shares="a",
)
alike(
    {".mT": lambda m, a: a.mT, "matrix_transpose": lambda m, a: m.matrix_transpose(a)},
    formats=MATRIX_LIKE,
    shares="a",
)
alike(
    {
        "argwhere": lambda m, a: m.argwhere(a),
        "array_split": lambda m, a: m.array_split(a, 4, -1),
        "copy": lambda m, a: m.copy(a),
        "delete": lambda m, a: m.delete(a, np.s_[::2], -1),
        "expand_dims": lambda m, a: m.expand_dims(a, 1),
        "flip": lambda m, a: m.flip(a),
        "pad": lambda m, a: m.pad(a, (1, 2)),
        "repeat": lambda m, a: m.repeat(a, 2, 0),
        "roll": lambda m, a: m.roll(a, 2, -1),
        "split": lambda m, a: m.split(a, [1, 9]),
        "swapaxes": lambda m, a: m.swapaxes(a, 0, -1),
        "tile": lambda m, a: m.tile(a, (2, 2)),
        "zeros_like": lambda m, a: m.zeros_like(a),
    }
)
alike(
    {
        "diff": lambda m, a: m.diff(a),
        "pad edge": lambda m, a: m.pad(a, 2, "edge"),
        "pad reflect": lambda m, a: m.pad(a, 5, "reflect"),
        "pad symmetric": lambda m, a: m.pad(a, (0, 3), "symmetric"),
        "pad wrap": lambda m, a: m.pad(a, (7, 1), "wrap"),
        "take": lambda m, a: m.take(a, [1, 0, 1], 0),
    },
    raises=(ValueError, IndexError),
)
alike({"diag": lambda m, a: m.diag(a, 1)}, formats=ANY_RANK[:-2])
alike({"tril": lambda m, a: m.tril(a, 1), "triu": lambda m, a: m.triu(a, -1)}, formats=MATRIX_LIKE)

COPY = {"shares": lambda copy: "a" * (not copy)}
row(
    ".transpose permute_dims",
    lambda a, f, copy: (f or type(a).transpose)(a, np.roll(range(a.ndim), 1), copy=copy),
    lambda a: np.moveaxis(a, -1, 0),
    f=[None, st.permute_dims],
    copy=[False, True],
    **COPY,
)
row(
    ".reshape",
    lambda a, order, copy: a.reshape(3, a.size // 3, order=order, copy=copy),
    lambda a, order: a.reshape(3, a.size // 3, order=order),
    order=["C", "F"],
    copy=[None, False, True],
    **COPY,
)
row(
    ".ravel",
    lambda a, order: a.ravel(order),
    lambda a, order: a.ravel(order),
    order=["C", "F"],
    shares="a",
)


def resized(a, change):
    padded = np.pad(a, (0, 3))
    return padded[tuple(slice(max(size + change, 0)) for size in a.shape)]


row(
    ".resize",
    lambda a, change: a.resize([max(size + change, 0) for size in a.shape]),
    resized,
    change=[-2, 2],
    writes="a",
)
row(
    ".diagonal numpy.diagonal",
    lambda a, k, by_numpy: np.diagonal(a, k) if by_numpy else a.diagonal(k),
    lambda a, k: a.diagonal(k),
    k=[0, -1, 9],
    by_numpy=[False, True],
    formats=MATRIX_LIKE,
)


def with_diagonal(a, value, k):
    refuse(ValueError, k and (k >= a.shape[-1] or not a.shape[-2]))
    a[..., np.eye(*a.shape[-2:], k, bool)] = value


row(
    ".setdiag",
    lambda a, value, k: a.setdiag(value, k),
    with_diagonal,
    value=[0, 1],
    k=[0, 1, 9],
    formats=MATRIX_LIKE,
    raises=ValueError,
    writes="a",
)


def nonzero(a, f):
    if f is not st.find:
        return widened(a).nonzero()
    return *np.atleast_2d(widened(a)).nonzero(), a[widened(a) != 0]  # A vector is a row to SciPy.


row(
    ".nonzero numpy.nonzero numpy.where find",
    lambda a, f: f(a),
    nonzero,
    f=[operator.methodcaller("nonzero"), np.nonzero, np.where, st.find],
)

KEYS = [
    -1,
    np.s_[1:],
    np.s_[::-2],
    np.s_[..., 1],
    np.s_[..., 2:0:-1],
    np.s_[[1, 0]],
    np.s_[..., [2, 0]],
    np.s_[None, ...],
    np.s_[1, 2],
    np.s_[[0, 1], [2, 1]],
    np.ix_([1, 0], [0, 2]),
    "mask",
    "sparse mask",
]


def key_for(s, key):
    if not isinstance(key, str):
        return key
    masks = s.but(
        dtype=np.dtype(bool), case=s.case if s.case in ("stored zeros", "duplicates") else "plain"
    )
    return (masks.dense if key == "mask" else masks.sparse)(s.shape, seed=5)


SUBSCRIPT = {"operands": {"at": key_for}, "key": KEYS, "raises": IndexError}
row(".__getitem__", lambda a, at: a[at], lambda a, at: a[at], **SUBSCRIPT)


def assign(a, b, d, at, value):
    """`b` and `d` are indexed first, so that they have the shape of the selection."""
    if value == "dense":
        value = d[at.toarray() if st.issparse(at) else at]
    a[at] = b[at] if isinstance(value, str) else value


row(".__setitem__", assign, assign, **SUBSCRIPT, value=[0, 1, "dense", "sparse"], writes="a")
row(".__iter__", lambda a: list(a), lambda a: list(a))
row(
    ".item",
    lambda a: a.item(*[1] * a.ndim),
    lambda a: widened(a).item(*[1] * a.ndim),
    raises=IndexError,
)

# Joining. The second part has another format, or is dense.

SECOND = {"b": lambda s, second: s.dense(seed=1) if second == "dense" else s.sparse(seed=1)}
PARTS = {"operands": SECOND, "second": ["sparse", "dense"]}
row(
    "concatenate stack numpy.concatenate numpy.stack",
    lambda a, b, f, axis, dtype: f([a, b], axis, dtype=dtype),
    lambda a, b, f, axis, dtype: cast(getattr(np, f.__name__)([a, b], axis), dtype),
    f=[st.concatenate, st.stack, np.concatenate, np.stack],
    axis=[0, -1],
    **PARTS | DTYPE,
)
row(
    "numpy.vstack numpy.hstack",
    lambda a, b, f: f([a, b]),
    lambda a, b, f: f([a, b]),
    f=[np.vstack, np.hstack],
)
JOINS = {
    "vstack": (lambda a, b: [a, b], np.vstack),
    "hstack": (lambda a, b: [a, b], np.hstack),
    "block_array": (lambda a, b: [[a, b], [b, a]], np.block),
    "block_diag": (lambda a, b: [a, b], lambda parts: scipy.linalg.block_diag(*parts)),
}
row(
    " ".join(JOINS),
    lambda a, b, name, format, dtype: getattr(st, name)(
        JOINS[name][0](a, b), format=format, dtype=dtype
    ),
    lambda a, b, name, dtype: cast(JOINS[name][1](JOINS[name][0](a, b)), dtype),
    name=list(JOINS),
    **PARTS | DTYPE | FORMAT,
    formats=MATRICES,
)
row(
    "tril triu",
    lambda a, name, k, format: getattr(st, name)(a, k, format),
    lambda a, name, k: getattr(np, name)(a, k),
    name=["tril", "triu"],
    k=[0, 2],
    **FORMAT,
    formats=MATRICES,
)


def kron(a, a_stored, b, b_stored):
    """A product of stored entries, like any contraction."""
    product = rounded(np.kron(widened(a), widened(b)), a.dtype)
    return np.where(np.kron(a_stored, b_stored), product, np.zeros_like(product))


def kronsum(square, square_stored, b, b_stored):
    def eye(x):
        return np.eye(len(x)).astype(x.dtype), np.eye(len(x), dtype=bool)

    return kron(*eye(b), square, square_stored) + kron(b, b_stored, *eye(square))


SMALL = {"operands": {"b": lambda s: s.sparse((2,) * s.ndim, seed=1)}, "ulps": 1}
row("kron", lambda a, b, format: st.kron(a, b, format), kron, **SMALL | FORMAT, formats=MATRICES)
row(
    "kronsum",
    lambda square, b, format: st.kronsum(square, b, format),
    kronsum,
    **SMALL | FORMAT,
    formats=MATRICES,
)
row("numpy.kron", lambda a, b: np.kron(a, b), kron, **SMALL)
row("numpy.outer", lambda a, b: np.outer(a, b), lambda a, b: np.outer(a, b), **SMALL)

test_row = row.test()
