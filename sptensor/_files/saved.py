"""The arrays that writers take."""

from typing import Any

from sptensor._ops import foreign, forms
from sptensor._ops.devices import cpu_only
from sptensor._ops.formats import AnyStorage
from sptensor._wrapping import Holder, unwrap


def is_sparse(value: object) -> bool:
    return isinstance(value, Holder) or foreign.is_sparse(value)


def sparse_storage(function: str, what: str, value: Any) -> AnyStorage:
    """Return the storage of one of our arrays, another library's or a dense one."""
    storage = forms.from_array(function, what, unwrap(value))
    cpu_only(function, storage)
    return storage
