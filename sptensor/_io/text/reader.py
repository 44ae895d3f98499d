"""Reading a text file line by line for its header, and then in blocks for the parser."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sptensor._core.runtime import pages, threads
from sptensor._core.text import files, parser
from sptensor._io.access import streams
from sptensor._io.access.progress import Advance, progress_bar

MAX_LINE_BYTES = 1 << 20

# Bounds on memory. The buffer starts small, for a header or a short file, and then grows.
_FIRST_BUFFER = 1 << 16
_BUFFER_PER_THREAD = 1 << 20
_LARGEST_BUFFER = 1 << 24
# Spare bytes for a final newline, the parser's padding and one UTF-8 character.
_SPARE_BYTES = 1 + parser.PADDING + 4
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)")
_TOKEN = re.compile(rb"[^ \t]+")
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def split(line: bytes) -> list[bytes]:
    return _TOKEN.findall(line)


def tokens_before_comment(line: bytes) -> list[bytes]:
    return split(re.split(rb"(?:^|[ \t])[%#]", line, maxsplit=1)[0])


def quoted(text: bytes) -> str:
    """Quote a file's text for a message, shortened to fit on one line."""
    shown = text.decode(errors="replace")
    return repr(shown if len(shown) <= 60 else shown[:57] + "...")


class Lines:
    """A buffered reader of lines.

    The buffer holds whole lines from `_start` to `_stop`, and further text up to `_filled`.
    `is_file` says that the stream is a plain file on disk, which all threads can read at once.
    """

    def __init__(self, prefix: str, stream: Any, advance: Advance, is_file: bool) -> None:
        self.prefix = prefix
        self.number = 1  # The number of the line at `_start`.
        # If set, it turns each block into another of the same size and lines, before parsing.
        self.rewrite: Callable[[bytes], bytes] | None = None
        self._stream, self._advance, self._is_file = stream, advance, is_file
        self._start = self._stop = self._filled = 0
        self._at_eof = False
        self._buffer = np.empty(_FIRST_BUFFER + _SPARE_BYTES, np.uint8).data

        head = stream.read(1) + stream.read(1)
        self._use_readinto = isinstance(head, bytes) and hasattr(stream, "readinto")
        if head in _UTF16:
            self._stream = codecs.getreader(_UTF16[head])(stream, "replace")
            self._use_readinto = False
        else:
            self._filled = self._append(head)
            advance(self._filled)
        if self._refill() and bytes(self._buffer[: min(3, self._stop)]) == codecs.BOM_UTF8:
            self._start = 3

    def location(self, number: int | None = None) -> str:
        return f"{self.prefix}, line {number or self.number}"

    def error(self, cause: str, number: int | None = None) -> ValueError:
        """Return an error that names line `number`, or by default the current line."""
        return ValueError(f"{self.location(number)}: {cause}")

    def peek(self) -> bytes | None:
        """Return the current line, or None at the end."""
        if self._start == self._stop and not self._refill():
            return None
        line = self._match(self._start)[1]
        # Binary data has a NUL, or starts with the magic number of gzip or bzip2.
        if b"\0" in line or line.startswith((b"\x1f\x8b", b"BZh")):
            raise self.error(
                "this is not plain text; unpack an archive such as .zip or .tar.gz first, and "
                "give a compressed file as a path that ends in .gz, .bz2 or .xz"
            )
        return line

    def ahead(self) -> bytes:
        """Return the lines that are buffered, from the current one on, without moving."""
        return b"" if self.peek() is None else bytes(self._buffer[self._start : self._stop])

    def skip(self) -> None:
        """Move past the line that `peek` returned."""
        self._start = self._match(self._start).end()
        self.number += 1

    def tokens(self) -> list[bytes]:
        """Move to the next line that is not blank or a comment, and return its tokens, if any."""
        while (line := self.peek()) is not None:
            if tokens := tokens_before_comment(line):
                return tokens
            self.skip()
        return []

    def blocks(self) -> Iterator[parser.Block]:
        """Yield the remaining lines in blocks. Each is valid only until the next is requested."""
        while self._start < self._stop or self._refill():
            if self.rewrite:
                text = self._buffer[self._start : self._stop]
                text[:] = self.rewrite(bytes(text))
            block = parser.Block(self._buffer[self._start :], self._stop - self._start)
            yield block
            self._start = self._stop
            self.number += block.lines

    def rest(self) -> bytes:
        """Return all the remaining lines, without counting them."""
        parts = []
        while self._start < self._stop or self._refill():
            parts.append(bytes(self._buffer[self._start : self._stop]))
            self._start = self._stop
        return b"".join(parts)

    def unread(self, text: bytes, number: int) -> None:
        """Put whole lines before the remaining ones. The first of them is line `number`."""
        kept = bytes(self._buffer[self._start : self._filled])
        self._stop += len(text) - self._start
        self._start, self._filled, self.number = 0, len(text) + len(kept), number
        if self._filled + _SPARE_BYTES > len(self._buffer):
            self._buffer = pages.empty(self._filled + _SPARE_BYTES, np.uint8).data
        self._buffer[: self._filled] = text + kept

    def locate(self, offset: int) -> tuple[int, list[bytes]]:
        """Return the number and the tokens of the line at an offset in the current block."""
        before = bytes(self._buffer[self._start : self._start + offset])
        newlines = before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")
        start = max(before.rfind(b"\n"), before.rfind(b"\r")) + 1
        return self.number + newlines, tokens_before_comment(self._match(self._start + start)[1])

    def _match(self, start: int) -> re.Match[bytes]:
        match = _LINE.match(self._buffer, start, self._stop)
        assert match is not None
        return match

    def _refill(self) -> bool:
        """Discard the buffered whole lines, read more, and return whether there are any."""
        while True:
            rest = self._buffer[self._stop : self._filled]
            if self._at_eof and not rest:
                return False
            if self._at_eof or len(rest) > MAX_LINE_BYTES + 1:
                raise self.error(f"the line is longer than the limit of {MAX_LINE_BYTES} bytes")
            if self._filled >= len(self._buffer) - _SPARE_BYTES:
                self._enlarge(len(rest))
            self._buffer[: len(rest)] = rest
            self._filled = len(rest)
            self._read()
            self._start = 0
            self._stop = parser.size_of_lines(self._buffer[: self._filled], MAX_LINE_BYTES)
            if self._stop:
                return True

    def _enlarge(self, kept: int) -> None:
        size = min(_BUFFER_PER_THREAD * max(2, threads.available()), _LARGEST_BUFFER)
        size = max(size, 2 * kept + _SPARE_BYTES + 1)
        if size > len(self._buffer):
            self._buffer = pages.empty(size, np.uint8).data

    def _read(self) -> None:
        while (free_bytes := len(self._buffer) - _SPARE_BYTES - self._filled) > 0:
            if self._use_readinto:
                count = self._read_into(self._buffer[self._filled : self._filled + free_bytes])
            else:
                count = self._append(self._stream.read(max(free_bytes // 8, 1)))
            if count == 0:
                self._at_eof = True
                if self._filled and self._buffer[self._filled - 1] != ord("\n"):
                    self._filled += self._append(b"\n")
                return
            self._filled += count
            self._advance(count)

    def _read_into(self, out: memoryview) -> int:
        stream = self._stream
        # For many cores, where reading would be the serial part. On two: 1.1x for 2 M entries.
        if self._is_file and (count := files.read_at(stream.fileno(), stream.tell(), out)):
            stream.seek(count, os.SEEK_CUR)
            return count
        # This also confirms the end of the file, or raises the error that `read_at` met.
        return stream.readinto(out)

    def _append(self, text: bytes | str) -> int:
        encoded = text.encode(errors="replace") if isinstance(text, str) else text
        self._buffer[self._filled : self._filled + len(encoded)] = encoded
        return len(encoded)


@contextmanager
def read_lines(function: str, source: streams.File, progress: bool = False) -> Iterator[Lines]:
    with streams.open_stream(function, source, "read") as raw:
        size = None if raw is source or not raw.seekable() else os.fstat(raw.fileno()).st_size
        with (
            progress_bar(function, progress, size or None, "B") as advance,
            streams.decompressed(function, source, raw) as stream,
        ):
            if size and progress:
                advance = _advance_by_position(raw, advance)
            is_file = stream is raw and (size or 0) > _FIRST_BUFFER
            yield Lines(f"{function}: {streams.name_of(source)}", stream, advance, is_file)


def _advance_by_position(raw: Any, advance: Advance) -> Advance:
    """Report progress by the position in the file, as the decompressed size is unknown."""
    done = 0

    def update(amount: int) -> None:
        nonlocal done
        advance(raw.tell() - done)
        done = raw.tell()

    return update
