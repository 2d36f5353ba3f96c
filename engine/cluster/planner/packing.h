#pragma once

#include "cluster/planner/problem.h"

// Whether a job fits at all, however slowly. For the nodes that they try, these find a fit if there
// is one.
namespace plumb {

// Proportions with which all `members` stay within their budgets.
std::optional<std::vector<double>> pack(const Problem& problem, const std::vector<size_t>& members,
                                        Split split);

struct FittingSplit {
  Split split = Split::rows;
  std::vector<size_t> members;
};

// On all nodes; or, if the user allows, on those that have any room, or on the root alone.
std::optional<FittingSplit> any_packing(const Problem& problem);

}  // namespace plumb
