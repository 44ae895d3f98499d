"""Every public name has a row, and its rows try every value of its enumerated options."""

import functools
import importlib
import inspect
import operator
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import sptensor as st
from sptensor._arrays.protocols import NUMPY_FUNCTIONS
from sptensor.linalg._direct.metis import has_metis

MODULES = ["", "array_api", "checks", "csgraph", "cuda", "dask", "linalg", "testing", "torch"]
MODULES += ["torch_scatter"]
EXTRAS = {"dask": "dask.array", "torch": "torch", "torch_scatter": "torch"}
# Special methods count if an operator or a builtin calls them.
OPERATORS = {f"__{name.strip('_')}__" for name in operator.__all__ if name != "call"}
OPERATORS |= {f"__r{name[2:]}" for name in OPERATORS}
OPERATORS |= {f"__{f.__name__}__" for f in (bool, complex, float, int, iter, len, round, repr, str)}


def members(cls):
    """Yield the public methods and properties that a class has from our own code."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("sptensor")]
    for name in {name for base in ours for name in vars(base)}:
        if not name.startswith("_") or name in OPERATORS:
            yield name, getattr(cls, name)


def public(namespace):
    """Map each name that needs a row to its object. Constants, dtypes and errors need none."""
    if namespace == "numpy":
        return {f"{f.__module__}.{f.__name__}": None for f in NUMPY_FUNCTIONS}
    if namespace == "accelerate":
        table = importlib.import_module("sptensor._interop.accelerate.table")
        return {f"accelerate.{name}": None for name, *_ in table.METHODS}
    module, found = getattr(st, namespace) if namespace else st, {}
    for name in module.__all__:
        value, name = getattr(module, name), f"{namespace}.{name}".lstrip(".")
        is_class = inspect.isclass(value)
        if callable(value) and not (is_class and issubclass(value, Exception | np.generic)):
            found[name] = value
            if is_class and value is not st.sparray:
                found |= {f"{name}.{key}": member for key, member in members(value)}
    return found


@functools.cache
def rows_by_name():
    found = defaultdict(list)
    for path in sorted(Path(__file__).parent.glob("test_*.py")):
        try:
            table = getattr(importlib.import_module(f"sweep.{path.stem}"), "row", None)
        except pytest.skip.Exception:
            continue
        for row in table.rows if table else []:
            for name in row.names.split():
                classes = {f"{layout[:3]}_array" for layout in row.formats}
                for owner in classes if name.startswith(".") else [""]:
                    found[owner + name].append(row)
    return dict(found)


def enumerated_options(function):
    """Yield each parameter that is a bool, a Literal or a set in the docstring, with its values."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    is_ours = getattr(function, "__module__", "").startswith("sptensor")
    sets = dict(re.findall(r"^(\w+) : \{(.*?)\}", inspect.getdoc(function) or "", re.MULTILINE))
    for p in parameters if is_ours else []:
        annotation = p.annotation.__name__ if type(p.annotation) is type else str(p.annotation)
        if re.fullmatch(r"(builtins\.)?bool( \| None)?", annotation):
            yield p.name, [False, True, *[None] * ("None" in annotation)]
        else:
            listed = annotation if "Literal[" in annotation else sets.get(p.name, "")
            yield p.name, re.findall(r"""['"]([^'"]*)['"]""", listed)


@pytest.fixture(params=[*MODULES, "accelerate", "numpy"], ids=lambda name: name or "sptensor")
def names(request):
    if request.param in EXTRAS:
        pytest.importorskip(EXTRAS[request.param])
    return public(request.param)


def test_every_public_name_has_a_row(names):
    assert names
    assert not (missing := names.keys() - rows_by_name().keys()), " ".join(sorted(missing))


def test_every_value_of_an_enumerated_option_is_tried(names):
    untried = []
    for name, function in names.items():
        rows = rows_by_name().get(name, [])
        for option, values in enumerated_options(function) if rows else []:
            tried = [value for row in rows for value in row.options.get(option, [])]
            tried += ["metis"] * (not has_metis())
            untried += [f"{name}({option}={value})" for value in values if value not in tried]
            if option == "dtype" and not any(isinstance(value, np.dtype) for value in tried):
                untried.append(f"{name}(dtype=)")
    assert not untried, " ".join(untried)


def test_every_public_module_is_swept():
    folder = Path(st.__file__).parent
    modules = {path.stem for path in folder.iterdir() if path.is_dir() or path.suffix == ".py"}
    assert {name for name in modules if not name.startswith("_")} == set(MODULES[1:])
