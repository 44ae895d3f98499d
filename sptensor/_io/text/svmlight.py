"""The files of SVMlight and LIBSVM: on each line a target, and then pairs of index:value.

Each pair, target and query id is put on a line of its own, for the parser of entries to read.
"""

import io
import re
from itertools import islice, repeat

import numpy as np

from sptensor._arrays.compressed import csr_array
from sptensor._core.storage import Coordinates
from sptensor._io.text.entries import Entries, EntryLayout
from sptensor._io.text.reader import Lines, quoted
from sptensor._typing import Array, DType

# This tells the format from others: a line starts with any targets, and then a pair.
SIGNATURE = re.compile(rb"(?<![^\r\n])[ \t]*+(?:[-+.,\deE]++[ \t]++|(?<= ))(?:qid|\d++):[-+.\d]")

# scikit-learn writes this when it is given a comment.
_STATED_BASE = re.compile(rb"(?<![^\r\n])# Column indices are (zero|one)-based")
_COMMENT = re.compile(rb"[#%](?<!\S.).*")
# A lone space is how scikit-learn writes a row with neither labels nor features.
_LINE_START = re.compile(rb"\n( (?=\n)|)[ \t]*+([^\s:]++(?!:)|)[ \t]*+(qid:\S*+|)")
_BAD_PAIR = re.compile(rb"(?<!\S)(?![^\s:]++:[^\s:]++\s)\S++")
_EMPTY_FIELD = re.compile(rb"(?<![^\n,]),|[,:][\n#%]")
_SPLIT_PAIRS = bytes.maketrans(b" \t:", b"\r\r ")


class _Fields(Lines):
    """Text in which LF ends a line of the file, and CR separates the fields of one."""

    def __init__(self, prefix: str, text: bytes) -> None:
        self._text = text
        super().__init__(prefix, io.BytesIO(text), lambda _: None, False)

    def location(self, number: int | None = None) -> str:
        ends = islice(re.finditer(rb"\r\n?|\n", self._text), (number or self.number) - 1)
        return super().location(1 + sum(end[0] != b"\r" for end in ends))


def read_arrays(lines: Lines) -> dict[str, csr_array | Array]:
    """Return the matrix "X", the targets "y", and "qid" if there are query ids."""
    stated = _STATED_BASE.search(lines.ahead())
    spaces, targets, queries, rows = _take_apart(lines)
    counts, has_target, has_query = _count(rows, b":"), _is_given(targets), _is_given(queries)
    label_counts, is_row = _count(targets, b",") + has_target, has_target | has_query | (counts > 0)
    if is_multilabel := (label_counts[is_row] != 1).any():
        is_row |= _is_given(spaces)
    pairs = _read_pairs(lines, rows, counts.sum(), 1 if stated and stated[1] == b"one" else 0)
    # The format counts from 1, but scikit-learn by default from 0.
    if not stated and len(pairs.data) and pairs.coords[0].all():
        pairs = Coordinates(pairs.data, [pairs.coords[0] - 1], (pairs.shape[0] - 1,))
    arrays: dict[str, csr_array | Array] = {"X": _as_rows(pairs, counts[is_row])}
    if is_multilabel:
        labels = EntryLayout(1, None, np.dtype(float), 0, base=0, explain=_explain_label)
        arrays["y"] = _as_rows(_read_fields(lines, targets, labels).finish(), label_counts[is_row])
    else:
        arrays["y"] = _read_numbers(lines, targets, None)
    if has_query.any():
        for k in np.flatnonzero(is_row & ~has_query)[:1]:
            raise lines.error("it has no qid, but other lines have", k + 1)
        arrays["qid"] = _read_numbers(lines, queries, np.dtype(np.int64))
    return arrays


def _take_apart(lines: Lines) -> list[list[bytes]]:
    """Return for each line the three groups of `_LINE_START`, and the pairs that follow."""
    text = b"\n" + lines.rest()
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"#" in text or b"%" in text:
        text = _COMMENT.sub(b"\t", text)
    parts = _LINE_START.split(text)
    return [parts[k::4] for k in range(1, 5)]


def _count(fields: list[bytes], mark: bytes) -> Array:
    return np.fromiter(map(bytes.count, fields, repeat(mark)), np.int64, len(fields))


def _is_given(fields: list[bytes]) -> Array:
    return np.fromiter(map(len, fields), bool, len(fields))


def _read_pairs(lines: Lines, rows: list[bytes], count: int, base: int) -> Coordinates:
    text = b"\n".join([*rows, b""])
    rows.clear()
    try:
        fields = _Fields(lines.prefix, text.translate(_SPLIT_PAIRS))
        pairs = Entries(fields, EntryLayout(1, None, None, base=base)).finish()
        # `count` is the number of colons, so each pair has exactly one.
        if len(pairs.data) == count:
            return pairs
    except ValueError:
        if not _BAD_PAIR.search(text):
            raise
    bad = _BAD_PAIR.search(text)
    assert bad is not None
    number = text.count(b"\n", 0, bad.start()) + 1
    raise lines.error(f"expected index:value, but found {quoted(bad[0])}", number)


def _read_fields(lines: Lines, fields: list[bytes], layout: EntryLayout) -> Entries:
    text = b"\n".join([*fields, b""])
    if (layout.rank or b":" in text) and (empty := _EMPTY_FIELD.search(text)):
        raise lines.error("a label or a qid is empty", text.count(b"\n", 0, empty.start()) + 1)
    text = text.replace(b",", b"\r") if layout.rank else text.replace(b"qid:", b" ")
    return Entries(_Fields(lines.prefix, text), layout)


def _read_numbers(lines: Lines, fields: list[bytes], dtype: DType | None) -> Array:
    return _read_fields(lines, fields, EntryLayout(0, (), dtype)).values.finish()


def _explain_label(cause: str, field: int, tokens: list[bytes]) -> str:
    return (
        f"the label {quoted(tokens[0])} is not a whole number from 0, "
        "as it must be if some line has several labels or none"
    )


def _as_rows(entries: Coordinates, counts: Array) -> csr_array:
    parts = entries.data, entries.coords[0], np.append([0], np.cumsum(counts))
    return csr_array(parts, (len(counts), entries.shape[0]), copy=False)
