"""What the first lines of an edge list say: its separator, its columns and its kind of graph."""

import re
from collections import Counter
from typing import Any

from sptensor._io.tables import delimited
from sptensor._io.tables.delimited import COMMENT, SEPARATORS, TEXT_COMMENT, Dialect, split_row
from sptensor._io.text.reader import Lines, quoted

ASK_HEADER = "pass header=True if the first row is a header or title, or header=False for an edge"
_ASK_COLUMNS = "pass columns= with their names, or their positions from 0"

_NUMBER = re.compile(r"[+-]?([\d.,]+([ed][+-]?\d+)?|inf(inity)?|nan)", re.I)
_MISSING = re.compile(r"n/?a|null|none|#.*|\W*", re.I)
# KONECT's header: the kinds of graph and weight, then perhaps the edges, rows and columns.
_KONECT = re.compile(rb"% *(sym|asym|bip)\b[ \t]*(\w*).*(?:\n% *(\d+)[ \t]+(\d+)[ \t]+(\d+))?")
# A row of numbers, and then a comment.
_END_COMMENT = rb"^([\d\s.,;eE+-]+)[ \t][#%].*"
# The start of the attributes that networkx writes after two ids, and such a row.
_DICTIONARY = rb"(?<=[ \t,;])\{(?=['}])"
_NETWORKX_ROW = re.compile(rb"(?=.*\}$)[^ \t,;]*+[ \t,;].+" + _DICTIONARY)
# The usual names of columns, in lower case and without punctuation.
_NODE = "(node|vertex|id|gene|protein)"
_ROLES = {
    "source": rf"(source|src|from|head|user|row)(node)?(id|name)?|{_NODE}[1a]|u",
    "target": rf"(target|dst|dest|to|tail|item|product|movie|col)(node)?(id|name)?|{_NODE}[2b]|v",
    "weight": r"(edge)?weights?|w|val|value|count|score|rating",
    "ignored": r"|(edge)?id|index|unnamed0|type|label|timeset",
    "no weight": r".*(time|date|year|relation).*|ts",
}


class Header:
    """Reading it moves `lines` to the first edge. `takes_text` says that ids may be text."""

    dialect = Dialect(b" ", 2)
    columns: tuple[int, ...] = (0, 1)  # The positions of the source, the target and any weight.
    width = 2  # The number of fields, without empty ones at the end.
    has_names = False
    doubtful: tuple[str, ...] = ()  # Fields of the first row that may be ids or names.

    def __init__(self, lines: Lines, columns: Any, header: bool | None, takes_text: bool) -> None:
        head, rows = _look_ahead(lines, takes_text)
        self.konect = konect = _KONECT.match(text := b"\n".join(head))
        self.is_undirected = bool(re.match(rb"% *sym\b|# *Undirected graph\b", text))
        self.is_bipartite = bool(konect and konect[1] == b"bip")
        self.is_multigraph = bool(konect and re.match(b"positive|multi|dynamic", konect[2]))
        names: list[str] = []
        if columns and isinstance(columns[0], str):
            self.dialect, self.columns, names = delimited.find_header(lines, columns)
            self.width = self.dialect.width
        elif rows:
            declared = re.fullmatch(rb"sep=([,;\t |])", head[0])  # As Excel writes it.
            mark = declared[1] if declared else _separator([*rows.values()], columns, takes_text)
            self.dialect = Dialect(mark, 2, b'"' in text)
            names = self._find_columns(lines, rows, columns, header, takes_text)
        # Gephi's column that says whether each edge is directed, if there is one.
        edge = next((row for number, row in rows.items() if number >= lines.number), b"")
        pairs = enumerate(zip(names, split_row(edge, self.dialect.separator), strict=False))
        self.type_column = [k for k, x in pairs if re.match("(?i)type (un)?directed$", " ".join(x))]

    def _find_columns(
        self, lines: Lines, texts: dict[int, bytes], columns: Any, header: Any, takes_text: bool
    ) -> list[str]:
        """Move past any titles and header, settle the columns, and return their names if any."""
        separator, above, is_told = self.dialect.separator, b"", header
        rows = [split_row(text, separator) for text in texts.values()]
        start = _count_titles(rows, header)
        rows, number = rows[start:], [*texts][start]
        if header is None:
            header, self.doubtful = _is_header(rows, columns or (0, 1, 2), takes_text)
        if self.doubtful and not header and _filled(rows[0]) != _filled(rows[1]):
            raise lines.error(f"the next row has another number of fields; {ASK_HEADER}", number)
        while lines.number < number + header:
            above = lines.peek() or b""
            lines.skip()
        # The names are in the line above the edges. NumPy and SNAP make that a comment.
        names, edges = split_row(above.lstrip(b"#% "), separator), rows[header:] or rows
        count = max(len(edges[0]), 2)
        names = names if header or (_has_ends(names) and len(names) == count) else []
        # Names add to the width if they fit the row or include a weight. Others may be a title.
        named = _filled(names) if len(names) == count or "weight" in _roles(names[:3]) else 0
        width = max(_filled(edges[0]), 2, named)
        if not columns and _filled(names) == width:
            columns = _columns_by_names(names[:width], [] if is_told else edges)
        elif not columns:
            # Two names over three fields may be R's output, whose first column is row names. And
            # an empty third field may be a missing weight.
            is_unclear = _filled(names) == 2 or (width == 2 < count and separator != b"\t")
            columns = (0, 1, 2)[:width] if self.konect or not (is_unclear or width > 3) else None
        if not columns or max(columns) >= count:
            cause = f"it is unclear which of the {count} fields of {quoted(texts[number])} are"
            raise lines.error(f"{cause} the source, target and any weight; {_ASK_COLUMNS}", number)
        self.dialect = self.dialect._replace(width=count)
        self.columns, self.width, self.has_names = columns, width, header
        return names


def _look_ahead(lines: Lines, takes_text: bool) -> tuple[list[bytes], dict[int, bytes]]:
    """Return the first lines without moving, and by number those that are not blank or comments."""
    head, rows = list[bytes](), dict[int, bytes]()
    while len(rows) < delimited.MAX_TITLE_LINES and (line := lines.peek()) is not None:
        if re.match(rb"(?i)\s*%[% \t]*matrixmarket", line):
            raise lines.error("this is a Matrix Market file, which mmread reads")
        head.append(line)
        comment = TEXT_COMMENT if takes_text and not _KONECT.match(head[0]) else COMMENT
        if not re.match(comment + rb'|[ \t,;"]*$|sep=.$', line):
            rows[lines.number] = line if takes_text else re.sub(_END_COMMENT, rb"\1", line)
        lines.skip()
    lines.unread(b"\n".join([*head, b""]), 1)
    if rows and all(map(_NETWORKX_ROW.match, rows.values())):
        lines.unread(_weights_for_dictionaries(lines.rest()), 1)
        rows = {number: _weights_for_dictionaries(row) for number, row in rows.items()}
    return head, rows


def _weights_for_dictionaries(text: bytes) -> bytes:
    """Replace each of networkx's dictionaries with its weight, which is 1 by default."""
    weight = rb"(?:[^{}\r\n]*?, )?'weight': (?:np\.\w+\()?([^,)}\r\n]+)[^\r\n]*"
    text = re.sub(_DICTIONARY + weight, rb"\1", text)
    return re.sub(_DICTIONARY + rb"(?![^\r\n]*'weight':)[^\r\n]*\}(?![^\r\n])", b"1", text)


def _separator(rows: list[bytes], columns: Any, takes_text: bool) -> bytes:
    """Return the mark that splits the most rows into the same number of fields."""
    bare = [re.sub(rb'"[^"]*"|(?<=[,;])\t', b"x", row).strip() for row in rows]
    # Among numbers a tab counts as a blank. It stays a separator of its own if columns are chosen,
    # since one may be empty, or if ids are text, since a later one may hold spaces.
    keeps_tabs = columns or (takes_text and not re.search(rb"(?m) |\t\t|^\t", b"\n".join(rows)))
    # The comma of "a b 0,5" is a decimal one.
    spaced = rb"[\d.eE+ %b-]*|[^\s,;]+ [^\s,;]+ -?\d+,\d+" % (b"" if keeps_tabs else rb"\t")
    if all(re.fullmatch(spaced, row) for row in bare):
        return b" "
    pairs = ((mark, row.rstrip(mark)) for mark in SEPARATORS for row in bare if mark in row)
    counts = Counter((mark, len(row.split(None if mark == b" " else mark))) for mark, row in pairs)
    return max(counts, key=counts.__getitem__, default=[b" "])[0]


def _count_titles(rows: list[list[str]], header: bool | None) -> int:
    """Count the rows to skip: those above a header, or like "#note", whose width is different."""
    named = next((k for k, row in enumerate(rows[:5]) if _has_ends(row)), 0)
    has_titles = header is not False and _filled(rows[named]) not in map(_filled, rows[:named])
    is_note = [row[0][:1] in ("#", "%") and len(row) != len(rows[-1]) for row in rows]
    return max(named if has_titles else 0, is_note.index(False))


def _is_header(rows: list[list[str]], columns: Any, takes_text: bool) -> tuple[bool, Any]:
    """Return whether the first row seems a header, and its fields that leave this in doubt.

    `edges._relabelled` checks the doubtful ones: an id occurs again, and a column's name does not.
    """
    first, second = ([row[k] for k in columns if k < _filled(row)] for row in (rows * 2)[:2])
    numbers, below = ([bool(_NUMBER.fullmatch(x)) for x in row] for row in (first, second))
    if _has_ends(rows[0]) and not (takes_text and any(numbers)):
        return True, first if _filled(rows[0]) == 2 else ()
    if len(rows) == 1 or not takes_text:
        return len(rows) > 1 and not any(numbers), ()
    if rows[0][0].startswith(("#", "%")):
        return False, rows[0][:1]
    # The weights' column may be named by a number: a year, or pandas' 0 for an unnamed one.
    if not any(numbers[:2]) and (_has_ends(rows[0]) or first[2:] == ["0"]):
        return False, first[:2]
    if len(first) == 3 == len(second) and len(rows[0]) == len(rows[1]):
        return not any(numbers) and not _MISSING.fullmatch(first[2]), ()
    return False, () if any(numbers) and numbers == below else first


def _columns_by_names(names: list[str], rows: list[list[str]]) -> tuple[int, ...] | None:
    """Return the positions that a header settles, if it does."""
    roles, ends = _roles(names), (0, 1)
    neutral = (None, "ignored", "no weight") if len(names) == 2 else (None,)
    if _has_ends(names):
        ends = roles.index("source"), roles.index("target")
    elif roles[0] not in ("source", *neutral) or roles[1] not in ("target", *neutral):
        return None
    if roles.count("weight") == 1:
        return (*ends, roles.index("weight"))
    others = [k for k, role in enumerate(roles) if k not in ends and role != "ignored"]
    # Of three unknown columns of whole numbers, any two might be the ids.
    is_evident = _has_ends(names) or not "".join(map("".join, rows)).isdigit()
    is_weight = others == [2] and roles[2] != "no weight" and is_evident
    return (*ends, *others) if is_weight or not others else None


def _roles(names: list[str]) -> list[str | None]:
    words = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    return [next((k for k, x in _ROLES.items() if re.fullmatch(x, word)), None) for word in words]


def _has_ends(names: list[str]) -> bool:
    """Return whether one name is a usual one for the source, and one for the target."""
    return _roles(names).count("source") == _roles(names).count("target") == 1


def _filled(fields: list[str]) -> int:
    """Return the number of fields without the empty ones that a spreadsheet adds at the end."""
    return max((k + 1 for k, field in enumerate(fields) if field), default=0)
