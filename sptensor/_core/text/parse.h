// Parsing lines of indices and a value into arrays.
#pragma once

#include "numbers.h"
#include "plain_lines.h"
#include "table.h"

namespace sptensor {

struct Outcome {
  Fault fault;
  int field;          // Which token of its line is at fault.
  const char* token;  // The one at fault, or else where the next line starts.
};

template <class Half> Fault store_half(char* out, double value, Fault fault) {
  Half half;
  narrow(&half, round_to_odd(value));
  std::memcpy(out, &half, sizeof half);
  return !fault && std::isinf(widen(half)) && !std::isinf(value) ? OUT_OF_RANGE : fault;
}

// Stores what `read` gives for a float or a double.
template <class Read> SPTENSOR_INLINE Fault store_real(Precision precision, char* out, Read read) {
  if (precision == AS_DOUBLE) return read(*reinterpret_cast<double*>(out));
  if (precision == AS_FLOAT) return read(*reinterpret_cast<float*>(out));
  double value = 0;
  const Fault fault = read(value);
  if (precision == AS_FLOAT16) return store_half<float16>(out, value, fault);
  if (precision == AS_BFLOAT16) return store_half<bfloat16>(out, value, fault);
  *out = value != 0;
  return fault == OUT_OF_RANGE ? NO_FAULT : fault;
}

SPTENSOR_INLINE Fault store_integer(const Table& table, const char*& at, char* out) {
  Integer whole;
  if (const Fault fault = read_integer(at, true, whole)) return fault;
  const uint64_t sign = -uint64_t(whole.negative), bits = (whole.magnitude ^ sign) - sign;
  if (whole.magnitude > ((table.max_negative & sign) | (table.max_positive & ~sign))) {
    return OUT_OF_RANGE;
  }
  if (table.item_size == 8) *reinterpret_cast<uint64_t*>(out) = bits;
  else if (table.item_size == 4) *reinterpret_cast<uint32_t*>(out) = uint32_t(bits);
  else if (table.item_size == 2) *reinterpret_cast<uint16_t*>(out) = uint16_t(bits);
  else if (table.item_size == 1) *out = char(bits);
  return NO_FAULT;
}

inline Fault store_joined(const Table& table, const char* first, const char* last, char* out) {
  const auto store = [&](char* part, const char* start, const char* stop) {
    const auto read = [=](auto& value) { return convert_real(start, stop, value); };
    return store_real(table.precision, part, read);
  };
  std::memset(out, 0, table.item_size);
  const char* const split = imaginary_part(first, last);
  if (!split) return store(out, first, last);
  const Fault real = split == first ? NO_FAULT : store(out, first, split);
  const Fault imaginary = store(out + table.item_size / 2, split, last - 1);
  return real == NOT_A_NUMBER || !imaginary ? real : imaginary;
}

// Fills `row` up to `stop` from a text with that many entries. A Rank of -1 stands for any.
template <class Index, int Rank>
Outcome parse_rows(const Table& shared, const char* at, const char* end, size_t row, size_t stop) {
  const Table table = shared;  // Stores to the arrays cannot change a copy.
  const int rank = Rank < 0 ? table.rank : Rank;
  const auto fail = [](Fault fault, int field, const char* token) {
    const bool missing = ends_line(*token) || starts_comment(*token);
    return Outcome{missing ? TOO_FEW : fault, field, token};
  };
  for (; row < stop; ++row) {
    at = next_entry(at, end);
    int field = 0;
#pragma GCC unroll 4
    for (; field < rank; ++field) {
      const char* token = at;
      const Word word(at);
      uint64_t written;
      if (SPTENSOR_LIKELY(word.count && at[word.count] == ' ')) {
        written = word.value();
        at += word.count + 1;
      } else if (word.count && ends_token(at[word.count])) {
        written = word.value();
        at += word.count;
        if (*at == '\t') ++at;
      } else {
        token = at = skip_blanks(at);
        Integer whole;
        if (const Fault fault = read_integer(at, false, whole)) return fail(fault, field, token);
        if (whole.negative && whole.magnitude) return fail(OUT_OF_RANGE, field, token);
        written = whole.magnitude;
        at += is_blank(*at);
      }
      const uint64_t index = written - table.base;
      if (index >= table.sizes[field]) return fail(OUT_OF_RANGE, field, token);
      reinterpret_cast<Index*>(table.indices[field])[row] = Index(index);
    }
    at = skip_blanks(at);
    char* out = table.values + row * table.item_size;
    if (table.notation == ABSENT) {
      *reinterpret_cast<double*>(out) = 1;
    } else if (table.notation == INTEGER) {
      const char* const token = at;
      if (const Fault fault = store_integer(table, at, out)) return fail(fault, field, token);
    } else if (table.notation == REAL && table.precision == AS_DOUBLE &&
               read_plain_real(at, end, *reinterpret_cast<double*>(out))) {
      // The usual value needs none of the cases below.
    } else {
      for (;; ++field, out += table.item_size / 2, at = skip_blanks(at)) {
        const char* const token = at;
        Fault fault;
        if (SPTENSOR_UNLIKELY(table.notation == JOINED)) {
          at = token_end(at);
          fault = at == token ? TOO_FEW : store_joined(table, token, at, out);
        } else {
          const auto read = [&](auto& value) __attribute__((always_inline)) {
            return read_real(at, end, table.keep_integers, value);
          };
          fault = store_real(table.precision, out, read);
        }
        if (SPTENSOR_UNLIKELY(fault != NO_FAULT)) return fail(fault, field, token);
        if (table.notation != PAIR || field > rank) break;
      }
    }
    if (SPTENSOR_UNLIKELY(*at != '\n')) {
      at = skip_blanks(at);
      if (starts_comment(*at)) at = line_end(at);
      if (!ends_line(*at)) return fail(TOO_MANY, field, at);
    }
    ++at;
  }
  return {NO_FAULT, 0, at};
}

// The same, by the fast path where it can. Each time that fails early, it is left out for longer.
template <int Rank>
Outcome parse_lines(const Table& table, const char* at, const char* end, size_t row, size_t stop) {
  if (!takes_plain_lines(table)) return parse_rows<int32_t, Rank>(table, at, end, row, stop);
  const char* const first = at;
  // Narrow masks are quicker, if nearly all lines fit.
  const size_t mean_length = (end - at) / std::max<size_t>(stop - row, 1);
  const auto parse_plain = mean_length < 24   ? parse_plain_lines<Rank, 32>
                           : mean_length < 40 ? parse_plain_lines<Rank, 48>
                                              : parse_plain_lines<Rank, 64>;
  for (size_t pause = 1; row < stop;) {
    at = next_entry(at, end);
    const size_t next = at - first < MAX_DIGITS ? row : parse_plain(table, at, row, stop);
    pause = next - row >= 16 ? 1 : 2 * pause;
    row = std::min(next + pause, stop);
    const Outcome outcome = parse_rows<int32_t, Rank>(table, at, end, next, row);
    if (outcome.fault) return outcome;
    at = outcome.token;
  }
  return {NO_FAULT, 0, at};
}

inline Outcome parse(const Table& table, const char* at, const char* end, size_t row, size_t stop) {
  if (table.wide) return parse_rows<int64_t, -1>(table, at, end, row, stop);
  if (table.rank == 2) return parse_lines<2>(table, at, end, row, stop);
  if (table.rank == 3) return parse_lines<3>(table, at, end, row, stop);
  return parse_lines<-1>(table, at, end, row, stop);
}

}  // namespace sptensor
