"""SuperLU's factors just as SciPy makes them, so that they need no checks of ours."""

from typing import Any

import scipy.sparse
from numpy.linalg import LinAlgError
from scipy.sparse import linalg

from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.functions import original
from sptensor._typing import Array
from sptensor.linalg._direct.pivoted import Pivoted

scipy_splu = original(linalg, "splu")


def superlu_of(a: Compressed, **settings: Any) -> Any:
    """Factorise CSC, or the transpose of CSR."""
    matrix = scipy.sparse.csc_array((a.data, a.indices, a.indptr), shape=a.shape)
    matrix.has_canonical_format = True
    return scipy_splu(matrix, **settings)


class Plain(Pivoted):
    def __init__(self, a: Compressed) -> None:
        try:
            self.superlu = superlu_of(a)
        except RuntimeError as error:
            raise LinAlgError(error) from None
        self.shape, self._is_transposed = self.superlu.shape, a.format == "csr"

    def solve(self, b: Array, is_transposed: bool) -> Array:
        return super().solve(b, is_transposed != self._is_transposed)
