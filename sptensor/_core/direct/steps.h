// Work that is a fixed list of rounds.
#pragma once

#include <vector>

#include "rounds.h"

namespace sptensor::direct {

// Each step is a round, which calls a function for each of its tasks.
struct Steps final : Rounds {
  struct Step {
    int64_t tasks;
    std::function<void(int64_t, Poll&)> function;
  };
  std::vector<Step> steps;
  size_t begun = 0;

  Steps(std::initializer_list<Step> steps) : steps(steps) {}
  int64_t next_round() override { return begun < steps.size() ? steps[begun++].tasks : 0; }
  void work(int64_t task, Poll& poll) override { steps[begun - 1].function(task, poll); }
};

}  // namespace sptensor::direct
