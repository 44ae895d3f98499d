// The arrays that lines are parsed into, and what the lines must hold.
#pragma once

#include <cstdint>

namespace sptensor {

constexpr int MAX_AXES = 64;

// How a value is written: not at all, as one number, as two, or as a token such as 1.5-2j.
enum Notation { ABSENT, INTEGER, REAL, PAIR, JOINED };
// What a number that is not an INTEGER is stored as.
enum Precision { AS_DOUBLE, AS_FLOAT, AS_FLOAT16, AS_BFLOAT16, AS_BOOLEAN };

struct Table {
  int rank;
  bool wide;
  uint64_t base, sizes[MAX_AXES];
  char* indices[MAX_AXES];
  Notation notation;
  Precision precision;
  bool keep_integers;
  uint64_t max_negative, max_positive;
  int item_size;
  char* values;
};

}  // namespace sptensor
