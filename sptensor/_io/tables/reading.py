"""From a table to an array and its labels."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from sptensor._arguments.formats import check_compressible, check_format_name
from sptensor._arrays.base import sparray
from sptensor._arrays.holder import wrap_as
from sptensor._backend.cpu.arrays import as_contiguous, take
from sptensor._backend.cpu.sort import argsort_entries, sort_entries
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import (
    Compressed,
    Coordinates,
    coordinate_dtype,
    index_dtype,
    to_coordinates,
)
from sptensor._io.tables.arrow import arrow, explaining
from sptensor._io.tables.columns import as_column, as_labels, as_numbers, first_missing, is_text
from sptensor._io.tables.duplicates import RULES, first_overflow, first_repeat, merge
from sptensor._io.tables.encode import factorize
from sptensor._io.tables.labels import distinct_labels, find, find_written, label_columns, shown
from sptensor._io.tables.sources import is_csv, pick_columns
from sptensor._tuning.tables import ID_BLOCK_ROWS
from sptensor._typing import AnyStorage, Array

_FUNCTION = "from_table"


def from_table(
    table: Any,
    coords: Any,
    values: Any = None,
    *,
    labels: Any = None,
    duplicates: str = "sum",
    format: str = "coo",
) -> tuple[sparray, tuple[Array, ...]]:
    """Build an array from a table that has a row for each entry and a column for each axis.

    It needs pyarrow, from the ``tables`` extra.

    Parameters
    ----------
    table : table, dict or path
        A pandas, Polars or Arrow table, anything with Arrow's stream interface, or a dict of
        columns. A named level of pandas' index counts as a column. A path is that of a Parquet
        file, a folder of them, or a CSV file with a header. Only the named columns are converted.
    coords : column name, or list of them
        The column of ids for each axis: text, categories, dates, times, numbers or bools. Integers
        are ids like any other, not positions.
    values : column name, optional
        The column of numbers. By default each row is worth 1, so that "sum" counts the rows.
    labels : tuple, optional
        For each axis, its distinct labels in the order that they are to have, or None to find them.
        Pass an earlier result's labels to line a second table up with the first.
    duplicates : {"sum", "mean", "min", "max", "first", "last", "error"}, default: "sum"
        What to do with rows that have the same ids. "first" and "last" go by the order of the rows.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, default: "coo"
        The format of the result.

    Returns
    -------
    a : sparray
        An array with an entry for each distinct combination of ids, even if its value is zero. It
        shares no memory with the table.
    labels : tuple of ndarray
        The labels of each axis. Unless they were given, they are the ids that occur in its column,
        sorted. Text has ``StringDType`` and is sorted by code point.

    Raises
    ------
    ValueError
        If an id or a value is null or NaN, an id is not among the given labels, or ids repeat and
        `duplicates` is "error". The message names the row, counted from 0 and without a header.
    OverflowError
        If a sum does not fit its dtype.

    See Also
    --------
    to_table : The inverse.
    read_edges : Read a graph, whose two axes share their labels.

    Notes
    -----
    Sums and means are those of `scatter_reduce`. They are added in 64 bits in the order of the
    rows, and have NumPy's dtypes: the sum of bools or integers has 64 bits. The other rules keep
    the column's dtype. Decimals become float64, or int64 if they have no places, and a struct of
    "real" and "imag" becomes complex.

    Categories count by their values, as if the column were plain. To keep their own order, or the
    unused ones, pass them in `labels`. Times with a zone become ``datetime64`` in UTC, and a time
    without one that is compared with them is taken as UTC.

    In a CSV file, a column of ids becomes integers or dates only if each would be written back as
    it is. Otherwise it is text, so that "007" and "7" differ, and "NA" is an id. Blanks around a
    field are dropped. Values take a decimal point, whatever the separator.

    Examples
    --------
    >>> import pyarrow as pa
    >>> sales = pa.table({"shop": ["b", "a", "b"], "year": [2024, 2021, 2024], "sold": [1, 5, 2]})
    >>> a, (shops, years) = from_table(sales, ["shop", "year"], "sold")
    >>> a.toarray()
    array([[5, 0],
           [0, 3]])
    >>> shops.tolist(), years.tolist()
    (['a', 'b'], [2021, 2024])

    Count the rows, with a column for every year:

    >>> from_table(sales, ["shop", "year"], labels=(shops, range(2021, 2025)))[0].toarray()
    array([[1, 0, 0, 0],
           [0, 0, 0, 2]])
    """
    check_format_name(_FUNCTION, "'duplicates'", duplicates, RULES)
    check_format_name(_FUNCTION, "'format'", format)
    names = _column_names(coords, values)
    given = label_columns(_FUNCTION, labels, len(names))
    distinct = [*dict.fromkeys(names)]
    columns = pick_columns(_FUNCTION, table, distinct, [] if values is None else [values])
    numbers = None if values is None else _numbers(values, columns.pop())
    count = None if numbers is None else len(numbers)

    encoded = {}
    for name in distinct:  # Each column is freed as soon as it is numbered.
        encoded[name] = _encode(name, columns.pop(0))
        if count not in (None, count := len(encoded[name][0])):
            other = distinct[0] if values is None else values
            raise ValueError(f"{_FUNCTION}: columns {other!r} and {name!r} differ in length")
    codes, ids = map(list, zip(*[encoded[name] for name in names], strict=True))
    del encoded
    for axis, name in enumerate(names):
        if given[axis] is not None:
            codes[axis], ids[axis] = _line_up(
                name, axis, codes[axis], ids[axis], given[axis], is_csv(table)
            )
    shape, count = tuple(map(len, ids)), len(codes[0])
    check_compressible(_FUNCTION, format, shape)

    if count > ID_BLOCK_ROWS:  # A bound on memory: Arrow's pool would keep its freed scratch.
        arrow()[0].default_memory_pool().release_unused()

    # Sorting straight into the compressed format gains 1.3x for CSC, and moving the values with
    # their keys 1.15x, both for 3 M rows.
    compress = format in ("csr", "csc") and len(shape) == 2 and count > 0
    step = -1 if compress and format == "csc" else 1
    codes = [index.astype(coordinate_dtype(shape), copy=False) for index in codes[::step]]
    indptr, runs, order = None, None, np.empty(0, np.int32)
    if count and (numbers is None or duplicates == "error"):  # The error names rows by `order`.
        codes, indptr, runs, order = argsort_entries(
            codes, shape[::step], distinct=True, compress=compress
        )
        numbers = None if numbers is None else take(numbers, order)
    elif count and numbers is not None:
        codes, indptr, runs, numbers = sort_entries(
            codes, shape[::step], numbers, duplicates="group", compress=compress
        )
    runs = np.arange(count + 1, dtype=index_dtype(count)) if runs is None else runs
    data = merge(duplicates, numbers, runs)
    storage: AnyStorage = (
        Coordinates(data, codes, shape, CANONICAL)
        if indptr is None
        else Compressed(format, data, codes[0], indptr, shape, CANONICAL)
    )

    def ids_of(run: int) -> str:
        axes = zip(names, ids, to_coordinates(storage).coords, strict=True)
        return ", ".join(f"{name}={shown(axis, index[run])}" for name, axis, index in axes)

    if duplicates == "error" and len(data) < count:
        run, first, second = first_repeat(order, runs)
        raise ValueError(
            f"{_FUNCTION}: row {first} and row {second} (counted from 0) both have {ids_of(run)}, "
            "and 'duplicates' is 'error'"
        )
    is_added = duplicates in ("sum", "mean")
    if is_added and numbers is not None and (at := first_overflow(data, numbers, runs)) is not None:
        raise OverflowError(
            f"{_FUNCTION}: the sum of column {values!r} for {ids_of(at)} does not fit {data.dtype}"
        )
    del numbers, order, runs
    array = wrap_as(_FUNCTION, storage, format)
    with explaining(f"{_FUNCTION}: the labels have no NumPy form", ValueError):
        return array, tuple(map(as_labels, ids))


def _column_names(coords: Any, values: Any) -> list[Any]:
    is_list = isinstance(coords, Iterable) and not isinstance(coords, str | bytes | Set | Mapping)
    names = [*coords] if is_list else [coords]
    if not 0 < len(names) <= 64:
        raise ValueError(
            f"{_FUNCTION}: argument #2 'coords' must name 1 to 64 columns, but names {len(names)}"
        )
    for what, name in [*(("#2 'coords'", name) for name in names), ("#3 'values'", values)]:
        if type(name).__hash__ is None:
            raise TypeError(
                f"{_FUNCTION}: argument {what} has a {type(name).__name__} where the name of a "
                "column belongs"
            )
    return names


def _missing(name: Any, thing: str, row: Any) -> ValueError:
    return ValueError(
        f"{_FUNCTION}: column {name!r} has a missing {thing} in row {row} (counted from 0)"
    )


def _numbers(name: Any, column: Any) -> Array:
    numbers = as_numbers(_FUNCTION, f"column {name!r}", column)
    if kind(numbers.dtype) in "fc" and (is_nan := np.isnan(numbers)).any():
        raise _missing(name, "value", is_nan.argmax())
    return as_contiguous(numbers)


def _check_id_type(what: str, column: Any) -> None:
    pa, _ = arrow()
    type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_foreign = getattr(type, "extension_name", "arrow.uuid") != "arrow.uuid"
    if is_foreign or type.num_fields or pa.types.is_interval(type):
        raise TypeError(
            f"{_FUNCTION}: {what} holds {type}, but ids must be text, dates or numbers; convert it "
            "to one of those"
        )


def _encode(name: Any, value: Any) -> tuple[Array, Any]:
    column = as_column(_FUNCTION, what := f"column {name!r}", value)
    _check_id_type(what, column)
    with explaining(f"{_FUNCTION}: {what} cannot serve as ids", TypeError):
        if (row := first_missing(column)) is not None:
            raise _missing(name, "id", row)
        return factorize(column)


def _line_up(
    name: Any, axis: int, codes: Array, ids: Any, labels: Any, is_untyped: bool
) -> tuple[Array, Any]:
    """Renumber the codes of `ids` by the labels that were given, and return those too."""
    _check_id_type(what := f"labels[{axis}]", labels)
    with explaining(f"{_FUNCTION}: {what} cannot be compared with column {name!r}", TypeError):
        labels = distinct_labels(_FUNCTION, what, labels) if len(labels) else ids[:0]
        positions = (find_written if is_untyped else find)(ids, labels)
    renumbered = take(positions.astype(coordinate_dtype([len(labels)])), codes)
    if (positions < 0).any():
        row = renumbered.argmin()
        same = ids.type == labels.type or (is_text(ids.type) and is_text(labels.type))
        raise ValueError(
            f"{_FUNCTION}: column {name!r} has the id {shown(ids, codes[row])} in row {row} "
            f"(counted from 0), which is not in {what}"
            + ("" if same else f"; the ids are {ids.type}, and the labels {labels.type}")
        )
    return renumbered, labels
