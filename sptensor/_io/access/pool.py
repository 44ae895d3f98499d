"""Calling other libraries on sptensor's number of threads, which their own pools would ignore."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from sptensor._core.runtime import threads


def in_threads(
    function: Callable[[Any], Any], items: Sequence[Any], is_large: bool = True
) -> list[Any]:
    """Map a function that releases the GIL. Work that is not large stays on this thread."""
    count = min(threads.available(), len(items))
    if count < 2 or not is_large:
        return [*map(function, items)]
    from concurrent.futures import ThreadPoolExecutor

    # Threads share a queue, since `Executor.map` makes a future for each item, and so takes 2.2x as
    # long for HDF5's chunks of 8 kB.
    waiting, results = deque(enumerate(items)), list[Any](items)

    def work() -> None:
        while True:
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            results[position] = function(item)

    with ThreadPoolExecutor(count - 1) as pool:
        try:
            others = [pool.submit(work) for _ in range(count - 1)]
            work()
        finally:
            waiting.clear()  # After an error or Ctrl-C, the others stop too.
        for other in others:
            other.result()
    return results
