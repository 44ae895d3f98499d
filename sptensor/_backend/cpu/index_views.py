"""The read-only views through which users see stored indices."""

from typing import Any, SupportsIndex

import numpy as np

from sptensor._typing import Array


class _ReadOnlyIndex(np.ndarray[Any, Any]):
    """A NumPy array whose error on a write says how to change the indices instead."""

    def _check_writable(self) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "the indices of a sparse array are read-only. Change a copy and assign it, which "
                "validates it: row = a.row.copy(); row[0] = 1; a.row = row, or a.row = a.row + 1"
            )

    def __setitem__(self, key: Any, value: Any) -> None:
        self._check_writable()
        super().__setitem__(key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        for target in inputs[:1] if method == "at" else options.get("out", ()):
            if isinstance(target, _ReadOnlyIndex):
                target._check_writable()
        if "out" in options:
            options["out"] = tuple(map(_as_ndarray, options["out"]))
        if "where" in options:
            options["where"] = _as_ndarray(options["where"])
        return getattr(ufunc, method)(*map(_as_ndarray, inputs), **options)

    def sort(self, *args: Any, **options: Any) -> None:
        self._check_writable()
        super().sort(*args, **options)

    def fill(self, value: Any) -> None:
        self._check_writable()
        super().fill(value)

    def copy(self, order: Any = "C") -> Any:
        return _as_ndarray(self).copy(order)

    def astype(self, *args: Any, **options: Any) -> Any:
        return _as_ndarray(self).astype(*args, **options)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _as_ndarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(_as_ndarray(self))


def _as_ndarray(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, _ReadOnlyIndex) else value


def readonly_view(index: Array) -> Array:
    """View a stored index array, which is already read-only, as users should see it."""
    return index.view(_ReadOnlyIndex)
