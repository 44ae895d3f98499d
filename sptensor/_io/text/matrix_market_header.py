"""The header of a Matrix Market file."""

import math
from typing import NamedTuple

import numpy as np

from sptensor._io.text.entries import check_rank, read_sizes
from sptensor._io.text.reader import Lines, quoted, split
from sptensor._io.text.symmetry import SYMMETRIES
from sptensor._typing import DType, Shape

FIELDS: dict[str, DType] = {
    "real": np.dtype(np.float64),
    "integer": np.dtype(np.int64),
    "unsigned-integer": np.dtype(np.uint64),
    "complex": np.dtype(np.complex128),
    "pattern": np.dtype(np.float64),
    "double": np.dtype(np.float64),
}
_RANKS = {"matrix": 2, "vector": 1, "tensor": None}
_KEYWORDS = {
    "object": tuple(_RANKS),
    "format": ("coordinate", "array"),
    "field": tuple(FIELDS),
    "symmetry": SYMMETRIES,
}


class Header(NamedTuple):
    shape: Shape
    entries: int
    format: str
    field: str
    symmetry: str
    size_line: int


def at_banner(lines: Lines) -> bool:
    """Skip blank lines and comments, and return whether the next line is a banner."""
    while (line := lines.peek()) is not None:
        text = line.lstrip(b" \t")
        if text.startswith(b"%") and text.lstrip(b"% \t")[:12].lower() == b"matrixmarket":
            return True
        if text[:1] not in b"%#":
            break
        lines.skip()
    return False


def read_header(lines: Lines) -> Header:
    if not at_banner(lines):
        line = lines.peek()
        found = "the end of the file" if line is None else quoted(line)
        raise lines.error(f"expected a banner that starts with %%MatrixMarket, but found {found}")
    banner = lines.peek() or b""
    words = split(banner.lstrip(b"% \t").lower())[1:]
    if len(words) != len(_KEYWORDS):
        raise lines.error(
            "the banner must name an object, a format, a field and a symmetry, "
            f"but is {quoted(banner)}"
        )
    for word, (role, choices) in zip(words, _KEYWORDS.items(), strict=True):
        if word.decode("latin-1") not in choices:
            raise lines.error(f"the {role} is {quoted(word)}, not one of {', '.join(choices)}")
    object_type, format, field, symmetry = (word.decode() for word in words)
    if (format, field) == ("array", "pattern"):
        raise lines.error("the array format cannot have the field pattern")
    lines.skip()

    rank, has_count = _RANKS[object_type], format == "coordinate"
    description = {2: "the rows and the columns", 1: "the length", None: "the shape"}[rank]
    description += ", then the number of entries" * has_count
    sizes = read_sizes(lines, description, None if rank is None else rank + has_count)
    shape, number = sizes[: len(sizes) - has_count], lines.number - 1
    check_rank(lines, len(shape), number)
    if symmetry != "general" and shape != (shape[0],) * 2:
        raise lines.error(f"a {symmetry} matrix is square, but the shape is {shape}", number)
    entries = sizes[-1] if has_count else math.prod(shape)
    return Header(shape, entries, format, "real" if field == "double" else field, symmetry, number)
