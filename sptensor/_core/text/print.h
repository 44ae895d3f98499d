// Printing entries as lines of text.
#pragma once

#include <charconv>

#include "elements.h"

namespace sptensor {

// Bytes for any number and its separator. The longest is like -2.2250738585072014e-308.
constexpr int NUMBER_WIDTH = 26;

enum Notation { NOTHING, SIGNED, UNSIGNED, ONE_REAL, TWO_REALS, JOINED_REALS };

struct Listing {
  int rank;
  bool wide;
  const char* const* indices;
  uint64_t base;
  Notation notation;
  int digits;  // Significant ones, or 0 for as few as read back to the same bits.
  const char* values;
};

// Below 10**8, SWAR arithmetic finds all digits in one word, with no branch on their count.
SPTENSOR_INLINE char* print_unsigned(char* out, uint64_t value) {
  if (value >= 100000000) return std::to_chars(out, out + NUMBER_WIDTH, value).ptr;
  uint64_t high = value / 10000, word = high | (value - 10000 * high) << 32;
  high = (word * 10486 >> 20) & 0x0000007f0000007f;
  word = high | (word - 100 * high) << 16;
  high = (word * 103 >> 10) & 0x000f000f000f000f;
  word = high | (word - 10 * high) << 8;
  const int zeros = trailing_zeros(word | 1ull << 56) / 8;
  word = (word | 0x3030303030303030) >> 8 * zeros;
  word = little_endian(word);
  std::memcpy(out, &word, 8);
  return out + 8 - zeros;
}

SPTENSOR_INLINE char* print_signed(char* out, bool negative, uint64_t magnitude) {
  *out = '-';
  return print_unsigned(out + negative, magnitude);
}

SPTENSOR_INLINE char* print_real(char* out, double value, int digits) {
  char* const end = out + NUMBER_WIDTH;
  if (SPTENSOR_UNLIKELY(value != value)) {  // libc++ would print "-nan(ind)", which few can read.
    *out = '-';
    return static_cast<char*>(std::memcpy(out + std::signbit(value), "nan", 3)) + 3;
  }
  if (digits) return std::to_chars(out, end, value, std::chars_format::scientific, digits - 1).ptr;
  const double magnitude = std::fabs(value);
  if (magnitude < 1e8 && magnitude == int32_t(magnitude)) {
    return print_signed(out, std::signbit(value), int32_t(magnitude));
  }
  return std::to_chars(out, end, value).ptr;
}

// Writes rows `start` to `stop`, given NUMBER_WIDTH bytes for each number, and returns the end.
inline char* print_rows(const Listing& shared, size_t start, size_t stop, char* out) {
  const Listing listing = shared;  // Stores to `out` cannot change a copy.
  for (size_t row = start; row < stop; ++row) {
    for (int axis = 0; axis < listing.rank; ++axis) {
      const char* const indices = listing.indices[axis];
      const uint64_t index =
          listing.wide ? read_as<int64_t>(indices + 8 * row) : read_as<int32_t>(indices + 4 * row);
      out = print_unsigned(out, index + listing.base);
      *out++ = ' ';
    }
    if (listing.notation == NOTHING) {
      --out;
    } else if (listing.notation == ONE_REAL) {
      out = print_real(out, read_as<double>(listing.values + 8 * row), listing.digits);
    } else if (listing.notation == SIGNED || listing.notation == UNSIGNED) {
      const uint64_t bits = read_as<uint64_t>(listing.values + 8 * row);
      const bool negative = listing.notation == SIGNED && bits >> 63;
      out = print_signed(out, negative, negative ? -bits : bits);
    } else if (listing.notation == TWO_REALS || listing.notation == JOINED_REALS) {
      const auto value = read_as<complex128>(listing.values + 16 * row);
      out = print_real(out, value.re, listing.digits);
      if (listing.notation == TWO_REALS) *out++ = ' ';
      else if (!std::signbit(value.im)) *out++ = '+';
      out = print_real(out, value.im, listing.digits);
      if (listing.notation == JOINED_REALS) *out++ = 'j';
    }
    *out++ = '\n';
  }
  return out;
}

}  // namespace sptensor
