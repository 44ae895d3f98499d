"""The argument checks of sptensor.checks."""

from types import SimpleNamespace

import numpy as np
import pytest

import sptensor as st
from sptensor import checks
from sptensor.checks import Arg

A = Arg(np.zeros((2, 3), "f4"), "a", 1)
B = Arg(np.zeros(6, "i8"), "b", 2)
FLIPPED = Arg(np.zeros((3, 2), ">f4").T, "flipped", 3)
SPARSE = Arg(st.csr_array((2, 3), dtype="f4"), "self", 0)
ABSENT = Arg(None, "absent", 4)
ON_GPU = Arg(SimpleNamespace(shape=(2,), device=SimpleNamespace(id=1)), "far", 5)


def test_arg_names_itself():
    assert (str(B), str(SPARSE)) == ("argument #2 'b'", "'self'")


class Unprintable:
    def __format__(self, spec):
        raise AssertionError("a passing check formatted its message")


@pytest.mark.parametrize(
    ("check", "args"),
    [
        ("check_defined", [A]),
        ("check_dim", [A, 2]),
        ("check_dim_range", [A, 2, 3]),
        ("check_same_dim", [A, None, ABSENT, SPARSE]),
        ("check_same_dim", []),
        ("check_size", [A, [2, 3]]),
        ("check_size", [A, -1, 3]),
        ("check_same_size", [ABSENT, A, FLIPPED, SPARSE]),
        ("check_numel", [SPARSE, 6]),
        ("check_same_numel", [A, B, None]),
        ("check_contiguous", [A, None, B, ABSENT]),
        ("check_dtype", [FLIPPED, np.float32]),
        ("check_dtype", [B, ("i4", "i8")]),
        ("check_dtype", [B, "i4", "i8"]),
        ("check_same_dtype", [A, FLIPPED, SPARSE, None]),
        ("check_device", [SPARSE, "cpu"]),
        ("check_device", [ON_GPU, "cuda"]),
        ("check_device", [ON_GPU, 1]),
        ("check_same_device", [A, SPARSE, None]),
    ],
)
def test_passing_check_formats_nothing(check, args):
    assert getattr(checks, check)(Unprintable(), *args) is None


@pytest.mark.parametrize(
    ("check", "args", "error", "message"),
    [
        ("check_defined", [ABSENT], TypeError, "#4 'absent' to be given, but got None"),
        ("check_dim", [A, 1], ValueError, "#1 'a' to have 1 dimension, but got 2"),
        ("check_dim", [ABSENT, 1], TypeError, "'absent' to be an array, but got None"),
        ("check_dim_range", [A, 0, 2], ValueError, "0 to 1 dimensions, but got 2"),
        ("check_dim_range", [B, 2, 4], ValueError, "2 to 3 dimensions, but got 1"),
        ("check_same_dim", [A, SPARSE, B], ValueError, "#2 'b' .* #1 'a', which is 2, but got 1"),
        ("check_size", [A, (3, 2)], ValueError, r"shape \(3, 2\), but got \(2, 3\)"),
        ("check_size", [A, 1, 0], ValueError, r"size 0 along axis 1, but got shape \(2, 3\)"),
        ("check_size", [B, 1, 6], ValueError, "along axis 1"),
        ("check_same_size", [SPARSE, B], ValueError, r"'self', which is \(2, 3\), but got \(6,\)"),
        ("check_numel", [A, 5], ValueError, "5 elements, but got 6"),
        ("check_same_numel", [A, ON_GPU], ValueError, "which is 6, but got 2"),
        ("check_contiguous", [A, FLIPPED], ValueError, r"'flipped' .* strides \(1, 2\)"),
        ("check_contiguous", [SPARSE], TypeError, "dense array, but got csr_array"),
        ("check_dtype", [A, ["i4", "i8"]], TypeError, "int32 or int64, but got float32"),
        ("check_same_dtype", [A, B], TypeError, "which is float32, but got int64"),
        ("check_device", [A, "cuda"], ValueError, "on cuda, but it is on the CPU"),
        ("check_device", [ON_GPU, "cuda:0"], ValueError, "on cuda:0, but it is on cuda:1"),
        ("check_same_device", [ON_GPU, A], ValueError, "on cuda:1 and .*'a' is on the CPU"),
    ],
)
def test_failing_check(check, args, error, message):
    with pytest.raises(error, match=f"^kernel: expected .*{message}"):
        getattr(checks, check)("kernel", *args)


@pytest.mark.parametrize(
    ("shape", "strides", "expected"),
    [
        ((), (), True),
        ((2, 3), (3, 1), True),
        ((2, 3), (1, 2), False),
        ((2, 3), (4, 1), False),
        ((2, 1, 3), (3, 99, 1), True),
        ((2, 0), (7, 7), True),
        ((2,), (0,), False),
    ],
)
def test_is_contiguous(shape, strides, expected):
    assert checks.is_contiguous(shape, strides) is expected


def test_data_ptr():
    values = np.ones(3)
    assert checks.data_ptr(None) == 0
    assert checks.data_ptr(values[1:]) == values.ctypes.data + 8
    assert checks.data_ptr(st.coo_array((values, ([0, 1, 2],)))) == values.ctypes.data
