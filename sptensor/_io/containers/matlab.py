"""MATLAB's files up to version 7. SciPy reads format 4 and writes format 5."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arrays.holder import wrap
from sptensor._io.access import streams
from sptensor._io.containers import matlab_elements
from sptensor._io.containers.members import Member, loaded_member
from sptensor._ops.construct import export, foreign, parse
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._tuning.structure import affords_pointers
from sptensor._typing import AnyStorage


def members(stream: Any) -> dict[str, Member]:
    contents = stream.read()
    found = _format_4(contents) if 0 in contents[:4] else matlab_elements.matrices(contents)
    return {path: loaded_member(matrix) for path, matrix in found}


def _format_4(contents: bytes) -> Iterator[tuple[str, Any]]:
    """It stores coordinates, and needs no pointers for columns that are mostly empty."""
    for name, value in (
        require("scipy.io", "scipy").loadmat(io.BytesIO(contents), spmatrix=False).items()
    ):
        if foreign.is_sparse(value):
            entries = parse.borrow("read", name, value)
            is_short = affords_pointers(entries.shape[1], len(entries.data))
            yield name, wrap(to_compressed("read", entries, "csc") if is_short else entries)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "iufc":
            yield name, value


def write(path: str, storage: AnyStorage, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise ValueError(
            f"write: argument #3 'name' is {name!r}, which no MATLAB variable can have"
        )
    if max(storage.shape) >= 2**31 or 20 * len(storage.data) + 4 * storage.shape[1] >= 2**32:
        raise ValueError("write: argument #2 'a' is too large for MATLAB's version 5")
    matrix = coalesce(to_compressed("write", storage, "csc"))
    data = matrix.data
    # MATLAB's sparse matrices are logical or double.
    if data.dtype != bool:
        data = data.astype(complex if data.dtype.kind == "c" else float, copy=False)
    with np.errstate(invalid="ignore"):
        if matrix.data.dtype.kind in "iu" and (data.astype(matrix.data.dtype) != matrix.data).any():
            raise ValueError(
                "write: argument #2 'a' holds an integer that MATLAB's doubles would round"
            )
    with streams.open_stream("write", path, "write") as stream:
        require("scipy.io", "scipy").savemat(
            stream, {name: export.to_scipy(matrix.with_data(data), False)}
        )
