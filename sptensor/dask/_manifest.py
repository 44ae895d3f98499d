"""The manifest that describes a folder of chunks. Replacing it commits a save."""

import json
import math
import os
import re
from typing import Any, NamedTuple

from sptensor._arguments.shapes import as_shape
from sptensor._core.dtypes import dtype_by_name
from sptensor._io.access.atomic import atomic_write
from sptensor._typing import Shape

NAME = "sptensor.json"
VERSION = 1


class Manifest(NamedTuple):
    directory: str
    format: str
    dtype: str
    chunks: tuple[Shape, ...]
    checksums: Shape


def new_directory() -> str:
    return f"chunks-{os.urandom(8).hex()}"


def write(folder: str, manifest: Manifest) -> None:
    with atomic_write(os.path.join(folder, NAME)) as file:
        file.write(json.dumps({"version": VERSION, **manifest._asdict()}).encode() + b"\n")


def read(function: str, folder: str) -> Manifest:
    path = os.path.join(folder, NAME)
    try:
        with open(path, "rb") as file:
            return _validate(function, json.load(file))
    except FileNotFoundError:
        if not os.path.isdir(folder):
            raise FileNotFoundError(f"{function}: there is no folder {folder}") from None
        raise ValueError(
            f"{function}: {folder} has no {NAME}: nothing was saved there, or no save finished"
        ) from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{function}: {path}: it is not JSON ({error})") from None
    except (ValueError, TypeError) as error:
        cause = str(error).removeprefix(f"{function}: ")
        raise ValueError(f"{function}: {path}: {cause}") from None


def _validate(function: str, fields: Any) -> Manifest:
    if not isinstance(fields, dict) or "version" not in fields:
        raise ValueError("it has no 'version'")
    if fields["version"] != VERSION:
        raise ValueError(
            f"it has format version {fields['version']!r}, but this release of sptensor reads only "
            f"version {VERSION}; upgrade sptensor"
        )
    if missing := [name for name in Manifest._fields if name not in fields]:
        raise ValueError(f"it has no {missing[0]!r}")
    directory, format, dtype, chunks, checksums = (fields[name] for name in Manifest._fields)
    # The next save deletes this directory, so it must not be able to name any other path.
    if not re.fullmatch("chunks-[0-9a-f]{16}", str(directory)):
        raise ValueError(f"'directory' is {directory!r}, not 'chunks-' and 16 hexadecimal digits")
    if not isinstance(dtype, str) or dtype_by_name(dtype) is None:
        cause = "which needs ml_dtypes 0.6 or later" if dtype == "complex32" else "not one of ours"
        raise ValueError(f"'dtype' is {dtype!r}, {cause}")
    if not isinstance(chunks, list):
        raise ValueError(f"'chunks' is {chunks!r}, not a list")
    chunks = tuple(_as_integers("chunks", sizes) for sizes in chunks)
    as_shape(function, "the shape", tuple(map(sum, chunks)))
    if format != "coo" and (format, len(chunks)) not in (("csr", 1), ("csr", 2), ("csc", 2)):
        raise ValueError(f"'format' is {format!r}, which no array of {len(chunks)} axes has")
    checksums, count = _as_integers("checksums", checksums), math.prod(map(len, chunks))
    if len(checksums) != count:
        raise ValueError(f"it has {len(checksums)} checksums for {count} chunks")
    return Manifest(directory, format, dtype, chunks, checksums)


def _as_integers(name: str, items: Any) -> Shape:
    if not isinstance(items, list) or not items or any(type(x) is not int or x < 0 for x in items):
        raise ValueError(f"{name!r} holds {items!r:.60}, not a list of integers from 0")
    return tuple(items)
