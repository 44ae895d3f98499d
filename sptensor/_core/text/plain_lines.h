// The fast path of the parser, for lines as programs write them: short indices and a decimal value,
// with one blank between them. It declines any other line, a faulty one included.
//
// Reading token after token is bound by latency, and mispredicts their lengths. Here SIMD
// comparisons give bit masks of a line's characters, as in simdjson. All positions follow from
// those without a branch, and the digits are converted four words at a time.
#pragma once

#include <array>

#include "numbers.h"
#include "table.h"

namespace sptensor {

// A run of digits is loaded from its end, so this many bytes before a line must be readable.
constexpr int MAX_DIGITS = 24;

using TwoWords = Vector<uint64_t, 2>;

// `Bytes` from `back` bytes before `stop`, with the last `count` as digits and the others zero.
template <class Bytes = uint64_t>
SPTENSOR_INLINE Bytes digits_before(const char* stop, size_t count, int back = sizeof(Bytes)) {
  static constexpr uint64_t low = each_byte(0x0f), masks[] = {0, 0, 0, low, low, low};
  const char* const mask = reinterpret_cast<const char*>(masks) + MAX_DIGITS + count;
  return read_as<Bytes>(stop - back) & read_as<Bytes>(mask - back);
}

// The numbers that four words of eight digits spell.
SPTENSOR_INLINE Vector<int, 4> numbers_of(TwoWords first, TwoWords second) {
  using Shorts = Vector<short, 8>;
  const auto by_fours = [](TwoWords words) {
    const auto pairs = Vector<uint16_t, 8>(words) * uint16_t{1 + (10 << 8)} >> 8;
    return multiply_add_pairs(Shorts(pairs), Shorts{100, 1, 100, 1, 100, 1, 100, 1});
  };
  const Shorts fours = pack_small(by_fours(first), by_fours(second));
  return multiply_add_pairs(fours, Shorts{10000, 1, 10000, 1, 10000, 1, 10000, 1});
}

// Powers of ten, modulo 2**64.
inline constexpr auto DIGIT_WEIGHTS = [] {
  std::array<uint64_t, MAX_DIGITS + 1> weights{1};
  for (int k = 1; k <= MAX_DIGITS; ++k) weights[k] = 10 * weights[k - 1];
  return weights;
}();

// Bit k of each mask is for the character at[k], among the first `Width`.
template <int Width> struct LineMasks {
  static_assert(Width <= PADDING);
  uint64_t newlines = 0, non_digits = 0;

  SPTENSOR_INLINE explicit LineMasks(const char* at) {
    using Signed = Vector<signed char, 16>;
#pragma GCC unroll 4
    for (int k = 0; k < Width; k += 16) {
      const auto bytes = read_as<Vector<uint8_t, 16>>(at + k);
      newlines |= uint64_t(lane_bits(Signed(bytes == uint8_t{'\n'}))) << k;
      // Digits become the ten lowest signed bytes, since SSE2 has no unsigned comparison.
      const auto moved = Signed(bytes + uint8_t{128 - '0'});
      non_digits |= uint64_t(lane_bits(Signed(moved < int8_t{-128 + 10}))) << k;
    }
    non_digits = ~non_digits;
  }
};

// What follows the `count` digits of a whole part, from `at` to `last`: a point with digits, an
// exponent, or both. `non_digits` starts at `at`.
SPTENSOR_INLINE bool read_fraction(const char* at, const char* last, uint64_t non_digits,
                                   uint64_t whole, size_t count, double& value) {
  const size_t point = *at == '.', places = unsigned(trailing_zeros(non_digits >>= point));
  const char* const stop = at + point + places;
  const size_t rest = last - stop, scaled = rest != 0, negative = stop[1] == '-';
  const size_t marks = scaled << is_sign(stop[1]), length = rest - marks;
  const size_t is_exponent = ((*stop | 0x20) == 'e') & (length - 1 < 8) &
                             (unsigned(trailing_zeros(non_digits >> (places + marks))) == length);
  if (SPTENSOR_UNLIKELY(scaled > is_exponent || places > MAX_DIGITS)) return false;
  const auto numbers =
      numbers_of(TwoWords{digits_before(last, length), digits_before(stop, places, MAX_DIGITS)},
                 digits_before<TwoWords>(stop, places));
  // Nineteen significant digits fit.
  if (SPTENSOR_UNLIKELY(count + places > 19) && (whole || numbers[1] >= 1000)) return false;
  const uint64_t digits = whole * DIGIT_WEIGHTS[places] + unsigned(numbers[1]) * DIGIT_WEIGHTS[16] +
                          unsigned(numbers[2]) * DIGIT_WEIGHTS[8] + unsigned(numbers[3]);
  const int64_t power = (unsigned(numbers[0]) ^ -negative) + negative - places;
  value = 0;
  return !digits || scale_digits(digits, power, false, value);
}

// Whether `parse_plain_lines` can fill a table, which it can if the values are int64 or float64.
inline bool takes_plain_lines(const Table& table) {
  if (little_endian(1) != 1) return false;
  if (table.notation == ABSENT) return table.rank > 0;
  const bool is_signed = table.notation == INTEGER && table.max_negative;
  return table.item_size == 8 && (table.notation == REAL || is_signed);
}

// Fills rows from `row` on, and moves `text` past their lines, up to the first line that is not
// plain or has over `Width` bytes. Returns the next row. The indices are int32, and a Rank of -1
// stands for any.
template <int Rank, int Width>
size_t parse_plain_lines(const Table& table, const char*& text, size_t row, size_t stop) {
  const int rank = Rank < 0 ? table.rank : Rank;
  const Notation notation = table.notation;
  // The digits of each index, and then of the value's whole part.
  uint64_t words[Rank < 0 ? MAX_AXES + 4 : 4] = {};
  const char* line = text;
  const auto parse_line = [&]() __attribute__((always_inline)) {
    const LineMasks<Width> masks(line);
    if (SPTENSOR_UNLIKELY(!masks.newlines)) return false;
    const char* const newline = line + unsigned(trailing_zeros(masks.newlines));
    const char* const last = newline - (newline[-1] == '\r');
    uint64_t ends = masks.non_digits;
    size_t start = 0;
#pragma GCC unroll 4
    for (int field = 0; field < rank; ++field, ends &= ends - 1) {
      const size_t end = unsigned(trailing_zeros(ends)), count = end - start;
      if (SPTENSOR_UNLIKELY(count - 1 >= 8)) return false;
      if (field == rank - 1 && notation == ABSENT) {
        if (line + end != last) return false;
      } else if (SPTENSOR_UNLIKELY(line[end] != ' ')) {
        if (line[end] != '\t') return false;
      }
      words[field] = digits_before(line + end, count);
      start = end + 1;
    }
    uint64_t negative = 0;
    size_t count = 0;
    if (notation != ABSENT) {
      negative = line[start] == '-';
      start += negative;
      count = unsigned(trailing_zeros(masks.non_digits >> start));
      if (SPTENSOR_UNLIKELY(count - 1 >= 8)) return false;
      start += count;
      words[rank] = digits_before(line + start, count);
    }

    Vector<int, 4> numbers;
#pragma GCC unroll 4
    for (int field = 0; field <= rank; ++field) {
      const uint64_t* const four = words + field;
      if (field % 4 == 0) {
        numbers = numbers_of(TwoWords{four[0], four[1]}, TwoWords{four[2], four[3]});
      }
      if (field == rank) break;
      const uint64_t index = unsigned(numbers[field % 4]) - table.base;
      if (SPTENSOR_UNLIKELY(index >= table.sizes[field])) return false;
      reinterpret_cast<int32_t*>(table.indices[field])[row] = int32_t(index);
    }

    const int whole = notation == ABSENT ? 1 : numbers[rank % 4];
    double value = whole;
    if (line + start < last) {
      const uint64_t non_digits = masks.non_digits >> start;
      if (notation != REAL) return false;
      if (!read_fraction(line + start, last, non_digits, whole, count, value)) return false;
    }
    reinterpret_cast<uint64_t*>(table.values)[row] =
        notation == INTEGER ? (whole ^ -negative) + negative
                            : bit_cast<uint64_t>(value) | negative << 63;
    line = newline + 1;
    return true;
  };
  while (row < stop && parse_line()) ++row;
  text = line;
  return row;
}

}  // namespace sptensor
