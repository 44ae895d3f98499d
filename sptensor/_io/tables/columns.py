"""One column of any library as an Arrow column, and from there as a NumPy array."""

import re
import sys
from collections.abc import KeysView, Mapping, Set
from typing import Any

import numpy as np

from sptensor._arguments.values import as_array, as_values
from sptensor._core.storage import index_dtype
from sptensor._io.tables.arrow import arrow, explaining
from sptensor._tuning.tables import ID_SAMPLE_ROWS, MAX_DISTINCT_SHARE, MIN_USES_PER_OBJECT
from sptensor._typing import Array


def is_from(library: str, value: Any, *classes: str) -> bool:
    """Whether `value` is of one of a library's classes. The library is never imported."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, x) for x in classes))


def is_text(type: Any) -> bool:
    return str(type) in ("string", "large_string", "string_view")


def column_positions(function: str, names: list[Any], known: list[Any]) -> list[int]:
    for name in names:
        if (count := known.count(name)) > 1:
            raise ValueError(f"{function}: the table has {count} columns named {name!r}")
        if not count:
            listed = ", ".join(map(repr, known[:20])) + ", ..." * (len(known) > 20)
            raise ValueError(f"{function}: the table has no column {name!r}, only [{listed}]")
    return [*map(known.index, names)]


def as_column(function: str, what: str, value: Any) -> Any:
    """Return a ChunkedArray, which may share memory with `value`."""
    pa, _ = arrow()
    value = [*value] if isinstance(value, KeysView) else value
    if isinstance(value, str | bytes | Set | Mapping) or not hasattr(value, "__len__"):
        raise TypeError(f"{function}: {what} must be a sequence, not {type(value).__name__}")
    with explaining(f"{function}: {what} cannot be converted to one Arrow type", TypeError):
        column = _convert(function, what, value)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _convert(function: str, what: str, value: Any) -> Any:
    pa, _ = arrow()
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value
    if is_from("polars", value, "Series") and not value.dtype.is_object():
        return pa.chunked_array(value)
    if is_from("pandas", value, "Series", "Index") and value.dtype != object:
        value = value.array
    if is_from("pandas", value, "Categorical"):
        categories = as_column(function, what, value.categories).combine_chunks()
        return pa.DictionaryArray.from_arrays(value.codes, categories, mask=value.codes < 0)
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "tz", None) is not None or (
        hasattr(value, "__arrow_array__") and getattr(dtype, "storage", None) != "python"
    ):
        return pa.array(value, from_pandas=True)
    if isinstance(value, list | tuple):  # NumPy would turn a mix of numbers and text into text.
        value = np.fromiter(value, object, len(value))
    array = as_array(function, what, value)
    if array.ndim != 1:
        raise ValueError(f"{function}: {what} must have one dimension, but has {array.ndim}")
    first = type(array[0]) if array.dtype == object and len(array) else None
    if first in (np.datetime64, np.timedelta64) and {*map(type, array)} == {first}:
        array = np.array([*array])  # Arrow fails on these scalars for some units.
    if array.dtype.kind in "OSTU":
        return _from_objects(np.ascontiguousarray(array, object))
    if array.dtype.kind in "Mm":
        # Arrow's coarsest units are days for dates and else seconds. It would read "10s" as "s".
        unit = np.datetime_data(array.dtype)[0]
        days = "D" if array.dtype.kind == "M" else "s"
        unit = {"Y": "D", "M": "D", "W": days, "D": days, "h": "s", "m": "s"}.get(unit, unit)
        if unit != "generic" and np.can_cast(array.dtype, dtype := f"{array.dtype.kind}8[{unit}]"):
            array = array.astype(dtype, copy=False)
        # Arrow counts days in 32 bits, and would let a larger number wrap.
        if unit == "D" and (abs(array[~np.isnat(array)].view(np.int64)) >= 2**31).any():
            raise ValueError(f"{function}: {what} has a date over 2**31 - 1 days from 1970")
    return pa.array(array.astype(array.dtype.newbyteorder("="), copy=False), from_pandas=True)


def _from_objects(objects: Array) -> Any:
    """Convert Python objects. If rows share them, as is usual in pandas, visit each only once."""
    pa, _ = arrow()
    count, addresses = len(objects), np.frombuffer(objects, np.intp)
    if count > ID_SAMPLE_ROWS:
        # The Chao1 estimate of the distinct objects, from those that a sample has once and twice.
        uses = np.unique(addresses[:: count // ID_SAMPLE_ROWS], return_counts=True)[1]
        estimate = len(uses) + np.sum(uses == 1) ** 2 / (2 * np.sum(uses == 2) + 1)
        if estimate * MIN_USES_PER_OBJECT < count:
            encoded = pa.array(addresses).dictionary_encode()
            rows = np.empty(len(encoded.dictionary), index_dtype(count))
            rows[encoded.indices.to_numpy()] = np.arange(count, dtype=rows.dtype)
            # Gigabytes of text would come in chunks, which cannot be a dictionary.
            if isinstance(distinct := _inferred(objects[rows]), pa.Array):
                return pa.DictionaryArray.from_arrays(encoded.indices, distinct, safe=False)
    return _inferred(objects)


def _inferred(objects: Array) -> Any:
    """Let Arrow infer the type. Raise if that changes a value, which could merge two ids."""
    pa, _ = arrow()
    try:
        array = pa.array(objects, from_pandas=True)
    except OverflowError:
        array = pa.array(objects, pa.uint64(), from_pandas=True)
    if is_text(array.type) or array.null_count:
        return array
    has_clock = pa.types.is_temporal(array.type) and not pa.types.is_date(array.type)
    if has_clock or len({*map(type, objects)}) > 1:
        for given, held in zip(objects, array.to_pylist(), strict=True):
            if given != held:
                raise pa.ArrowInvalid(f"{given!r} would become {held!r}")
    return array


def decoded(column: Any) -> Any:
    """Return a column with categories, or views of text, as plain values."""
    pa, _ = arrow()
    if pa.types.is_dictionary(column.type):
        chunks = [decoded(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(chunks or [decoded(pa.array([], column.type.value_type))])
    wider = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    return column.cast(wider[str(column.type)]) if str(column.type) in wider else column


def sample_of(column: Any) -> Any:
    """Return rows from the middle. They are consecutive, as what a cache holds at one time is."""
    sample = column.slice(max(len(column) - ID_SAMPLE_ROWS, 0) // 2, ID_SAMPLE_ROWS)
    return (sample.cast("large_string") if is_text(sample.type) else sample).combine_chunks()


def is_varied(column: Any) -> bool:
    """Whether a column has so many ids that one hash table for them would miss the cache."""
    return len(sample_of(column).unique()) > MAX_DISTINCT_SHARE * ID_SAMPLE_ROWS


def first_missing(column: Any) -> int | None:
    """Return the first row that holds null or NaN."""
    pa, pc = arrow()
    start = 0
    for chunk in column.chunks:
        values = getattr(chunk, "dictionary", chunk)
        if pa.types.is_float16(values.type):
            values = values.cast(pa.float32())
        if chunk.null_count or values.null_count or pa.types.is_floating(values.type):
            missing = pc.is_null(values, nan_is_null=True)
            if pa.types.is_dictionary(chunk.type):
                missing = missing.take(chunk.indices).fill_null(True)
            if missing.true_count:
                return start + pc.index(missing, True).as_py()
        start += len(chunk)
    return None


def as_numbers(function: str, what: str, value: Any) -> Array:
    """Return a column of values, with NaN for a null. It may share memory with `value`."""
    pa, _ = arrow()
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind not in "OSTUMm" and np.ndim(value) == 1:
        return as_values(function, what, value)  # Arrow lacks some of our dtypes.
    column = decoded(as_column(function, what, value))
    if pa.types.is_struct(column.type) and column.type.names == ["real", "imag"]:
        real, imag = (as_numbers(function, what, part) for part in column.flatten())
        numbers = real.astype(np.result_type(real, imag, np.complex64))
        numbers.imag = imag
        return numbers
    if pa.types.is_decimal(column.type):  # Arrow's direct cast is not correctly rounded.
        with explaining(f"{function}: {what}", ValueError):
            column = column.cast("string").cast("float64" if column.type.scale else "int64")
    if not re.fullmatch(r"null|bool|u?int\d+|halffloat|float|double", str(column.type)):
        raise TypeError(f"{function}: {what} must hold numbers, but holds {column.type}")
    if column.null_count or pa.types.is_null(column.type):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy()


def as_labels(column: Any) -> Array:
    """Return a new NumPy array, with text as StringDType."""
    if not is_text(column.type):
        return column.to_numpy(zero_copy_only=False).copy()
    labels = np.empty(len(column), np.dtypes.StringDType())
    # The text passes through Python strings. Converting a part at a time bounds their memory.
    for start in range(0, len(column), ID_SAMPLE_ROWS):
        part = slice(start, start + ID_SAMPLE_ROWS)
        labels[part] = column[part].to_numpy(zero_copy_only=False)
    return labels
