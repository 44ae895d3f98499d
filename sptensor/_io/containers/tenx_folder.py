"""10x's folders: a Matrix Market file of features by barcodes, and a TSV file of names for each."""

import csv
import io
import os
import re

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._io.containers.members import ArrayInfo, Member, loaded_member
from sptensor._io.text.matrix_market import read_matrix
from sptensor._io.text.matrix_market_header import FIELDS, read_header
from sptensor._io.text.reader import read_lines
from sptensor._typing import Array

# GEO puts the sample's name in front. Hidden files, such as macOS adds to archives, are skipped.
_FILE = re.compile(
    r"(?!\.)(.*?)[-_.]?(matrix\.mtx|(?:features|genes|barcodes)\.tsv|peaks\.bed)(?:\.gz)?"
)


class TenxFolder:
    """Each matrix is a member, named by the prefix of its file."""

    def __init__(self, function: str, folder: str) -> None:
        self._function = function
        self._paths: dict[str, dict[str, str]] = {"matrix": {}, "features": {}, "barcodes": {}}
        matches = [*filter(None, map(_FILE.fullmatch, sorted(os.listdir(folder))))]
        # Cell Ranger ATAC has peaks in place of features.
        has_features = any(match[2] in ("features.tsv", "genes.tsv") for match in matches)
        for match in (x for x in matches if not (has_features and x[2] == "peaks.bed")):
            role = re.sub("genes|peaks", "features", match[2][:-4])
            self._paths[role].setdefault(match[1], os.path.join(folder, match[0]))

    def names(self) -> list[str]:
        return [*self._paths["matrix"]]

    def find(self, name: str) -> Member | None:
        if (path := self._paths["matrix"].get(name)) is None:
            return None

        def load(progress: bool) -> sparray:
            with read_lines(self._function, path, progress) as lines:
                return loaded_member(read_matrix(lines)).load(False)

        with read_lines(self._function, path) as lines:
            header = read_header(lines)
        if (header.format, header.symmetry) != ("coordinate", "general"):
            return loaded_member(load(False))  # Its header does not count the entries.
        return Member(ArrayInfo(header.shape, FIELDS[header.field], "coo", header.entries), load)

    def label_path(self, name: str, role: str) -> str | None:
        """Return a matrix's own file of "features" or "barcodes", or else a shared one."""
        paths = self._paths[role]
        if name in paths:
            return paths[name]
        shared = [path for prefix, path in paths.items() if prefix not in self._paths["matrix"]]
        if len(shared) > 1:
            raise ValueError(
                f"it has {len(shared)} files of {role}, and none has the matrix's prefix"
            )
        return shared[0] if shared else None

    def labels(self, name: str, role: str) -> Array | None:
        if (path := self.label_path(name, role)) is None:
            return None
        with read_lines(self._function, path) as lines:
            try:
                text = lines.rest().decode()
            except UnicodeDecodeError as error:
                raise ValueError(f"{lines.prefix}: it is not UTF-8 ({error})") from None
        table = csv.reader(io.StringIO(text, newline=""), delimiter="\t")
        rows = [row for row in table if "".join(row).strip()]
        if rows and all(len(row) == 1 and re.search("[,;]", row[0]) for row in rows):
            raise ValueError(f"{lines.prefix}: its fields must be separated by tabs")
        if path.removesuffix(".gz").endswith(".bed"):  # Named as in 10x's .h5, "chr1:10-20".
            return np.array([f"{x[0]}:{'-'.join(x[1:3])}" for x in rows if x[0][:1] != "#"], "T")
        # A feature's symbol follows its id, if it has both.
        return np.array([row[: 1 + (role == "features")][-1] for row in rows], "T")
