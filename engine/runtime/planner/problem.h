#pragma once

#include "runtime/placement.h"
#include "runtime/planner/profile.h"
#include "runtime/planner/survey.h"

namespace plumb {

// All that the planner goes by.
struct Problem {
  Profile profile;
  PassSettings settings;
  JobSize job;
  Survey survey;
  std::optional<Split> split;  // If the user chose.
  bool use_every_node = false;
  std::vector<double> proportions = {};  // If the user chose; they add up to 1.
  bool rows_are_unsafe = false;          // On several nodes.

  const Shape& shape() const { return profile.shape(); }
};

}  // namespace plumb
