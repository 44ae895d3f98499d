"""Guarding HDF5's strings of variable length, which AnnData requires, against damage.

Such a dataset holds pointers into heaps of text. Gzip's checksum covers the pointers. The heaps
have none, so an attribute holds a CRC-32 of the text. It holds one of the pointers too: a program
that rewrites a string also moves it, and the attribute then no longer applies.
"""

import struct
import zlib
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from sptensor._typing import Array

CHECKSUMS = "sptensor_crc32"
HEAP_SIGNATURE = b"GCOL\1"


def _pointers(node: Any) -> bytes:
    starts = range(0, len(node), node.chunks[0])
    return b"".join(zlib.decompress(node.id.read_direct_chunk((x,))[1]) for x in starts)


def seal(node: Any, texts: Iterable[bytes]) -> list[int]:
    """Store the checksums of a gzipped vector of strings, and return where its heaps start."""
    pointers, file = _pointers(node), node.file
    crcs = zlib.crc32(pointers), zlib.crc32(b"\0".join(texts))
    node.attrs[CHECKSUMS] = np.array(crcs, "u4")
    fields = f"<u4,<u{file.id.get_create_plist().get_sizes()[0]},<u4"  # Length, heap and index.
    heaps = np.unique(np.frombuffer(pointers, fields)["f1"])
    return [file.userblock_size + x for x in heaps.tolist() if x]


def is_sealed(node: Any) -> bool:
    """Whether a node has checksums, and no other program has rewritten it since."""
    if CHECKSUMS not in node.attrs or not node.dtype.hasobject:
        return False
    try:
        return bool(zlib.crc32(_pointers(node)) == node.attrs[CHECKSUMS][0])
    except (TypeError, RuntimeError, zlib.error):  # It was copied into another layout.
        return False


def verified(node: Any, texts: Array) -> Array:
    """Return the strings that were read from a dataset, unless its checksum refutes them."""
    if is_sealed(node) and zlib.crc32(b"\0".join(texts)) != node.attrs[CHECKSUMS][1]:
        raise ValueError(f"it is damaged: the text of {node.name[1:]!r} fails its checksum")
    return texts


def fill_heaps(stream: BinaryIO, starts: Iterable[int]) -> None:
    """Fill the free end of each heap with ones.

    A damaged length sends HDF5 there. It loops for ever over zeros, but refuses ones.
    """
    for start in starts:
        stream.seek(start)
        signature, length = struct.unpack("<5s3xQ", stream.read(16))
        heap, at = stream.read(length - 16) if signature == HEAP_SIGNATURE else b"", 0
        while at + 16 <= len(heap):
            number, size = struct.unpack_from("<H6xQ", heap, at)
            if number == 0:
                stream.seek(start + 32 + at)
                stream.write(b"\xff" * (len(heap) - at - 16))
                break
            at += 16 + size + -size % 8
