"""What a sparse array holds.

A storage never changes, apart from the numbers in `data`. An array changes by taking a new one in
a single assignment, so a failed call leaves nothing half done and a reader sees no mixture. The
constructors here trust their caller; `_ops.construct` validates what users give.
"""

from sptensor._core.tuning cimport SMALL_ENTRIES

import numpy as np

from sptensor._core.kernels import gather
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime.pages import empty, seal

cdef object INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64), NDARRAY = np.ndarray
cdef object GENERIC = np.generic
cdef tuple DLPACK_CUDA = (2, 13)  # Ordinary and managed memory.
# What `gpu_of` gives for an array that is on some GPU, but does not tell which.
UNKNOWN_GPU = -1
cdef object cpu = None, cuda = None


def set_backends(for_cpu, for_cuda):
    """Name the backends that storage hands out. They import this module, so it cannot."""
    global cpu, cuda
    cpu, cuda = for_cpu, for_cuda


def index_dtype(largest):
    """Return the narrowest index dtype that holds `largest`."""
    return INT32 if largest <= 0x7fffffff else INT64


def coordinate_dtype(sizes):
    """Return the index dtype for positions along axes of these sizes."""
    for size in sizes:
        if size > 0x80000000:
            return INT64
    return INT32


cdef object unshared_array(array, Storage source):
    parts = source.data, *source.index_arrays
    if not isinstance(array, NDARRAY):
        shared = not array.size or cuda.overlaps(array, parts)
        return cuda.copy_array(array) if shared else array
    if source.on_gpu:
        return array
    for part in parts:
        if array is part or np.may_share_memory(array, part):
            copy = empty(array.shape, array.dtype)
            gather.copy(copy, array)
            return copy
    return array


cdef class Storage:
    cdef readonly str format
    cdef readonly tuple shape
    cdef readonly object data
    # The axis that `indptr` runs along: 0 for a CSR matrix, 1 for CSC, None for COO and 1-D CSR.
    cdef readonly object major_axis
    # Threads may race to set this. It only ever holds None or a small int, which are never freed.
    cdef readonly object known_order
    cdef readonly object backend
    cdef bint on_gpu

    cdef void hold(self, data):
        self.data = data
        self.on_gpu = not isinstance(data, NDARRAY)
        self.backend = cuda if self.on_gpu else cpu

    @property
    def gpu(self):
        """The number of the GPU whose CuPy arrays these are, or None if they are NumPy's."""
        return self.data.device.id if self.on_gpu else None

    @property
    def device(self):
        return f"cuda:{self.gpu}" if self.on_gpu else "cpu"

    @property
    def order(self):
        """UNSORTED, SORTED or CANONICAL, found on first use."""
        if self.known_order is None:
            self.known_order = self.find_order()
        return self.known_order

    @property
    def small_values(self):
        """The values if they are few, merged, scalar and on the CPU, and otherwise None.

        On such an array Python's overhead outweighs the work, so operations have fast paths for it.
        """
        if self.on_gpu or self.known_order != CANONICAL or self.data.ndim != 1:
            return None
        return self.data if 0 < len(self.data) <= SMALL_ENTRIES else None

    def major_first(self, per_axis):
        """Reverse a sequence with an item for each axis if this is CSC. It is its own inverse."""
        return per_axis[::-1] if self.major_axis == 1 else per_axis

    def copy(self):
        return self.unshared(self)


cdef class Coordinates(Storage):
    """Entry k holds data[k] at (coords[0][k], coords[1][k], ...)."""

    cdef readonly tuple coords
    # Whether they are known to be canonical for some order of the axes, which shortens their sort.
    cdef readonly bint permuted

    def __init__(self, data, coords, tuple shape, order=None, bint permuted=False):
        self.permuted = permuted
        self.format = "coo"
        self.shape = shape
        self.hold(data)
        self.coords = tuple(coords) if self.on_gpu else tuple([seal(index) for index in coords])
        self.known_order = order

    @property
    def sparse_shape(self):
        return self.shape[:len(self.coords)]

    @property
    def index_arrays(self):
        return self.coords

    def find_order(self):
        return self.backend.order_of(self.coords, len(self.data))

    def indices_along(self, axis):
        """Return each entry's index along a sparse axis."""
        return self.coords[axis]

    def constructor_tuple(self, data, index_arrays):
        """Arrange these as the constructor of this format takes them, ours or SciPy's."""
        return data, tuple(index_arrays)

    def with_arrays(self, data, index_arrays, shape, order=None):
        """Return storage of this format around other arrays."""
        return Coordinates(data, index_arrays, shape, order)

    def with_data(self, data):
        return Coordinates(data, self.coords, self.shape, self.known_order, self.permuted)

    def unshared(self, source):
        """Return this storage with a copy of whatever it shares with `source`."""
        coords = [unshared_array(index, source) for index in self.coords]
        data = unshared_array(self.data, source)
        return Coordinates(data, coords, self.shape, self.known_order, self.permuted)


cdef class Compressed(Storage):
    """Major slice i holds data[k] at indices[k], for indptr[i] <= k < indptr[i + 1].

    The major axis is the rows for "csr" and the columns for "csc". A 1-D array is one row.
    """

    cdef readonly object indices, indptr

    def __init__(self, format, data, indices, indptr, tuple shape, order=None):
        self.format = "csc" if format == "csc" else "csr"  # It may be of a subclass of str.
        self.shape = shape
        if len(shape) == 2:
            self.major_axis = int(format == "csc")
        self.hold(data)
        self.indices = indices if self.on_gpu else seal(indices)
        self.indptr = indptr if self.on_gpu else seal(indptr)
        self.known_order = order

    @property
    def sparse_shape(self):
        return self.shape

    @property
    def index_arrays(self):
        return self.indices, self.indptr

    @property
    def major_size(self):
        return len(self.indptr) - 1

    @property
    def minor_axis(self):
        """The axis that `indices` refer to."""
        return int(self.major_axis == 0)

    @property
    def minor_size(self):
        return self.shape[self.major_axis == 0]

    def find_order(self):
        return self.backend.order_of((self.indices,), len(self.data), self.indptr)

    def indices_along(self, axis):
        if axis != self.major_axis:
            return self.indices
        return self.backend.expand_indptr(self.indptr, len(self.data), coordinate_dtype(self.shape))

    def constructor_tuple(self, data, index_arrays):
        return data, *index_arrays

    def with_arrays(self, data, index_arrays, shape, order=None):
        indices, indptr = index_arrays
        return Compressed(self.format, data, indices, indptr, shape, order)

    def with_data(self, data):
        return Compressed(
            self.format, data, self.indices, self.indptr, self.shape, self.known_order
        )

    def unshared(self, source):
        parts = [unshared_array(part, source) for part in (self.data, self.indices, self.indptr)]
        return Compressed(self.format, *parts, self.shape, self.known_order)


def to_coordinates(Storage storage):
    """Return COO storage with the same entries in the same order, sharing the values."""
    if isinstance(storage, Coordinates):
        return storage
    cdef Compressed matrix = storage
    data, shape, order = matrix.data, matrix.shape, matrix.known_order
    dtype = coordinate_dtype(shape)
    minor = matrix.backend.cast_dense(matrix.indices, dtype)
    if len(shape) == 1:
        return Coordinates(data, [minor], shape, order)
    major = matrix.backend.expand_indptr(matrix.indptr, len(data), dtype)
    if matrix.format == "csc":
        return Coordinates(data, [minor, major], shape, None, order == CANONICAL)
    return Coordinates(data, [major, minor], shape, order)


cpdef object gpu_of(value):
    """Return the number of the GPU that holds storage or any library's dense array, or None."""
    if isinstance(value, Storage):
        return value.gpu if (<Storage>value).on_gpu else None
    if type(value) is NDARRAY or value is None or isinstance(value, (int, float, list, type)):
        return None
    if isinstance(value, GENERIC):
        return None
    if hasattr(value, "__dlpack_device__"):
        try:
            kind, number = value.__dlpack_device__()
            return int(number) if kind in DLPACK_CUDA else None
        except BufferError:  # It is spread over several devices, so DLPack cannot describe it.
            pass
    return UNKNOWN_GPU if hasattr(value, "__cuda_array_interface__") else None


def on_any_gpu(*values):
    for value in values:
        if gpu_of(value) is not None:
            return True
    return False


def backend_of(value):
    """Return the backend for storage or any library's dense array. Python values get the CPU's."""
    return cpu if gpu_of(value) is None else cuda


def no_kernel(function):
    return NotImplementedError(
        f'{function}: there is no GPU kernel for this; call to_device("cpu") first'
    )


def no_dlpack(function, what):
    return TypeError(
        f"{function}: {what} is on a GPU, but does not support DLPack; "
        "call cupy.asarray() on it first"
    )


cdef object gpu_within(value, int depth):
    """As `gpu_of`, for the first array on a GPU in nested lists. NumPy takes 64 levels of them."""
    if not isinstance(value, (list, tuple)):
        return gpu_of(value)
    if depth == 64:
        raise ValueError("the lists are nested more than 64 deep")
    for item in value:
        gpu = gpu_within(item, depth + 1)
        if gpu is not None:
            return gpu
    return None


def require_cpu(function, value):
    """Return storage, a dense array or nested lists, unless any of it is on a GPU."""
    gpu = gpu_within(value, 0)
    if gpu is not None:
        raise no_dlpack(function, "an operand") if gpu == UNKNOWN_GPU else no_kernel(function)
    return value
