"""Adding or replacing one array in an .npz file that may hold other members."""

import os
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._io.access.atomic import atomic_write
from sptensor._io.containers.archive import read_archive, write_archive
from sptensor._io.containers.edits import copy_entries
from sptensor._io.containers.npz import save_npz

_DESCRIPTION = {"format", "shape", "data", "_is_array", "dtype", "fill_value", "signs"}
_DESCRIPTION |= {"sptensor_version", "sptensor_format", "compressed_axes"}
_INDICES = ({"indices", "indptr"}, {"offsets"}, {"coords"}, {"row", "col"})
_PARTS = ("data", "indices", "indptr", "shape", "format")


def add(path: str, a: Any, name: str | None, as_csr: Callable[[], Any], progress: bool) -> None:
    """An array with no name is laid out as by `save_npz`, and a named one as in "adj_indptr"."""
    with open(path, "rb") as file, read_archive("write", file, False, False) as archive:
        held = {*archive}
        is_dense = name in held and len(archive.header(name or "")[0]) == 2
    indices = next((x for x in _INDICES if x <= held), set())
    is_single = bool({"format", "fill_value"} & held and {"data", "shape"} <= held and indices)
    prefixes = [x.removesuffix("indptr") for x in sorted(held) if x.endswith("indptr")]
    prefix = next((x for x in prefixes if x.rstrip("_./") == (name or "")), None)
    # These errors are about the name, and overwrite=True would not help.
    if name and (marks := {"format", "fill_value"} & held):
        raise ValueError(
            f"write: argument #3 'name' is {name!r}, but {path} has no names: its member "
            f"{min(marks)!r} marks it as one array"
        )
    if name and name[-1] in "_./":
        raise ValueError(
            f"write: argument #3 'name' is {name!r}, but cannot end in '_', '.' or '/'"
        )
    if name and os.altsep and os.sep in name:  # zipfile would turn it into a slash.
        raise ValueError(f"write: argument #3 'name' is {name!r}, but cannot hold a backslash")
    if not name and not is_single and prefix is None and held:
        raise ValueError(f"it holds other members, such as {min(held)!r}, so give a name")
    # `replaced` are the members to drop, and `taken` the names that the new array needs.
    if is_single or not (held or name):
        prefix, replaced, taken = None, _DESCRIPTION | indices, set[str]().union(*_INDICES)
    elif prefix is not None:
        replaced = taken = {prefix + part for part in _PARTS}
    else:
        prefix, replaced = f"{name}_", {name or ""} if is_dense else set()
        taken = {name or "", *(prefix + part for part in _PARTS)}
    if clashing := (held - replaced) & taken:
        raise ValueError(f"it has the member {min(clashing)!r} for something else")
    with zipfile.ZipFile(path) as old, atomic_write(path, old) as stream:
        if held and not any(key.endswith(".npy") for key in old.namelist()):
            raise ValueError("it is a zip file, but not an .npz file")
        if prefix is None:
            save_npz(stream, a, progress=progress)
        else:
            csr = as_csr()
            values = csr.data, csr.indices, csr.indptr, np.array(csr.shape), np.array(b"csr")
            members = {prefix + part: [x] for part, x in zip(_PARTS, values, strict=True)}
            if f"{prefix}format" not in held:  # Such files are CSR by custom.
                del members[f"{prefix}format"]
            write_archive("write", stream, members, True, progress)
        with zipfile.ZipFile(stream, "a") as new:
            copy_entries(old, new, lambda key: key.removesuffix(".npy") not in replaced)
