"""Type aliases that the whole package shares."""

from typing import Any, TypeAlias, TypeVar

import numpy as np

from sptensor._core.storage import Compressed, Coordinates

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Number: TypeAlias = bool | int | float | complex
AnyStorage: TypeAlias = Coordinates | Compressed
Operand: TypeAlias = AnyStorage | Array
S = TypeVar("S", bound=AnyStorage)
