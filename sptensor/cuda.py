"""Whether sptensor can use a GPU. `show_config` says why, if it cannot.

Neither function raises. They launch a kernel of sptensor's and one of CuPy's on the current GPU,
since PTX fails on a driver that is older than the toolkit.

**Arrays on a GPU.** A call runs on its arrays' GPU, and then restores the current one. CuPy has no
read-only arrays, so ``coords``, ``indices`` and ``indptr`` are copies. Running out of memory is a
MemoryError that leaves the arrays as they were. A pickle holds NumPy arrays and the name of the
device, which must exist when it is loaded. ``out`` must be a CuPy array or a PyTorch tensor. A
tensor that requires a gradient must be detached, and autograd notices a write to one that it has
saved. An array that has only ``__cuda_array_interface__`` is refused, so pass ``cupy.asarray(x)``.

A sparse array shares the dense values that it was made from, unless ``copy=True``. Later calls on
it know nothing of the lender's stream, and writing to ``data`` changes the lender's array, even one
of JAX's.

**Bits.** The payload of a NaN may differ from the CPU's. So may a float cast to an integer that
cannot hold it: the GPU gives what NumPy does on x86-64, except from bfloat16, or to uint32, where
NumPy's own answer varies. CuPy's float32 arithmetic flushes subnormals to zero, so ufuncs on single
precision are computed in double. Products, ``sum``, and the sums and means of ``scatter_reduce``
add a long row as a fixed tree.

**Scatter.** Its sort takes about 24 bytes of scratch for each index, when the counts fit in int32.
One row's additions form a chain, so a row that takes much of the input is shared out only by its
columns. An ``out`` whose axes before, at or after ``axis`` cannot each be walked with one stride is
copied whole. ``deterministic=False`` applies to real dtypes of 4 or 8 bytes without a plan, and
flushes float32 subnormals to zero.

**Waiting.** Checking an index makes the host wait for the stream, as does finding how many entries
a result has. ``scatter_add`` of GPU values with a plan does not wait. Nor does canonical CSR times
a GPU array, after the first product. An array that may have duplicates waits in products and
scaling, to learn whether they met an infinity or could overflow.
"""

from sptensor._backend.cuda import runtime as _runtime

__all__ = ["device_count", "is_available"]


def device_count() -> int:
    """Return the number of GPUs that sptensor can use.

    Returns
    -------
    int
        0 if the CUDA build, the driver, a device or CuPy is missing. `sptensor.show_config` says
        which.

    Examples
    --------
    >>> devices = ["cpu"] + [f"cuda:{k}" for k in range(device_count())]
    """
    try:
        return _runtime.gpu_count()
    except RuntimeError:
        return 0


def is_available() -> bool:
    """Return whether ``device="cuda"`` will work.

    Returns
    -------
    bool
        Whether `device_count` is at least 1. If not, `sptensor.show_config` says why.

    Examples
    --------
    >>> device = "cuda" if is_available() else "cpu"
    """
    return device_count() > 0
