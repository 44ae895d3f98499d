"""What Python's `os` lacks on some systems."""

import os
from collections.abc import Callable


def register_at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(**hooks)
