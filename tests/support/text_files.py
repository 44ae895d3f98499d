"""Files for tests of the readers."""

import io
from contextlib import contextmanager
from unittest import mock

import numpy as np

import sptensor as st
from sptensor._io.text import reader
from support.samples import assert_same_bits, assert_sound


def market(kind, *rest):
    """A Matrix Market file, from its banner's last words and its other lines."""
    thing = "" if kind.startswith(("vector", "tensor")) else "matrix "
    return "".join(f"{line}\n" for line in (f"%%MatrixMarket {thing}{kind}", *rest))


def as_file(text):
    return io.BytesIO(text.encode() if isinstance(text, str) else text)


def written(write, *args, **options):
    file = io.BytesIO()
    write(file, *args, **options)
    return file.getvalue()


@contextmanager
def buffers_of(size):
    """Let even a tiny file take many blocks."""
    with mock.patch.multiple(reader, _FIRST_BUFFER=size, _LARGEST_BUFFER=size):
        yield


def assert_same_entries(got, expected):
    assert (type(got), got.shape) == (type(expected), expected.shape)
    if not st.issparse(got):
        return assert_same_bits(got, expected)
    assert_sound(got)
    assert_same_bits(got.data, expected.data)
    for name in ["coords"] if got.format == "coo" else ["indices", "indptr"]:
        np.testing.assert_array_equal(getattr(got, name), getattr(expected, name))
