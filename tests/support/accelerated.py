"""Comparing a call with and without `accelerate`, in everything that a program can see."""

import warnings
from functools import cache

import numpy as np
import scipy.sparse as sp

import sptensor as st


def buffers(a):
    return [a.data, *(a.coords if a.format == "coo" else (a.indices, a.indptr))]


def described(value, shared=()):
    """Return what must be equal, and the numbers, which may differ by rounding."""
    if isinstance(value, np.ndarray | np.generic):
        facts = [type(value), value.dtype.char, value.shape, [value.flags[flag] for flag in "CFW"]]
        return [*facts, [np.may_share_memory(value, y) for y in shared]], np.asarray(value)
    if not sp.issparse(value) or value.format not in ("csr", "csc", "coo"):
        return [repr(value)], np.zeros(0)
    parts = buffers(value)
    facts = [type(value), value.shape, [(x.dtype.char, x.shape, x.flags.writeable) for x in parts]]
    facts += [[np.may_share_memory(x, y) for x in parts for y in shared]]
    flags = {key: flag for key, flag in vars(value).items() if "has_" in key or key == "maxprint"}
    return [*facts, sorted(vars(value)), flags, [x.tolist() for x in parts[1:]]], value.data


@cache
def compiled(call):
    return compile(call, "<call>", "eval")


def outcome(call, names):
    before = [part for key in "ab" for part in buffers(names[key])]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = eval(compiled(call), {"np": np, "sp": sp, **names})
        except Exception as error:
            result = error
    said = [(w.category, str(w.message), w.filename, w.lineno) for w in caught]
    values = result, names["a"], names["b"]
    return said, [described(x, before) for x in values], resizable(result)


def resizable(value):
    """Return which of a result's arrays own their memory. Empty ones need not."""
    is_sparse = sp.issparse(value) and value.format in ("csr", "csc", "coo")
    parts = buffers(value) if is_sparse else [value] * isinstance(value, np.ndarray)
    return {k for k, part in enumerate(parts) if part.flags.owndata and part.size}


def assert_same_outcomes(calls, operands):
    """Evaluate each call on new `operands()`, without the acceleration and with it."""
    plain, fresh = [outcome(call, operands()) for call in calls], [operands() for _ in calls]
    with st.accelerate():
        accelerated = list(map(outcome, calls, fresh))
    for call, got, expected in zip(calls, accelerated, plain, strict=True):
        assert_same(call, got, expected)


def assert_same(call, got_outcome, expected_outcome):
    got_warnings, got, got_resizable = got_outcome
    expected_warnings, expected, expected_resizable = expected_outcome
    assert got_resizable >= expected_resizable, call
    assert got_warnings == expected_warnings, call
    for (facts, numbers), (expected_facts, expected_numbers) in zip(got, expected, strict=True):
        assert facts == expected_facts, call
        if numbers.tobytes() != expected_numbers.tobytes():
            assert numbers.dtype.kind in "fc", call
            for x, y in (
                (numbers.real, expected_numbers.real),
                (numbers.imag, expected_numbers.imag),
            ):
                np.testing.assert_allclose(x, y, 100 * np.finfo(x.dtype).eps, 1e-6, err_msg=call)
                assert (np.signbit(x) == np.signbit(y))[(x == 0) & (y == 0)].all(), call
