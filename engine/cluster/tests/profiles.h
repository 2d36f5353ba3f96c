#pragma once

#include <algorithm>

#include "cluster/planner/advice.h"
#include "load/synth.h"

// Made-up machines for the planner, and real model configs whose weights are never read.
namespace plumb {

constexpr uint64_t mebibyte = 1 << 20;
constexpr Link cable{100e-6, 110e6};
constexpr Link fabric{5e-6, 10e9};

inline Model retyped(Model model, const TensorType& type) {
  for (const TensorSpec& spec : tensor_specs(model.config)) {
    const bool converts =
        spec.kind == TensorKind::matrix && spec.columns % type.block_elements == 0;
    if (converts && model.find(spec.key) != nullptr) model.tensors.at(spec.key).type = &type;
  }
  return model;
}

inline Model shaped(std::string_view name, TypeId type = TypeId::q4_0) {
  return retyped(synthetic_model(*find_named_shape(name), 1), tensor_type(type));
}

inline void set_speed(NodeFacts& node, double bytes_per_second) {
  node.speed = node.speed_alone = {bytes_per_second, 8 * bytes_per_second};
}

inline void set_link(ClusterProfile& cluster_profile, size_t a, size_t b, Link link) {
  cluster_profile.links[a][b] = cluster_profile.links[b][a] = link;
  cluster_profile.all_at_once_seconds = std::max(cluster_profile.all_at_once_seconds, link.seconds);
}

// Identical machines named n0, n1 and so on, with all the memory that they could want.
inline Problem problem_for(const Model& model, size_t nodes, Link link) {
  Problem problem{ModelProfile(model), {64, 1024}, {16, 128}};
  ClusterProfile& cluster_profile = problem.cluster_profile;
  cluster_profile.nodes.resize(nodes);
  cluster_profile.links.assign(nodes, std::vector<Link>(nodes));
  for (size_t rank = 0; rank < nodes; ++rank) {
    const std::string name = "n" + std::to_string(rank);
    cluster_profile.nodes[rank] = {.name = name, .host = name, .cores = 4, .threads = 4};
    set_speed(cluster_profile.nodes[rank], 10e9);
    for (size_t other = 0; other < rank; ++other) set_link(cluster_profile, other, rank, link);
  }
  return problem;
}

inline void limit_all(Problem& problem, uint64_t bytes) {
  for (NodeFacts& node : problem.cluster_profile.nodes) node.memory_limit = bytes;
}

inline uint64_t need_alone(const Problem& problem) {
  return assess(problem, {0}, Split::rows, {1}).nodes[0].need.total();
}

}  // namespace plumb
