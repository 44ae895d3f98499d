"""Running a function once a module has been imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` now if the module is loaded, and whenever it is loaded from now on."""
    sys.meta_path.insert(0, _Finder(name, action))
    if sys.modules.get(name) is not None:
        action()


class _Finder:
    """Leaves the finding to the other finders, and wraps the loader that they give."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self.name, self.action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                loader: Any = _Loader(spec, self.action)
                spec.loader = loader
                return spec
        return None


class _Loader:
    def __init__(self, spec: ModuleSpec, action: Callable[[], None]) -> None:
        self.spec, self.action = spec, action
        self.loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.loader
        self.loader.exec_module(module)
        self.action()
