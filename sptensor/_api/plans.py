"""Plans: indices that are validated and sorted once, and then used with many sets of values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.shapes import as_shape, as_size
from sptensor._arrays.base import sparray
from sptensor._arrays.holder import wrap, wrap_as
from sptensor._backend import devices, transfer
from sptensor._backend.cpu.groups import run_labels
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._backend.protocol import Backend
from sptensor._core.checks import Arg, check_size
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, backend_of, index_dtype
from sptensor._ops.construct import validate
from sptensor._structure import convert
from sptensor._typing import AnyStorage, Array, Shape


class ScatterPlan:
    """An index that is validated and grouped once, for many calls with changing values.

    `sparse_to_dense`, `scatter_add`, `scatter_reduce` and `scatter_softmax` take a plan in place of
    `index`, and give the same bits as without it. ``len(plan)`` is the length of the index.

    Parameters
    ----------
    index : 1-D array_like of int
        The target row of each value, counted from 0. It is copied.
    size : int, optional
        The number of rows, which every call must then agree with. By default a call may choose
        any that is large enough.
    device : str or int, optional
        "cpu", "cuda", "cuda:N" or the number of a GPU; by default, the device of `index`. The plan
        works with arrays on that device.

    Raises
    ------
    IndexError
        If an index is negative, or not less than `size`.
    TypeError
        If `index` does not hold integers.

    See Also
    --------
    AssemblyPlan : The counterpart for sparse results.

    Notes
    -----
    A plan saves most for rows of 128 bytes or more, for a result that does not fit in the cache,
    and for "argmin" and "argmax". It can be pickled.

    Examples
    --------
    >>> plan = ScatterPlan([2, 0, 2])
    >>> sparse_to_dense(plan, [1.0, 2.0, 4.0])
    array([2., 0., 5.])
    >>> scatter_reduce(plan, [7, 8, 9], "max")
    array([8, 0, 9])
    """

    __module__ = "sptensor"
    __slots__ = ("__weakref__", "_index")

    _index: ScatterIndex

    def __init__(self, index: Any, size: int | None = None, *, device: object = None) -> None:
        function, what = "ScatterPlan", "argument #1 'index'"
        if size is not None:
            size = as_size(function, "argument #2 'size'", size)
        args = [Arg(index_array(index), "index", 1)]
        with transfer.arguments_on_device(function, args, device) as (backend, arrays):
            self._prepare(backend.as_scatter_index(function, what, arrays[0]), index, size)

    def _prepare(self, targets: ScatterIndex, source: Any, size: int | None) -> None:
        if isinstance(source, ScatterPlan):
            targets.size, targets.fixed = source.size, source._index.fixed
            size = source.size if size is None and targets.fixed else size
        self._index = targets.planned(targets.rows(size, "'size' is {}"), size is not None)

    @property
    def device(self) -> str:
        """The device that holds the plan: "cpu" or "cuda:N".

        Examples
        --------
        >>> ScatterPlan([2, 0, 2]).device
        'cpu'
        """
        return devices.device_of(self._index.index)

    @property
    def size(self) -> int:
        """The number of rows: as given, or else the largest index plus one.

        Examples
        --------
        >>> ScatterPlan([2, 0]).size, ScatterPlan([2, 0], size=10).size
        (3, 10)
        """
        return self._index.size

    def __len__(self) -> int:
        return len(self._index.index)

    def __repr__(self) -> str:
        return f"<ScatterPlan: {len(self)} indices into {self.size} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        index = backend_of(self._index.index).to_host(self._index.index).view()
        make = devices.constructor_on(self.device, ScatterPlan)
        return make, (index, self.size if self._index.fixed else None)


def index_array(index: Any) -> Any:
    """Return a plan's index array, or any other index unchanged."""
    return index._index.index if isinstance(index, ScatterPlan) else index


class AssemblyPlan:
    """Coordinates that are validated and sorted once, from which to build many arrays.

    Use it where the values change but their positions do not, as when a finite-element matrix is
    assembled at every time step. `assemble` then only has to sum the values into place.

    Parameters
    ----------
    coords : tuple of array_like of int, or array_like of int
        An index array for each axis, or one array of shape ``(ndim, ...)``. Positions may repeat.
        The arrays are broadcast together, so that ``(t[:, :, None], t[:, None, :])`` serves finite
        elements whose nodes are the rows of ``t``.
    shape : tuple of int
        The shape of the assembled arrays. Axes beyond those of `coords` are a dense tail.
    device : str or int, optional
        "cpu", "cuda", "cuda:N" or the number of a GPU; by default, the device of `coords`. The
        values must be there too.

    Raises
    ------
    ValueError
        If an index is outside `shape`, or the index arrays do not broadcast.

    See Also
    --------
    ScatterPlan : The counterpart for dense results.

    Examples
    --------
    Two line elements that share node 1, each with a 2 by 2 stiffness matrix:

    >>> t = np.array([[0, 1], [1, 2]])
    >>> plan = AssemblyPlan((t[:, :, None], t[:, None, :]), (3, 3))
    >>> stiffness = np.array([[1, -1], [-1, 1]])
    >>> plan.assemble([stiffness, 10 * stiffness]).toarray()
    array([[  1,  -1,   0],
           [ -1,  11, -10],
           [  0, -10,  10]])
    """

    __module__ = "sptensor"
    __slots__ = ("_input_shape", "_order", "_patterns", "_runs", "_shape")

    def __init__(self, coords: Any, shape: Sequence[int], *, device: object = None) -> None:
        function = "AssemblyPlan"
        self._shape = as_shape(function, "argument #2 'shape'", shape)
        args = transfer.axis_args(Arg(coords, "coords", 1))
        with transfer.arguments_on_device(function, args, device) as (backend, arrays):
            self._sort(transfer.join_axis_args(coords, arrays), backend)

    def _sort(self, coords: Any, backend: Backend) -> None:
        function, what = "AssemblyPlan", "argument #1 'coords'"
        axes, self._input_shape = validate.broadcast_axes(
            function, what, coords, self._shape, backend
        )
        sizes = self._shape[: len(axes)]
        self._runs: Array | None = None
        self._order: Array | None = None
        if len(axes[0]):
            axes, _, self._runs, self._order = backend.argsort_entries(axes, sizes, distinct=True)
        # The result's indices, cached by format. The values are empty placeholders, except in CSC,
        # where they are the permutation from COO's order of entries.
        no_values = backend.to_device_of(np.empty((len(axes[0]), 0)), axes[0])
        self._patterns: dict[str, AnyStorage] = {
            "coo": Coordinates(no_values, axes, sizes, CANONICAL)
        }

    @property
    def shape(self) -> Shape:
        """The shape of the assembled arrays.

        Examples
        --------
        >>> AssemblyPlan(([0, 1], [0, 1]), (2, 5)).shape
        (2, 5)
        """
        return self._shape

    @property
    def device(self) -> str:
        """The device that holds the plan and the assembled arrays: "cpu" or "cuda:N".

        Examples
        --------
        >>> AssemblyPlan(([0, 1], [0, 1]), (2, 5)).device
        'cpu'
        """
        return self._patterns["coo"].device

    def __repr__(self) -> str:
        return f"<AssemblyPlan: {math.prod(self._input_shape)} entries into shape {self._shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Rebuild the constructor's coordinates from the merged ones.
        count, to_host = math.prod(self._input_shape), self._patterns["coo"].backend.to_host
        runs = np.arange(count + 1) if self._runs is None else to_host(self._runs)
        merged_positions = run_labels(runs, None if self._order is None else to_host(self._order))
        merged_positions = merged_positions.reshape(self._input_shape)
        coords = (to_host(index)[merged_positions] for index in self._patterns["coo"].index_arrays)
        return devices.constructor_on(self.device, AssemblyPlan), (tuple(coords), self._shape)

    def assemble(self, values: Any, *, format: str = "csr") -> sparray:
        """Build an array from one value for each of the plan's coordinates.

        Values at the same position are summed in input order. The result has the bits of
        ``coo_array((values, coords), shape).coalesce().asformat(format)``.

        Parameters
        ----------
        values : array_like
            The values, shaped as the broadcast coordinates or flat, followed by any dense tail.
        format : {"csr", "csc", "coo", "bsr", "dia", "dok", "lil"}, default: "csr"
            The format of the result. A shape of more than two axes needs "coo".

        Returns
        -------
        sparray
            A canonical array with the dtype of `values` and its own copy of them. Sums of zero stay
            stored, so the pattern is always the same. The results of one plan and format share one
            read-only copy of the indices, unless a dense tail has to be converted to CSR or CSC.

        Raises
        ------
        ValueError
            If `values` has the wrong shape, or is on another device.

        Examples
        --------
        >>> plan = AssemblyPlan(([0, 1, 0], [0, 1, 0]), (2, 2))
        >>> plan.assemble([1.0, 2.0, 4.0]).toarray()
        array([[5., 0.],
               [0., 2.]])
        >>> plan.assemble([1, 2, -1], format="coo").data
        array([0, 2])
        """
        function, what = "assemble", "argument #1 'values'"
        formats.check_format_name(function, "argument #2 'format'", format)
        entries = self._patterns["coo"]
        with devices.open_call(function, Arg(entries, "self", 0), Arg(values, "values", 1)) as call:
            return self._assemble(call.backend.as_contiguous(call.values(what, values)), format)

    def _assemble(self, array: Array, format: str) -> sparray:
        function, entries = "assemble", self._patterns["coo"]
        backend, tail = entries.backend, self._shape[len(entries.shape) :]
        flat_shape = (math.prod(self._input_shape), *tail)
        if array.shape != flat_shape:
            check_size(function, Arg(array, "values", 1), (*self._input_shape, *tail))
        data = backend.sum_runs(array.reshape(flat_shape), self._runs, self._order)
        if format not in ("csr", "csc") or tail:
            merged = Coordinates(data, entries.index_arrays, self._shape, CANONICAL)
            return wrap_as(function, merged, format)
        if format not in self._patterns:
            positions = backend.to_device_of(
                np.arange(len(data), dtype=index_dtype(len(data))), data
            )
            pattern = convert.to_compressed(function, entries.with_data(positions), format)
            if format == "csr":
                pattern = pattern.with_data(entries.data)
            self._patterns[format] = pattern
        cached = self._patterns[format]
        return wrap(cached.with_data(backend.take(data, cached.data) if format == "csc" else data))
