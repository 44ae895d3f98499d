"""Converting the array argument of a function that writes a file."""

from typing import Any

from sptensor._arrays.holder import unwrap
from sptensor._core.storage import require_cpu
from sptensor._ops.construct import parse
from sptensor._typing import AnyStorage


def sparse_storage(function: str, what: str, value: Any) -> AnyStorage:
    """Return CPU storage for a dense array, or a sparse one from any supported library."""
    storage = parse.borrow(function, what, unwrap(value))
    require_cpu(function, storage)
    return storage
