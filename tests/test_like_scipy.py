"""Each expression is evaluated with SciPy's arrays and with ours, and must come out alike."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import (
    FORMATS,
    FURTHER_FORMATS,
    assert_close,
    assert_sound,
    every_format,
    every_further_format,
)

import sptensor as st

D = np.array([[1.0, 0, 2, 0], [0, 0, 3, 0], [4, -5, 0, 0.5]])

EXPRESSIONS = """
a + b; a - b; a * b; a / b; a + b.tocsc(); a * b.tocoo(); a - a; sum([a, b]); a.multiply(b)
a + 0; a - 0; 0 - a; a * 2; 2 * a; a / 2; a / 0.5j; a * np.float32(2)
a * np.array(2); a * np.nan; a + D; D + a; a - D; D - a; a + D[0]; a * D; D * a; a / (D + 9)
a * D[0]; a * D[:, :1]; a * D[:1, :1]; a * [1, 2, 3, 4]; a * (D + np.nan); a[:1] * D; a[:, :1] * D
a * b[[0]]; b[[0]] * a; a * v
single / 2; single / single; single * 2.0; single * D; single / np.float32(2); single + a
small * 2; small / 2; small * small; small + single; small**2; small.sign()
mask + mask.T.T; mask - (a > 1); mask * 2; mask * a; mask**2; abs(mask)
a > 0; a < 0; a != 0; a == 0; a >= 0; a > -1; a == 2; a != b; a == b; a < b; a >= b; a > D; D > a
a == None; a == b[:2]; a != b[:2]
a.maximum(0); a.maximum(1); a.minimum(-1); a.minimum(3); a.maximum(b)
a.minimum(b); a.maximum(D); a**2; a**3; abs(a) ** 0.5; a**-1; a.power(2)
small.power(2, dtype=float); -a; abs(a); round(a); round(a / 3, 1); a.real; a.imag
z.real; z.imag; z.conj(); z.conjugate(copy=False); abs(z); a.sign(); a.sin(); a.tanh(); a.expm1()
abs(a).log1p(); abs(a).sqrt(); a.ceil(); a.trunc(); a.rint(); a.deg2rad(); np.sin(a); np.add(a, b)
a.sum(); a.sum(0); a.sum(1); a.sum(-1); a.sum((0, 1)); a.sum(0, "f4")
a.sum(0, out=np.ones(4)); mask.sum(); mask.sum(0); small.sum(1); z.sum(0)
single.sum(); a.astype("u1", copy=True)[:2].sum(0); a.mean(); a.mean(0); small.mean(1)
single.mean(); a.mean(0, "f4"); a.max(); a.min(); a.max(0); a.min(1); a.nanmax(1); a.nanmin()
a.min(0, explicit=True); abs(a).min(explicit=True); a[:0].max(1)
a.argmax(); a.argmin(); abs(a).argmin(); a.argmax(0); a.argmin(1); a.argmin(0, explicit=True)
int((a * 0).argmax()); int(a.count_nonzero()); a.count_nonzero(0).astype(int)
a.nonzero(); a.T.tocsc().nonzero(); a.trace(); a.trace(1); a.trace(9); small.trace(); a.diagonal()
a.diagonal(-1); a.diagonal(2); a.diagonal(7); a.todense(); a.todense(order="F")
a[0]; a[-1]; a[:, 0]; a[0, 1:]; a[1:]; a[::-1]; a[:, ::2]; a[1:, 3:0:-2]; a[2:1]; a[:, 9:]; a[...]
a[[0, 1]]; a[[2, 2, -3]]; a[:, [3, 0, 3]]; a[1:, [0, 2]]; a[[0, 2], 1:]; a[[0, 1], [2, 2]]; a[[]]
a[[0, 1], 2]; a[1, [0, 2]]; a[np.ix_([2, 0], [1, 2, 1])]; a[[[0, 1]], [[1, 2]]]; a[[], []]; a[[1]]
a[[1], [2]]; a[[1], 2]; a[D > 0]; a[mask]; a[D[:, 0] > 0]; a[:, D[0] > 0]; a[0, None]; a[None, 0]
a[:, 0, None]; a[0, 0, None]; a[0, 0, ...]; a[0, 2]
list(a); a.reshape(4, 3); a.reshape((2, -1), order="F")
a.reshape(-1); a.reshape(3, 4); a.reshape(2, 3, 2)
v + v; v * v; v > 0; v * D[0]; v[1:]; v[[0, 2, 0]]; v[None]; v[:, None]; v[2]; list(v); v.sum(0)
v.max(0); v.argmax(0); v.nonzero(); m.vstack([v, v]); m.hstack([v, v]); m.find(v)
t + t; t * t; t > 0; t.maximum(t * 2); t * t.toarray(); t.sum((0, 1)); t.max(0); t.min((0, 2))
t - t.transpose((0, 1, 2))[::-1]; t[:, :2, :2] + t[:, :2, :2].T
t.argmax(0); t.argmax((0, 1)); t[0]; t[:, 1:, ::2]; t[[1, 0], :, [0, 2]]; t[..., None, 1]; list(t)
m.vstack([a, b]); m.hstack([a, b]); m.vstack([a, b.tocoo()]); m.hstack([a, D])
m.vstack([a, small], format="csc"); m.hstack([a, b], dtype="f4"); m.vstack([a])
m.block_array([[a, b], [b, a]]); m.block_array([[a, None], [None, b.T]])
m.block_array([[a, None], [b, a]], format="csr"); m.block_diag([a, b.T])
m.block_diag([a, [[2, 3]], 4], "csr", "f4"); m.kron(a, m.eye_array(3)); m.kron(small, b, "csc")
m.kron(t, v, "coo"); m.kronsum(a[:, :3], b[:2, :2]); m.tril(a); m.triu(a, 1)
m.tril(a, -1, "csr"); m.triu(a, 9, "csc"); m.triu(D).toarray(); m.find(a); m.find(D)
m.swapaxes(a, 0, 1); m.swapaxes(t, 0, -1); m.permute_dims(a)
m.permute_dims(t, (1, 2, 0)); m.permute_dims(a, (0, 1)); m.expand_dims(a); m.expand_dims(a, axis=-1)
m.eye_array(3, format=f); m.eye_array(3, 5, k=2, dtype=int, format=f)
m.eye_array(4, 2, k=-1, format=f); m.diags_array([1.0, 0, 3], format=f)
m.diags_array([[1.0, 2], [3, 4, 5]], offsets=[1, 0], format=f)
m.diags_array([1.0, -2, 1], offsets=[1, 0, -1], shape=(4, 6), format=f)
m.diags_array([1.0, 2], offsets=[-30, 30], shape=(32, 32), format=f)
m.diags_array([1, 2], offsets=-1, dtype=None, format=f)
m.random_array((9, 7), density=0.3, rng=1, format=f); m.random_array((4, 5, 6), density=0.1, rng=2)
m.random_array((9, 7), density=0.2, rng=3, dtype="i2")
m.random_array((9, 7), density=0.2, rng=np.random.default_rng(4), dtype="c16")
m.random_array((9, 7), density=0.5, rng=5, data_sampler=lambda size: np.arange(size) + 1)
"""

FURTHER_EXPRESSIONS = """
a.T; a.transpose(); a.copy(); a.astype("f4"); a.astype(float, copy=False); a.dot(2); a @ b.T
a @ b.T.tocsr(); a + b.tocsr(); a.tocsr() + b; a @ D[0]; a @ D.T; D[:, 0] @ a; D.T @ a; a.dot(D[0])
z @ D[0]; single @ D[0]; small @ D.T; np.float32(2) * a; np.negative(a); a.nnz; a.shape; a.tocoo()
a.tocsr(); a.tocsc(); a.tobsr(); a.tobsr((3, 2)); a.todia(); a.todok(); a.tolil(); a.asformat(f)
m.vstack([a, b], format=f); m.kron(a, b, f); m.kronsum(a @ a.T, b @ b.T, f); m.tril(a, 0, f)
m.block_diag([a, b], f); m.block_array([[a, b]], format=f)
"""

STATEMENTS = """
a *= 2; a /= 4; a += b; a -= b; a *= b; a *= D; a += D
a[0] = 7; a[:, 1] = [1, 0, 3]; a[1:, ::2] = 0; a[[0, 2]] = D[:2]; a[[0, 1], [1, 1]] = [8, 9]
a[np.ix_([0, 2], [1, 3])] = [[1, 2], [3, 4]]; a[:2, :2] = b[1:, 2:]; a[mask] = -1; a[D < 0] = 0
a[:, :] = b; a[0, :] = np.ones((1, 4)); a[[0, 2], :] = b[[1]]; v[1:3] = 6
a.setdiag(9); a.setdiag([7, 8]); a.setdiag([1, 2, 3, 4, 5], 1); a.setdiag(0, -1)
a.resize(2, 3); a.resize((5, 6)); a.resize(2, 9); v.resize(2); a.eliminate_zeros()
"""

ERRORS = {
    NotImplementedError: """
a + 1; 1 - a; -mask; a**0; a ** b; a += 1
""",
    TypeError: """
1 / a; a * None; a + None; 2**a; small *= 2.5; small /= 2
""",
    OverflowError: """
small * 300
""",
    IndexError: """
a[3]; a[:, -5]; a[[3]]; a[0, 0, 0]; a[..., ...]; a[[0, 1], [0, 1, 2]]; a[D[0] > 0]; a[5] = 1
""",
    ValueError: """
a + b[:2]; a * b[:2]; a * D[:2]; a < b[:2]; a.sum(2); a.sum((0, 0)); a.sum(0, out=np.ones(3))
a[:0].max(0); a[:0].max(); a[:0].argmax(); a.reshape(5); a.reshape(-1, -1); v.diagonal()
m.vstack([a, a.T]); m.hstack([a, a.T]); m.block_array([a, b]); m.block_array([[a, b.T]])
m.kronsum(a, b); m.swapaxes(a, 0, 2); m.expand_dims(a, axis=4)
m.diags_array([[1.0]], offsets=[0, 1]); m.diags_array([1.0, 2], shape=(3, 3))
m.random_array((9, 7), density=2); a[0] = [1, 2]; a.setdiag(1, 4)
""",
}


def cases(text):
    return [case for line in text.strip().splitlines() for case in line.split("; ")]


def outcome(module, format, code, mode):
    make = getattr(module, f"{format}_array")
    names = {"m": module, "np": np, "D": D, "f": format, "a": make(D), "b": make(D[::-1] * 3)}
    names |= {"single": make(D.astype("f4")), "small": make(D.astype("i1")), "mask": make(D > 0)}
    names |= {"z": make(D + 1j * D[::-1]), "t": module.coo_array(np.stack([D, -D[::-1]]))}
    names["v"] = (make if format in ("csr", "dok") else module.coo_array)(D[0])
    names["alias"] = names["a"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = eval(compile(code, code, mode), names)
    return result if mode == "eval" else [names[name] for name in ("a", "alias", "small", "v")]


def assert_alike(got, expected, same_format=True):
    if sp.issparse(expected):
        assert_sound(got)
        assert got.format == expected.format or not same_format
        assert_close(got, expected.toarray())
    elif isinstance(expected, list | tuple):
        assert type(got) is type(expected)
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair, same_format)
    else:
        assert type(got) is type(expected)
        assert_close(got, expected)


@every_format
@pytest.mark.parametrize("code", cases(EXPRESSIONS))
def test_expression(code, format):
    expected = outcome(sp, format, code, "eval")
    if code.endswith(".nonzero()") or code.startswith("m.find("):  # Our indices are int64.
        expected = tuple(x.astype(np.int64) if x.dtype == np.int32 else x for x in expected)
    assert_alike(outcome(st, format, code, "eval"), expected)


@every_format
@pytest.mark.parametrize("code", cases(STATEMENTS))
def test_statement(code, format):
    assert_alike(outcome(st, format, code, "exec"), outcome(sp, format, code, "exec"))


@every_format
@pytest.mark.parametrize("module", [sp, st], ids=["scipy", "sptensor"])
@pytest.mark.parametrize(
    ("code", "error"), [(code, error) for error, text in ERRORS.items() for code in cases(text)]
)
def test_error(code, error, module, format):
    with pytest.raises(error):
        outcome(module, format, code, "exec")


@every_format
@pytest.mark.parametrize("code", ["a - a", "a * b", "a * 0", "a > 1", "a.floor()", "a.max(0)"])
def test_zeros_are_kept_or_dropped_alike(code, format):
    assert outcome(st, format, code, "eval").nnz == outcome(sp, format, code, "eval").nnz


@pytest.mark.parametrize("format", FORMATS + FURTHER_FORMATS)
def test_every_public_name_is_there(format):
    theirs, ours = (getattr(module, f"{format}_array")(D) for module in (sp, st))
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))


# SciPy's formats disagree on the format, the dtype or the zeros of these. We give CSR's elements.
AS_FOR_CSR = """
a + b.tocsc(); 0 - a; a * D[:1, :1]; a * [1, 2, 3, 4]; a * (D + np.nan); a**-1
single / 2; single / np.float32(2); small / 2; a.maximum(1); a.minimum(-1); list(a); a * np.nan
"""


@every_further_format
@pytest.mark.parametrize("code", cases(EXPRESSIONS) + cases(FURTHER_EXPRESSIONS))
def test_expression_in_a_further_format(code, format):
    """SciPy lacks many operations in these formats, and its CSR then gives the answer."""
    if code == "a[0, 0, None]" and format == "dok":  # SciPy's is dense, but its LIL's is not.
        code = "a[0, :1]"
    got, same_format = outcome(st, format, code, "eval"), code not in cases(AS_FOR_CSR)
    try:
        expected = outcome(sp, format if same_format else "csr", code, "eval")
    except (AttributeError, NotImplementedError, TypeError, ValueError):
        expected, same_format = outcome(sp, "csr", code, "eval"), False
    if code.endswith(".nonzero()") or code.startswith("m.find("):
        expected = tuple(x.astype(np.int64) if x.dtype == np.int32 else x for x in expected)
    assert_alike(got, expected, same_format)


@every_further_format
@pytest.mark.parametrize("code", cases(STATEMENTS))
def test_statement_in_a_further_format(code, format):
    got, expected = outcome(st, format, code, "exec"), outcome(sp, "csr", code, "exec")
    assert_alike(got, expected, same_format=False)
    assert got[1].format == format


@every_further_format
@pytest.mark.parametrize(
    ("code", "error"), [(code, error) for error, text in ERRORS.items() for code in cases(text)]
)
def test_error_in_a_further_format(code, error, format):
    with pytest.raises(error):
        outcome(st, format, code, "exec")
