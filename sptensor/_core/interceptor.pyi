from collections.abc import Callable
from typing import Any

SMALL: str
SUBCLASS: str

class Declined(Exception): ...

def set_thresholds(entries: int, products: int) -> None: ...
def require_entries(count: float) -> None: ...

class Tally:
    calls: int
    seconds: float

class Interceptor:
    owner: type
    name: str
    own: object
    tallies: dict[str | None, Tally]
    enabled: bool
    def __init__(
        self,
        owner: type,
        name: str,
        handler: Callable[[tuple[Any, ...], dict[str, Any]], Any],
        is_product: bool,
        sparse_types: tuple[type, ...],
    ) -> None: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...
