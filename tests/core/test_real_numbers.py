"""Decimal text is rounded correctly, by our own parser, whatever the C++ library."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from support.samples import assert_same_bits
from support.text_files import as_file

import sptensor as st

every_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def read(tokens, dtype):
    lines = (f"{number} {token}" for number, token in enumerate(tokens, 1))
    return st.read_tns(as_file("\n".join(lines)), shape=(2**31,), dtype=dtype).data


def floats_of_every_exponent(dtype):
    """Positive floats from the smallest subnormal to just under the largest."""
    info, bits = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    fields = np.arange(2**info.nexp - 1, dtype=bits) << info.nmant
    drawn = np.random.default_rng(0).integers(1, 2**info.nmant - 1, len(fields), dtype=bits)
    return np.concatenate([fields + drawn, fields[1:] - 1, np.ones(1, bits)]).view(dtype)


@every_float
@pytest.mark.parametrize("form", ["{!r}", "{:.16e}", "{:.18E}", "{:.30e}", "{:.340f}"])
def test_every_exponent_reads_back(dtype, form):
    values = floats_of_every_exponent(dtype)
    values[::2] *= -1
    assert_same_bits(read(map(form.format, values.tolist()), dtype), values)


@every_float
@pytest.mark.parametrize("digits", [18, 19, 20, 40, 800])
def test_numbers_beside_a_tie(dtype, digits):
    low = floats_of_every_exponent(dtype)
    high = np.nextafter(low, np.inf)
    with localcontext(prec=1200):
        ties = [(Decimal(float(a)) + Decimal(float(b))) / 2 for a, b in zip(low, high, strict=True)]
    with localcontext(prec=digits):
        assert_same_bits(read([f"{tie.next_minus():e}" for tie in ties], dtype), low)
        assert_same_bits(read([f"{tie.next_plus():e}" for tie in ties], dtype), high)
    even = np.where(low.view(f"u{low.itemsize}") % 2, high, low)
    assert_same_bits(read([f"{tie:e}" for tie in ties], dtype), even)


@pytest.mark.parametrize(
    ("token", "expected"),
    [("-INF", -np.inf), ("iNfInItY", np.inf), ("-nan(ind)", np.nan), ("nan()", np.nan)],
)
def test_names_of_numbers(token, expected):
    np.testing.assert_array_equal(read([token], np.float64), [expected])


@pytest.mark.parametrize("token", ["in", "infinit", "nan(", "nan(a-b)", "nanx", "-.e1", "1e-"])
def test_unfinished_numbers_are_refused(token):
    with pytest.raises(ValueError, match="not a number"):
        read([token], np.float64)
