"""Parsing the lines after a text file's header into indices and values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._arguments.values import changed_by_cast
from sptensor._backend.cpu.ufuncs import reduce_all
from sptensor._core.dtypes import kind
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._core.text import parser
from sptensor._core.text.columns import Column
from sptensor._io.text.reader import Lines, quoted
from sptensor._typing import Array, DType, Shape


@dataclass
class EntryLayout:
    """What the entry lines must hold, according to the header or the caller."""

    rank: int
    shape: Shape | None  # None: the smallest that holds the indices.
    dtype: DType | None  # None: float64, unless that would round an integer.
    value_tokens: int = 1  # 0 for a pattern, and 2 for a real and an imaginary part.
    count: int | None = None  # The number of entries, if the header declares it.
    count_line: int = 0  # The number of the line that declares it.
    base: int = 1
    suggest_options: bool = False  # Whether messages may suggest base= and dtype=.
    # Given a parse error's cause, its field and the line's tokens, it may return another message.
    explain: Callable[[str, int, list[bytes]], str | None] = lambda *fault: None


def read_sizes(lines: Lines, description: str, count: int | None) -> Shape:
    """Read a header line of `count` sizes, or of any number of them if `count` is None."""
    tokens = lines.tokens()
    if not tokens:
        raise lines.error(f"the file ends where it should give {description}")
    if count not in (None, len(tokens)):
        raise lines.error(f"expected {description}, but found {quoted(b' '.join(tokens))}")
    sizes = []
    for token in tokens:
        size = parser.whole_number(token)
        if size is None or not 0 <= size <= MAX_AXIS_SIZE:
            raise lines.error(
                f"expected {description}, but {quoted(token)} is not a whole number "
                "from 0 to 2**63 - 1"
            )
        sizes.append(size)
    lines.skip()
    return tuple(sizes)


def check_rank(lines: Lines, rank: int, number: int) -> None:
    if not 1 <= rank <= parser.MAX_AXES:
        raise lines.error(f"the rank is {rank}, but must be from 1 to {parser.MAX_AXES}", number)


def smallest_shape(coords: Sequence[Array]) -> Shape:
    return tuple(int(reduce_all(np.maximum, x)) + 1 if len(x) else 0 for x in coords)


class Entries:
    """All the remaining lines of a file, in a column for each axis and one for the values."""

    def __init__(self, lines: Lines, layout: EntryLayout) -> None:
        self._lines, self._layout = lines, layout
        self._sizes = layout.shape or (2**31,) * layout.rank
        self.coords = [Column(coordinate_dtype(self._sizes)) for _ in range(layout.rank)]
        self.values = Column(np.float64 if layout.dtype is None else layout.dtype)
        # Set once the values have switched to int64: the error to raise if a non-integer follows.
        self._mixed_values_error: ValueError | None = None
        for block in lines.blocks():
            self._parse_block(block)
        if layout.count not in (None, self.values.length):
            raise lines.error(
                f"the header calls for {layout.count} entries, "
                f"but the file has {self.values.length}",
                layout.count_line,
            )

    def resize(self, length: int) -> None:
        for column in (self.values, *self.coords):
            column.resize(length)

    def finish(self) -> Coordinates:
        coords = [column.finish() for column in self.coords]
        shape = self._layout.shape or smallest_shape(coords)
        return Coordinates(self.values.finish(), coords, shape)

    def _parse_block(self, block: parser.Block) -> None:
        layout, done = self._layout, self.values.length
        while True:
            self.resize(done + block.entries)
            failure = block.parse(
                self.coords,
                self._sizes,
                layout.base,
                self.values,
                layout.value_tokens,
                layout.dtype is None,
            )
            if failure is None:
                return
            cause, field, offset = failure
            # If the only problem is too narrow a dtype, widen it and parse the block again.
            self.resize(done)
            if cause == "rounded":
                self._mixed_values_error = self._error(*failure)
                self._switch_to_integers()
            elif field < layout.rank and cause == "out of range" and self._can_widen_indices():
                self._sizes = (MAX_AXIS_SIZE,) * layout.rank
                for axis in range(layout.rank):
                    self.coords[axis] = _cast(self.coords[axis], np.dtype(np.int64))
            elif (
                self._mixed_values_error
                and field == layout.rank
                and cause not in ("too few", "too many")
            ):
                raise self._mixed_values_error
            else:
                raise self._error(cause, field, offset)

    def _can_widen_indices(self) -> bool:
        return self._layout.shape is None and self.coords[0].dtype == np.int32

    def _switch_to_integers(self) -> None:
        assert self._mixed_values_error is not None
        with np.errstate(invalid="ignore"):
            integers = _cast(self.values, np.dtype(np.int64))
        if changed_by_cast(self.values.view(), integers.view()).any():
            raise self._mixed_values_error
        self.values = integers

    def _error(self, cause: str, field: int, offset: int) -> ValueError:
        layout = self._layout
        number, tokens = self._lines.locate(offset)
        if text := layout.explain(cause, field, tokens):
            return self._lines.error(text, number)
        if cause in ("too few", "too many"):
            value = ("no value", "a value", "a real and an imaginary part")[layout.value_tokens]
            indices = {0: "", 1: "1 index and "}.get(layout.rank, f"{layout.rank} indices and ")
            text = f"expected {indices}{value}, but found {quoted(b' '.join(tokens))}"
        elif field < layout.rank:
            text = self._index_message(cause, field, tokens[field])
        else:
            text = self._value_message(cause, tokens[field])
        if cause in ("not a number", "too few") and any(
            mark in token for token in tokens for mark in (b",", b";")
        ):
            text += "; numbers take a decimal point, and are separated by spaces or tabs"
        return self._lines.error(text, number)

    def _index_message(self, cause: str, axis: int, token: bytes) -> str:
        layout, index = self._layout, f"the index {quoted(token)}"
        if cause != "out of range":
            return f"{index} is not a whole number"
        written = parser.whole_number(token)
        if written is not None and written < layout.base:
            advice = (
                "; pass base=0 if they start at 0" if layout.suggest_options and not written else ""
            )
            return f"{index} is out of range, since indices start at {layout.base}{advice}"
        if layout.shape is None:
            return f"{index} is out of range, since no axis can be longer than 2**63 - 1"
        return f"{index} is out of range, since axis {axis} has size {layout.shape[axis]}"

    def _value_message(self, cause: str, token: bytes) -> str:
        value, dtype = f"the value {quoted(token)}", self.values.dtype
        if cause == "rounded":
            advice = "; pass dtype=" * self._layout.suggest_options
            return f"float64 would round {value}, and int64 cannot hold every value{advice}"
        if cause == "not whole":
            return f"{value} is not an integer"
        if cause == "out of range":
            return f"{value} is out of range for {dtype}"
        if self._layout.suggest_options and token.endswith(b"j") and kind(dtype) != "c":
            return f"{value} is not a real number; pass a complex dtype= to read such values"
        return f"{value} is not {'an integer' if kind(dtype) in 'iu' else 'a number'}"


def _cast(column: Column, dtype: DType) -> Column:
    result = Column(dtype)
    result.resize(column.length)
    result.view()[...] = column.view()
    return result
