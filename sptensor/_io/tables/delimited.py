"""CSV and other delimited text, whose rows Arrow splits and whose numbers our parser reads."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sptensor._arguments.extras import require
from sptensor._core.runtime import threads
from sptensor._core.storage import Coordinates
from sptensor._io.access.streams import File
from sptensor._io.tables.arrow import arrow
from sptensor._io.text.entries import Entries, EntryLayout
from sptensor._io.text.reader import MAX_LINE_BYTES, Lines, quoted, read_lines
from sptensor._typing import Array

# In order of preference: the later ones are likelier inside a field. A space means any blanks.
SEPARATORS = (b"\t", b";", b",", b" ")
MAX_TITLE_LINES = 100
# What a spreadsheet saves for a formula that failed, such as #N/A or #REF!. It is no comment.
_FAILED_CELL = rb"#(?=N/A|(?:REF|VALUE|NUM|DIV/0)!|NAME\?)"
# The start of a comment. Among text ids, such as "#python", a blank must follow the # or %.
COMMENT, TEXT_COMMENT = rb'[ \t]*+"?(?!%b)[#%%]' % _FAILED_CELL, rb"[ \t]*+[#%]++(?![^ \t\r\n])"
# The parser would skip an empty field. This byte, which is no number, marks one instead.
_EMPTY = b"\x7f"


class Dialect(NamedTuple):
    separator: bytes
    width: int  # The number of fields in each row.
    has_quotes: bool = True


def split_row(line: bytes, separator: bytes) -> list[str]:
    """Return the fields of one line, as far as the csv module's limit on a field."""
    text = _without_padding(line[: csv.field_size_limit()] + b"\n", separator)
    return next(csv.reader([text.decode(errors="replace")], delimiter=separator.decode())) or [""]


def _without_padding(text: bytes, separator: bytes) -> bytes:
    """Remove the blanks around fields, but not those inside quotes."""
    blank = rb"[ ]" if separator == b"\t" else rb"[ \t]"
    inside = rb"[^\r\n%b]" % separator
    if separator == b" ":
        text = re.sub(rb'((?<!\S)(?:"[^"]*")++ ?)|[ \t]+', lambda m: m[1] or b" ", text)
    padding = rb"(?<!%b)%b++|(?<!%b)%b++(?!%b)" % (inside, blank, blank, blank, inside)
    return re.sub(rb'(?<!%b)%b*+((?:"[^"]*")++)|%b' % (inside, blank, padding), rb"\1", text)


def find_header(lines: Lines, names: Sequence[str]) -> tuple[Dialect, tuple[int, ...], list[str]]:
    """Move past the first line that has these names. Return their positions and all its names."""
    seen: list[bytes] = []
    while len(seen) < MAX_TITLE_LINES and (line := lines.peek()) is not None:
        lines.skip()
        # NumPy and SNAP put the names in a comment.
        for text, separator in product((line.lstrip(b"#% "), line), (b",", *SEPARATORS, b"|")):
            fields = split_row(text, separator)
            if not {*names} <= {*fields}:
                continue
            # A comment may use the names in a sentence.
            below = lines.peek() if separator == b" " and re.match(COMMENT, line) else None
            if below and len(split_row(below, separator)) != len(fields):
                break
            for name in (name for name in names if fields.count(name) > 1):
                raise lines.error(f"several columns are named {name!r}", lines.number - 1)
            return Dialect(separator, len(fields)), (*map(fields.index, names),), fields
        seen.append(line)
    first = next((line for line in seen if line and line[:1] not in b"#%"), b"")
    raise ValueError(
        f"{lines.prefix}: no header has the columns {[*names]}; the first row is {quoted(first)}"
    )


def parse_numbers(lines: Lines, dialect: Dialect, layout: EntryLayout) -> Coordinates:
    """Parse rows that hold nothing but indices and a value, a block at a time and without Arrow."""
    lines.rewrite = partial(_with_blanks, dialect)
    explain = layout.explain
    layout.explain = lambda cause, field, tokens: (
        "a field is empty" if _EMPTY in b"".join(tokens) else explain(cause, field, tokens)
    )
    return Entries(lines, layout).finish()


def _with_blanks(dialect: Dialect, text: bytes) -> bytes:
    """Turn separators and quotes into blanks, which are all that the parser knows."""
    text = re.sub(_FAILED_CELL, _EMPTY, text) if b"#" in text else text
    if not (separator := dialect.separator.strip()) and not dialect.has_quotes:
        return text
    if separator and b" " in text:  # "1 000" must not become two fields.
        text = re.sub(rb" (?<=\d )(?=\d)", b"_", text)
    codes = np.frombuffer(text, np.uint8)
    if separator:
        is_separator = codes == ord(separator)
        # A field can be empty only where a separator follows another, a blank, a quote or a line's
        # end, which are all <= 34. Testing that before the search gains 7x for 300,000 edges. Empty
        # fields at the end of a line are allowed.
        if is_separator[0] or (is_separator[1:] & (is_separator[:-1] | (codes[:-1] <= 34))).any():
            pattern = rb'(?<![^\r\n,])([ \t"]*),(?=[ \t",]*[^\s",#%])'
            text = re.sub(pattern.replace(b",", re.escape(separator)), rb"\1" + _EMPTY, text)
    return text.translate(bytes.maketrans(separator + b'"', b" " * (len(separator) + 1)))


class Columns:
    """Some columns of the remaining lines, as text. Empty rows are kept, to count lines by.

    `comment` is the pattern for the start of a comment. With it, no field may span lines.
    """

    def __init__(
        self,
        lines: Lines,
        dialect: Dialect,
        wanted: Sequence[int],
        comment: bytes | None = None,
        names: Sequence[str] = (),
    ) -> None:
        self._arrow, self._compute = arrow()
        self._lines, self._dialect, self._first = lines, dialect, lines.number
        # An empty row is added as a sentinel. If it goes missing, a quote was never closed.
        text = lines.rest() + b"\n"
        self._comment, self._has_quotes = comment, b'"' in text
        if dialect.separator == b" " and not self._has_quotes:
            # KONECT has tabs and trailing blanks. Sparing `_without_padding` gains 17x to 22x for
            # 300,000 edges.
            text = text.replace(b"\t", b" ")
            text = text.replace(b" \n", b"\n") if b" \n" in text[:1000] else text
        if comment and (b"#" in text or b"%" in text):
            text = re.sub(rb"(?<![^\r\n])%b[^\r\n]*" % comment, self._drop_comment, text)
        text, table = self._split(text, wanted)
        self._columns = {k: table[str(k)][:-1] for k in wanted}
        is_empty = np.stack([column.is_null().to_numpy() for column in table.columns])
        is_row: Array = ~np.asarray(is_empty.all(0))
        if is_row[-1]:
            raise self.error("a quote is never closed", len(table) - 1)
        if comment and self._has_quotes:
            for column in table.columns:
                self._refuse(column, r"[\r\n]", "runs past its line, since a quote is not closed")
        if not is_row[:-1].all() and table.num_columns < dialect.width:
            # Tell blank lines from rows that are empty only in the wanted columns. The other
            # columns may have any encoding.
            every = self._parse(text, range(dialect.width), False, "binary").columns
            is_row = np.any([column.is_valid().to_numpy() for column in every], 0)
        for row in np.flatnonzero(is_row & is_empty.any(0))[:1]:
            column = int(table.column_names[is_empty[:, row].argmax()])
            name = f"{names[wanted.index(column)]!r}" if names else f"at position {column}"
            raise self.error(f"a field is empty, in the column {name}", row)

    def _drop_comment(self, match: re.Match[bytes]) -> bytes:
        separator, width, _ = self._dialect
        may_be_id = self._comment is TEXT_COMMENT and separator != b" "
        if may_be_id and len(split_row(match[0], separator)) == width:
            row = len(match.string[: match.start()].splitlines())
            cause = "may be a comment or a row; remove it, or put its first field in quotes"
            raise self.error(f"{quoted(match[0])} {cause}", row)
        return b""

    def _refuse(self, column: Any, pattern: str, cause: str) -> None:
        found = self._compute.match_substring_regex(column, pattern)
        if (row := self._compute.index(found, True).as_py()) >= 0:
            raise self.error(f"{quoted(column[row].as_py().encode())} {cause}", row)

    def error(self, cause: str, row: Any) -> ValueError:
        return self._lines.error(cause, self._first + int(row))

    def _parse(
        self, text: bytes, wanted: Sequence[int], use_threads: bool, type: str = "string"
    ) -> Any:
        arrow_csv, names = require("pyarrow.csv", "tables"), [*map(str, range(self._dialect.width))]
        return arrow_csv.read_csv(
            self._arrow.BufferReader(text),
            arrow_csv.ReadOptions(
                use_threads=use_threads, block_size=2 * MAX_LINE_BYTES, column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=self._dialect.separator.decode(),
                newlines_in_values=self._has_quotes,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, type),
                include_columns=[names[k] for k in sorted({*wanted})],
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _split(self, text: bytes, wanted: Sequence[int]) -> tuple[bytes, Any]:
        separator, trim = self._dialect.separator, self._compute.ascii_trim
        # Arrow keeps the blanks around fields. Most files have none, so they are first parsed as
        # they are: 10x for 300,000 edges.
        with suppress(self._arrow.ArrowInvalid):
            table = self._parse(text, wanted, threads.available() > 1)
            if separator == b" ":
                if b"\t" not in text and len({x.null_count for x in table.columns}) == 1:
                    return text, table
            elif not any(
                blank != separator and blank in text and not trim(x, blank).equals(x)
                for blank in (b" ", b"\t")
                for x in table.columns
            ):
                return text, table
        text = _without_padding(text, separator)
        try:
            return text, self._parse(text, wanted, False)  # With threads, errors name no row.
        except self._arrow.ArrowInvalid as error:
            found = re.search(r"Row #(\d+): (.*)", str(error))
            if not found:
                raise ValueError(f"{self._lines.prefix}: a quote is never closed") from None
            cause = "it is not UTF-8; save the file as that" if "UTF8" in found[2] else found[2]
            raise self.error(cause[:1].lower() + cause[1:], int(found[1]) - 1) from None

    def text(self, k: int) -> Any:
        column = self._columns[k]
        return column.drop_null() if column.null_count else column

    def ids(self, *positions: int, dates: bool = False) -> list[Any]:
        """Return columns as integers or dates if all would be written back as they are."""
        columns = [*map(self.text, positions)]
        for type in ("int64", "date32")[: 1 + dates]:
            with suppress(self._arrow.ArrowInvalid):
                # Fail on the first row, and not after a whole chunk: 3x for 300,000 text edges.
                columns[0][:1].cast(type)
                typed = [column.cast(type) for column in columns]
                if all(x.cast("string").equals(y) for x, y in zip(typed, columns, strict=True)):
                    return typed
        return columns

    def numbers(self, positions: Sequence[int], layout: EntryLayout) -> Entries:
        """Parse columns as if they were all that the file holds."""
        columns = [self._columns[k] for k in positions]
        rows = self._compute.binary_join_element_wise(*columns, "\n", " ", null_handling="replace")
        text = b"".join(map(_bytes_of, rows.chunks))
        if self._has_quotes or b"#" in text or b"%" in text:
            for column in columns:  # The parser would take these for a comment or a line's end.
                self._refuse(column, r"[#%\s]", "is not a number")
        self._lines.unread(text, self._first)
        return Entries(self._lines, layout)

    def values(self, k: int, integers: bool = True) -> Array:
        """Return a column as float64, or as int64 if it holds integers and they are wanted."""
        compute, dtype = self._compute, None
        if integers:
            is_whole = compute.ascii_is_decimal(compute.ascii_ltrim(self.text(k), "-"))
            dtype = np.dtype(np.int64) if compute.all(is_whole).as_py() else None
        return self.numbers([k], EntryLayout(0, (), dtype, explain=explain_value)).values.finish()


def _bytes_of(strings: Any) -> Any:
    _, offsets, data = strings.buffers()
    return data[: np.frombuffer(offsets, np.int32)[len(strings)]] if len(strings) else b""


def explain_value(cause: str, field: int, tokens: list[bytes]) -> str | None:
    """Reword the parser's messages that speak of other formats or their arguments."""
    if cause in ("too few", "too many"):
        return f"the row {quoted(b' '.join(tokens))} has {cause} fields"
    value = f"the value {quoted(tokens[field])}"
    if cause == "rounded":
        return f"float64 would round {value}, and int64 cannot hold every value"
    advice = "; numbers take a decimal point, and no other marks" * ("," in value)
    return f"{value} is not a number{advice}" if cause == "not a number" else None


def read_columns(function: str, source: File, ids: Sequence[Any], numbers: Sequence[Any]) -> Any:
    """Return the named columns of a CSV file as an Arrow table: the ids, then the numbers."""
    names = [*map(str, (*ids, *numbers))]
    with read_lines(function, source) as lines:
        dialect, positions, _ = find_header(lines, names)
        table = Columns(lines, dialect, positions, names=names)
        columns = [table.ids(k, dates=True)[0] for k in positions[: len(ids)]]
        columns += map(table.values, positions[len(ids) :])
    return arrow()[0].table(columns, names)
