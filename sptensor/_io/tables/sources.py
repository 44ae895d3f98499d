"""Picking columns from a table of any library, or from a file. The others are never touched."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from sptensor._arguments.extras import require
from sptensor._io.access.streams import path_of
from sptensor._io.tables.arrow import arrow, explaining, in_threads
from sptensor._io.tables.columns import is_from
from sptensor._io.tables.delimited import read_columns


def is_csv(table: Any) -> bool:
    path = path_of(table)
    if path is None:
        return hasattr(table, "read") and not hasattr(table, "columns")
    return not (path.lower().endswith((".parquet", ".parq", ".pq")) or os.path.isdir(path))


def pick_columns(function: str, table: Any, ids: list[Any], numbers: list[Any]) -> list[Any]:
    """Return the columns of ids and then those of numbers, each in its library's own class."""
    pa, _ = arrow()
    names = ids + numbers
    if is_csv(table):
        return read_columns(function, table, ids, numbers).columns
    if (path := path_of(table)) is not None:
        return _from_parquet(function, path, names)
    if is_from("pandas", table, "DataFrame"):
        # As in `reset_index`, a named level of the index counts as a column.
        width, levels = table.shape[1], table.index.names
        known = [*table.columns, *(x for x in levels if x is not None and x not in table.columns)]
        return [
            table.iloc[:, k] if k < width else table.index.get_level_values(levels.index(known[k]))
            for k in _positions(function, names, known)
        ]
    if is_from("polars", table, "DataFrame", "LazyFrame"):
        known = table.collect_schema().names()
        _positions(function, names, known)
        if is_from("polars", table, "LazyFrame"):
            table = table.select([*dict.fromkeys(names)]).collect()
        return [table.get_column(name) for name in names]
    if isinstance(table, Mapping):
        _positions(function, names, [*table])
        return [table[name] for name in names]
    if hasattr(table, "__arrow_c_stream__"):
        with explaining(f"{function}: argument #1 'table'", TypeError):
            reader = pa.RecordBatchReader.from_stream(table)
        positions = _positions(function, names, reader.schema.names)
        batches = [[batch.column(k) for k in positions] for batch in reader]
        return [
            pa.chunked_array([batch[j] for batch in batches], reader.schema.types[k])
            for j, k in enumerate(positions)
        ]
    raise TypeError(
        f"{function}: argument #1 'table' must be a pandas, Polars or Arrow table, a dict of "
        f"columns, or the path of a CSV or Parquet file, not {type(table).__name__}"
    )


def _positions(function: str, names: Sequence[Hashable], known: list[Any]) -> list[int]:
    for name in names:
        if (count := known.count(name)) > 1:
            raise ValueError(f"{function}: the table has {count} columns named {name!r}")
        if not count:
            listed = ", ".join(map(repr, known[:20])) + ", ..." * (len(known) > 20)
            raise ValueError(f"{function}: the table has no column {name!r}, only [{listed}]")
    return [*map(known.index, names)]


def _from_parquet(function: str, path: str, names: list[Any]) -> list[Any]:
    """Read a file, or the files below a folder in the order of their names."""
    datasets = require("pyarrow.dataset", "tables")
    os.stat(path)  # Python's error for a missing path names the cause.
    with explaining(f"{function}: {path}", ValueError):
        dataset = datasets.dataset(
            os.path.abspath(path),
            format=datasets.ParquetFileFormat(pre_buffer=False, page_checksum_verification=True),
            filesystem=require("pyarrow.fs", "tables").LocalFileSystem(),
            partitioning="hive" if os.path.isdir(path) else None,
        )
        _positions(function, names, dataset.schema.names)

        def read(name: str) -> Any:
            return dataset.to_table({name: datasets.field(name)}, use_threads=False).column(0)

        return in_threads(read, names)
