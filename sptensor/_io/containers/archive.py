"""Zip archives of .npy members. Reading never unpickles, and checks every declared size."""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor._core.runtime import pages
from sptensor._io.access.progress import Advance, progress_bar
from sptensor._typing import Array

if TYPE_CHECKING:
    import zipfile


_CHUNK_BYTES = 1 << 18
MAX_DEFLATE_RATIO = 1032  # The highest ratio that the deflate format can reach.
# Zip's local file header, which ends in the lengths of the name and of the extra fields.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP64_FIELD_BYTES = 20
# An extra field for padding, which readers skip: its header ID, its length and the alignment.
_ALIGNMENT_FIELD = struct.Struct("<HHH")
_ALIGNMENT = 64
# An extra field in the directory that lets part of a stored member be verified: its header ID, its
# length and a block size. The member's running CRC-32 follows, at the start of each block of data.
_BLOCKS_FIELD, _BLOCKS_ID, _MAX_BLOCKS = struct.Struct("<HHQ"), 0x7073, 4096


@contextmanager
def new_zip(stream: Any, compressed: bool) -> Iterator[zipfile.ZipFile]:
    """Yield an empty zip file, which is finished only if the block succeeds."""
    import zipfile

    method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(stream, "w", method, compresslevel=1) as archive:
        try:
            yield archive
        except BaseException:
            # Closing with a half-opened member would hide the error behind a ValueError.
            archive.fp = None
            raise


def write_archive(
    function: str, stream: Any, members: dict[str, list[Array]], compressed: bool, progress: bool
) -> None:
    """Write an .npy file for each member. Several arrays in a list are stacked along axis 0."""
    total = sum(part.nbytes for parts in members.values() for part in parts)
    with (
        progress_bar(function, progress, total, "B") as advance,
        new_zip(stream, compressed) as archive,
    ):
        for name, parts in members.items():
            entry = f"{name}.npy" if compressed else _aligned_entry(archive, f"{name}.npy")
            header = np.lib.format.header_data_from_array_1_0(parts[0])
            if len(parts) > 1:
                header["shape"] = (len(parts), *parts[0].shape)
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                crcs = []
                for part in parts:
                    for chunk in _chunks(part):
                        # zipfile's private running CRC spares a second pass. Should it be wrong,
                        # readers fall back on verifying the whole member.
                        crcs.append(getattr(member, "_crc", 0))
                        member.write(chunk)
                        advance(len(chunk))
            if not isinstance(entry, str) and len(parts) == 1 < len(crcs):
                stride = -(-len(crcs) // _MAX_BLOCKS)
                table = np.array(crcs[::stride], "<u4").tobytes()
                field = _BLOCKS_FIELD.pack(_BLOCKS_ID, 8 + len(table), stride * _CHUNK_BYTES)
                entry.extra += field + table


def _aligned_entry(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Return an entry padded so that its contents are aligned for memory mapping."""
    import zipfile

    assert archive.fp is not None
    entry = zipfile.ZipInfo(name)
    header_size = _LOCAL_HEADER.size + len(name) + _ALIGNMENT_FIELD.size + _ZIP64_FIELD_BYTES
    padding = -(archive.fp.tell() + header_size) % _ALIGNMENT
    entry.extra = _ALIGNMENT_FIELD.pack(0xA11E, 2 + padding, _ALIGNMENT) + bytes(padding)
    return entry


def _chunks(array: Array) -> Iterator[memoryview]:
    contents = array.reshape(-1).view(np.uint8).data
    for start in range(0, len(contents), _CHUNK_BYTES):
        yield contents[start : start + _CHUNK_BYTES]


def _block_crcs(entry: zipfile.ZipInfo) -> tuple[int, list[int]]:
    """Return the size of a stored member's blocks, or 0, and its running CRC-32 at their bounds."""
    extra = entry.extra
    while len(extra) >= _BLOCKS_FIELD.size and not entry.compress_type:
        code, length, block = _BLOCKS_FIELD.unpack_from(extra)
        if code == _BLOCKS_ID and not length % 4:
            return block, [*np.frombuffer(extra[12 : 4 + length], "<u4").tolist(), entry.CRC]
        extra = extra[4 + length :]
    return 0, []


def check_directory(archive: zipfile.ZipFile) -> None:
    """Raise if damage to a zip's directory, which has no checksum, hides a member."""
    assert archive.fp is not None
    for entry in archive.filelist:
        archive.fp.seek(max(entry.header_offset, 0))
        header = archive.fp.read(_LOCAL_HEADER.size)
        name = entry.orig_filename.encode("utf-8" if entry.flag_bits & 0x800 else "cp437")
        # An entry's comment holds the entries after it if its length is too large.
        if b"PK\1\2" in entry.comment or (
            len(header) == _LOCAL_HEADER.size
            and header.startswith(b"PK\3\4")
            and archive.fp.read(_LOCAL_HEADER.unpack(header)[0]) != name
        ):
            raise ValueError(f"it is damaged: its directory is wrong at {entry.filename[:80]!r}")


class Archive:
    """An archive's members by name. Errors are ValueErrors; the caller adds the file's name."""

    def __init__(self, archive: zipfile.ZipFile, size: int, mapping: Any, advance: Advance) -> None:
        self._archive, self._size, self._mapping, self.advance = archive, size, mapping, advance
        self._entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.filelist}
        self.unread_bytes = sum(entry.file_size for entry in archive.filelist)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def read(self, name: str, sealed: bool = False) -> Array:
        """Return a member, which is permanently read-only if it is `sealed` or memory-mapped."""
        entry = self._checked_entry(name)
        with self._archive.open(entry) as member:
            shape, fortran, dtype = _read_npy_header(name, member, entry.file_size)
            size = math.prod(shape) * dtype.itemsize
            if self._mapping is None:
                array = pages.empty(shape[::-1] if fortran else shape, dtype)
                for chunk in _chunks(array):
                    if member.readinto(chunk) != len(chunk):  # type: ignore[attr-defined]
                        raise ValueError(f"'{name}' is cut short")
                    self.advance(len(chunk))
                array = pages.seal(array) if sealed else array
            else:
                _, start = self.bytes_of(name, size)
                contents = np.frombuffer(self._mapping, np.uint8, size, start)
                array = contents.view(dtype).reshape(shape[::-1] if fortran else shape)
                self.advance(size)
        self.unread_bytes -= size
        return array.T if fortran else array

    def header(self, name: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        """Return a member's shape, whether it is in Fortran order, and its dtype."""
        entry = self._checked_entry(name)
        with self._archive.open(entry) as member:
            return _read_npy_header(name, member, entry.file_size)

    def bytes_of(self, name: str, size: int) -> tuple[Any, int]:
        """Return a stream, and where in it the last `size` bytes of a member start."""
        entry, file = self._checked_entry(name), self._archive.fp
        if entry.compress_type or file is None:
            return self._archive.open(entry), entry.file_size - size
        # zipfile's streams seek by reading, so a stored member is read from the file itself.
        file.seek(entry.header_offset)
        start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)), file.tell())
        return file, start + entry.file_size - size

    def has_block_crcs(self, name: str) -> bool:
        return bool(_block_crcs(self._entries[name])[0])

    def blocks_match(self, name: str, size: int, starts: Array, stops: Array) -> bool:
        """Verify a member's header, and the blocks that hold these ranges of its `size` bytes."""
        import zlib

        block, crcs = _block_crcs(entry := self._entries[name])
        if not block or block > size or len(crcs) != -(-size // block) + 1:
            return False
        file, offset = self.bytes_of(name, size)
        file.seek(offset + size - entry.file_size)
        if zlib.crc32(file.read(entry.file_size - size)) != crcs[0]:
            return False
        bounds = zip((starts // block).tolist(), (-(-stops // block)).tolist(), strict=True)
        for k in sorted({k for first, last in bounds for k in range(first, last)}):
            file.seek(offset + k * block)
            if zlib.crc32(file.read(min(block, size - k * block)), crcs[k]) != crcs[k + 1]:
                return False
        return True

    def verify(self, name: str, stream: Any = None) -> None:
        """Verify a whole member, by reading to the end of its open `stream` if it is compressed."""
        entry = self._checked_entry(name)
        stream = stream if stream and entry.compress_type else self._archive.open(entry)
        while stream.read(_CHUNK_BYTES):
            pass

    def _checked_entry(self, name: str) -> zipfile.ZipInfo:
        import zipfile

        if name not in self._entries:
            raise ValueError(f"it has no member '{name}'")
        entry = self._entries[name]
        stored = entry.compress_type == zipfile.ZIP_STORED
        if self._mapping is not None and not stored:
            raise ValueError("it is compressed; to map it, save it with compressed=False")
        if not stored and entry.compress_type != zipfile.ZIP_DEFLATED:
            raise ValueError(f"'{name}' is compressed with another method than deflate")
        max_size = min(entry.compress_size, self._size) * (1 if stored else MAX_DEFLATE_RATIO)
        if entry.file_size > max_size or not 0 <= entry.header_offset < self._size:
            raise ValueError(f"'{name}' claims {entry.file_size} bytes that the file cannot hold")
        return entry


def _read_npy_header(
    name: str, member: Any, size: int
) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    from tokenize import TokenError

    npy = np.lib.format
    try:
        is_version_1 = npy.read_magic(member) == (1, 0)
        header = (npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0)(member)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise ValueError(f"'{name}' is not a NumPy array ({error})") from None
    if header[2].hasobject:
        raise ValueError(f"'{name}' holds Python objects, which are never unpickled")
    if header[2].shape or not header[2].itemsize:
        raise ValueError(f"'{name}' has the dtype {header[2]}, which no array can have")
    shape, held = header[0], size - member.tell()
    if min(shape, default=0) < 0 or math.prod(shape) * header[2].itemsize != held:
        raise ValueError(
            f"'{name}' claims the shape {shape} of {header[2]}, but holds {held} bytes"
        )
    return header


@contextmanager
def read_archive(function: str, stream: Any, mapped: bool, progress: bool) -> Iterator[Archive]:
    import mmap
    import zipfile
    import zlib

    try:
        size = stream.seek(0, io.SEEK_END)
        with zipfile.ZipFile(stream) as archive:
            check_directory(archive)
            total = sum(entry.file_size for entry in archive.filelist)
            mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if mapped else None
            stream.seek(0, io.SEEK_END)  # On Windows, mapping moves the file behind its buffer.
            with progress_bar(function, progress, total, "B") as advance:
                members = Archive(archive, size, mapping, advance)
                yield members
                advance(members.unread_bytes)
    # zipfile raises RuntimeError for encryption, and its subclass for features that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is damaged, or is not an .npz file ({error})") from None
