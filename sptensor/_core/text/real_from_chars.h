// std::from_chars for float and double. libc++ lacks it before version 20, and GCC's is slower.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>

#include "lines.h"

namespace sptensor {

// Outside these, no 19 digits times 10**power are a normal double.
constexpr int MIN_POWER = -326, MAX_POWER = 308;

// The leading 64 bits of each power of ten, rounded down from a running product of 124 bits.
inline constexpr auto POWERS_OF_TEN = [] {
  std::array<uint64_t, MAX_POWER - MIN_POWER + 1> table{};
  for (int step : {1, -1}) {
    __uint128_t bits = __uint128_t{1} << 123;
    for (int power = 0; MIN_POWER <= power && power <= MAX_POWER; power += step) {
      table[power - MIN_POWER] = uint64_t(bits >> 60);
      bits = step > 0 ? bits * 5 : bits * 8 / 5;
      while (bits >> 124) bits >>= 1;
    }
  }
  return table;
}();

// The first step of the Eisel-Lemire algorithm: value = digits * 10**power, for digits > 0. Returns
// false if the result is too near a tie or an end of the range to tell from one multiplication.
template <class Real>
SPTENSOR_INLINE bool scale_digits(uint64_t digits, int64_t power, bool truncated, Real& value) {
  using Limits = std::numeric_limits<Real>;
  using Bits = std::conditional_t<sizeof(Real) == 8, uint64_t, uint32_t>;
  if (power < MIN_POWER || power > MAX_POWER) return false;
  const int zeros = leading_zeros(digits);
  const uint64_t product = __uint128_t(digits << zeros) * POWERS_OF_TEN[power - MIN_POWER] >> 64;
  const int length = 63 + int(product >> 63), spare = length - Limits::digits;
  // 217706 / 2**16 is log2(10), closely enough for these powers.
  const int exponent = (217706 * int(power) >> 16) + length + 1 - zeros;
  if (exponent < Limits::min_exponent || exponent >= Limits::max_exponent) return false;
  // The product is too small by less than 3, and by up to 16 more if digits were dropped.
  const uint64_t half = uint64_t{1} << (spare - 1), rest = product & (2 * half - 1);
  if (half - rest < (truncated ? 19u : 3u)) return false;
  // The significand's leading bit, and any carry from rounding, add to the exponent.
  const Bits field = Bits(exponent - Limits::min_exponent) << (Limits::digits - 1);
  value = bit_cast<Real>(Bits(field + (product >> spare) + (rest > half)));
  return true;
}

// Whether digits * 10**power rounds to more than the positive float with these bits. `digits` has
// no leading zero.
template <class Real> bool rounds_above(std::string_view digits, int64_t power, uint64_t bits) {
  using Limits = std::numeric_limits<Real>;
  const uint64_t field = std::max<uint64_t>(bits >> (Limits::digits - 1), 1) - 1;
  const int twos = int(field) + Limits::min_exponent - Limits::digits - 1;
  // The tie with the next float is an odd number times 2**twos, and 1 / 2 is 5 / 10.
  std::string tie = std::to_string(2 * (bits - (field << (Limits::digits - 1))) + 1);
  for (int left = std::abs(twos); left;) {
    uint64_t factor = 1, carry = 0;
    for (; left && factor < uint64_t{1} << 56; --left) factor *= twos < 0 ? 5 : 2;
    for (size_t k = tie.size(); k--; carry /= 10) {
      carry += (tie[k] - '0') * factor;
      tie[k] = char('0' + carry % 10);
    }
    if (carry) tie.insert(0, std::to_string(carry));
  }
  const int64_t longer = int64_t(digits.size()) + power - int64_t(tie.size()) - std::min(twos, 0);
  if (longer) return longer > 0;
  const int order = digits.substr(0, digits.find_last_not_of('0') + 1)
                        .compare(tie.substr(0, tie.find_last_not_of('0') + 1));
  return order ? order > 0 : bits & 1;
}

// Windows' strtod can round the wrong way beside a tie, and MinGW's is wrong for some subnormals.
template <class Real> Real corrected(Real guess, std::string_view digits, int64_t power) {
  using Bits = std::conditional_t<sizeof(Real) == 8, uint64_t, uint32_t>;
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  if (digits.empty()) return 0;
  const Bits infinity = bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  Bits low = 0, high = infinity, next = bit_cast<Bits>(guess);
  // A binary search that starts with the guess and its neighbours, which nearly always settle it.
  for (int step = 0; low < high; ++step) {
    next = step < 3 ? std::clamp<Bits>(next, low, high - 1) : low + (high - low) / 2;
    if (rounds_above<Real>(digits, power, next)) low = next + 1;
    else high = next;
  }
  return bit_cast<Real>(low);
}

// The value for any number of digits. Without a point, strtod does not depend on the locale.
template <class Real> Real scale_exactly(const char* first, const char* last, int64_t power) {
  std::string text(first, last);
  text.erase(std::remove(text.begin(), text.end(), '.'), text.end());
  [[maybe_unused]] const size_t count = text.size();
  text += 'e' + std::to_string(power);
  Real value;
  if constexpr (sizeof(Real) == 8) value = std::strtod(text.c_str(), nullptr);
  else value = std::strtof(text.c_str(), nullptr);
#ifdef _WIN32
  value = corrected(value, std::string_view(text.data(), count), power);
#endif
  return value;
}

// These two take eight characters, each XORed with '0'. The lowest set bit here is in the first
// that is not a digit.
SPTENSOR_INLINE uint64_t non_digits(uint64_t bytes) {
  return ((bytes + each_byte(0x80 - 10)) | bytes) & each_byte(0x80);
}

SPTENSOR_INLINE uint64_t eight_digits(uint64_t bytes) {
  uint64_t sums = (bytes * (1 + (10 << 8)) >> 8) & 0x00ff00ff00ff00ff;
  sums = (sums * (1 + (100 << 16)) >> 16) & 0x0000ffff0000ffff;
  return sums * (1 + (10000ull << 32)) >> 32;
}

// Appends the digits from `at` on, modulo 2**64, and returns their end.
SPTENSOR_INLINE const char* append_digits(const char* at, const char* last, uint64_t& digits) {
  for (; last - at >= 8; at += 8) {
    const uint64_t bytes = load_word(at) ^ each_byte('0');
    if (non_digits(bytes)) break;
    digits = 100'000'000 * digits + eight_digits(bytes);
  }
  for (; at < last && is_digit(*at); ++at) digits = 10 * digits + (*at - '0');
  return at;
}

// Adds an exponent such as e-07 to `power` and returns its end, or returns `at` if there is none.
SPTENSOR_INLINE const char* add_exponent(const char* at, const char* last, int64_t& power) {
  if (last - at < 2 || (*at | 0x20) != 'e') return at;
  const bool negative = at[1] == '-';
  const char* const first = at + 1 + (negative | (at[1] == '+'));
  const char* stop = first;
  int64_t exponent = 0;
  for (; stop < last && is_digit(*stop); ++stop) {
    exponent = std::min<int64_t>(10 * exponent + (*stop - '0'), 1ll << 40);
  }
  power += negative ? -exponent : exponent;
  return stop == first ? at : stop;
}

// Reads inf, infinity, nan or nan(letters) in any case. Returns the end, or null.
template <class Real> const char* read_non_finite(const char* at, const char* last, Real& value) {
  const auto skip = [&](std::string_view word) {
    const auto same = [](char lower, char c) { return (c | 0x20) == lower; };
    if (last - at < ptrdiff_t(word.size())) return false;
    if (!std::equal(word.begin(), word.end(), at, same)) return false;
    at += word.size();
    return true;
  };
  if (skip("infinity") || skip("inf")) {
    value = std::numeric_limits<Real>::infinity();
    return at;
  }
  if (!skip("nan")) return nullptr;
  value = std::numeric_limits<Real>::quiet_NaN();
  if (at == last || *at != '(') return at;
  const char* const close = std::find_if_not(at + 1, last, [](char c) {
    return is_digit(c) || c == '_' || uint8_t((c | 0x20) - 'a') < 26;
  });
  return close < last && *close == ')' ? close + 1 : at;
}

template <class Real>
std::from_chars_result real_from_chars(const char* first, const char* last, Real& value) {
  const char* const start = first + (first < last && *first == '-');
  uint64_t digits = 0;
  const char* stop = append_digits(start, last, digits);
  int64_t count = stop - start, power = 0;
  if (stop < last && *stop == '.') {
    const char* const fraction = stop + 1;
    stop = append_digits(fraction, last, digits);
    power = fraction - stop;
    count -= power;
  }
  Real magnitude = 0;
  const char* const end =
      count ? add_exponent(stop, last, power) : read_non_finite(start, last, magnitude);
  if (!end) return {first, std::errc::invalid_argument};
  int64_t dropped = 0;
  if (SPTENSOR_UNLIKELY(count > 19)) {
    digits = 0;
    for (const char* at = start; at < stop; ++at) {
      if (*at == '.') continue;
      if (digits < 1'000'000'000'000'000'000) digits = 10 * digits + (*at - '0');
      else ++dropped;
    }
  }
  if (digits && !scale_digits(digits, power + dropped, dropped > 0, magnitude)) {
    magnitude = scale_exactly<Real>(start, stop, power);
    if (magnitude == 0 || std::isinf(magnitude)) return {end, std::errc::result_out_of_range};
  }
  value = std::copysign(magnitude, Real(int32_t(first - start)));
  return {end, std::errc()};
}

}  // namespace sptensor
