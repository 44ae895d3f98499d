"""Calling a handler with the arguments that SciPy's own code would get."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from sptensor._core.interceptor import ARGUMENTS, Declined

Handler = Callable[..., Any]
Call = Callable[[tuple[Any, ...], dict[str, Any]], Any]

_P = inspect.Parameter


def _parameters(signature: inspect.Signature) -> list[tuple[str, Any]]:
    # Handlers get positional arguments by position, whether or not SciPy allows a keyword.
    return [
        (p.name, _P.POSITIONAL_OR_KEYWORD if p.kind == _P.POSITIONAL_ONLY else p.kind)
        for p in signature.parameters.values()
    ]


def _binder(signature: inspect.Signature) -> Handler:
    """Return a function with this signature that returns its arguments, defaults included.

    `Signature.bind` does the same, but takes ten times as long.
    """
    parameters = signature.parameters.values()
    bare = inspect.Signature([_P(p.name, p.kind) for p in parameters])
    keywords = [p for p in parameters if p.kind == _P.KEYWORD_ONLY]
    positional = [p for p in parameters if p.kind < _P.VAR_POSITIONAL]
    values = "".join(f"{p.name}, " for p in positional)
    pairs = ", ".join(f"{p.name!r}: {p.name}" for p in keywords)
    binder: FunctionType = eval(f"lambda {str(bare)[1:-1]}: (({values}), {{{pairs}}})")
    binder.__defaults__ = tuple(p.default for p in positional if p.default is not _P.empty)
    binder.__kwdefaults__ = {p.name: p.default for p in keywords if p.default is not _P.empty}
    return binder


@functools.cache
def adapt(handler: Handler, original: Handler, is_method: bool) -> Call | None:
    """Return a call of `handler` with SciPy's defaults, or None if their parameters differ."""
    try:
        signature = inspect.signature(original, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    if _parameters(signature)[is_method:] != _parameters(inspect.signature(handler))[is_method:]:
        return None
    bind = _binder(signature)

    def call(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        try:
            args, options = bind(*args, **options)
        except TypeError:
            raise Declined(ARGUMENTS) from None
        return handler(*args, **options)

    return call
