"""Optional packages, imported on first use."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # If the package is installed but lacks a dependency, its own error is more useful.
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ModuleNotFoundError(
            f"this part of sptensor needs {module}: install it with "
            f'`pip install "sptensor[{extra}]"`',
            name=error.name,
        ) from None
