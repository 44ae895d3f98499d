"""What an array needs from its layout."""

from __future__ import annotations

from typing import Protocol

from sptensor._typing import AnyStorage, DType, Shape


class Layout(Protocol):
    """The contents of an array in a format that is converted to storage for most operations."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def nnz(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def copy(self) -> Layout: ...
    def to_storage(self, function: str) -> AnyStorage:
        """Return storage with values of its own: CSR, unless only COO can hold the shape."""

    def like(self, function: str, storage: AnyStorage) -> Layout:
        """Return the elements of `storage` in a layout of this kind."""
