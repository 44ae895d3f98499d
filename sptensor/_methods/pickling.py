"""Pickles and the `copy` module. They go through the public constructor, which validates them."""

from __future__ import annotations

import copyreg
from functools import partial
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from sptensor._ops.transfer import moved
from sptensor._wrapping import CLASSES, wrap

if TYPE_CHECKING:
    from sptensor._base import sparray


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Any, *args: Any) -> None:
        self.call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


def __getstate__(self: sparray) -> Any:
    """Return the attributes that users have set, in the form that `object` gives them."""
    state: Any = object.__getstate__(self)
    attributes = state[0]
    slots = {name: value for name, value in state[1].items() if name != "_storage"}
    if "_maxprint" in slots:
        slots["maxprint"] = slots.pop("_maxprint")
    return (attributes, slots) if slots else attributes


def _reduced(array: sparray, out_of_band: bool) -> tuple[Any, ...]:
    own, state = array._storage, array.__getstate__()
    base = CLASSES[own.format]
    if type(array) is not base:
        # A subclass's __init__ may take anything, so the base class's is called in its place.
        return copyreg._reconstructor, (type(array), base, wrap(own)), state  # type: ignore[attr-defined]
    storage = moved("pickle", own, None)
    data: Any = storage.data.view()
    indices: list[Any] = [index.view() for index in storage.index_arrays]
    if out_of_band:
        indices = [_Call(np.array, index) for index in indices]  # The loader keeps its buffers.
        if data.dtype.isbuiltin == 2:  # ml_dtypes' types give no buffer, but integers do.
            data = _Call(np.ndarray.view, data.view(f"u{data.itemsize}"), data.dtype)
    parts = (data, tuple(indices)) if own.format == "coo" else (data, *indices)
    make = partial(base, device=own.device) if own.on_gpu else base
    return make, (parts, own.shape, None, False), *([] if state is None else [state])


def __reduce__(self: sparray) -> tuple[Any, ...]:
    return _reduced(self, out_of_band=False)


def __reduce_ex__(self: sparray, protocol: SupportsIndex) -> Any:
    method: object = type(self).__reduce__  # A subclass may have its own.
    return _reduced(self, int(protocol) >= 5) if method is __reduce__ else self.__reduce__()
