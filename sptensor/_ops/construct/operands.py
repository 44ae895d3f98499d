"""Any kind of operand, as storage or a dense array."""

from typing import Any

import numpy as np

from sptensor._arguments.values import as_values, is_python_value
from sptensor._backend.devices import is_device_array
from sptensor._backend.protocol import Call
from sptensor._core.storage import Storage
from sptensor._ops.construct import foreign, frames, parse
from sptensor._typing import AnyStorage, Operand


def is_operand(value: object) -> bool:
    """Whether an operator should take `value`, rather than return NotImplemented."""
    known = isinstance(value, (np.ndarray, Storage)) or is_python_value(value)
    dense = known or hasattr(value, "__array__") or is_device_array(value)
    return dense or foreign.is_sparse(value)


def as_operand(
    function: str, what: object, value: Any, call: Call | None = None, reads_frames: bool = False
) -> Operand:
    """Take a dense array, another library's sparse one, or the storage of one of ours.

    A dense array goes to the device of `call`. With no `call`, the array must be on the CPU. The
    values are only borrowed, so a result must not keep them. A pandas frame with sparse
    columns is made dense, unless the operation `reads_frames` as `FrameEntries`.
    """
    if isinstance(value, AnyStorage):
        return value
    if type(value) is not np.ndarray:
        if foreign.is_sparse(value):
            return parse.borrow(function, what, value)
        if reads_frames and hasattr(value, "columns") and frames.has_sparse_columns(value):
            entries = frames.from_columns(function, what, value, None)
            return frames.FrameEntries(entries.data, entries.coords, entries.shape, entries.order)
    return call.values(what, value) if call else as_values(function, what, value)


def needs_no_conversion(a: AnyStorage, b: object) -> bool:
    """Whether `as_operand` and `result_dtype` would leave `a` and the dense `b` as they are.

    Only then may a fast path skip them.
    """
    data = a.data
    return type(b) is type(data) is np.ndarray and b.dtype is data.dtype and data.ndim == 1
