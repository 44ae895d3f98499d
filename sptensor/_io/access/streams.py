"""Paths and file objects as streams, compressed according to their suffix."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from typing import IO, Any, TypeAlias

from sptensor._io.access.atomic import atomic_write

File: TypeAlias = str | bytes | os.PathLike[Any] | IO[Any]

_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def path_of(file: object) -> str | None:
    return os.fsdecode(file) if isinstance(file, (str, bytes, os.PathLike)) else None


def name_of(file: object) -> str:
    return path_of(file) or path_of(getattr(file, "name", None)) or f"<{type(file).__name__}>"


def suffixes(path: str) -> tuple[str, str]:
    """Return the suffixes of the format and of the compression. Either may be empty."""
    stem, last = os.path.splitext(path.lower())
    return (os.path.splitext(stem)[1], last) if last in _COMPRESSORS else (last, "")


def with_suffix(file: File, suffix: str) -> File:
    path = path_of(file)
    return file if path is None or path.lower().endswith(suffix) else path + suffix


def is_text(stream: object) -> bool:
    return hasattr(stream, "encoding")


def open_stream(function: str, file: Any, action: str) -> AbstractContextManager[Any]:
    """Open a path to "read" or "write". A file object is passed through, and stays open."""
    path = path_of(file)
    if path is not None:
        return open(path, "rb") if action == "read" else atomic_write(path)
    if not hasattr(file, action):
        raise TypeError(
            f"{function}: argument #1 must be a path or a file to {action}, "
            f"not {type(file).__name__}"
        )
    return nullcontext(file)


def compressor_of(file: File) -> str | None:
    return _COMPRESSORS.get(suffixes(path_of(file) or "")[1])


@contextmanager
def decompressed(function: str, source: File, raw: Any) -> Iterator[Any]:
    """Yield a stream that reads `raw`, decompressing if the suffix of `source` says so."""
    compressor = compressor_of(source)
    if compressor is None:
        yield raw
        return
    module = import_module(compressor)
    codec_error = module.LZMAError if compressor == "lzma" else import_module("zlib").error
    try:
        with module.open(raw) as stream:
            yield stream
    except (EOFError, OSError, codec_error) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(
            f"{function}: {name_of(source)}: it is damaged, or is not the {compressor} data that "
            f"its suffix says ({error})"
        ) from None


def compressed(target: File, raw: Any) -> AbstractContextManager[Any]:
    """Return a stream that writes to `raw`, compressing if the suffix of `target` says so."""
    compressor = compressor_of(target)
    if compressor is None:
        return nullcontext(raw)
    if compressor == "gzip":
        # Without a name or a timestamp in the header, the same array gives the same file.
        return import_module("gzip").GzipFile("", "wb", 6, raw, mtime=0)
    return import_module(compressor).open(raw, "wb")
