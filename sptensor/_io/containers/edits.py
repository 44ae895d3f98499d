"""What a write changes in a container. A format plans an edit, and HDF5 or Zarr carries it out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from sptensor._io.containers.datasets import attribute_text
from sptensor._typing import Array, Shape

if TYPE_CHECKING:
    import zipfile


class Node(NamedTuple):
    """A group or dataset that is in the file already. A group has no shape."""

    attributes: Mapping[str, Any]
    shape: Shape | None
    children: list[str]
    is_shared: bool = False  # Whether it has several hard links.

    def text(self, name: str) -> str:
        return attribute_text(self.attributes.get(name, ""))


class Edit(NamedTuple):
    """The paths to delete, and then the nodes to write: attributes, and an array or None."""

    removed: list[str]
    added: dict[str, tuple[dict[str, Any], Array | None]]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for _, array in self.added.values() if array is not None)


Find: TypeAlias = Callable[[str], Node | None]
Plan: TypeAlias = Callable[[Find], Edit]


def check_replaceable(name: str, node: Node, parts: Iterable[str] = ()) -> None:
    """Raise unless `node` is a dense matrix, or a group of nothing but a sparse one's parts."""
    if node.shape is not None and len(node.shape) != 2:
        raise ValueError(f"{name!r} is a dataset of shape {node.shape}, not a matrix")
    is_sparse = {"shape", "h5sparse_shape"} & {*node.attributes}
    if others := {*node.children} - {*parts, *(("data", "indices", "indptr") if is_sparse else ())}:
        raise ValueError(f"{name!r} is a group that holds other things, such as {min(others)!r}")


def copy_entries(old: zipfile.ZipFile, new: zipfile.ZipFile, keeps: Callable[[str], bool]) -> None:
    """Copy files between zip archives. Of several with one name, the last is the one in force."""
    import copy
    import shutil

    new.comment = old.comment
    for entry in map(old.getinfo, filter(keeps, dict.fromkeys(old.namelist()))):
        with old.open(entry) as source, new.open(copy.copy(entry), "w") as target:
            shutil.copyfileobj(source, target, 1 << 20)
