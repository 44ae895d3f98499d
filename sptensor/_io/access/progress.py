"""The optional progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], object]


@contextmanager
def progress_bar(function: str, enabled: bool, total: int | None, unit: str) -> Iterator[Advance]:
    """Yield a function that advances the bar by an amount, or does nothing if it is disabled."""
    if not enabled:
        yield lambda amount: None
        return
    try:
        tqdm = import_module("tqdm.auto").tqdm
    except ImportError:
        raise ImportError(f"{function}: progress=True needs tqdm; `pip install tqdm`") from None
    with tqdm(desc=function, total=total, unit=unit, unit_scale=True) as bar:
        yield bar.update
