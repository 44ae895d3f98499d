"""Learning that a package has been imported, without importing it."""

import sys
from collections.abc import Callable, Container
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Loader:
    """Stands in for a module's loader, until the module is run."""

    def __init__(self, loader: Any, notify: Callable[[ModuleType], None]) -> None:
        self.loader, self.notify = loader, notify

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.notify(module)


class ImportWatcher:
    """While in `sys.meta_path`, it calls `notify` with each of these modules that is imported."""

    def __init__(self, names: Container[str], notify: Callable[[ModuleType], None]) -> None:
        self.names, self.notify = names, notify

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.names:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = _Loader(spec.loader, self.notify)  # type: ignore[assignment]
                return spec
        return None
