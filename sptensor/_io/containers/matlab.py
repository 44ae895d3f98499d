"""Reading MATLAB's files up to version 7. SciPy reads format 4."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arrays.holder import wrap
from sptensor._io.containers import matlab_elements
from sptensor._io.containers.members import Member, loaded_member
from sptensor._ops.construct import foreign, parse
from sptensor._structure.convert import to_compressed
from sptensor._tuning.structure import affords_pointers


def members(stream: Any) -> dict[str, Member]:
    contents = stream.read()
    matrices = _format_4 if matlab_elements.is_format_4(contents) else matlab_elements.matrices
    return {path: loaded_member(matrix) for path, matrix in matrices(contents)}


def _format_4(contents: bytes) -> Iterator[tuple[str, Any]]:
    """The format stores coordinates. They become CSC, unless the columns far outnumber them."""
    variables = require("scipy.io", "scipy").loadmat(io.BytesIO(contents), spmatrix=False)
    for name, value in variables.items():
        if foreign.is_sparse(value):
            entries = parse.borrow("read", name, value)
            is_short = affords_pointers(entries.shape[1], len(entries.data))
            yield name, wrap(to_compressed("read", entries, "csc") if is_short else entries)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "iufc":
            yield name, value
