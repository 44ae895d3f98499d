"""Guarding HDF5's strings of variable length, which AnnData requires, against damage.

Such a dataset holds pointers into heaps of text. Gzip's checksum covers the pointers. The heaps
have none, so an attribute holds a CRC-32 of the text. It holds one of the pointers too: a program
that rewrites a string also moves it, and the attribute then no longer applies.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from sptensor._typing import Array

CHECKSUMS = "sptensor_crc32"


def _pointers(node: Any) -> bytes:
    starts = range(0, len(node), node.chunks[0])
    return b"".join(zlib.decompress(node.id.read_direct_chunk((x,))[1]) for x in starts)


def seal(node: Any, texts: Iterable[bytes]) -> None:
    """Store the checksums of a gzipped vector of strings."""
    crcs = zlib.crc32(_pointers(node)), zlib.crc32(b"\0".join(texts))
    node.attrs[CHECKSUMS] = np.array(crcs, "u4")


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
