"""A square matrix in the form that the solver's kernels read."""

from functools import cached_property
from typing import Self, cast

import numpy as np

from sptensor._backend.cpu.arrays import copy_array
from sptensor._core.direct.survey import Survey
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Compressed
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed, transpose
from sptensor._structure.promote import cast_storage
from sptensor._tuning import direct as tuning
from sptensor._typing import AnyStorage, Array, DType
from sptensor.linalg._operands import inexact

MAX_SIZE = 2**31 - 2048


class Matrix:
    """Canonical CSR `rows`, of a floating or complex dtype. `function` is for messages."""

    def __init__(self, function: str, rows: Compressed) -> None:
        self.function, self.rows = function, rows
        self.size, self.dtype = rows.shape[0], rows.data.dtype
        self.epsilon = float(np.finfo(self.dtype).eps)
        self.parts = parts_of(rows)

    @classmethod
    def of(cls, function: str, a: AnyStorage, dtype: DType | None = None) -> Self:
        """Convert any square storage. Its arrays are shared where they can be."""
        rows = coalesce(to_compressed(function, a, "csr"))
        dtype = inexact(a.data.dtype) if dtype is None else dtype
        matrix = cls(function, cast_storage(rows, dtype))
        if a.format == "csc" and a.order == CANONICAL and a.data.dtype == dtype:
            matrix.transposed = cls(function, cast("Compressed", transpose(a, (1, 0))))
        return matrix

    @cached_property
    def survey(self) -> Survey:
        return Survey(*self.parts, self.size)

    @cached_property
    def transposed(self) -> "Matrix":
        columns = to_compressed(self.function, transpose(self.rows, (1, 0)), "csr")
        return Matrix(self.function, columns)

    @property
    def kind(self) -> str:
        """The name that the numeric phase has for this matrix's symmetry."""
        most = tuning.MAX_ASYMMETRY * self.epsilon
        if self.survey.hermitian_gap <= most:
            return "hermitian"
        return "symmetric" if self.survey.symmetric_gap <= most else "general"

    @property
    def has_uneven_rows(self) -> bool:
        sizes = self.survey.largest
        return bool(self.size and sizes.min() < sizes.max() / tuning.MAX_SPREAD_OF_ROWS)

    def with_data(self, data: Array) -> "Matrix":
        return Matrix(self.function, self.rows.with_data(data))

    def copy(self) -> "Matrix":
        return self.with_data(copy_array(self.rows.data))

    def row_of_entries(self, per_row: Array) -> Array:
        """Give each entry the value of its row."""
        return np.repeat(per_row, np.diff(self.rows.indptr))


def parts_of(a: Compressed) -> tuple[Array, Array, Array]:
    return a.data, a.indices.astype(np.int32, copy=False), a.indptr.astype(np.int64, copy=False)
