"""Post-import hooks, as in PEP 369: run a function once the program imports a module.

Importing Dask ourselves would be slow, and importing threadpoolctl sets an environment variable.
Neither has an entry point that runs when we need it. So one finder waits on `sys.meta_path`, and
removes itself when its last hook has run.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_pending: dict[str, list[Callable[[Any], None]]] = {}


def after_import(name: str, hook: Callable[[Any], None]) -> None:
    """Call ``hook(module)`` once: now if the module is imported, or else after its import."""
    if sys.modules.get(name) is not None:
        hook(import_module(name))  # This waits if another thread is still importing the module.
        return
    _pending.setdefault(name, []).append(hook)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def on_first_read(cls: type, name: str, hook: Callable[[], None]) -> None:
    """Call `hook` once, when another library first looks for an attribute of an instance.

    This delays a patch until that library handles our arrays: an import must change nothing in it.
    """
    lock = threading.Lock()

    class Watched:
        def __get__(self, instance: object, owner: type) -> Any:
            if instance is None:
                return getattr(super(cls, owner), name, self)
            with lock:
                if name in vars(cls):
                    hook()
                    delattr(cls, name)
            return getattr(instance, name)

        def __set__(self, instance: object, value: object) -> None:
            raise AttributeError(f"{name!r} is read-only")

    setattr(cls, name, Watched())


def _run_hook(name: str, module: ModuleType) -> None:
    hooks = _pending.pop(name, [])
    if not _pending:
        # A new list: an import in another thread would skip a finder if the old one shrank.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not _FINDER]
    for hook in hooks:
        hook(module)


class _PostImportFinder:
    """Lets the later finders find a module that has a hook, and wraps its loader."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _pending:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                loader: Any = _PostImportLoader(spec)
                spec.loader = loader
                return spec
        return None


class _PostImportLoader:
    """Restores the module's own loader, executes the module, and then runs its hook."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.loader
        self.loader.exec_module(module)
        _run_hook(self.spec.name, module)


_FINDER = _PostImportFinder()
