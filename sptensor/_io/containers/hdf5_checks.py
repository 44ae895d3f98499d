"""Damage that HDF5 does not notice: a global heap that would hang it, and a short LZF chunk."""

import io
import os
import struct
from typing import Any

from sptensor._arguments.extras import require

_HEAP_SIGNATURE = b"GCOL\1\0\0\0"
# An object in a heap starts with its index and its size, in 16 bytes.
_HEAP_OBJECT = struct.Struct("<H6xI")


class CheckedStream:
    """A file for h5py that checks each global heap, which holds text, as HDF5 loads it."""

    def __init__(self, stream: Any) -> None:
        for name in "write", "truncate", "flush":  # h5py needs these only to write.
            setattr(self, name, getattr(stream, name, None))
        self.read, self.seek, self.tell = stream.read, stream.seek, stream.tell
        self._readinto = getattr(stream, "readinto", self._copy_into)
        self._checked: set[int] = set()

    def _copy_into(self, buffer: memoryview) -> int:
        return io.BytesIO(self.read(len(buffer))).readinto(buffer)

    def readinto(self, buffer: Any) -> int:
        count: int = self._readinto(view := memoryview(buffer).cast("B"))
        if view[:8] == _HEAP_SIGNATURE and (start := self.tell() - count) not in self._checked:
            size = min(int.from_bytes(view[8:12], "little"), self.seek(0, os.SEEK_END) - start)
            self.seek(start)
            _check_heap(self.read(size))
            self.seek(start + count)
            self._checked.add(start)
        return count


def _check_heap(heap: bytes) -> None:
    at, last = 16, len(heap) - 16
    while at <= last:
        index, size = _HEAP_OBJECT.unpack_from(heap, at)
        if not (index or size):
            raise ValueError("it is damaged: a heap of text has a wrong length")
        # Objects are padded to 8 bytes. Index 0 is the free space, whose size counts its header.
        at += (16 + size + 7) & -8 if index else size


class LzfChecker:
    """Tells whether LZF chunks decode to `size` bytes.

    After a short chunk h5py's filter returns uninitialised memory, and it reports no length. So
    this appends a sentinel to the chunk, has the filter decode both, and sees where that lands.
    """

    def __init__(self, size: int) -> None:
        file = require("h5py", "hdf5").File(
            os.urandom(8).hex(), "w", driver="core", backing_store=False, rdcc_nbytes=0
        )
        self._scratch = file.create_dataset("a", size + 8, "u1", chunks=size + 8, compression="lzf")

    def is_whole(self, chunk: bytes) -> bool:
        sentinel = os.urandom(8)  # A new one, since the last may still be in memory.
        self._scratch.id.write_direct_chunk(
            (0,), chunk + b"\7" + sentinel
        )  # 7 means 8 literal bytes.
        return bool(self._scratch[-8:].tobytes() == sentinel)
