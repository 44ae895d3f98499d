"""Declaring a function: which of NumPy's it stands in for, and its docstring from a template."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

# What stands in for each function of NumPy and of `operator`. `Array` calls its operations through
# this table, since the modules that define them import the class.
HANDLERS: dict[Any, Callable[..., Any]] = {}

_SETUP = ">>> import sptensor.array_api as xp\n"
_DESCRIBED = {
    "x x1 x2 obj condition": ("Array or array_like", "An input."),
    "arrays *arrays": ("Arrays", "The inputs."),
    "*arrays_and_dtypes type from_ to": ("Array or dtype", "A dtype, or an array that has it."),
    "axis": ("int, tuple of int or None", "The axes to work along."),
    "axes source destination": ("int or sequence of int", "Axes of the input or the result."),
    "keepdims": ("bool", "Whether the reduced axes stay, with size 1."),
    "dtype": ("dtype", "The dtype."),
    "kind": ("dtype, str or tuple", "The dtypes or kinds to test for."),
    "device": ("str or None", 'None or "cpu".'),
    "copy": ("bool or None", "True always copies the values, and False avoids it."),
    "shape *shapes": ("tuple of int", "The size of each axis."),
    "fill_value": ("scalar", "The value of the unstored elements."),
    "start stop step": ("scalar", "The range of the values."),
    "num n_rows n_cols": ("int", "The size of an axis."),
    "endpoint": ("bool", "Whether `stop` is included."),
    "k": ("int", "The diagonal, counted upward from the main one."),
    "indexing": ("str", '"xy" or "ij".'),
    "indices sorter": ("Array or array_like", "Integer positions."),
    "min max": ("Array, scalar or None", "A bound."),
    "decimals": ("int", "The number of decimal places."),
    "repeats repetitions": ("int or sequence of int", "The number of copies."),
    "shift": ("int or tuple of int", "The number of places to move."),
    "side": ("str", '"left" or "right" of equal elements.'),
    "invert": ("bool", "Whether to negate the result."),
    "descending": ("bool", "Whether the largest comes first."),
    "stable": ("bool", "Ignored, since equal elements always keep their order."),
    "include_initial": ("bool", "Whether the result starts with the empty total."),
    "correction ddof": ("float", "What to subtract from the count, under either name."),
    "n": ("int", "How many times to take differences."),
    "prepend append": ("Array or None", "Elements to add at that end first."),
}
_PARAMETERS = {name: text for names, text in _DESCRIBED.items() for name in names.split()}
_STARS = {inspect.Parameter.VAR_POSITIONAL: "*"}


def standard(*numpys: Any, returns: str = "Array") -> Callable[[F], F]:
    """Expand a docstring of a summary and an example, and stand in for NumPy's functions."""

    def declare(function: F) -> F:
        summary, _, example = inspect.cleandoc(function.__doc__ or "").partition(">>> ")
        parameters = inspect.signature(function).parameters.values()
        names = [_STARS.get(p.kind, "") + p.name for p in parameters]  # type: ignore[call-overload]
        listed = "".join("{} : {}\n    {}\n".format(name, *_PARAMETERS[name]) for name in names)
        setup = _SETUP
        if re.search(r"\bx\b", example) and not example.startswith("x ="):
            setup += ">>> x = xp.asarray([[0, 2, 0], [3, 0, 1]])\n"
        function.__doc__ = (
            summary
            + (listed and f"Parameters\n----------\n{listed}\n")
            + f"Returns\n-------\n{returns}\n    As the array API standard defines it.\n\n"
            + f"Examples\n--------\n{setup}>>> {example}"
        )
        function.__module__ = "sptensor.array_api"
        return handles(*numpys)(function)

    return declare


def document_properties(cls: C) -> C:
    """Expand each public property's docstring of a summary and an example on `x`."""
    for name, member in vars(cls).items():
        if isinstance(member, property) and not name.startswith("_"):
            summary, _, example = inspect.cleandoc(member.__doc__ or "").partition(">>> ")
            setup = f"{_SETUP}>>> x = xp.asarray([[1, 1, 5]], fill_value=1)\n"
            member.__doc__ = f"{summary}Examples\n--------\n{setup}>>> {example}"
    return cls


def handles(*numpys: Any) -> Callable[[F], F]:
    """Stand in for functions of NumPy, without joining the namespace."""

    def declare(function: F) -> F:
        HANDLERS.update(dict.fromkeys(numpys, function))
        return function

    return declare
