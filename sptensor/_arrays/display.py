"""An array as text."""

from __future__ import annotations

import numpy as np

from sptensor._arrays.holder import ArrayBase
from sptensor._backend.transfer import to_device
from sptensor._core import storage


class Display(ArrayBase):
    """`repr`, `str` and the notebook summary."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        """Return a table of the array's properties, beside a picture of where its entries are."""
        from sptensor._arrays.notebook import summary  # Its imports are slow, and seldom needed.

        return summary(self)

    def __repr__(self) -> str:
        tail = f", dense_ndim={self.dense_ndim}" if self.dense_ndim else ""
        return (
            f"<{type(self).__name__}: shape={self.shape}{tail}, dtype={self.dtype}, "
            f"nnz={self.nnz}, device={self.device}>"
        )

    def __str__(self) -> str:
        entries = storage.to_coordinates(to_device("str", self._storage, "cpu"))
        count, shown = len(entries.data), self.maxprint
        lines = [repr(self)]
        for k in range(min(count, shown)):
            value = np.array2string(entries.data[k, ...], threshold=8).replace("\n", "")
            lines.append(f"  {tuple(int(index[k]) for index in entries.coords)}  {value}")
        if count > shown:
            lines.append(f"  ... and {count - shown} more")
        return "\n".join(lines)
