# The element types and the inline arithmetic of include/.

from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)


cdef extern from "elements.h" namespace "sptensor" nogil:
    ctypedef struct boolean:
        pass
    ctypedef struct float16:
        pass
    ctypedef struct bfloat16:
        pass
    ctypedef struct complex32:
        pass
    ctypedef struct complex64:
        pass
    ctypedef struct complex128:
        pass

    enum Op:
        SUM
        PROD
        MIN
        MAX

    cppclass Total[T]:
        void load(const T* x)
        bint is_zero()
        void clear()
        void fold(Op op, const T* x)
        void store(T* out)

    bint beats[T](Op op, const T* x, const T* best)


cdef extern from "lanes.h" namespace "sptensor" nogil:
    void fold_row[T](Op op, void* totals, const T* row, Py_ssize_t width)
    void multiply_rows[T](T* out, const T* a, const T* b, Py_ssize_t width)
    void widen_row[T](void* totals, const T* row, Py_ssize_t width)
    void narrow_row[T](T* row, const void* totals, Py_ssize_t width)
    Py_ssize_t wide_size[T](const T* tag)


cdef extern from "tile.h" namespace "sptensor" nogil:
    cppclass Tile[T]:
        Py_ssize_t take(Py_ssize_t left)
        int vectors_in(Py_ssize_t width)
        Py_ssize_t width_of(int vectors)
        bint is_whole(Py_ssize_t width)
        void start(int vectors, Py_ssize_t width)
        void load(const T* row)
        void add(const T* row)
        void add_scaled(const T* weight, const T* row)
        void add_scaled_product(const T* weight, const T* a, const T* b)
        void add_scaled_to(const T* weight, T* row)
        void store(T* row)


cdef extern from "dots.h" namespace "sptensor" nogil:
    void add_product[T](Total[T]& total, const T* a, const T* b)
    void prefetch_four[T, I](const T* x, const I* index)
    void add_four_scaled[T, I](T* out, const I* index, const T* values, const T* x)
    void dot_rows[T](T* out, const T* a, const T* b, Py_ssize_t width)

    Py_ssize_t multiply_short_rows[T](
        T* out, const T* values, const int32_t* index, const int32_t* indptr, const T* x,
        Py_ssize_t row, Py_ssize_t last,
    )

    cppclass GatheredDot[T]:
        void clear()
        void add_four(const T* values, const int32_t* index, const T* x)
        void add_four(const T* values, const int64_t* index, const T* x)
        void add_first(Py_ssize_t count, const T* values, const int32_t* index, const T* x)
        void add_first(Py_ssize_t count, const T* values, const int64_t* index, const T* x)
        T sum()


ctypedef fused number:
    boolean
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    int8_t
    int16_t
    int32_t
    int64_t
    float16
    bfloat16
    float
    double
    complex32
    complex64
    complex128

# For sums and products. Signed integers go to the unsigned kernels, which give the same bits.
ctypedef fused summand:
    boolean
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float16
    bfloat16
    float
    double
    complex32
    complex64
    complex128

# For kernels that accumulate in memory. Their callers convert half types to single precision.
ctypedef fused unrounded:
    boolean
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double
    complex64
    complex128

# The dtypes of BLAS, for the solvers and the products of BSR and DIA.
ctypedef fused inexact:
    float
    double
    complex64
    complex128


cdef inline Op op_named(str name) except *:
    return <Op><int>("sum", "prod", "min", "max").index(name)
