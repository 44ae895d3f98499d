from typing import Any

import numpy as np
from numpy.typing import NDArray

def load(array: NDArray[Any]) -> bool | int | float | complex: ...
def store(function: str, what: object, value: object, dtype: np.dtype[Any]) -> NDArray[Any]: ...
def store_all(
    function: str, what: object, values: object, dtype: np.dtype[Any]
) -> NDArray[Any]: ...
