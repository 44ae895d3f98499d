"""What this build holds and this processor can run, and the cache sizes that kernels assume."""

cdef extern from *:
    """
    static bool runs_x86_64_v3() {
    #ifdef SPTENSOR_HAS_X86_64_V3
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
             __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c") &&
             __builtin_cpu_supports("fma");
    #else
      return false;
    #endif
    }
    #ifdef SPTENSOR_BOUNDSCHECK
    static const bool bounds_checked = true;
    #else
    static const bool bounds_checked = false;
    #endif
    """
    bint runs_x86_64_v3()
    const bint bounds_checked
    const char* compiler_version "__VERSION__"
    const char* SPTENSOR_VERSION


cdef extern from "tuning.h" namespace "sptensor":
    const Py_ssize_t C_L1_BYTES "sptensor::L1_BYTES"
    const Py_ssize_t C_L2_BYTES "sptensor::L2_BYTES"
    const Py_ssize_t C_LARGE_L2_BYTES "sptensor::LARGE_L2_BYTES"
    const Py_ssize_t C_L3_BYTES "sptensor::L3_BYTES"


L1_BYTES = C_L1_BYTES
L2_BYTES = C_L2_BYTES
LARGE_L2_BYTES = C_LARGE_L2_BYTES
L3_BYTES = C_L3_BYTES

TIERS = ("baseline", "x86-64-v3") if runs_x86_64_v3() else ("baseline",)
BOUNDS_CHECKED = bounds_checked
COMPILER_VERSION = compiler_version.decode()
VERSION = SPTENSOR_VERSION.decode()
