# Reporting memory that does not come from Python's or NumPy's allocator to tracemalloc.

from libc.stdint cimport uintptr_t


cdef extern from *:
    """
    // Python 3.11 declares these two with no C linkage.
    namespace traces {
    extern "C" int PyTraceMalloc_Track(unsigned, uintptr_t, size_t);
    extern "C" int PyTraceMalloc_Untrack(unsigned, uintptr_t);
    }
    """
    int track "traces::PyTraceMalloc_Track"(unsigned domain, uintptr_t address, size_t size)
    int untrack "traces::PyTraceMalloc_Untrack"(unsigned domain, uintptr_t address)
