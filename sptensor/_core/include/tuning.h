// Thresholds of the compiled code.
#pragma once

#include <cstddef>

namespace sptensor {

// Cache sizes are assumed, not measured, so that the route and the order of addition are the same
// on every machine.
constexpr ptrdiff_t L1_BYTES = 1 << 15;
constexpr ptrdiff_t L2_BYTES = 1 << 18;
constexpr ptrdiff_t LARGE_L2_BYTES = 1 << 20;
constexpr ptrdiff_t L3_BYTES = 1 << 24;

}  // namespace sptensor
