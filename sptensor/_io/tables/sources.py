"""Picking columns from a table of any library, or from a file. The others are never touched."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from sptensor._arguments.extras import require
from sptensor._io.access.streams import path_of
from sptensor._io.tables.arrow import arrow, explaining, in_threads
from sptensor._io.tables.columns import is_from, is_text, is_varied
from sptensor._io.tables.delimited import read_columns
from sptensor._tuning.tables import ID_BLOCK_ROWS, ID_SAMPLE_ROWS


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

    def open_with(dictionaries: list[str]) -> Any:
        return datasets.dataset(
            os.path.abspath(path),
            format=datasets.ParquetFileFormat(
                dictionary_columns=dictionaries, pre_buffer=False, page_checksum_verification=True
            ),
            filesystem=require("pyarrow.fs", "tables").LocalFileSystem(),
            partitioning="hive" if os.path.isdir(path) else None,
        )

    def read(group: Any, rows: int = ID_BLOCK_ROWS) -> Any:
        return group.scanner(dataset.schema, columns=wanted, batch_size=rows, use_threads=False)

    with explaining(f"{function}: {path}", ValueError):
        dataset = open_with([])
        _positions(function, names, dataset.schema.names)
        wanted = {name: datasets.field(name) for name in names}
        groups = [group for file in dataset.get_fragments() for group in file.split_by_row_group()]
        if not groups:
            return [dataset.schema.empty_table()[name] for name in names]
        # Parquet stores text with few ids as a dictionary, which then need not be hashed again.
        head = read(groups[0], ID_SAMPLE_ROWS).head(ID_SAMPLE_ROWS)
        dataset = open_with([x for x in wanted if is_text(head[x].type) and not is_varied(head[x])])
        groups = [group for file in dataset.get_fragments() for group in file.split_by_row_group()]
        table = arrow()[0].concat_tables(in_threads(lambda x: read(x).to_table(), groups))
    return [table[name] for name in names]
