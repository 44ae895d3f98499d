"""Docstrings that several functions share."""

import inspect
from collections.abc import Callable
from string import Template
from typing import TypeVar

T = TypeVar("T")

# The parameters that follow `arg1` for COO, CSR and CSC.
CONSTRUCTOR_DOC = """
shape : tuple of int, optional
    The size of each axis. By default, it is the shape of the given array, or the smallest that
    holds the given indices.
dtype : dtype, optional
    The dtype of the values, by default that of the input. The given values are cast before any
    duplicates are added.
copy : bool, optional
    None, the default, shares `data` and copies the indices. It shares nothing with another
    library's sparse array, nor with CSR or CSC parts that are not canonical, which SciPy sorts
    in place. True shares nothing. False shares all that it can, and the caller must then not
    change the indices.
device : str or int, optional
    "cpu", "cuda", "cuda:1" or a GPU's number. By default, the device of the inputs.
maxprint : int, optional
    How many entries `str` shows. The default is 10.
"""


def from_template(template: str, **fields: str) -> Callable[[T], T]:
    """Return a decorator that puts `template` in place of the line ``$template`` in a docstring.

    With no docstring, the template is all of it. Its ``$name`` is the function's name, and its
    other fields are given here.
    """

    def decorate(function: T) -> T:
        name = function.__name__  # type: ignore[attr-defined]
        text = Template(template.strip()).substitute(fields, name=name)
        own = inspect.cleandoc(function.__doc__ or "$template")
        function.__doc__ = own.replace("$template", text)
        return function

    return decorate
