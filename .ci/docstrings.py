"""Fails if a public name of the installed package lacks a complete numpydoc docstring."""

import importlib
import inspect
import pkgutil
import runpy
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from numpydoc.docscrape import get_doc_object
from numpydoc.validate import Validator, validate

import sptensor

ROOT = Path(__file__).parents[1]
CHECKS = {
    *("GL06", "GL07", "GL08"),  # There is a docstring, with known sections in their order.
    *("SS01", "SS03", "SS06"),  # It has a summary of one line, which ends in a full stop.
    *("PR01", "PR02", "PR03"),  # Its parameters are the signature's, in the same order.
    *("PR04", "PR07", "PR10"),  # Each parameter has a type and a description.
    *("RT01", "RT03"),  # A result is described. Properties are exempt.
    "EX01",  # It has examples. Modules are exempt.
}


@cache
def read_stub(module: str) -> dict[str, Any]:
    """Return the definitions in a compiled module's .pyi file, or none for a Python module."""
    path = ROOT.joinpath(*module.split(".")).with_suffix(".pyi")
    return runpy.run_path(str(path)) if path.exists() else {}


class AnnotatedValidator(Validator):
    """Reads signatures instead of source code, so that it also checks compiled functions."""

    source_file_name = source_file_def_line = None

    def __init__(self, obj_name: str) -> None:
        obj = self._load_obj(obj_name)
        super().__init__(get_doc_object(obj, doc=inspect.cleandoc(obj.__doc__ or "")))
        # A compiled class has no signature, and a compiled function has no annotations.
        if callable(obj) and (stub := read_stub(obj.__module__)):
            first, *rest = obj.__qualname__.split(".")
            self.obj = getattr(stub[first], rest[0]) if rest else stub[first]

    @property
    def method_returns_something(self) -> bool:
        annotation = inspect.signature(self.obj).return_annotation
        return annotation not in (None, "None", NoReturn, "NoReturn")


def public_members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the public methods and properties that sptensor defines, inherited ones included."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if not name.startswith("_") and owner.__module__.startswith("sptensor"):
            member = vars(owner)[name]
            if inspect.isroutine(member) or isinstance(member, property | cached_property):
                yield name, member


def is_borrowed(obj: Any) -> bool:
    """Whether this is NumPy's or SciPy's own, or only adapts SciPy's and keeps its docstring."""
    if obj.__module__ == "numpy":
        return True
    origins = obj.__mro__ if inspect.isclass(obj) else [inspect.unwrap(obj)]
    return any(origin.__module__.startswith("scipy") for origin in origins)


def public_names(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Yield the full name and the object of a module, and of everything public inside it."""
    yield module.__name__, module
    for name in module.__all__:
        obj, full_name = getattr(module, name), f"{module.__name__}.{name}"
        if not callable(obj) or is_borrowed(obj):
            continue
        yield full_name, obj
        if inspect.isclass(obj):
            yield from ((f"{full_name}.{key}", member) for key, member in public_members(obj))
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from public_names(importlib.import_module(f"{module.__name__}.{child.name}"))


def main() -> int:
    # An inherited method or an alias is checked once.
    names = {id(obj): name for name, obj in public_names(sptensor)}.values()
    problems = [
        f"{name}: {code} {message}"
        for name in names
        for code, message in validate(name, AnnotatedValidator)["errors"]
        if code in CHECKS
    ]
    print(*problems, f"{len(names)} docstrings checked, {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
