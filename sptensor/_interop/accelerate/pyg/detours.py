"""The functions of PyG that are taken over.

PyG writes a module with a `propagate` or an `edge_updater` for each class of layer, when the first
such layer is built. So those modules are looked for again whenever it has written one.
"""

import contextlib
import importlib
import re
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from sptensor._core.interceptor import Declined, FunctionInterceptor
from sptensor._interop.accelerate import functions
from sptensor._interop.accelerate.signatures import Handler

PACKAGE = "torch_geometric"
# What the handlers stand in for is the same in all of these.
KNOWN_VERSIONS = (2, 6), (2, 7), (2, 8)
OLDEST_TORCH = 2, 11

_LAYER = "nn.conv.message_passing:MessagePassing"
_HANDLERS = {
    "utils._scatter:scatter": "functions:scatter",
    "utils._softmax:softmax": "functions:softmax",
    "nn.conv.gcn_conv:gcn_norm": "functions:gcn_norm",
    f"{_LAYER}._index_select": "layers:index_select",
    f"{_LAYER}.propagate": "layers:propagate",
}
_detours: dict[tuple[Any, ...], functions.Detour] = {}


def _forward(
    *args: Any, _ours: Any, _theirs: Any, _is_compiling: Any, _is_tracing: Any, **options: Any
) -> Any:
    # A trace would record, and warn about, even a look at a tensor's size.
    return (_theirs if _is_compiling() or _is_tracing() else _ours)(*args, **options)


class _TraceableEntry(functions.PythonEntry):
    """An entry through which `torch.compile` finds the function's own code."""

    def divert(self, target: Handler) -> None:
        vars(self.function).update(self.looks)
        self.function.__kwdefaults__ = {
            "_ours": target,
            "_theirs": self.copy,
            "_is_compiling": sys.modules["torch"].compiler.is_compiling,
            "_is_tracing": sys.modules["torch"]._C._is_tracing,
        }
        self.function.__code__ = self.disguised(_forward.__code__)
        self._forget_parameters()

    def restore(self) -> None:
        super().restore()
        self.function.__kwdefaults__ = self.copy.__kwdefaults__
        self._forget_parameters()

    def _forget_parameters(self) -> None:
        """`torch.compile` remembers a function's parameters, even once it has other code."""
        compiler = sys.modules.get("torch._dynamo.variables.functions")
        getattr(compiler, "_spec_cache", {}).pop(self.function, None)


class _Detour(functions.Detour):
    def __init__(self, function: FunctionType, label: str, handler: str | None) -> None:
        self.handler_name, self.forget = handler, None
        self.entry = _TraceableEntry(function)
        self.interceptor = FunctionInterceptor(f"pyg.{label}", self.entry.copy, self._first_call)

    def _first_call(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if self.handler_name is None:
            return Declined("this version of PyG or PyTorch")
        path, name = self.handler_name.split(":")
        handler = getattr(importlib.import_module(f"{__package__}.{path}"), name)
        offers = importlib.import_module(f"{__package__}.offers")
        call = self.interceptor.handler = offers.offering(handler, self.interceptor.original)
        return call(args, options)


class _Writer(_Detour):
    """Calls `notify` after PyG has written a module."""

    def __init__(self, function: FunctionType, notify: Callable[[ModuleType], None]) -> None:
        super().__init__(function, "", None)

        def write(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
            module = self.interceptor.original(*args, **options)
            notify(sys.modules[PACKAGE])
            return module

        self.interceptor.handler = write


def _version(package: ModuleType) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(getattr(package, "__version__", "")))[:2]))


def _own_function(path: str) -> Any:
    """Return the function at "module:name", or None if someone has replaced it."""
    module, name = path.split(":")
    found: Any = sys.modules.get(f"{PACKAGE}.{module}")
    namespace = getattr(found, "__dict__", {})
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if getattr(found, "__globals__", None) is namespace else None


def _written_functions() -> Iterator[tuple[Any, str, str]]:
    for name, module in list(sys.modules.items()):
        for method in "propagate", "edge_updater":
            if name.endswith(f"_{method}") and "CollectArgs" in getattr(module, "__dict__", ()):
                layer = name.removesuffix(f"_{method}").rpartition("_")[2]
                if method == "propagate" or layer == "GATv2Conv":
                    yield vars(module).get(method), f"{layer}.{method}", f"layers:{method}"


def detours(package: ModuleType, notify: Callable[[ModuleType], None]) -> list[functions.Detour]:
    """Return the detours so far. They call `notify` with the package when there may be more."""
    is_known = _version(package) in KNOWN_VERSIONS
    is_known = is_known and _version(sys.modules.get("torch", sys)) >= OLDEST_TORCH
    if not is_known and not functions.counts_the_rest:
        return []
    found = [(_own_function(path), re.split("[:.]", path)[-1], x) for path, x in _HANDLERS.items()]
    if not is_known:  # The report is to say why there is no gain.
        return list(_each_detour(_Detour, [(found[0][0], found[0][1], None)]))
    writer = _own_function("template:module_from_template"), notify
    return [
        *_each_detour(_Writer, [writer]),
        *_each_detour(_Detour, [*found, *_written_functions()]),
    ]


def _each_detour(kind: type[_Detour], rows: list[Any]) -> Iterator[functions.Detour]:
    for row in rows:
        with contextlib.suppress(TypeError):
            if isinstance(row[0], FunctionType):
                yield _detours.get(row) or _detours.setdefault(row, kind(*row))


def interceptors() -> list[FunctionInterceptor]:
    return [x.interceptor for x in list(_detours.values()) if not isinstance(x, _Writer)]
