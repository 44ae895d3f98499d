"""Picking columns from a table of any library, or from a file. The others are never touched."""

from collections.abc import Mapping
from typing import Any

from sptensor._io.access.streams import path_of
from sptensor._io.tables.arrow import arrow, explaining
from sptensor._io.tables.columns import column_positions, is_from
from sptensor._io.tables.delimited import read_columns
from sptensor._io.tables.parquet import is_parquet, read_parquet


def is_csv(table: Any) -> bool:
    path = path_of(table)
    if path is None:
        return hasattr(table, "read") and not hasattr(table, "columns")
    return not is_parquet(path)


def pick_columns(function: str, table: Any, ids: list[Any], numbers: list[Any]) -> list[Any]:
    """Return the columns of ids and then those of numbers, each in its library's own class."""
    pa, _ = arrow()
    names = ids + numbers
    if is_csv(table):
        return read_columns(function, table, ids, numbers).columns
    if (path := path_of(table)) is not None:
        return read_parquet(function, path, names)
    if is_from("pandas", table, "DataFrame"):
        # As in `reset_index`, a named level of the index counts as a column.
        width, levels = table.shape[1], table.index.names
        known = [*table.columns, *(x for x in levels if x is not None and x not in table.columns)]
        return [
            table.iloc[:, k] if k < width else table.index.get_level_values(levels.index(known[k]))
            for k in column_positions(function, names, known)
        ]
    if is_from("polars", table, "DataFrame", "LazyFrame"):
        known = table.collect_schema().names()
        column_positions(function, names, known)
        if is_from("polars", table, "LazyFrame"):
            table = table.select([*dict.fromkeys(names)]).collect()
        return [table.get_column(name) for name in names]
    if isinstance(table, Mapping):
        column_positions(function, names, [*table])
        return [table[name] for name in names]
    if hasattr(table, "__arrow_c_stream__"):
        with explaining(f"{function}: argument #1 'table'", TypeError):
            reader = pa.RecordBatchReader.from_stream(table)
        positions = column_positions(function, names, reader.schema.names)
        batches = [[batch.column(k) for k in positions] for batch in reader]
        return [
            pa.chunked_array([batch[j] for batch in batches], reader.schema.types[k])
            for j, k in enumerate(positions)
        ]
    raise TypeError(
        f"{function}: argument #1 'table' must be a pandas, Polars or Arrow table, a dict of "
        f"columns, or the path of a CSV or Parquet file, not {type(table).__name__}"
    )
