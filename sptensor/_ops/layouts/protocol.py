"""What an array needs from its layout."""

from typing import Protocol, Self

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
    def copy(self) -> Self: ...
    def to_storage(self, function: str) -> AnyStorage:
        """Return storage with values of its own: CSR, unless only COO can hold the shape."""

    def like(self, function: str, storage: AnyStorage) -> Self:
        """Return the elements of `storage` in a layout of this kind."""
