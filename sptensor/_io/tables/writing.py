"""From an array and its labels to a table."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from sptensor._arrays.gate import as_cpu_storage
from sptensor._backend.cpu.arrays import copy_array
from sptensor._core.dtypes import accumulator, kind
from sptensor._io.access.pool import in_threads
from sptensor._io.tables.arrow import arrow
from sptensor._io.tables.columns import decoded, is_text
from sptensor._io.tables.labels import label_columns
from sptensor._structure.convert import scalar_entries
from sptensor._tuning.tables import ID_SAMPLE_ROWS
from sptensor._typing import Array


def to_table(a: Any, labels: Any = None, *, names: Sequence[str] | None = None) -> Any:
    """Return an Arrow table with a row for each stored entry and a column for each axis.

    It needs pyarrow, from the ``tables`` extra.

    Parameters
    ----------
    a : sparse array
        An array of any format and rank. Duplicates are summed, and explicit zeros are kept. Each
        element of a dense tail gets a row.
    labels : tuple, optional
        For each axis, a sequence with a label for each of its positions, as `from_table` and
        `read_labels` return. An axis with None, as by default, gets its positions, as int64.
    names : list of str, optional
        The names of the columns: one for each axis, and optionally one more for the values. By
        default a matrix has "row" and "col", any other array "axis_0", "axis_1" and so on, and the
        values are "value".

    Returns
    -------
    pyarrow.Table
        The entries in row-major order, in memory of their own. ``.to_pandas()``,
        ``polars.from_arrow`` and ``pyarrow.parquet.write_table`` take it further.

    See Also
    --------
    from_table : The inverse. Given the same labels, it also restores the empty rows and columns.

    Notes
    -----
    Values keep their dtype where Arrow has it, as it has float16. bfloat16 is widened to float32.
    A complex number becomes a struct of "real" and "imag", which are float32 for complex32.

    Examples
    --------
    >>> import pyarrow
    >>> a = csr_array([[5, 0], [0, 3]])
    >>> to_table(a).to_pydict()
    {'row': [0, 1], 'col': [0, 1], 'value': [5, 3]}
    >>> to_table(a, (["a", "b"], [2021, 2024]), names=["shop", "year", "sold"]).to_pydict()
    {'shop': ['a', 'b'], 'year': [2021, 2024], 'sold': [5, 3]}
    """
    function = "to_table"
    pa, _ = arrow()
    storage = as_cpu_storage(function, "argument #1 'a'", a)
    names = _column_names(function, names, len(storage.shape))
    given = label_columns(function, labels, len(storage.shape))
    for axis, (column, size) in enumerate(zip(given, storage.shape, strict=True)):
        if column is not None and len(column) != size:
            raise ValueError(
                f"{function}: labels[{axis}] has {len(column)} labels, but that axis has length "
                f"{size}"
            )
    entries = scalar_entries(storage)
    is_long = len(entries.data) > ID_SAMPLE_ROWS  # Threads gain 1.5x for 3 M pairs of text ids.
    columns = in_threads(lambda k: _ids(entries.coords[k], given[k]), range(len(given)), is_long)
    return pa.table([*columns, _values(entries.data)], names)


def _column_names(function: str, names: Any, ndim: int) -> list[str]:
    if names is None:
        names = ["row", "col"] if ndim == 2 else [f"axis_{axis}" for axis in range(ndim)]
    listed = [*names] if hasattr(names, "__iter__") and not isinstance(names, str | Set) else None
    if listed is None or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{function}: 'names' must be a list of str, but is {names!r}")
    listed += ["value"] * (len(listed) == ndim)
    if len(listed) != ndim + 1 or len({*listed}) != len(listed):
        raise ValueError(
            f"{function}: 'names' gives the columns {listed}, but they need {ndim + 1} distinct "
            "names: one for each axis, and then one for the values"
        )
    return listed


def _ids(index: Array, labels: Any) -> Any:
    pa, pc = arrow()
    if labels is None:
        return pa.array(index.astype(np.int64))
    labels = decoded(labels)
    if is_text(labels.type) or labels.type == pa.binary():
        # Arrow's plain types have 32-bit offsets, and so hold under 2 GB of text.
        longest = pc.max(pc.binary_length(labels)).as_py() or 0
        wide = "large_" * (longest * max(len(index), len(labels)) >= 2**31 - 1)
        labels = labels.cast(wide + ("string" if is_text(labels.type) else "binary"))
    return labels.combine_chunks().take(index)


def _values(data: Array) -> Any:
    pa, _ = arrow()
    if data.dtype != np.float16:
        data = data.astype(accumulator(data.dtype), copy=False)
    if kind(data.dtype) == "c":
        return pa.StructArray.from_arrays([data.real.copy(), data.imag.copy()], ["real", "imag"])
    return pa.array(copy_array(data))  # Arrow takes its memory to be constant, and `a.data` is not.
