"""Turning the acceleration of SciPy and PyG on and off."""

import importlib
import importlib.util
import sys
import threading
import time
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Self

from sptensor._arguments.extras import require
from sptensor._arguments.messages import warn
from sptensor._core.interceptor import MethodInterceptor, set_thresholds
from sptensor._core.runtime.system import register_at_fork
from sptensor._interop.accelerate import functions, report
from sptensor._interop.accelerate.imports import ImportWatcher
from sptensor._interop.accelerate.pyg import detours as pyg
from sptensor._tuning.accelerate import MIN_ACCELERATED_ENTRIES, PRODUCTS_PER_ENTRY

set_thresholds(MIN_ACCELERATED_ENTRIES, PRODUCTS_PER_ENTRY)

_lock = threading.RLock()
_installed: list[MethodInterceptor] = []
_detours: set[functions.Detour] = set()
_active: set["Acceleration"] = set()
_in_shells: dict[object, "Acceleration"] = {}


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


register_at_fork(after_in_child=_renew_lock)


class _InEachWorker:
    """Unpickling this turns the acceleration on."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _start_in_worker, ()


def _start_in_worker() -> _InEachWorker:
    accelerate()
    return _InEachWorker()


def _worker_settings() -> dict[str, Any]:
    """Return the configuration that multiprocessing pickles and sends to each new worker.

    This private dictionary is the one place that multiprocessing, joblib and concurrent.futures
    share. An environment variable would also reach programs that know nothing of sptensor.
    """
    return getattr(importlib.import_module("multiprocessing").current_process(), "_config", {})


def _divert_functions(package: ModuleType) -> None:
    with _lock:
        if _watcher not in sys.meta_path:
            return  # The acceleration ended during the import.
        is_pyg = package.__name__ == pyg.PACKAGE
        found = pyg.detours(package, _divert_functions) if is_pyg else functions.detours(package)
        for detour in set(found) - _detours:
            detour.install()
            _detours.add(detour)


_watched: set[str] = set()
_watcher = ImportWatcher(_watched, _divert_functions)


def _count() -> report.Counts:
    return report.count([*_installed, *functions.interceptors(), *pyg.interceptors()])


def _replace(methods: Iterable[MethodInterceptor | None]) -> None:
    for method in filter(None, methods):
        _installed.append(method)
        method.enabled = True
        setattr(method.owner, method.name, method)


def _is_installed(package: str) -> bool:
    if package in sys.modules:
        return sys.modules[package] is not None
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:
        return False


def _install_in_scipy() -> None:
    scipy = require("scipy", "scipy")
    table = importlib.import_module("sptensor._interop.accelerate.table")
    found = dict(table.interceptors())
    if unknown := [name for name, method in found.items() if method is None]:
        more = f" and {len(unknown) - 3} more" * (len(unknown) > 3)
        warn(
            f"accelerate: these methods of SciPy {scipy.__version__} are not as sptensor knows "
            f"them, and are left alone: {', '.join(unknown[:3])}{more}",
            RuntimeWarning,
        )
    _replace(found.values())
    if not table.is_too_old():
        if functions.counts_the_rest:
            _replace(list(table.counters()))
        _watched.update(functions.FUNCTIONS)


def _install() -> None:
    if _is_installed("scipy") or not _is_installed(pyg.PACKAGE):
        _install_in_scipy()
    _watched.add(pyg.PACKAGE)
    sys.meta_path.insert(0, _watcher)
    for package in filter(None, map(sys.modules.get, _watched)):
        _divert_functions(package)
    _worker_settings()["sptensor"] = _InEachWorker()


def _uninstall() -> None:
    _worker_settings().pop("sptensor", None)
    if _watcher in sys.meta_path:
        sys.meta_path.remove(_watcher)
    _watched.clear()
    while _detours:
        _detours.pop().remove()
    while _installed:
        method = _installed.pop()
        method.enabled = False
        if vars(method.owner).get(method.name) is not method:
            continue  # Someone has replaced it since, and may still call it.
        if method.own is None:
            delattr(method.owner, method.name)
        else:
            setattr(method.owner, method.name, method.own)


class Acceleration:
    """What `accelerate` returns. SciPy is accelerated while any of these is active."""

    def __init__(self) -> None:
        with _lock:
            if not _active:
                _install()
            _active.add(self)
            self._before = _count()
        self._after: report.Counts | None = None
        self._start = self._end = time.perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.stop()

    def stop(self) -> None:
        """End this acceleration, as leaving its ``with`` block does."""
        with _lock:
            if self in _active:
                self._after, self._end = _count(), time.perf_counter()
                _active.remove(self)
                if not _active:
                    _uninstall()

    def report(self) -> str:
        """Return a table of each method's calls and time, and why any were left to SciPy."""
        with _lock:
            after = _count() if self._after is None else self._after
        return report.describe(self._before, after)

    def summary(self) -> str:
        """Say in words what share of the time was taken over, and what was left to SciPy."""
        with _lock:
            after = _count() if self._after is None else self._after
            end = time.perf_counter() if self._after is None else self._end
        return report.summarise(self._before, after, end - self._start)


def accelerate() -> Acceleration:
    """Run SciPy's costly sparse calls, and PyG's message passing, on sptensor's kernels.

    It applies at once to the whole process, and so to libraries such as scikit-learn and scanpy
    that take only SciPy's classes. Results, errors and warnings are SciPy's, except that floats may
    differ by rounding. SciPy still answers small and unusual calls.

    Returns
    -------
    context manager
        Leaving its ``with`` block, or calling its ``stop()``, restores SciPy, unless another call
        of `accelerate` is still active. Its ``report()`` returns a table of the calls and their
        time, which says why any were left to SciPy. Its ``summary()`` says in words what share of
        the time was taken over.

    Warns
    -----
    RuntimeWarning
        If this version of SciPy has methods that are not recognised. They are left alone.

    Notes
    -----
    ``python -m sptensor run script.py`` does the same for an unchanged program, and so does
    ``%load_ext sptensor`` in IPython. Workers that multiprocessing or joblib start meanwhile are
    accelerated for as long as they live.

    These methods are taken over, for two-dimensional arrays and ``*_matrix`` objects. SciPy builds
    others from them, such as ``dot``, ``todense`` and ``asformat``.

    - Products with a dense or sparse operand on either side.
    - The constructors, from a dense matrix or, for CSR and CSC, from ``(data, (row, col))``.
    - ``tocsr``, ``tocsc``, ``tocoo``, ``toarray``, ``copy``, ``sum_duplicates`` and
      ``sort_indices``.
    - Of two sparse operands: ``+``, ``-``, ``multiply``, ``maximum``, ``minimum``, ``!=``, ``<``
      and ``>``.
    - ``multiply`` by a scalar, a dense row or a column; with a scalar also ``/``, ``power``,
      ``maximum``, ``minimum`` and comparisons.
    - Functions of one operand, such as ``abs``, ``sqrt`` and ``log1p``.
    - ``sum`` and ``mean``; along an axis also ``min``, ``max``, ``nanmin``, ``nanmax``, ``argmin``,
      ``argmax``, ``count_nonzero`` and ``getnnz``.
    - Selecting rows, columns or both from CSR and CSC, by slices, masks or integers.
    - Reading and writing single elements of LIL.

    These functions are taken over under any name, whenever it was imported:

    - ``spsolve``, ``splu`` and ``spsolve_triangular``, and so what SciPy builds on them:
      ``factorized``, ``inv``, ``expm``, shift-invert in ``eigs`` and ``eigsh``, ``solve_ivp`` and
      ``solve_bvp``. What ``splu`` returns is an instance of ``SuperLU`` to `isinstance`. Its ``L``,
      ``U``, ``perm_r``, ``perm_c`` and ``nnz`` are SuperLU's own, computed when first read.
    - ``cg``, ``bicgstab`` and ``gmres``, with SciPy's stopping rule, ``info`` and callbacks.
    - ``dijkstra``, ``connected_components`` and ``minimum_spanning_tree``, and ``shortest_path``
      where it chooses Dijkstra's method.

    The kernels read SciPy's own buffers. Only int64 indices that would fit in int32 are copied, for
    work other than sums and products with dense arrays. SciPy's own code still answers:

    - a method where we would not be faster: always under 16,000 entries, and for some methods
      under a few million, on one thread, on a banded matrix, or for some dtypes;
    - a singular or non-finite system, ``permc_spec="NATURAL"``, and ``spsolve`` with UMFPACK;
    - strong components, negative weights, and a few searches with a finite ``limit``;
    - long double and strided buffers;
    - subclasses, except for a product with a dense array that they leave to SciPy;
    - a listed method that the program has replaced. Replacing only what SciPy's method calls,
      such as a private helper, does not change the calls that we answer;
    - a call whose order of entries comes from SciPy's own way of working: element-wise work on two
      arrays with unsorted indices or duplicates (other than ``+``, ``-`` and ``multiply`` of real
      floats), sorting duplicates, and repeated indices on the uncompressed axis;
    - a sum or product of two ``*_matrix`` objects with int64 indices;
    - anything that SciPy refuses or warns about;
    - a malformed array, on which SciPy may crash as it would have anyway. Every call checks the
      indices that it will use as addresses.

    PyTorch Geometric 2.6, 2.7 and 2.8 are taken over once the program imports them, with or
    without SciPy. That covers float32 and float64 tensors on the CPU, with int64 indices:

    - ``propagate`` with a sum or a mean, or without weights a minimum or maximum, in ``GCNConv``,
      ``SAGEConv``, ``GINConv``, ``GraphConv``, ``SGConv``, ``APPNP``, ``LGConv``, ``GATConv`` and
      ``GATv2Conv``, in PyG's other layers whose message is a weighted ``x_j``, such as
      ``ChebConv`` and ``TAGConv``, and in subclasses that leave those steps as they are;
    - the scores of ``GATv2Conv`` without ``edge_attr``, and ``gcn_norm`` without weights;
    - for any layer, ``scatter`` and ``softmax`` along the first dimension, and the gradient of
      gathering ``x_i`` and ``x_j``.

    A layer runs its own ``propagate`` if it overrides a step, has hooks, is explained or
    decomposed, or is given a sparse adjacency matrix. Nothing is taken over under
    ``torch.compile``, TorchScript, tracing, ``torch.func``, forward-mode differentiation, hooks on
    saved tensors, which a checkpoint uses, or a mode such as ``torch.set_default_device``.

    Examples
    --------
    >>> import scipy.sparse
    >>> a = scipy.sparse.eye_array(10**6, format="csr")
    >>> with accelerate() as acceleration:
    ...     y = a @ np.ones(10**6)
    >>> print(acceleration.report())  # doctest: +ELLIPSIS
    method                          calls    seconds  answered by
    csr_array.__matmul__                1 ...  sptensor
    """
    return Acceleration()


def load_ipython_extension(shell: Any) -> None:
    """Serve ``%load_ext sptensor``."""
    _in_shells[shell] = accelerate()


def unload_ipython_extension(shell: Any) -> None:
    """Serve ``%unload_ext sptensor``."""
    _in_shells.pop(shell).stop()
