"""The arrays in an .npz file: the one that `load_npz` gives, or several under prefixes."""

from contextlib import suppress
from typing import Any

from sptensor._arrays.base import sparray
from sptensor._io.access.progress import Advance, progress_bar
from sptensor._io.containers import npz
from sptensor._io.containers.archive import Archive
from sptensor._io.containers.datasets import Dataset
from sptensor._io.containers.members import (
    Member,
    compressed_member,
    dense_member,
    loaded_member,
    shape_from,
)
from sptensor._typing import Array

_PARTS = ("data", "indices", "indptr")


class _Dataset(Dataset):
    def __init__(self, archive: Archive, name: str, is_verified: bool) -> None:
        shape, _, dtype = archive.header(name)
        super().__init__(name, shape, dtype, None)
        self._archive = archive
        self._stream: Any = None
        # The CRCs of single blocks are cheap to verify, so `is_verified` does not skip them.
        self._is_verified = is_verified and not archive.has_block_crcs(name)

    def read_ranges(self, starts: Array, stops: Array, advance: Advance) -> Array:
        if (stops - starts).sum() == self.shape[0]:
            advance(self.nbytes)
            return self._archive.read(self.name)  # This verifies the checksum.
        out = super().read_ranges(starts, stops, advance)
        ranges = (x[starts < stops] * self.row_bytes for x in (starts, stops))
        if not (self._is_verified or self._archive.blocks_match(self.name, self.nbytes, *ranges)):
            self._archive.verify(self.name, self._stream)
            self._is_verified = True
        return out

    def read_into(self, out: Array, start: int) -> None:
        if self._stream is None:
            self._stream, self._offset = self._archive.bytes_of(self.name, self.nbytes)
        self._stream.seek(self._offset + start * self.row_bytes)
        if self._stream.readinto(out.reshape(-1).view("u1").data) != out.nbytes:
            raise ValueError(f"{self.name!r} is cut short")


class NpzMembers:
    def __init__(self, archive: Archive, progress: bool) -> None:
        self._archive, self._progress = archive, progress
        # Set by a caller that reads many parts, and has had the whole members verified once.
        self.is_verified = False
        self._is_single = "format" in archive or "fill_value" in archive
        # As in "adj_indptr" and "adj_matrix.indptr".
        prefixes = [name.removesuffix("indptr") for name in archive if name.endswith("indptr")]
        self._prefixes = {prefix.rstrip("_./"): prefix for prefix in prefixes}

    def names(self) -> list[str]:
        if self._is_single:
            return [""]
        names = [*self._prefixes]
        for name in self._archive:
            with suppress(Exception):  # Python objects or damage, which `find` reports.
                self._archive.header(name)
                names.append(name)
        return names

    def find(self, name: str) -> Member | None:
        archive = self._archive
        if self._is_single:
            return None if name else self._single()
        if name in self._prefixes:
            return self._compressed(self._prefixes[name])
        if name not in archive:
            return None
        shape, is_fortran, dtype = archive.header(name)
        if len(shape) != 2 or dtype.kind not in "biufc":
            return None
        if is_fortran:
            return loaded_member(archive.read(name))
        return dense_member(_Dataset(archive, name, self.is_verified))

    def _single(self) -> Member:
        archive = self._archive
        is_plain = not {"sptensor_format", "fill_value"} & {*archive}
        is_compressed = npz.read_format(archive) in ("csr", "csc")
        if is_compressed and is_plain and archive.header("shape")[0] == (2,):
            return self._compressed("")._replace(load=self._load)
        return loaded_member(self._load(self._progress))

    def _load(self, progress: bool) -> sparray:
        archive = self._archive
        with progress_bar("read", progress, archive.unread_bytes, "B") as archive.advance:
            array = npz.load_array("read", archive)
            archive.advance(archive.unread_bytes)
        return array

    def _compressed(self, prefix: str) -> Member:
        archive = self._archive
        data, indices, indptr = (
            _Dataset(archive, prefix + part, self.is_verified) for part in _PARTS
        )
        shape = shape_from(f"'{prefix}shape'", archive.read(f"{prefix}shape"))
        # Such files are CSR by custom, so a square matrix is taken to be.
        format = "csc" if shape[0] != indptr.length() - 1 == shape[1] else "csr"
        if f"{prefix}format" in archive:
            format = str(npz.read_scalar(archive, f"{prefix}format"))
        if format not in ("csr", "csc"):
            raise ValueError(f"'{prefix}format' is {format!r}, not csr or csc")
        return compressed_member(format, shape, data, indices, indptr)
