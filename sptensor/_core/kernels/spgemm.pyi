from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def count_products(
    products: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], right_indptr: NDArray[Any]
) -> None: ...

class Work:
    def count(self, sizes: NDArray[Any]) -> None: ...
    def fill(
        self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], keep_zeros: bool
    ) -> None: ...

def prepare(
    left: Sequence[NDArray[Any]],
    right: Sequence[NDArray[Any]],
    chunks: NDArray[Any],
    threads: int,
    longest: int,
    columns: int,
) -> Work: ...
