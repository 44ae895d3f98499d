"""Argument checks for people who write their own kernels.

Each takes the calling function's name and one or more `Arg`, and raises an error that says what it
expected and what it got. A check that passes builds no message, so it is cheap.

>>> check_dim("my_kernel", Arg(np.zeros((2, 3)), "index", 2), 1)
Traceback (most recent call last):
ValueError: my_kernel: expected argument #2 'index' to have 1 dimension, but got 2 (shape (2, 3))
"""

from sptensor._core.checks import (
    Arg,
    check_contiguous,
    check_defined,
    check_device,
    check_dim,
    check_dim_range,
    check_dtype,
    check_numel,
    check_same_device,
    check_same_dim,
    check_same_dtype,
    check_same_numel,
    check_same_size,
    check_size,
    data_ptr,
    is_contiguous,
)

__all__ = [
    "Arg",
    "check_contiguous",
    "check_defined",
    "check_device",
    "check_dim",
    "check_dim_range",
    "check_dtype",
    "check_numel",
    "check_same_device",
    "check_same_dim",
    "check_same_dtype",
    "check_same_numel",
    "check_same_size",
    "check_size",
    "data_ptr",
    "is_contiguous",
]
