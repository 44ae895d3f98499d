"""Writing a header and entries as text."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sptensor._core.dtypes import kind
from sptensor._core.runtime import pages
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._core.text.printer import Printer
from sptensor._io.access import streams
from sptensor._io.access.progress import progress_bar
from sptensor._io.text.reader import MAX_LINE_BYTES
from sptensor._structure import coalesce, convert
from sptensor._typing import AnyStorage, Array, DType

_BUFFER_BYTES = 1 << 22  # A bound on memory.
_PRINTED_DTYPES = {"b": "i8", "i": "i8", "u": "i8", "f": "f8", "c": "c16"}


def printed_dtype(dtype: DType) -> DType:
    """Return the dtype in which values are printed and read back, which holds them exactly."""
    return dtype if dtype == np.uint64 else np.dtype(_PRINTED_DTYPES[kind(dtype)])


def without_duplicates(storage: Coordinates) -> Coordinates:
    """Sum any duplicates. If there are none, the entries keep their order."""
    result = coalesce.coalesce(storage)
    return storage if len(result.data) == len(storage.data) else result


def printable_entries(storage: AnyStorage) -> Coordinates:
    """Return the same array with no dense tail, in the widest dtype of its kind."""
    entries = to_coordinates(storage)
    dtype = printed_dtype(entries.data.dtype)
    if dtype != entries.data.dtype:
        # Sum duplicates first: in the wider dtype they would not wrap or round in the same way.
        entries = without_duplicates(entries)
        entries = entries.with_data(entries.data.astype(dtype))
    return convert.sparsify_tail(entries, len(entries.shape))


def comment_lines(function: str, mark: str, comment: object) -> list[str]:
    if not isinstance(comment, str | None):
        raise TypeError(f"{function}: 'comment' must be a str, not {type(comment).__name__}")
    lines = [mark + line for line in (comment or "").splitlines()]
    if any("\0" in line or len(line.encode()) > MAX_LINE_BYTES for line in lines):
        raise ValueError(
            f"{function}: 'comment' has a NUL, or a line of more than {MAX_LINE_BYTES} bytes, "
            "and could not be read back"
        )
    return lines


def write_entries(
    function: str,
    target: streams.File,
    header: Sequence[str],
    coords: Sequence[Array],
    values: Array | None,
    progress: bool,
    *,
    base: int = 1,
    digits: int = 0,
    joined: bool = False,
) -> None:
    """Write the lines of `header`, and then one line for each entry, formatted by `Printer`."""
    printer = Printer(coords, values, base, digits, joined)
    capacity = min(_BUFFER_BYTES, printer.length * printer.line_width)
    buffer, scratch = pages.empty(capacity, np.uint8), pages.empty(capacity, np.uint8)
    with (
        progress_bar(function, progress, printer.length, " entries") as advance,
        streams.open_stream(function, target, "write") as raw,
        streams.compressed(target, raw) as stream,
    ):
        text = memoryview("".join(f"{line}\n" for line in header).encode())
        done = 0
        while done < printer.length:
            # One thread writes the last block's text while the others format the next.
            count, size = printer.fill(buffer, scratch, done, partial(_write, stream, text))
            text = buffer.data[:size]
            done += count
            advance(count)
        _write(stream, text)


def _write(stream: Any, text: memoryview) -> None:
    if streams.is_text(stream):
        stream.write(str(text, "utf-8"))
    elif isinstance(stream, io.RawIOBase):
        while text:
            text = text[stream.write(text) :]
    else:
        stream.write(text)
