"""Warnings, which point at the user's line however deep they arise."""

import sys
import warnings


class SparseEfficiencyWarning(Warning):
    """An operation stored an entry for nearly every element."""

    __module__ = "sptensor"


def warn(message: str, category: type[Warning]) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("sptensor."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
