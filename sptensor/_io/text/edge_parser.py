"""Parsing the lines of an edge list, whose ids are numbers or any text."""

import io
import re
from collections import defaultdict
from functools import partial
from itertools import chain, count

import numpy as np

from sptensor._backend.cpu.groups import group, run_labels
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._io.text.edge_dialect import Dialect, read_dialect
from sptensor._io.text.entries import Entries, EntryLayout
from sptensor._io.text.reader import Lines, quoted
from sptensor._typing import Array, Shape

_DOUBLE = np.dtype(np.float64)
# It takes the place of an empty field's separator, so that the parser stops there.
_EMPTY = b"\x7f"
_LINES_AT_ONCE = 1 << 12
_INTEGER = re.compile(rb"0|-?[1-9][0-9]{0,17}")


def read_numbered(lines: Lines, shape: Shape | None = None, base: int = 0) -> Coordinates:
    return _parse(lines, read_dialect(lines, takes_text=False), shape, base)


def _explain(dialect: Dialect, cause: str, field: int, tokens: list[bytes]) -> str | None:
    if any(token.startswith(_EMPTY) for token in tokens):
        return "a field is empty"
    if cause in ("too few", "too many"):
        return dialect._replace(separator=None).fault(tokens)
    if field < 2 and (cause != "out of range" or tokens[field].startswith(b"-")):
        return (
            f"the id {quoted(tokens[field])} is not a whole number from 0; "
            "pass relabel=True to take any ids"
        )
    return _explain_weight(cause, 0, tokens[2:]) if field == 2 else None


def _explain_weight(cause: str, field: int, tokens: list[bytes]) -> str | None:
    weight = b" ".join(tokens)
    advice = "; numbers take a decimal point" * (b"," in weight)
    return None if cause == "infinite" else f"the weight {quoted(weight)} is not a number{advice}"


def _parse(lines: Lines, dialect: Dialect, shape: Shape | None, base: int) -> Coordinates:
    if dialect.separator in (b",", b";") or dialect.has_quotes:
        lines.rewrite = partial(_with_blanks, (dialect.separator or b"").strip())
    layout = EntryLayout(2, shape, _DOUBLE, dialect.columns - 2, base=base, suggest_options=True)
    layout.explain = partial(_explain, dialect)
    entries = Entries(lines, layout).finish()
    return Coordinates(entries.data, entries.coords, shape or (max(entries.shape),) * 2)


def _with_blanks(separator: bytes, text: bytes) -> bytes:
    """Turn separators and quotes into blanks, which are all that the parser knows."""
    codes = np.frombuffer(text, np.uint8)
    if separator:
        is_separator = codes == ord(separator)
        # Empty fields follow a separator, a blank or a line's end. The last ones do no harm.
        if is_separator[0] or (is_separator[1:] & (is_separator[:-1] | (codes[:-1] <= 34))).any():
            pattern = rb'(?<![^\r\n,])([ \t"]*),(?=[ \t",]*[^\s",#%])'.replace(b",", separator)
            text = re.sub(pattern, rb"\1" + _EMPTY, text)
    return text.translate(bytes.maketrans(separator + b'"', b" " * (len(separator) + 1)))


def read_labelled(lines: Lines) -> tuple[Coordinates, Array]:
    """Return the edges between the ranks of their ids, and the sorted ids."""
    text = lines.rest()
    labels, data, ids = _try_integers(_lines_of(lines, text)) or _read_text(_lines_of(lines, text))
    coords = [index.astype(coordinate_dtype([len(ids)])) for index in labels]
    return Coordinates(data, coords, (len(ids),) * 2), ids


def _lines_of(lines: Lines, text: bytes, number: int = 1) -> Lines:
    again = Lines(lines.prefix, io.BytesIO(text), lambda _: None, False)
    again.number = number
    return again


def _try_integers(lines: Lines) -> tuple[Array, Array, Array] | None:
    """Use the parser, unless it refuses the ids or would take "007" for 7."""
    try:
        dialect, number, text = read_dialect(lines, takes_text=False), lines.number, lines.rest()
        codes = np.frombuffer(b"\n" + text, np.uint8)
        starts = np.flatnonzero((codes[1:-1] == ord("0")) & (codes[:-2] - np.uint8(45) > 12))
        if not text or (codes[starts + 2] - np.uint8(ord("0")) < 10).any():
            return None
        entries = _parse(_lines_of(lines, text, number), dialect, None, 0)
    except ValueError:
        return None
    ids, runs, order = group(np.concatenate(entries.coords), entries.shape[0])
    return run_labels(runs, order).reshape(2, -1), entries.data, ids.astype(np.int64)


def _read_text(lines: Lines) -> tuple[Array, Array, Array]:
    dialect, number, text = read_dialect(lines, takes_text=True), lines.number, lines.rest()
    numbers: defaultdict[bytes, int] = defaultdict(count().__next__)
    labels, weights, all_lines = [np.empty(0, np.int64)], [], text.splitlines()
    for start in range(0, len(all_lines), _LINES_AT_ONCE):
        rows = _split(lines, dialect, all_lines[start : start + _LINES_AT_ONCE], number + start)
        fields = [*chain.from_iterable(rows)]
        if dialect.columns == 3:
            weights.append(b"\n".join([row[2] if row else b"" for row in rows]))
            del fields[2::3]
        labels.append(np.fromiter(map(numbers.__getitem__, fields), np.int64, len(fields)))
    try:
        are_integers = all(map(_INTEGER.fullmatch, numbers))
        names = [*map(int if are_integers else bytes.decode, numbers)]
    except UnicodeDecodeError as error:
        raise ValueError(f"{lines.prefix}: the id {quoted(error.object)} is not UTF-8") from None
    ids = np.array(names, np.int64 if are_integers else np.dtypes.StringDType())
    ids, ranks = np.unique(ids, return_inverse=True)
    ends = ranks[np.concatenate(labels)].reshape(-1, 2).T
    if dialect.columns == 2:
        return ends, np.ones(ends.shape[1]), ids
    # Each weight is on the line that it had, for the messages.
    layout = EntryLayout(0, (), _DOUBLE, explain=_explain_weight)
    data = Entries(_lines_of(lines, b"\n".join(weights), number), layout).values.finish()
    if len(data) < ends.shape[1]:
        raise ValueError(f"{lines.prefix}: a weight starts with '#' or '%'")
    return ends, data, ids


def _split(lines: Lines, dialect: Dialect, part: list[bytes], number: int) -> list[list[bytes]]:
    """Return the fields of each line, or none if it holds no edge."""
    rows = [line.split(dialect.separator) for line in part]
    text, separator = b"\n".join(part), dialect.separator
    needs_care = any(mark in text for mark in (b'"', b"#", b"%", b"\v", b"\f"))
    if separator and not needs_care:
        fields = text.replace(separator, b"\n").split(b"\n")
        needs_care = not all(fields) or fields != [*map(bytes.strip, fields)]
    if needs_care or {*map(len, rows)} != {dialect.columns}:
        rows = [*map(dialect.fields, part)]
        for offset, row in enumerate(rows):
            if row and (fault := dialect.fault(row)):
                raise lines.error(fault, number + offset)
    return rows
