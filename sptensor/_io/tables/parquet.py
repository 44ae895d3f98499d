"""Columns of a Parquet file, or of the files below a folder in the order of their names."""

import os
import re
from typing import Any

from sptensor._arguments.extras import require
from sptensor._io.access.pool import in_threads
from sptensor._io.tables.arrow import arrow, explaining
from sptensor._io.tables.columns import column_positions, is_text, is_varied
from sptensor._tuning.tables import ID_BLOCK_ROWS, ID_SAMPLE_ROWS


def is_parquet(path: str) -> bool:
    if path.lower().endswith(".parquet") or os.path.isdir(path):
        return True
    if not os.path.isfile(path):  # A pipe can be read only once.
        return False
    with open(path, "rb") as file:
        return file.read(5) == b"PAR1\x15"  # The magic number, and the start of a page's header.


def read_parquet(function: str, path: str, names: list[Any]) -> list[Any]:
    pa, _ = arrow()
    datasets = require("pyarrow.dataset", "tables")
    os.stat(path)  # Python's error for a missing path names the cause.

    def open_with(partitioning: Any, dictionaries: list[str]) -> Any:
        return datasets.dataset(
            os.path.abspath(path),
            format=datasets.ParquetFileFormat(
                dictionary_columns=dictionaries, pre_buffer=False, page_checksum_verification=True
            ),
            filesystem=require("pyarrow.fs", "tables").LocalFileSystem(),
            partitioning=partitioning,
        )

    def scan(part: Any, schema: Any, rows: int) -> Any:
        return part.scanner(schema, columns=schema.names, batch_size=rows, use_threads=False)

    with explaining(f"{function}: {path}", ValueError):
        keys = _folder_keys(open_with("hive", [])) if os.path.isdir(path) else None
        dataset = open_with(keys, [])
        column_positions(function, names, dataset.schema.names)
        # Arrow would cast every file to the types of the first, which could change ids and values.
        files = [*dataset.get_fragments()]
        schemas = [dataset.schema, *(file.physical_schema for file in files)]
        schema = pa.unify_schemas(
            [pa.schema([field for field in x if field.name in names]) for x in schemas],
            promote_options="permissive",
        )
        # Parquet stores text with few ids as a dictionary, which then need not be hashed again:
        # 1.5x for 3 M rows of 10,000 ids.
        head = scan(files[0], schema, ID_SAMPLE_ROWS).head(ID_SAMPLE_ROWS)
        few = [x for x in schema.names if is_text(head[x].type) and not is_varied(head[x])]
        few = [name for name in few if name in files[0].physical_schema.names]
        category = pa.dictionary(pa.int32(), pa.string())
        schema = pa.schema([x.with_type(category) if x.name in few else x for x in schema])
        groups = [
            x for file in open_with(keys, few).get_fragments() for x in file.split_by_row_group()
        ]
        # For many cores, where decoding would be the serial part. It gains only 1.06x on two.
        tables = in_threads(lambda x: scan(x, schema, ID_BLOCK_ROWS).to_table(), groups)
        table = pa.concat_tables(tables or [head])
    return [table[name] for name in names]


def _folder_keys(dataset: Any) -> Any:
    """Return the columns that folders such as "year=2024" give, as text if one is like "007"."""
    pa, _ = arrow()
    fields = []
    for field in dataset.partitioning.schema:
        key = rf"/{re.escape(field.name)}="
        if any(re.search(key, file) for file in dataset.files):
            is_padded = any(re.search(rf"{key}(-0|0[^/])", file) for file in dataset.files)
            fields.append(field.with_type(pa.string()) if is_padded else field)
    return require("pyarrow.dataset", "tables").partitioning(pa.schema(fields), flavor="hive")
