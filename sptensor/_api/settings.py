"""The thread count, and a report of the build's configuration."""

import platform

import numpy as np

from sptensor._arguments.shapes import as_integer
from sptensor._backend.cuda import runtime
from sptensor._core.runtime import cpu, threads
from sptensor._core.runtime.tier import SOLVER_TIER, TIER


def set_num_threads(n: int | None) -> None:
    """Set how many threads sptensor uses, in the whole process.

    Results do not depend on the number of threads, and other libraries are unaffected.

    Parameters
    ----------
    n : int or None
        The most threads to use, from 1 to 1024. None restores the default: one for each core that
        the process may run on, within its cgroup's quota and ``OMP_NUM_THREADS``. A limit set with
        threadpoolctl applies in either case.

    Raises
    ------
    ValueError
        If `n` is outside that range.

    See Also
    --------
    get_num_threads : The count that applies now.

    Notes
    -----
    The quota, which is rounded up, and ``OMP_NUM_THREADS`` are read at import. If the system
    refuses to start a thread, the work runs on fewer.

    With ``OMP_PROC_BIND`` or ``OMP_PLACES``, importing PyTorch or scikit-learn pins the main thread
    to OpenMP's first place. That thread stays pinned, but sptensor uses the cores of all the
    places, unless `n` is 1. Any other affinity is taken as your own choice, and workers follow it.

    threadpoolctl, from version 3.2, lists sptensor under ``user_api="openmp"``, although no OpenMP
    library is loaded. The order of imports does not matter. sptensor never imports threadpoolctl
    itself, because that sets ``KMP_DUPLICATE_LIB_OK`` in the environment.

    Examples
    --------
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(None)
    """
    count = 0 if n is None else as_integer("set_num_threads", "argument #1 'n'", n)
    if n is not None and not 1 <= count <= threads.MAX_THREADS:
        raise ValueError(
            f"set_num_threads: argument #1 'n' is {n}, but must be from 1 to {threads.MAX_THREADS}"
        )
    threads.request(count)


def get_num_threads() -> int:
    """Return how many threads a large operation would use now.

    Returns
    -------
    int
        The count from `set_num_threads`, or else the default, within any limit that threadpoolctl
        has set for the calling thread. Small operations use fewer. It is 1 in a build without
        threads.

    See Also
    --------
    set_num_threads : Change the count.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    return threads.available()


def show_config() -> None:
    """Print the versions, the SIMD tier, the threads in use and the GPUs.

    If no GPU can be used, the last line says why. Include this output in a bug report.

    Examples
    --------
    >>> show_config()  # doctest: +ELLIPSIS
    sptensor:      ...
    SIMD tier:     ...
    threads:       ...
    GPUs:          ...
    """
    import ml_dtypes

    config = {
        "sptensor": cpu.VERSION,
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "ml_dtypes": ml_dtypes.__version__,
        "compiler": cpu.COMPILER_VERSION,
        "SIMD tier": f"{TIER} (available: {', '.join(cpu.TIERS)})",
        "solver's tier": SOLVER_TIER,
        "thread pool": "yes" if threads.HAS_THREADS else "no, so every kernel is serial",
        "threads": get_num_threads(),
        "bounds checks": "on" if cpu.BOUNDS_CHECKED else "off",
        "CUDA build": runtime.describe_build(),
        "GPUs": runtime.describe_gpus(),
    }
    for name, value in config.items():
        print(f"{name + ':':15}{value}")
