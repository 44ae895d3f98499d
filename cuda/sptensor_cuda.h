/* sptensor's GPU kernels.
 *
 * Pointers are to memory on the current device, aligned to their elements, unless a comment says
 * otherwise. Indices are trusted. Nothing here allocates: the caller owns all scratch, which is
 * aligned to 256 bytes. A function queues its work on `stream` and returns a cudaError_t. Only
 * those that return a number to the host wait for the stream.
 */
#ifndef SPTENSOR_CUDA_H
#define SPTENSOR_CUDA_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int sp_status;
typedef void* sp_stream;

/* In the order of sptensor's DTYPES. */
typedef enum {
  SP_BOOL,
  SP_UINT8,
  SP_UINT16,
  SP_UINT32,
  SP_UINT64,
  SP_INT8,
  SP_INT16,
  SP_INT32,
  SP_INT64,
  SP_FLOAT16,
  SP_BFLOAT16,
  SP_FLOAT32,
  SP_FLOAT64,
  SP_COMPLEX64,
  SP_COMPLEX128
} sp_dtype;

/* A vector of int64 if `wide`, or else of int32. With no `data` it reads as 0, 1, 2, ... */
typedef struct {
  void* data;
  int wide;
} sp_indices;

/* An array of shape (slabs, rows, width), with its strides counted in elements. */
typedef struct {
  void* data;
  sp_dtype dtype;
  int64_t slab_stride, row_stride, column_stride;
} sp_slabs;

/* The runtime */

sp_status sp_device_count(int* count);
/* As 1000 * major + 10 * minor. The driver's is 0 if there is none. */
sp_status sp_versions(int* runtime, int* driver);
/* Launch an empty kernel and wait for it, to learn whether this build runs on the current device.
 */
sp_status sp_probe(sp_stream stream);
const char* sp_describe(sp_status status);
int sp_is_out_of_memory(sp_status status);
int sp_is_no_device(sp_status status);
/* Work that is queued on `follower` from now on waits for what is queued on `leader` now. */
sp_status sp_follow(sp_stream follower, sp_stream leader);

/* Indices */

/* The minimum and maximum of count > 0 integers of SP_INT8, SP_INT32 or SP_INT64, into the host's
 * `extremes`. If given, `narrowed` gets their low 32 bits. Scratch: 16 bytes. */
sp_status sp_extremes(int64_t extremes[2], int32_t* narrowed, const void* values, sp_dtype dtype,
                      int64_t count, void* scratch, sp_stream stream);

/* out[k] = major[k] * size + minor[k] */
sp_status sp_flatten(sp_indices out, sp_indices major, sp_indices minor, int64_t size,
                     int64_t count, sp_stream stream);

/* major[k], minor[k] = divmod(flat[k], size) */
sp_status sp_unflatten(sp_indices major, sp_indices minor, sp_indices flat, int64_t size,
                       int64_t count, sp_stream stream);

/* out[k] = how many of the `length` ascending `keys` are below offset + needles[k] */
sp_status sp_search(sp_indices out, sp_indices keys, int64_t length, sp_indices needles,
                    int64_t offset, int64_t count, sp_stream stream);

/* trend[k] = the sign of index[k] - index[k - 1], and trend[0] = trend[count] = 1.
 * With `refine`, only the zeros change, which are the ties of earlier axes. */
sp_status sp_compare_neighbours(int8_t* trend, sp_indices index, int refine, int64_t count,
                                sp_stream stream);

/* Sorting and selecting. With no `scratch`, these only say how many `scratch_bytes` they need. */

/* sorted = keys[order], a stable sort by the low `bits` > 0 bits. `sorted` is as wide as `keys`,
 * and all are wide if `count` is beyond int32. If `items` of the width of `order` are given, it
 * gets items[order] instead. */
sp_status sp_sort(sp_indices sorted, sp_indices order, sp_indices keys, const void* items, int bits,
                  int64_t count, void* scratch, int64_t* scratch_bytes, sp_stream stream);

/* positions[:found] = where `flags` are not zero. `found` is in host memory. */
sp_status sp_select(sp_indices positions, int64_t* found, const int8_t* flags, int64_t count,
                    void* scratch, int64_t* scratch_bytes, sp_stream stream);

/* Values */

/* out[k] = rows[order[k]] */
sp_status sp_take(void* out, const void* rows, sp_indices order, int64_t row_bytes, int64_t count,
                  sp_stream stream);

/* out[k] = values[k], converted as NumPy converts on x86-64 */
sp_status sp_cast(void* out, sp_dtype to, const void* values, sp_dtype from, int64_t count,
                  sp_stream stream);

/* flags[k] = any(rows[k] != 0) */
sp_status sp_mark_nonzero(int8_t* flags, const void* rows, sp_dtype dtype, int64_t width,
                          int64_t count, sp_stream stream);

/* Reductions */

typedef enum {
  SP_SUM,
  SP_PROD,
  SP_MEAN,
  SP_MIN,
  SP_MAX,
  SP_ARGMIN,
  SP_ARGMAX,
  SP_DOT,
  SP_TOTAL
} sp_op;

typedef enum {
  SP_FRESH,  /* Overwrite `out`, with `fill` where a run is empty. */
  SP_UPDATE, /* Add to what `out` holds. For SP_SUM only. */
  SP_MERGE   /* As SP_FRESH, but a run of one keeps its bits. For SP_SUM only. */
} sp_start;

/* out[:, targets[r]] = op(values[:, order[k]] for k from runs[r] up to runs[r + 1], in turn)
 *
 * The targets are distinct, and `out` overlaps nothing. It has the dtype of `values`, except that
 * positions are int64 and that a sum may add wider floats into narrower.
 *
 * Three operations add long runs as a fixed tree, not in turn. SP_DOT is the sum of weights[k] *
 * values[:, order[k]]. SP_TOTAL adds 64-bit integers, or floats in double precision with one
 * rounding. SP_MEAN divides that sum of floats by the run's length before it rounds.
 *
 * SP_SUM may be given `labels` in place of runs, order and targets: values[:, k] then goes to row
 * labels[k], one of `run_count`. That takes count * out.size steps. */
typedef struct {
  sp_op op;
  sp_start start;
  sp_slabs out, values;
  const void* weights;
  sp_indices runs, order, targets, labels;
  int64_t slabs, width, run_count, count;
  unsigned char fill[16];
} sp_fold_job;

int64_t sp_fold_scratch_bytes(const sp_fold_job* job);
sp_status sp_fold(const sp_fold_job* job, void* scratch, sp_stream stream);

/* out[:, index[k]] += values[:, k] in any order, for real dtypes of 4 or 8 bytes */
sp_status sp_add_atomically(sp_slabs out, sp_slabs values, sp_indices index, int64_t slabs,
                            int64_t width, int64_t count, sp_stream stream);

/* Products */

/* out[k] = left[rows[k]] . right[columns[k]], for matrices that are aligned to 16 bytes */
sp_status sp_dot_rows(void* out, const void* left, sp_indices rows, const void* right,
                      sp_indices columns, sp_dtype dtype, int64_t width, int64_t count,
                      sp_stream stream);

#ifdef __cplusplus
}
#endif

#endif
