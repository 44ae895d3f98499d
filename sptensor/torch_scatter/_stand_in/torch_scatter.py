"""What ``import torch_scatter`` finds under ``python -m sptensor run``, if it is not installed.

Its folder is added to the end of `sys.path`, because a spawned worker gets that list before it
imports the program.
"""

import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from typing import Any

from sptensor._interop.import_hook import after_import

# PyG changes its results if it finds the package, and its layers no longer work in TorchScript.
_PYG_FLAGS = "torch_geometric.typing"


def _hide_from_pyg(flags: Any) -> None:
    if getattr(flags, "WITH_TORCH_SCATTER", False):
        flags.WITH_TORCH_SCATTER, flags.torch_scatter = False, object


def _load() -> None:
    folder = os.path.dirname(__file__)
    del sys.modules[__name__]
    with suppress(ValueError):
        sys.path.remove(folder)
    try:  # The program may have added the real package's folder after ours.
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
            return
    finally:
        sys.path.append(folder)
    flags = sys.modules.get(_PYG_FLAGS)
    if hasattr(flags, "WITH_PYG_LIB") and not hasattr(flags, "WITH_TORCH_SCATTER"):
        raise ModuleNotFoundError(f"No module named {__name__!r}", name=__name__)  # PyG is asking.
    importlib.import_module("sptensor.torch_scatter")._register_as(__name__)
    after_import(_PYG_FLAGS, _hide_from_pyg)


if __name__ == "torch_scatter":
    _load()
