"""Taking over SciPy's functions, such as `spsolve` and `dijkstra`.

A program may hold a function under any name, in a closure or as a default argument. So we leave
every name alone, and change what the function object itself runs: the code object of a Python
function, and the vectorcall slot of a compiled one.
"""

import contextlib
import importlib
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from sptensor._core.interceptor import CompiledEntry, Declined, FunctionInterceptor
from sptensor._interop.accelerate.signatures import Call, Handler, adapt

UNKNOWN_SCIPY = "this version of SciPy"

# For each package, its functions and their handlers as "module:name". A handler's module is
# imported at the function's first call. It may define `forget()`, which is called when the
# acceleration ends.
FUNCTIONS: dict[str, dict[str, str]] = {
    "scipy.sparse": {},
    "scipy.sparse.linalg": {
        "spsolve": "sptensor.linalg._accelerated.direct:spsolve",
        "splu": "sptensor.linalg._accelerated.direct:splu",
        "spsolve_triangular": "sptensor.linalg._accelerated.direct:spsolve_triangular",
        "cg": "sptensor.linalg._accelerated.iterative:cg",
        "bicgstab": "sptensor.linalg._accelerated.iterative:bicgstab",
        "gmres": "sptensor.linalg._accelerated.iterative:gmres",
    },
    "scipy.sparse.csgraph": {
        # Distances, components and spanning trees.
        name: f"sptensor._interop.accelerate.csgraph:{name}"
        for name in ("connected_components", "dijkstra", "minimum_spanning_tree")
    },
}

# `warnings` does not count the frames of a file whose name has these two words.
_HIDDEN_FILE = "<sptensor.accelerate, skipped by warnings like importlib._bootstrap>"
_FORWARD = compile("lambda *args, **options: 'target'.__call__(*args, **options)", "", "eval")

# The report leaves out the functions that do no sparse work.
_BOOKKEEPING = "issparse", "isspmatrix", "get_index_dtype", "safely_cast_index_arrays"

_detours: dict[Handler, "Detour"] = {}
counts_the_rest = False
# Those that handlers put on the objects that they return, so that the report lists them too.
other_interceptors: list[FunctionInterceptor] = []


class PythonEntry:
    """The code object of a Python function, with the interface of `CompiledEntry`."""

    def __init__(self, function: FunctionType) -> None:
        if function.__closure__ or hasattr(function, "__wrapped__"):
            raise TypeError("a decorated function")
        self.function = function
        self.copy = FunctionType(function.__code__, function.__globals__)
        for name in ("__defaults__", "__kwdefaults__", "__annotations__", "__doc__"):
            setattr(self.copy, name, getattr(function, name))
        self.looks = {"__wrapped__": self.copy, "__signature__": inspect.signature(function)}

    def disguised(self, code: CodeType) -> CodeType:
        name, qualified = self.copy.__name__, self.copy.__qualname__
        return code.replace(co_name=name, co_qualname=qualified, co_filename=_HIDDEN_FILE)

    def divert(self, target: Handler) -> None:
        code = eval(_FORWARD).__code__
        constants = tuple(target if x == "target" else x for x in code.co_consts)
        vars(self.function).update(self.looks)
        self.function.__code__ = self.disguised(code.replace(co_consts=constants))

    def restore(self) -> None:
        self.function.__code__ = self.copy.__code__
        for name in self.looks:
            vars(self.function).pop(name, None)


def _unknown(args: object, options: object) -> None:
    raise Declined(UNKNOWN_SCIPY)


class Detour:
    """Sends the calls of one function to its interceptor. A TypeError says that it cannot."""

    def __init__(self, function: Any, handler: str | None) -> None:
        self.function, self.handler_name = function, handler
        self.forget: Callable[[], None] | None = None
        self.entry: PythonEntry | CompiledEntry
        if isinstance(function, FunctionType):
            self.entry = PythonEntry(function)
            own: Handler = self.entry.copy
        else:
            own = self.entry = CompiledEntry(function)
        first_call = None if handler is None else self._first_call
        self.interceptor = FunctionInterceptor(function.__name__, own, first_call)

    def _first_call(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        assert self.handler_name is not None
        path, name = self.handler_name.split(":")
        module = importlib.import_module(path)
        self.forget = getattr(module, "forget", None)
        call: Call = adapt(getattr(module, name), self.function, False) or _unknown
        self.interceptor.handler = call
        return call(args, options)

    def install(self) -> None:
        self.interceptor.enabled = True
        self.entry.divert(self.interceptor)

    def remove(self) -> None:
        self.interceptor.enabled = False
        self.entry.restore()
        if self.forget is not None:
            self.forget()


def count_the_rest() -> None:
    """From now on, let the report also list the functions and methods that have no handler."""
    global counts_the_rest
    counts_the_rest = True


def detours(package: Any) -> Iterator[Detour]:
    """Yield a detour for each of the package's functions that is of SciPy's usual kind."""
    handlers = FUNCTIONS[package.__name__]
    for name in getattr(package, "__all__", ()) if counts_the_rest else handlers:
        function: Any = vars(package).get(name)
        if name.startswith(_BOOKKEEPING):
            continue
        if name not in handlers:
            function = inspect.unwrap(function, stop=_detours.__contains__)
        if not str(getattr(function, "__module__", "")).startswith(package.__name__):
            continue  # It is gone, or someone has replaced it.
        with contextlib.suppress(TypeError):
            if function not in _detours:
                _detours[function] = Detour(function, handlers.get(name))
            yield _detours[function]


def interceptors() -> list[FunctionInterceptor]:
    return [known.interceptor for known in _detours.values()] + other_interceptors


def original(package: Any, name: str) -> Any:
    """Return SciPy's own code for a function, even if it was taken over and then wrapped."""
    known = (x.interceptor for x in list(_detours.values()) if x.interceptor.label == name)
    return next((interceptor.original for interceptor in known), getattr(package, name))
