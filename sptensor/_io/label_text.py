"""Checking the labels given to `write`, and turning them into the text that files hold."""

import datetime
import numbers
from typing import Any

import numpy as np

from sptensor._typing import Array, Shape


def as_text(labels: Any, shape: Shape) -> list[Array | None]:
    """Return an array of str objects, or None, for each axis."""
    if labels is None:
        return [None] * len(shape)
    if not isinstance(labels, tuple | list):
        raise TypeError(
            "write: 'labels' must be a tuple with names or None for each axis, not "
            f"{type(labels).__name__}"
        )
    if len(labels) != len(shape):
        raise ValueError(
            f"write: 'labels' has length {len(labels)}, but must have names or None for each of "
            f"the {len(shape)} axes"
        )
    return [
        None if names is None else _axis_text(f"write: labels[{axis}]", names, length)
        for axis, (names, length) in enumerate(zip(labels, shape, strict=True))
    ]


def is_storable(text: str) -> bool:
    """Whether text is valid UTF-8 and has no NUL, which would end it early in a file."""
    return "\0" not in text and text.encode(errors="replace").decode() == text


def _axis_text(what: str, names: Any, length: int) -> Array:
    # NumPy would turn a NaN in a list of strings into "nan".
    array = np.asarray(names, None if hasattr(names, "__array__") else object)
    if array.ndim != 1:
        raise TypeError(f"{what} must be a flat sequence of names, not {type(names).__name__}")
    if len(array) != length:
        raise ValueError(f"{what} has {len(array)} names, but that axis of 'a' has length {length}")
    is_masked = isinstance(names, np.ma.MaskedArray)
    items = [*names] if is_masked else [*array] if array.dtype.kind in "Mmf" else array.tolist()
    texts = [x if type(x) is str else _text(what, at, x) for at, x in enumerate(items)]
    if not is_storable("".join(texts)):
        at = [*map(is_storable, texts)].index(False)
        raise ValueError(f"{what} has {texts[at]!r} at position {at}, with a NUL or invalid UTF-8")
    return np.array(texts, object)


def _text(what: str, at: int, name: Any) -> str:
    # NaN and NaT differ from themselves, and pandas' NA is neither equal nor unequal.
    is_equal = None if name is None or name is np.ma.masked else name == name
    if is_equal is None or is_equal is False or is_equal is np.False_ or str(is_equal) == "<NA>":
        raise ValueError(f"{what} has a missing name, {name}, at position {at}")
    if isinstance(name, bytes):
        return name.decode(errors="surrogateescape")
    if isinstance(name, datetime.datetime) and name.tzinfo is None:
        name = np.datetime64(name.isoformat())
    if isinstance(name, np.datetime64):
        return str(np.datetime_as_string(name, "auto"))  # Equal dates give equal text.
    if isinstance(name, datetime.date | datetime.time):
        return name.isoformat()
    if isinstance(name, str | numbers.Number | np.generic | datetime.timedelta):
        return str(name)
    raise TypeError(
        f"{what} has a {type(name).__name__} at position {at}, but takes text, numbers or dates"
    )
