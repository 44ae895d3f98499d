"""How an edge list is written: its separator, its columns and its header row."""

import csv
import re
from typing import NamedTuple

from sptensor._io.text import matrix_market_header
from sptensor._io.text.reader import Lines, quoted, tokens_before_comment

_NUMBER = re.compile(rb"[+-]?(\d[\d.,]*|\.\d+)([eEdD][+-]?\d+)?|[+-]?(inf(inity)?|nan)", re.I)
# The names by which a header row is told from an edge between text ids.
_SOURCE, _TARGET = (
    re.compile(rb"(%b)([ _]?node)?([ _]?id)?|(node|vertex|id|gene|protein)[ _]?%b" % words, re.I)
    for words in [
        (b"source|src|from|head|user", b"[1a]"),
        (b"target|dst|dest|to|tail|item", b"[2b]"),
    ]
)
_COMMENT = re.compile(rb"^[ \t]*[%#].*|[ \t][%#](?:[ \t].*|$)", re.S)


def _is_number(field: bytes) -> bool:
    return _NUMBER.fullmatch(field) is not None


class Dialect(NamedTuple):
    separator: bytes | None  # None for any run of spaces and tabs.
    columns: int
    has_quotes: bool

    def fields(self, line: bytes) -> list[bytes]:
        """Split a line, without its comment and its empty last fields."""
        line = _COMMENT.sub(b"", line)
        if b'"' in line:
            text, separator = line.decode("latin-1").strip(), (self.separator or b" ").decode()
            text = text if self.separator else text.replace("\t", " ")
            try:
                row = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:  # A field is beyond its limit, so this is no edge anyway.
                row = [text]
            fields = [field.encode("latin-1").strip() for field in row]
        elif self.separator is None:
            fields = tokens_before_comment(line)
        else:
            fields = [field.strip() for field in line.split(self.separator)]
        if self.separator == b"\t":  # Several tabs may align the columns.
            return [*filter(None, fields)]
        while fields and not fields[-1]:
            fields.pop()
        return fields

    def fault(self, fields: list[bytes]) -> str | None:
        """Say what is wrong with the columns of a line, if anything."""
        if len(fields) == self.columns and all(fields):
            return None
        found = f"found {quoted((self.separator or b' ').join(fields))}"
        if len(fields) > 3:
            return f"an edge is two ids and a weight, and further columns are not read, but {found}"
        if not all(fields):
            return f"a field is empty: {found}"
        first = "two ids and a weight" if self.columns == 3 else "two ids"
        return f"expected {first}{', as on the first line' * (len(fields) > 1)}, but {found}"


def _dialect_of(line: bytes, takes_text: bool) -> Dialect:
    bare = re.sub(rb'"[^"]*"', b"x", _COMMENT.sub(b"", line)).strip()
    separator = next((mark[:1] for mark in (b";", b",\t", b"\t", b",") if mark in bare), None)
    words = bare.split(separator)[0].split() if separator else []
    # As in "1 2\t0.5" and "a b 0,5", though not in "Route 66,Chicago".
    if len(words) > 1 and (not takes_text or all(map(_is_number, words[2:] or words))):
        separator = None
    dialect = Dialect(separator, 2, b'"' in line)
    return dialect._replace(columns=min(max(len(dialect.fields(line)), 2), 3))


def _next_line(lines: Lines, takes_text: bool) -> bytes | None:
    """Move to the next line that is not blank, a comment, or a spreadsheet's empty row or hint."""
    while (line := lines.peek()) is not None:
        text = _COMMENT.sub(b"", line if takes_text else line.lstrip(b'"'))
        if text.strip(b' \t,;"') and not re.fullmatch(rb"sep=.", text):
            break
        lines.skip()
    return line


def read_dialect(lines: Lines, takes_text: bool) -> Dialect:
    """Move past any header row, and return the dialect of the first edge."""
    if matrix_market_header.at_banner(lines):
        raise lines.error("this is a Matrix Market file, which mmread reads")
    if (line := _next_line(lines, takes_text)) is None:
        return Dialect(None, 2, False)
    names, number = _dialect_of(line, True).fields(line), lines.number
    is_header = not any(map(_is_number, names))
    if is_header and takes_text and len(names) == 2:
        is_header = bool(_SOURCE.fullmatch(names[0]) and _TARGET.fullmatch(names[1]))
    if is_header:
        lines.skip()
        if (line := _next_line(lines, takes_text)) is None:
            return Dialect(None, 2, False)
    dialect = _dialect_of(line, takes_text)
    fields = dialect.fields(line)
    if is_header and len(names) > 1:
        is_late = bool({b"source", b"src", b"from"} & {name.lower() for name in names[1:]})
        if (
            not names[0]
            or len(names) < len(fields)
            or (is_late and any(map(_TARGET.fullmatch, names)))
        ):
            raise lines.error(
                "the first two columns must be the source and the target, in that order, with no "
                "row numbers before them",
                number,
            )
    if fault := dialect.fault(fields):
        raise lines.error(fault)
    return dialect
