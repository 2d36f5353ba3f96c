#include "perf/bench/projection.h"

#include <fmt/core.h>

#include <algorithm>

#include "cluster/planner/plan.h"
#include "load/synth.h"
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

// Nothing is read of it, so only its types have to be those of a converted file.
Model shape_in(std::string_view name, TypeId type) {
  Model model = synthetic_model(*find_named_shape(name), 0);
  const Conversion conversion{&tensor_type(type)};
  for (const TensorSpec& spec : model.stored_specs()) {
    if (model.find(spec.key) != nullptr)
      model.tensors.at(spec.key).type = &stored_type(model, spec, conversion);
  }
  return model;
}

Plan fastest_to_generate(const Problem& problem, Split split) {
  const size_t count = problem.cluster_profile.nodes.size();
  const auto with = [&](Replication replication) {
    return assess(problem, all_ranks(count), split,
                  std::vector(count, 1 / static_cast<double>(count)), replication);
  };
  return std::ranges::min(
      {with(Replication::none), with(Replication::output), with(Replication::mixer)}, {},
      &Plan::token_seconds);
}

Json speeds_of(const Plan& plan) {
  return Json::Object{{"generate_tokens_per_s", 1 / plan.token_seconds()},
                      {"prompt_tokens_per_s", 1 / plan.prompt_token_seconds}};
}

// On one machine, and as `rows` on several.
Json::Object project_model(const Model& model, const BenchRun& alone) {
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
        const Plan plan = fastest_to_generate(problem, split);
        rows.emplace_back(Json::Object{{"link", link.text()},
                                       {"nodes", count},
                                       {"split", split_name(split)},
                                       {"replicate", replication_name(plan.replication)},
                                       {"generate_tokens_per_s", 1 / plan.token_seconds()},
                                       {"prompt_tokens_per_s", 1 / plan.prompt_token_seconds}});
      }
    }
  }
  return {{"one_node", speeds_of(assess(problem, {0}, Split::rows, {1}))},
          {"rows", std::move(rows)}};
}

}  // namespace

Json project(const Model& model, const BenchRun& alone) {
  Json::Array shapes;
  for (const auto& [name, type] :
       {std::pair("llama-3.1-8b", TypeId::q4_0), std::pair("gpt-oss-120b", TypeId::mxfp4)}) {
    Json::Object shape = project_model(shape_in(name, type), alone);
    shape.emplace(shape.begin(), "name", fmt::format("{} in {}", name, tensor_type(type).name));
    shapes.emplace_back(std::move(shape));
  }
  return Json::Object{{"threads", alone.config.threads},
                      {"generate_tokens_per_s", alone.generation.median},
                      {"prompt_tokens_per_s", alone.prompt.median},
                      {"exchange_overhead_ms", 1000 * seconds_for_an_exchange},
                      {"node_overhead_ms", 1000 * seconds_for_a_further_node},
                      {"rows", Json(project_model(model, alone))["rows"]},
                      {"shapes", std::move(shapes)}};
}

}  // namespace plumb
