"""Format names as users give them, and the shapes that each format can have."""

from sptensor._typing import Shape

FORMATS = ("coo", "csr", "csc")


def check_format_name(function: str, what: object, format: object) -> None:
    if not isinstance(format, str) or format not in FORMATS:
        raise ValueError(f"{function}: {what} is {format!r}, but must be 'coo', 'csr' or 'csc'")


def optional_format(function: str, format: str | None) -> str | None:
    if format is not None:
        check_format_name(function, "'format'", format)
    return format


def check_compressible(function: str, format: str, shape: Shape) -> None:
    if len(shape) != 2 and (len(shape) != 1 or format == "csc"):
        ranks = "1 or 2" if format == "csr" else "2"
        raise ValueError(
            f"{function}: the {format} format has {ranks} dimensions, but the shape is {shape}; "
            "coo takes any number"
        )


def major_size(format: str, shape: Shape) -> int:
    return 1 if len(shape) == 1 else shape[format == "csc"]
