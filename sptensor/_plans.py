"""Index work done once, for values that change while their pattern does not."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sptensor import _gpu
from sptensor._base import sparray
from sptensor._core.checks import Arg, check_size
from sptensor._core.order import CANONICAL
from sptensor._core.storage import Coordinates, index_dtype
from sptensor._ops import adopt, devices, formats, transfer
from sptensor._ops.canonical import merge
from sptensor._ops.groups import run_of_each
from sptensor._ops.shapes import as_shape, as_size
from sptensor._ops.sort import sort_entries
from sptensor._ops.targets import Targets, as_targets
from sptensor._ops.values import as_values, plain, take
from sptensor._typing import Array, Shape
from sptensor._wrapping import wrap


class ScatterPlan:
    """An index, validated and grouped once. The scatter functions take it in place of `index`.

    Parameters
    ----------
    index : 1-D array of int
        It is copied.
    size : int, optional
        The number of rows, which every call must then agree with. By default a call may choose
        any that is large enough.
    device : str or int, optional
        By default, that of `index`. The plan works with arrays on that device.

    Examples
    --------
    >>> plan = ScatterPlan([2, 0, 2])
    >>> sparse_to_dense(plan, [1.0, 2.0, 4.0])
    array([2., 0., 5.])
    """

    __module__ = "sptensor"
    __slots__ = ("_targets",)

    _targets: Targets

    def __init__(self, index: Any, size: int | None = None, *, device: object = None) -> None:
        function, what = "ScatterPlan", "argument #1 'index'"
        if size is not None:
            size = as_size(function, "argument #2 'size'", size)
        array = index_of(index)
        if device is None and devices.gpu_of(array) is None:
            self._settle(as_targets(function, what, array), index, size)
            return
        args = [Arg(array, "index", 1)]
        gpu = transfer.destination(function, args, device)
        with transfer.gathered(function, args, gpu) as (array,):
            adopt_index = as_targets if gpu is None else _gpu.targets.from_array
            self._settle(adopt_index(function, what, array), index, size)

    def _settle(self, targets: Targets, given: Any, size: int | None) -> None:
        if isinstance(given, ScatterPlan):
            targets.size, targets.fixed = given.size, given._targets.fixed
            size = given.size if size is None and targets.fixed else size
        self._targets = targets.planned(targets.rows(size, "'size' is {}"), size is not None)

    @property
    def device(self) -> str:
        """Where the plan lives."""
        return devices.name_of(devices.gpu_of(self._targets.index))

    @property
    def size(self) -> int:
        """The number of rows: as given, or the largest index plus one."""
        return self._targets.size

    def __len__(self) -> int:
        return len(self._targets.index)

    def __repr__(self) -> str:
        return f"<ScatterPlan: {len(self)} indices into {self.size} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        index = transfer.on_host(self._targets.index).view()
        return _maker(ScatterPlan, self.device), (index, self.size if self._targets.fixed else None)


def index_of(index: Any) -> Any:
    """Return a plan's index array, and anything else as it is."""
    return index._targets.index if isinstance(index, ScatterPlan) else index


def _maker(plan: type, device: str) -> Any:
    return plan if device == "cpu" else partial(plan, device=device)


class AssemblyPlan:
    """Coordinates, validated and sorted once, from which to build many arrays.

    Parameters
    ----------
    coords
        A tuple with an index array for each axis, or one array of shape ``(ndim, ...)``, with
        duplicates or without. The arrays are broadcast together, so that
        ``(t[:, :, None], t[:, None, :])`` serves elements whose nodes are the rows of `t`.
    shape : tuple of int
        Axes beyond those of `coords` are a dense tail.
    device : str or int, optional
        By default, that of `coords`. The values must be there too.

    Examples
    --------
    >>> plan = AssemblyPlan(([0, 1, 0], [0, 1, 0]), (2, 2))
    >>> plan.assemble([1.0, 2.0, 4.0]).toarray()
    array([[5., 0.],
           [0., 2.]])
    """

    __module__ = "sptensor"
    __slots__ = ("_entries", "_order", "_patterns", "_runs", "_shape")

    def __init__(self, coords: Any, shape: Sequence[int], *, device: object = None) -> None:
        function = "AssemblyPlan"
        self._shape = as_shape(function, "argument #2 'shape'", shape)
        args = transfer.axis_args(Arg(coords, "coords", 1))
        gpu = transfer.destination(function, args, device)
        with transfer.gathered(function, args, gpu) as arrays:
            self._sort(transfer.rejoined(coords, arrays), on_gpu=gpu is not None)

    def _sort(self, coords: Any, on_gpu: bool) -> None:
        function, what = "AssemblyPlan", "argument #1 'coords'"
        axes, self._entries = adopt.broadcast_axes(function, what, coords, self._shape, on_gpu)
        sizes = self._shape[: len(axes)]
        self._runs: Array | None = None
        self._order: Array | None = None
        if len(axes[0]):
            axes, _, self._runs, self._order, _ = sort_entries(axes, sizes, distinct=True)
        # Patterns hold no values, except that CSC's say which merged entry goes where.
        places = devices.beside(np.empty((len(axes[0]), 0)), axes[0])
        self._patterns: dict[str, formats.AnyStorage] = {
            "coo": Coordinates(places, axes, sizes, CANONICAL)
        }

    @property
    def shape(self) -> Shape:
        """The shape of the assembled arrays."""
        return self._shape

    @property
    def device(self) -> str:
        """Where the plan and its arrays live."""
        return self._patterns["coo"].device

    def __repr__(self) -> str:
        return f"<AssemblyPlan: {math.prod(self._entries)} entries into shape {self._shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        count = math.prod(self._entries)
        runs = np.arange(count + 1) if self._runs is None else transfer.on_host(self._runs)
        slots = run_of_each(runs, None if self._order is None else transfer.on_host(self._order))
        slots = slots.reshape(self._entries)
        coords = (transfer.on_host(index)[slots] for index in self._patterns["coo"].index_arrays)
        return _maker(AssemblyPlan, self.device), (tuple(coords), self._shape)

    def assemble(self, values: Any, *, format: str = "csr") -> sparray:
        """Return the canonical array with these values, one for each of the plan's coordinates.

        `values` has the shape that the coordinates broadcast to, or is flat, and then any dense
        tail. The result has the bits of
        ``coo_array((values, coords), shape).coalesce().asformat(format)``.
        """
        function, what = "assemble", "argument #1 'values'"
        formats.check_format_name(function, "argument #2 'format'", format)
        entries = self._patterns["coo"]
        if not devices.on_any_gpu(entries, values):
            return self._assembled(plain(as_values(function, what, values)), format)
        with devices.gpu_call(function, Arg(entries, "self", 0), Arg(values, "values", 1)) as call:
            return self._assembled(plain(call.values(what, values)), format)

    def _assembled(self, array: Array, format: str) -> sparray:
        function, entries = "assemble", self._patterns["coo"]
        tail = self._shape[len(entries.shape) :]
        flat = (math.prod(self._entries), *tail)
        if array.shape != flat:
            check_size(function, Arg(array, "values", 1), (*self._entries, *tail))
        data = merge(array.reshape(flat), self._runs, self._order)
        if format == "coo" or tail:
            merged = Coordinates(data, entries.index_arrays, self._shape, CANONICAL)
            return wrap(formats.convert(function, merged, format))
        if format not in self._patterns:
            places = devices.beside(np.arange(len(data), dtype=index_dtype(len(data))), data)
            pattern = formats.to_compressed(function, entries.with_data(places), format)
            if format == "csr":
                pattern = pattern.with_data(entries.data)
            self._patterns[format] = pattern
        ready = self._patterns[format]
        return wrap(ready.with_data(take(data, ready.data) if format == "csc" else data))
