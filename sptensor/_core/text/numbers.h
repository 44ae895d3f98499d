// Parsing one token as one number. The entire token must be valid.
#pragma once

#include <charconv>
#include <limits>
#include <string>

#include "lines.h"
#include "real_from_chars.h"

namespace sptensor {

enum Fault { NO_FAULT, TOO_FEW, TOO_MANY, NOT_A_NUMBER, NOT_WHOLE, OUT_OF_RANGE, ROUNDED };

struct Integer {
  uint64_t magnitude;
  bool negative;
};

SPTENSOR_INLINE bool is_sign(char c) { return (c == '+') | (c == '-'); }
// Fortran marks the exponent of a double with D.
SPTENSOR_INLINE bool marks_exponent(char c) { return (c | 0x20) == 'e' || (c | 0x20) == 'd'; }

// SWAR (SIMD within a register) parsing of eight bytes, with no branch on the number of digits.
struct Word {
  uint64_t bytes;
  unsigned count;  // Of leading digits, but at most 7.

  SPTENSOR_INLINE explicit Word(const char* at) : bytes(load_word(at) ^ each_byte('0')) {
    count = unsigned(trailing_zeros(non_digits(bytes) | 1ull << 63)) / 8;
  }

  SPTENSOR_INLINE uint64_t value() const { return eight_digits(bytes << (-8 * count & 63)); }
};

// Reads up to 19 digits and returns their end. With none, `value` means nothing.
SPTENSOR_INLINE const char* read_digits(const char* at, uint64_t& value) {
  const Word word(at);
  const char* stop = at + word.count;
  value = word.value();
  if (SPTENSOR_UNLIKELY(word.count == 7)) {
    while (is_digit(*stop) && stop - at < 19) value = 10 * value + (*stop++ - '0');
  }
  return stop;
}

// The digits of a decimal number, from its first that is not zero to its last.
struct Decimal {
  const char* digits = nullptr;  // The point may be among them.
  int64_t count = 0;
  int64_t before_point = 0;  // Once the exponent has moved the point.
};

inline bool read_decimal(const char* at, const char* last, Decimal& number) {
  bool any = false, in_fraction = false;
  int64_t seen = 0;
  for (at += at < last && is_sign(*at); at < last && !marks_exponent(*at); ++at) {
    if (*at == '.' && !in_fraction) {
      in_fraction = true;
      continue;
    }
    if (!is_digit(*at)) return false;
    any = true;
    if (!number.digits && *at != '0') number.digits = at;
    seen += number.digits != nullptr;
    if (*at != '0') number.count = seen;
    number.before_point += number.digits ? !in_fraction : -in_fraction;
  }
  if (at == last) return any;
  const bool negative = ++at < last && *at == '-';
  at += at < last && is_sign(*at);
  if (at == last) return false;
  int64_t exponent = 0;
  for (; at < last; ++at) {
    if (!is_digit(*at)) return false;
    exponent = std::min<int64_t>(10 * exponent + (*at - '0'), 1ll << 40);
  }
  number.before_point += negative ? -exponent : exponent;
  return any;
}

// Takes any form, such as 3e+05 or 12.0, with no floating point on the way.
inline Fault convert_integer(const char* first, const char* last, Integer& whole) {
  Decimal number;
  if (!read_decimal(first, last, number)) return NOT_A_NUMBER;
  whole = {0, *first == '-'};
  if (!number.count) return NO_FAULT;
  if (number.count > number.before_point) return NOT_WHOLE;
  const char* at = number.digits;
  for (int64_t place = 0; place < number.before_point; ++place) {
    unsigned digit = 0;
    if (place < number.count) {
      at += *at == '.';
      digit = *at++ - '0';
    }
    if (append_digit_overflows(whole.magnitude, digit)) return OUT_OF_RANGE;
  }
  return NO_FAULT;
}

// from_chars, and the forms that it leaves out. A number too large gives infinity and OUT_OF_RANGE.
template <class Real> Fault convert_real(const char* first, const char* last, Real& value) {
  if (last - first > 1 && *first == '+' && first[1] != '-') ++first;
  auto result = real_from_chars(first, last, value);
  if (result.ptr != last) {
    if (result.ptr == first || (*result.ptr | 0x20) != 'd') return NOT_A_NUMBER;
    std::string respelled(first, last);
    respelled[result.ptr - first] = 'e';
    const char* stop = respelled.data() + respelled.size();
    result = real_from_chars(respelled.data(), stop, value);
    if (result.ptr != stop) return NOT_A_NUMBER;
  }
  if (result.ec == std::errc()) return NO_FAULT;
  Decimal number;
  if (!read_decimal(first, last, number)) return NOT_A_NUMBER;
  const bool large = number.before_point > 0;
  value = std::copysign(large ? std::numeric_limits<Real>::infinity() : 0, *first == '-' ? -1 : 1);
  return large ? OUT_OF_RANGE : NO_FAULT;
}

// Whether the token is an integer, spelled as one, that a double would round.
inline bool is_rounded(const char* first, const char* last) {
  first += is_sign(*first);
  while (*first == '0') ++first;
  double value;
  if (!std::all_of(first, last, [](char c) { return is_digit(c); })) return false;
  if (first == last || convert_real(first, last, value)) return false;
  char exact[std::numeric_limits<double>::max_exponent10 + 1];
  char* const stop = std::to_chars(exact, std::end(exact), value, std::chars_format::fixed, 0).ptr;
  return !std::equal(first, last, exact, stop);
}

// The readers below move `at` to the end of its token.

SPTENSOR_INLINE Fault read_integer(const char*& at, bool may_be_negative, Integer& whole) {
  const char* const first = at;
  whole.negative = may_be_negative && *first == '-';
  const char* const digits = first + whole.negative;
  at = read_digits(digits, whole.magnitude);
  if (SPTENSOR_LIKELY(at != digits && ends_token(*at))) return NO_FAULT;
  at = token_end(at);
  Integer slow_result{};  // Separate, so that `whole` can stay in registers.
  const Fault fault = convert_integer(first, at, slow_result);
  whole = slow_result;
  return fault;
}

// Takes the usual forms only. For any other it returns false, and leaves `at` alone.
template <class Real>
SPTENSOR_INLINE bool read_plain_real(const char*& at, const char* end, Real& value) {
  const char* const digits = at + (*at == '-');
  const Word word(digits);
  if (word.count && ends_token(digits[word.count])) {
    value = std::copysign(Real(int32_t(word.value())), Real(int32_t(at - digits)));
    at = digits + word.count;
    return true;
  }
  const auto result = real_from_chars(at, end, value);
  if (result.ec != std::errc() || !ends_token(*result.ptr)) return false;
  // From here on an integer may have been rounded.
  if (word.count == 7 && std::fabs(value) >= 0x1p53) return false;
  at = result.ptr;
  return true;
}

template <class Real>
SPTENSOR_INLINE Fault read_real(const char*& at, const char* end, bool keep_integers, Real& value) {
  if (read_plain_real(at, end, value)) return NO_FAULT;
  const char* const first = at;
  at = token_end(at);
  return keep_integers && is_rounded(first, at) ? ROUNDED : convert_real(first, at, value);
}

// Where the imaginary part starts in a token such as 1.5-2j, or null if it has none.
inline const char* imaginary_part(const char* first, const char* last) {
  if (last[-1] != 'j') return nullptr;
  const char* at = last - 1;
  while (at > first && !(is_sign(*at) && !marks_exponent(at[-1]))) --at;
  return at;
}

}  // namespace sptensor
