"""The CPU implementation of `protocol.Call`, which has nothing to set up or synchronize."""

from typing import Any, Self

import numpy as np

from sptensor._arguments.values import as_values, check_writable
from sptensor._backend.protocol import Backend
from sptensor._core.checks import Arg
from sptensor._typing import Array, DType


class Call:
    __slots__ = ("backend", "function")

    def __init__(self, function: str, backend: Backend) -> None:
        self.function, self.backend = function, backend

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def borrow(self, what: object, value: Any) -> Any:
        return value

    def values(self, what: object, value: Any, dtype: DType | None = None) -> Array:
        return as_values(self.function, what, value, dtype)

    def writable(self, out: Arg) -> Array:
        check_writable(self.function, out)
        return np.asarray(out.value)

    def allocate_like(self, value: Any) -> None:
        pass
