// Lines and tokens. A line ends with LF, CRLF or CR. A text is whole lines, followed by PADDING
// bytes that may be loaded but mean nothing.
#pragma once

#include <algorithm>

#include "elements.h"

namespace sptensor {

constexpr int PADDING = 64;

SPTENSOR_INLINE bool is_digit(char c) { return uint8_t(c - '0') < 10; }
SPTENSOR_INLINE bool is_blank(char c) { return (c == ' ') | (c == '\t'); }
SPTENSOR_INLINE bool ends_line(char c) { return (c == '\n') | (c == '\r'); }
SPTENSOR_INLINE bool starts_comment(char c) { return (c == '%') | (c == '#'); }

SPTENSOR_INLINE bool ends_token(char c) {
  constexpr uint64_t separators = 1ull << ' ' | 1 << '\t' | 1 << '\n' | 1 << '\r';
  return uint8_t(c) <= ' ' && (separators >> c & 1);
}

SPTENSOR_INLINE const char* skip_blanks(const char* at) {
  while (SPTENSOR_UNLIKELY(is_blank(*at))) ++at;
  return at;
}

SPTENSOR_INLINE const char* token_end(const char* at) {
  while (!ends_token(*at)) ++at;
  return at;
}

// The eight bytes from `at`, with the first one lowest.
SPTENSOR_INLINE uint64_t load_word(const char* at) { return little_endian(read_as<uint64_t>(at)); }

constexpr uint64_t each_byte(uint8_t byte) { return 0x0101010101010101ull * byte; }

SPTENSOR_INLINE const char* line_end(const char* at) {
  for (;;) {
    const uint64_t word = load_word(at);
    // A SWAR test for bytes up to CR. Only the lowest set bit is reliable.
    const uint64_t controls = (word - each_byte('\r' + 1)) & ~word & each_byte(0x80);
    if (!controls) {
      at += 8;
    } else {
      at += trailing_zeros(controls) / 8;
      if (ends_line(*at)) return at;
      ++at;
    }
  }
}

// The start of the line after the one that `at` is in.
inline const char* next_line(const char* at, const char* end) {
  at = line_end(at) + 1;
  return at + (at < end && at[-1] == '\r' && *at == '\n');
}

// The first token from `at` on that is not in a comment, or `end`.
SPTENSOR_INLINE const char* next_entry(const char* at, const char* end) {
  while (at < end && SPTENSOR_UNLIKELY(*at <= '%')) {
    if (ends_token(*at)) ++at;
    else if (starts_comment(*at)) at = line_end(at);
    else break;
  }
  return at;
}

// How many of `size` bytes are whole lines, up to the first that has more than `longest` bytes.
inline ptrdiff_t whole_lines(const char* text, ptrdiff_t size, ptrdiff_t longest) {
  // A last CR may be half of a CRLF.
  if (size && text[size - 1] == '\r') --size;
  ptrdiff_t done = 0;
  for (;;) {
    ptrdiff_t stop = std::min(size, done + longest + 1);
    while (stop > done && !ends_line(text[stop - 1])) --stop;
    if (stop == done) return done;
    done = stop + (stop < size && text[stop - 1] == '\r' && text[stop] == '\n');
  }
}

struct LineCounts {
  ptrdiff_t lines, entries;
};

// Counts lines, and those that are neither blank nor comments.
inline LineCounts count_lines(const char* at, const char* end) {
  if (at == end) return {0, 0};
  // Most texts have a number at the start of each line, which this vectorised loop assumes.
  ptrdiff_t lines = 1;
  uint8_t irregular = *at <= '%';
  for (const char* run = at; run < end - 1;) {
    const int length = int(std::min<ptrdiff_t>(end - 1 - run, 240));
    uint8_t count = 0;
    for (int k = 0; k < length; ++k) {
      const uint8_t starts = (run[k] == '\n') | ((run[k] == '\r') & (run[k + 1] != '\n'));
      count += starts;
      irregular |= starts & (run[k + 1] <= '%');
    }
    lines += count;
    run += length;
  }
  if (!irregular) return {lines, lines};
  ptrdiff_t entries = 0;
  for (at = next_entry(at, end); at < end; at = next_entry(line_end(at) + 1, end)) ++entries;
  return {lines, entries};
}

}  // namespace sptensor
