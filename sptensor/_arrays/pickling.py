"""Pickles and the `copy` module. They go through the public constructor, which validates them."""

from __future__ import annotations

import copyreg
from typing import Any, SupportsIndex

import numpy as np

from sptensor._arrays.holder import FORMAT_CLASSES, ArrayBase, wrap
from sptensor._backend.devices import constructor_on
from sptensor._backend.transfer import to_device


class _Call:
    """An object that unpickles as ``function(*args)``."""

    def __init__(self, function: Any, *args: Any) -> None:
        self.call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


def _reduce(array: Pickling, out_of_band: bool) -> tuple[Any, ...]:
    """Return the value of `__reduce__`. Protocol 5 may send buffers `out_of_band`."""
    original, state = array._storage, array.__getstate__()
    base = FORMAT_CLASSES[original.format]
    if type(array) is not base:
        # A subclass's __init__ may take anything, so call the base class's instead.
        return copyreg._reconstructor, (type(array), base, wrap(original)), state  # type: ignore[attr-defined]
    storage = to_device("pickle", original, "cpu")
    data: Any = storage.data.view()
    indices: list[Any] = [index.view() for index in storage.index_arrays]
    if out_of_band:
        # Copy the indices on loading, because the caller still owns the buffers.
        indices = [_Call(np.array, index) for index in indices]
        if data.dtype.isbuiltin == 2:  # ml_dtypes' types lack the buffer protocol.
            data = _Call(np.ndarray.view, data.view(f"u{data.itemsize}"), data.dtype)
    parts = storage.constructor_tuple(data, indices)
    constructor = constructor_on(original.device, base)
    return constructor, (parts, original.shape, None, False), *([] if state is None else [state])


class Pickling(ArrayBase):
    """The pickle protocol."""

    __slots__ = ()

    def __getstate__(self) -> Any:
        """Return the attributes that users have set, in the form of `object.__getstate__`."""
        state: Any = object.__getstate__(self)
        attributes = state[0]
        slots = {name: value for name, value in state[1].items() if name != "_storage"}
        if "_maxprint" in slots:
            slots["maxprint"] = slots.pop("_maxprint")
        return (attributes, slots) if slots else attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce(self, out_of_band=False)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        method: object = type(self).__reduce__  # A subclass may override it.
        return (
            _reduce(self, int(protocol) >= 5)
            if method is Pickling.__reduce__
            else self.__reduce__()
        )
