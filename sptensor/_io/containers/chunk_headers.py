"""The sizes that compressed chunks declare. Decoders trust them, and crash if they are wrong."""

import struct
from typing import Any

_ZSTD_MAGIC = 0xFD2FB528


def decoded_size(name: str, codec: str, chunk: Any, itemsize: int) -> int:
    """Return the size that a chunk says it decodes to, or 0. Raise if it is cut short."""
    view = memoryview(chunk).cast("B")
    try:
        stored, decoded = _declared_sizes(codec, view, itemsize)
    except (struct.error, ValueError):
        stored, decoded = len(view) + 1, 0
    if stored > len(view):
        raise ValueError(f"it is damaged: a chunk of {name!r} is shorter than its header says")
    return decoded


def _declared_sizes(codec: str, chunk: memoryview, itemsize: int) -> tuple[int, int]:
    """Return the stored and the decoded size, each 0 if the codec does not declare it."""
    (first,) = struct.unpack_from("<I", chunk)
    if codec == "blosc":
        decoded, _, stored = struct.unpack_from("<III", chunk, 4)
        return stored, decoded
    if codec == "bzip2":  # It declares no size, and HDF5's filter hangs on a truncated stream.
        import bz2

        return 0, len(bz2.decompress(chunk))
    if codec.startswith("vlen-"):  # A count, and then each item after its length.
        return 4 + 4 * first, 0
    if codec == "zstd" and first == _ZSTD_MAGIC:  # A frame, as in RFC 8878.
        (flags,) = struct.unpack_from("B", chunk, 4)
        start = 6 - (flags >> 5 & 1) + (0, 1, 2, 4)[flags & 3]
        end = start + (flags >> 5 & 1, 2, 4, 8)[flags >> 6]
        decoded = int.from_bytes(chunk[start:end], "little") if flags >> 7 else 0
        # Each block starts with 24 bits: whether it is the last, its type and its size.
        while True:
            low, high = struct.unpack_from("<BH", chunk, end)
            end += 3 + (1 if low >> 1 & 3 == 1 else high << 5 | low >> 3)
            if low & 1:
                return end, decoded
    if codec in ("hdf5-lz4", "bitshuffle"):  # Two sizes, and then each block after its length.
        decoded, block = struct.unpack_from(">QI", chunk)
        # Bitshuffle packs elements in eights, and copies the rest.
        rest, end = decoded % (8 * itemsize) if codec == "bitshuffle" else 0, 12
        for _ in range(0, decoded - rest, block):
            end += 4 + struct.unpack_from(">I", chunk, end)[0]
        return end + rest, decoded
    return 0, first if codec == "lz4" else 0
