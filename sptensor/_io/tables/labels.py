"""Labels that the user gives: checking them, and finding ids among them."""

from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np

from sptensor._arguments.values import changed_by_cast
from sptensor._io.tables.arrow import arrow
from sptensor._io.tables.columns import as_column, as_labels, first_missing, is_text
from sptensor._io.tables.encode import comparable
from sptensor._typing import Array


def label_columns(function: str, labels: Any, ndim: int) -> list[Any]:
    """Return an Arrow column, or None, for each axis."""
    if labels is None:
        return [None] * ndim
    if isinstance(labels, str | bytes | Set | Mapping) or not hasattr(labels, "__len__"):
        raise TypeError(
            f"{function}: 'labels' must be a tuple with an item for each axis, not "
            f"{type(labels).__name__}"
        )
    if len(labels) != ndim:
        raise ValueError(
            f"{function}: 'labels' has {len(labels)} items, but needs {ndim}: a sequence or None "
            "for each axis"
        )
    return [
        None if given is None else as_column(function, f"labels[{axis}]", given)
        for axis, given in enumerate(labels)
    ]


def distinct_labels(function: str, what: str, column: Any) -> Any:
    """Return labels that can be searched, or raise if one is missing or repeated."""
    _, pc = arrow()
    if (position := first_missing(column)) is not None:
        raise ValueError(f"{function}: {what} has a missing label at position {position}")
    column = comparable(column)
    firsts = pc.index_in(column, value_set=column).to_numpy()
    for position in np.flatnonzero(firsts != np.arange(len(firsts)))[:1]:
        raise ValueError(
            f"{function}: {what} holds {shown(column, position)} twice, at positions "
            f"{firsts[position]} and {position}"
        )
    return column


def shown(ids: Any, position: Any) -> str:
    label = as_labels(ids.slice(position, 1))[0]
    return repr(label) if isinstance(label, str | bytes) else str(label)


def find(ids: Any, labels: Any) -> Array:
    """Return the position of each id among the labels, or -1. Their types may differ."""
    pa, pc = arrow()
    if _kind(ids.type) != _kind(labels.type) or not len(ids):
        return np.full(len(ids), -1)
    is_exact: Any = True
    if ids.type != labels.type and _kind(ids.type) in ("number", "date", "duration"):
        given, known = as_labels(ids), as_labels(labels)
        with np.errstate(all="ignore"):
            cast = given.astype(known.dtype)
        is_exact = ~changed_by_cast(given, cast)
        ids, labels = (pa.array(x.view("i8") if x.dtype.kind in "Mm" else x) for x in (cast, known))
    elif _kind(ids.type) in ("large_string", "large_binary", "time64[ns]"):
        ids, labels = ids.cast(_kind(ids.type)), labels.cast(_kind(ids.type))
    return np.where(is_exact, pc.index_in(ids, value_set=labels).fill_null(-1).to_numpy(), -1)


def find_written(ids: Any, labels: Any) -> Array:
    """Do `find` for the ids of a CSV file, whose type is only a guess from their spelling."""
    pa, _ = arrow()
    if not is_text(ids.type) and not is_text(labels.type):
        return find(ids, labels)
    # "1.0" is the float 1, but "007" is not the integer 7.
    if not is_text(labels.type) and not pa.types.is_integer(labels.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return find(ids.cast(labels.type), labels)
    return find(ids.cast("large_string"), labels.cast("large_string"))


def _kind(type: Any) -> str:
    """Name the family of types whose values can be equal, where possible by its widest type."""
    types = arrow()[0].types
    if types.is_integer(type) or types.is_floating(type):
        return "number"
    if types.is_date(type) or types.is_timestamp(type):
        return "date"
    if types.is_time(type):
        return "time64[ns]"
    if is_text(type) or "binary" in str(type):
        return "large_string" if is_text(type) else "large_binary"
    return str(type).partition("[")[0].partition("(")[0]
