"""What this build holds and this processor can run, and the cache sizes that kernels assume."""

from sptensor._core cimport tuning
from sptensor._core.intrinsics cimport runs_x86_64_v3, runs_x86_64_v4


cdef extern from *:
    """
    #ifdef SPTENSOR_BOUNDSCHECK
    static const bool bounds_checked = true;
    #else
    static const bool bounds_checked = false;
    #endif
    """
    const bint bounds_checked
    const char* compiler_version "__VERSION__"
    const char* SPTENSOR_VERSION


L1_BYTES = tuning.L1_BYTES
L2_BYTES = tuning.L2_BYTES
LARGE_L2_BYTES = tuning.LARGE_L2_BYTES
L3_BYTES = tuning.L3_BYTES

TIERS = ("baseline", "x86-64-v3") if runs_x86_64_v3() else ("baseline",)
RUNS_AVX512 = runs_x86_64_v4()
BOUNDS_CHECKED = bounds_checked
COMPILER_VERSION = compiler_version.decode()
VERSION = SPTENSOR_VERSION.decode()
