#pragma once

#include <functional>

#include "cluster/planner/planner.h"

// Dividing a model between GPUs and CPUs: by a given number of layers, or because the GPUs are too
// small.
namespace plumb {

// The problem on only the nodes that are `wanted`, in their order. One of the root's has to be.
Problem narrowed(const Problem& problem, const std::function<bool(const NodeFacts&)>& wanted);

// Swaps a device of the root's to the front, where it is in every plan and has the embedding and
// the output.
void put_first(size_t rank, ClusterProfile& cluster_profile);
void put_roots_gpu_first(ClusterProfile& cluster_profile);

// The layers split with `layers` on the GPUs, and the rest on the CPUs. Each kind's are divided by
// how many the nodes have room for, unless the problem has proportions for the GPUs.
Plan with_gpu_layers(const Problem& problem, uint64_t layers);

// The most layers, up to `most`, with which that fits.
std::optional<uint64_t> most_gpu_layers(const Problem& problem, uint64_t most);

bool fits_on_gpus(const Problem& problem);

struct DecidedProblem {
  Problem problem;
  Decision decision;
};

// The ways that fit, and give the CPUs what the GPUs have no room for: the routed experts, whole
// layers, or both. Each keeps a GPU at work.
std::vector<DecidedProblem> ways_to_offload(const Problem& problem);

// Says what `chosen` leaves to the CPU, and why.
Finding offload_note(const DecidedProblem& chosen);

}  // namespace plumb
