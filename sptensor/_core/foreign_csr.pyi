from collections.abc import Callable
from typing import Any

class TimesVector:
    def __init__(
        self,
        kernel: Callable[..., bool],
        max_bytes: int,
        general: Callable[[tuple[Any, ...], dict[str, Any]], Any],
    ) -> None: ...
    def __call__(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any: ...
