"""Format names as users give them, and the shapes that each format can have."""

from sptensor._tuning.structure import affords_pointers
from sptensor._typing import Shape

# Kernels read these. Arrays in the other formats are converted for most operations.
STORAGE_FORMATS = ("coo", "csr", "csc")
FORMATS = (*STORAGE_FORMATS, "bsr", "dia", "dok", "lil")
_ANY_RANK = ("coo", "dok")


def check_format_name(
    function: str, what: object, format: object, known: tuple[str, ...] = FORMATS
) -> None:
    if not isinstance(format, str) or format not in known:
        names = f"{', '.join(map(repr, known[:-1]))} or {known[-1]!r}"
        raise ValueError(f"{function}: {what} is {format!r}, but must be {names}")


def storage_format(function: str, format: str | None) -> str | None:
    """Check an optional `format`, and return that of the storage to make for it."""
    if format is None:
        return None
    check_format_name(function, "'format'", format)
    return format if format in STORAGE_FORMATS else "coo"


def check_compressible(function: str, format: str, shape: Shape) -> None:
    """Raise unless the format can have this number of axes."""
    if len(shape) != 2 and format not in _ANY_RANK and (len(shape) != 1 or format != "csr"):
        ranks = "1 or 2" if format == "csr" else "2"
        raise ValueError(
            f"{function}: the {format} format has {ranks} dimensions, but the shape is {shape}; "
            "coo takes any number"
        )


def major_size(format: str, shape: Shape) -> int:
    return 1 if len(shape) == 1 else shape[format == "csc"]


def affordable_format(format: str, shape: Shape, entries: int) -> str:
    """Return this storage format, or "coo" if its `indptr` would cost far more than the entries."""
    is_cheap = format == "coo" or affords_pointers(major_size(format, shape), entries)
    return format if is_cheap else "coo"
