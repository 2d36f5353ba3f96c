#pragma once

#include "cluster/planner/problem.h"

// Which of all the devices the user's flags leave to the planner.
namespace plumb {

// With the shares of --tensor-split and the layers of -ngl, or a finding if those make no sense.
Result<Problem> as_requested(const Problem& all, const PlacementRequest& request);

// The flag that forbids the planner to give the CPU what the GPUs have no room for, if any.
std::optional<std::string_view> flag_against_offloading(const PlacementRequest& request);

// The best kind of GPUs and the CPUs, for the planner to divide as it likes.
Problem for_offloading(const Problem& all);

}  // namespace plumb
