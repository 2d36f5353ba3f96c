#include "perf/bench/projection.h"

#include "cluster/planner/plan.h"
#include "transport/link_model.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

// What ZeroMQ and the kernel take, beside the link itself.
constexpr double seconds_for_an_exchange = 60e-6;
constexpr double seconds_for_a_further_node = 20e-6;

ClusterProfile machines_like(const BenchRun& alone, size_t count, const LinkModel& model) {
  const NodeSpeed speed{std::max(1.0, alone.generation.median * alone.bytes_per_token),
                        std::max(1.0, alone.prompt.median * alone.products_per_token)};
  const Link link{model.delay_seconds + seconds_for_an_exchange, 1e6 / model.seconds_on_wire(1e6)};
  ClusterProfile cluster_profile{
      .links = std::vector(count, std::vector(count, link)),
      .all_at_once_seconds =
          link.seconds + seconds_for_a_further_node * static_cast<double>(count - 2)};
  cluster_profile.nodes.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    cluster_profile.nodes.push_back({.host = std::to_string(i),
                                     .threads = alone.config.threads,
                                     .speed = speed,
                                     .speed_alone = speed});
  }
  return cluster_profile;
}

}  // namespace

Json project(const Model& model, const BenchRun& alone) {
  constexpr LinkModel links[] = {{100e-6, 1e9}, {30e-6, 1e10}, {5e-6, 1e11}};
  constexpr uint64_t prompt = 512;
  const PassSettings settings{prompt, prompt, CacheType::f16,
                              alone.integer_products ? Precision::fast : Precision::exact};
  Problem problem{ModelProfile(model), settings, {0, 0, Workload{prompt, 1, 0}}};
  Json::Array rows;
  for (const LinkModel& link : links) {
    for (const size_t count : {8, 16, 32, 64}) {
      problem.cluster_profile = machines_like(alone, count, link);
      for (const Split split : {Split::rows, Split::layers}) {
        const Plan plan = assess(problem, all_ranks(count), split,
                                 std::vector(count, 1 / static_cast<double>(count)));
        rows.emplace_back(Json::Object{{"link", link.text()},
                                       {"nodes", count},
                                       {"split", split_name(split)},
                                       {"generate_tokens_per_s", 1 / plan.token_seconds()},
                                       {"prompt_tokens_per_s", 1 / plan.prompt_token_seconds}});
      }
    }
  }
  return Json::Object{{"threads", alone.config.threads},
                      {"generate_tokens_per_s", alone.generation.median},
                      {"prompt_tokens_per_s", alone.prompt.median},
                      {"exchange_overhead_ms", 1000 * seconds_for_an_exchange},
                      {"node_overhead_ms", 1000 * seconds_for_a_further_node},
                      {"rows", std::move(rows)}};
}

}  // namespace plumb
