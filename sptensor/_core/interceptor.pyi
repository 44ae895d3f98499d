from collections.abc import Callable
from typing import Any

ARGUMENTS: str
MALFORMED: str
NO_GAIN: str
ONE_THREAD: str
SMALL: str
SUBCLASS: str
WARNS: str

class Declined(Exception): ...

def set_thresholds(entries: int, products: int) -> None: ...
def require_entries(count: float, needed: tuple[float, float] | None = None) -> None: ...
def is_small(count: float) -> bool: ...
def is_answering() -> bool: ...

class Tally:
    calls: int
    seconds: float

class Interceptor:
    label: str
    tallies: dict[str | None, Tally]
    enabled: bool
    handler: Callable[[tuple[Any, ...], dict[str, Any]], Any] | None
    def __call__(self, *args: Any, **options: Any) -> Any: ...

class FunctionInterceptor(Interceptor):
    original: Callable[..., Any]
    def __init__(
        self,
        label: str,
        original: Callable[..., Any],
        handler: Callable[[tuple[Any, ...], dict[str, Any]], Any] | None,
    ) -> None: ...

class TensorScreen:
    def __init__(self, handler: Any, kind: type, position: int, needed: int) -> None: ...
    def __call__(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any: ...

class CompiledEntry:
    def __init__(self, function: object) -> None: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...
    def divert(self, target: Callable[..., Any]) -> None: ...
    def restore(self) -> None: ...

class MethodInterceptor(Interceptor):
    owner: type
    name: str
    own: object
    def __init__(
        self,
        owner: type,
        name: str,
        handler: Callable[[tuple[Any, ...], dict[str, Any]], Any] | None,
        needed: tuple[float, float] | None,
        is_product: bool,
        sparse_types: tuple[type, ...],
    ) -> None: ...
