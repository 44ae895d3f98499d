// The thresholds that C++ code needs. Those of Cython code, and the cost models, are in tuning.pxd.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sptensor {

// Whether kernels get a loop of their own for common widths and operations. The loops all give
// the same bits, so a tier that is only a fallback does without them and compiles much faster.
#ifdef SPTENSOR_FALLBACK_TIER
constexpr bool SPECIALISED = false;
#else
constexpr bool SPECIALISED = true;
#endif

// How far ahead SpMV prefetches its values and indices: a memory latency's worth of entries.
constexpr int SPMV_ENTRIES_AHEAD = 320;
// The longest row with an unrolled SpMV loop, which covers the nine-point stencil. Unrolling gains
// 1.5x for the five-point Laplacian on a 500 by 500 grid.
constexpr int MAX_STENCIL_ROW = 9;

// How many of the right matrix's rows ahead SpGEMM prefetches: 1.6x for the square of a random
// matrix with 0.8 M entries in rows of 4.
constexpr int SPGEMM_ROWS_AHEAD = 4;
// `fill_run` in spgemm.h sums this many rows of one pattern together. It records where each term of
// a row goes, on the stack, which bounds their number.
constexpr int SPGEMM_LANES = 4, MAX_RUN_TERMS = 1 << 13;

// A masked product searches a right row for the mask's columns if it has so many times more
// entries: 9x for the diagonal of a Gram matrix of 2,900 cells, with 1 M counts.
constexpr int MIN_TERMS_PER_SEARCH = 48;
// Top-k selects again each time that it has seen so many times more of a row: 1.2x for the top 10
// of a product of e-mail graphs with 0.4 M edges.
constexpr ptrdiff_t TOPK_GROWTH = 8;

// Single precision adds this many messages accurately.
constexpr ptrdiff_t MESSAGE_BLOCK = 256;

// An idle worker spins through the Python code between two kernels, but only briefly if no core is
// spare. The long spin is for many cores, where waking the workers takes a chain of wake-ups.
constexpr int64_t SHORT_SPIN_NS = 20'000, LONG_SPIN_NS = 200'000;
// A caller spins for its workers' last tasks for up to half the longest task, and then sleeps.
constexpr int64_t CALLER_SPIN_NS = 1'000'000;
// Counting idle cores reads a file in /proc, so the count is kept for about a time slice.
constexpr int64_t IDLE_COUNT_NS = 4'000'000;
// A sleeping caller wakes this often to look for Ctrl-C.
constexpr int64_t CALLER_WAKE_NS = 20'000'000;

}  // namespace sptensor
