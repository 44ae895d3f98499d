"""A Zarr array as a dataset: which chunks are stored, and checking each before it is decoded."""

import dataclasses
import io
import math
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._io.containers.archive import MAX_DEFLATE_RATIO
from sptensor._io.containers.chunk_headers import decoded_size
from sptensor._io.containers.datasets import FREE_BYTES, MAX_RATIO, Box, Dataset
from sptensor._typing import Array, Shape

_CHECKED_CODECS = re.compile("blosc|zstd|lz4|vlen-.*|fletcher32|jenkins_lookup3")
_NO_CHUNK = 2**64 - 1


class _Filter:
    """A filter of format 2 that only checks what passes through it."""

    codec_id = "check"

    def __init__(self, check: Callable[[Any], None]) -> None:
        self._check = check

    def decode(self, chunk: Any, out: Any = None) -> Any:
        self._check(chunk)
        return chunk

    # Zarr requires these names, but does not call them to read.
    encode = get_config = from_config = decode


@cache
def _codec_class() -> Any:
    """Return a class like `_Filter` for format 3. Its base needs zarr to be imported."""

    @dataclasses.dataclass(frozen=True)
    class Codec(require("zarr.abc.codec", "zarr").BytesBytesCodec):  # type: ignore[misc]
        check: Callable[[Any], None]
        is_fixed_size = True

        async def _decode_single(self, chunk: Any, spec: Any) -> Any:
            self.check(chunk.as_numpy_array())
            return chunk

        def compute_encoded_size(self, size: int, spec: Any) -> int:
            return size

    return Codec


class ZarrDataset(Dataset):
    """`files()` gives the size of each of the array's files, and `open(name)` opens one."""

    omits_fill = True

    def __init__(
        self,
        name: str,
        node: Any,
        is_text: bool,
        files: Callable[[], dict[str, int]],
        open: Callable[[str], Any],
        holds_every_chunk: Callable[[], bool],
    ) -> None:
        super().__init__(name, node.shape, node.dtype, node.chunks, is_text)
        self._files, self._open, self._holds_every_chunk = files, open, holds_every_chunk
        self._node = node
        self.fill = np.zeros((), self.dtype) if node.fill_value is None else node.fill_value

    def read_box(self, box: Box) -> Array:
        return self._checked_node[box]

    @cached_property
    def _checked_node(self) -> Any:
        metadata, zarr = self._node.metadata, require("zarr", "zarr")
        if metadata.zarr_format == 2:
            codecs = filter(None, (*(metadata.filters or ()), metadata.compressor))
            changes = {"filters": (*self._with_checks(codecs),) or None, "compressor": None}
        else:
            changes = {"codecs": (*self._with_checks(metadata.codecs),)}
        metadata = dataclasses.replace(metadata, **changes)
        return zarr.Array(zarr.AsyncArray(metadata, self._node.store_path))

    def _with_checks(self, codecs: Any) -> Iterator[Any]:
        """Codecs are undone from last to first, so a check goes after its codec."""
        is_old = self._node.metadata.zarr_format == 2
        for codec in codecs:
            name = codec.codec_id if is_old else codec.to_dict()["name"].removeprefix("numcodecs.")
            if name == "sharding_indexed":
                yield dataclasses.replace(codec, codecs=(*self._with_checks(codec.codecs),))
                continue
            yield codec
            if _CHECKED_CODECS.fullmatch(name):
                yield (_Filter if is_old else _codec_class())(partial(self._check_header, name))

    def _check_header(self, codec: str, chunk: Any) -> None:
        size = decoded_size(self.name, codec, chunk, self.dtype.itemsize)
        # Text and filters can make a chunk larger than its elements.
        if size > max(FREE_BYTES, 2 * self.chunk_bytes, MAX_DEFLATE_RATIO * len(chunk)):
            raise ValueError(f"it is damaged: a chunk of {self.name!r} claims {size} bytes")

    def survey(self) -> tuple[int, int]:
        node, stored = self._node, 0
        self._written: list[Shape] = []
        for name, size in self._files().items():
            position = tuple(map(int, re.findall("[0-9]+", name)))
            if len(position) != node.ndim or node.metadata.encode_chunk_key(position) != name:
                continue
            if not size:
                raise ValueError(f"it is damaged: a chunk of {self.name!r} is empty")
            corner = tuple(map(int.__mul__, position, node.shards or node.chunks))
            corners = self._in_shard(name, corner) if node.shards else [corner]
            self._written += [x for x in corners if all(map(int.__lt__, x, self.shape))]
            stored += size
        if len(self._written) < self.chunk_count and self._holds_every_chunk():
            raise ValueError(f"it is damaged: a chunk of {self.name!r} is missing")
        return len(self._written), MAX_RATIO * stored

    def written_corners(self) -> Any:
        return self._written

    def _in_shard(self, name: str, corner: Shape) -> list[Shape]:
        """Return the corners of a shard's chunks. Zarr reads a truncated one as fill values."""
        (codec,) = self._node.metadata.codecs
        grid = tuple(map(int.__floordiv__, self._node.shards, self.chunks))
        options = codec.to_dict()["configuration"]
        order = ">" if "'big'" in str(options["index_codecs"]) else "<"
        length = 16 * math.prod(grid) + 4 * (len(codec.index_codecs) - 1)  # With its checksum.
        with self._open(name) as file:
            size = file.seek(0, io.SEEK_END)
            if size >= length:
                file.seek(size - length if options["index_location"] == "end" else 0)
                index = np.frombuffer(file.read(length), f"{order}u8", 2 * math.prod(grid))
                index = index.reshape(*grid, 2)
                is_written = (index != _NO_CHUNK).any(axis=-1)
                starts, lengths = index[is_written].astype(float).T
                if ((lengths > 0) & (starts + lengths <= size)).all():
                    corners = np.argwhere(is_written) * self.chunks + corner
                    return [*map(tuple, corners.tolist())]
        raise ValueError(f"it is damaged: a shard of {self.name!r} is shorter than its index says")
