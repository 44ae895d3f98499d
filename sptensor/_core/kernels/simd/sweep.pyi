from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

def sweep(
    updates: Sequence[tuple[NDArray[Any], Iterable[tuple[complex, NDArray[Any]]]]] = (),
    products: Sequence[tuple[NDArray[Any], NDArray[Any]]] = (),
) -> list[Any]: ...
