#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/random.h"
#include "cluster/tests/profiles.h"
#include "conformance/test_support/scratch.h"
#include "platform/memory.h"
#include "runtime/state/capacity.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

// Calls `visit` with every way to deal `left` equal parts to the nodes from `node` on.
void for_each_division(std::vector<double>& parts, size_t node, uint64_t left,
                       const std::function<void()>& visit) {
  const bool last = node + 1 == parts.size();
  for (uint64_t own = last ? left : 0; own <= left; ++own) {
    parts[node] = static_cast<double>(own);
    last ? visit() : for_each_division(parts, node + 1, left - own, visit);
  }
}

bool brute_force_fits(const Problem& problem, Split split) {
  std::vector<double> parts(problem.cluster_profile.nodes.size());
  bool fits = false;
  for_each_division(parts, 0, split == Split::rows ? 32 : problem.config().layers.size(), [&] {
    fits = fits || assess(problem, all_ranks(parts.size()), split, parts).fits();
  });
  return fits;
}

// Layers of unequal sizes, as in the mixed quantizations.
Model with_heavy_layers(Model model) {
  for (auto& [key, tensor] : model.tensors) {
    if (key.role == Role::down && key.layer % 3 == 0) tensor.type = &tensor_type(TypeId::f16);
  }
  return model;
}

std::vector<Model> some_models() {
  return {shaped("tiny"), shaped("gemma-3-1b"), with_heavy_layers(shaped("llama-3.2-1b")),
          shaped("qwen2.5-0.5b", TypeId::q8_0)};
}

// Speeds at random, and budgets that one division at random just fits.
Problem tight_problem(const Model& model, Split split, uint64_t seed) {
  uint64_t draws = 0;
  const auto below = [&](uint64_t count) { return random_bits(seed, draws++) % count; };
  Problem problem = problem_for(model, 2 + below(3), cable);
  problem.split = split;
  std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  std::vector<double> parts(nodes.size());
  const size_t first = below(4) == 0 ? 1 : 0;  // Then the root has room for next to nothing.
  const size_t favourite = first + below(nodes.size() - first);
  for (int part = 0; part < 32; ++part) {
    ++parts[below(3) == 0 ? favourite : first + below(nodes.size() - first)];
  }
  const Plan witness = assess(problem, all_ranks(nodes.size()), split, parts);
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    set_speed(nodes[rank], 1e9 * static_cast<double>(1 + below(20)));
    nodes[rank].memory_limit = witness.nodes[rank].need.total();
  }
  return problem;
}

TEST(PlannerMemory, MemoryCapsAShareAndTheOthersTakeTheRestBySpeed) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = problem_for(model, 3, fabric);
  set_speed(problem.cluster_profile.nodes[1], 100e9);
  set_speed(problem.cluster_profile.nodes[2], 20e9);
  problem.cluster_profile.nodes[1].memory_limit = 1000 * mebibyte;
  for (const Split split : {Split::rows, Split::layers}) {
    problem.split = split;
    const Plan plan = share_out(problem, {0, 1, 2}, split);
    EXPECT_TRUE(plan.fits());
    EXPECT_GT(plan.nodes[1].need.total(), 870 * mebibyte) << "there is room for another layer";
    EXPECT_NEAR(plan.proportions[2] / plan.proportions[0], 2, 0.2);
  }
}

TEST(PlannerMemory, ADivisionThatJustFitsIsFound) {
  for (const Model& model : some_models()) {
    for (uint64_t seed = 0; seed < 100; ++seed) {
      Problem problem = tight_problem(model, seed % 2 == 0 ? Split::rows : Split::layers, seed);
      ASSERT_TRUE(decide(problem).chosen.fits()) << seed << " of " << model.config.d_model;
      problem.split.reset();
      ASSERT_TRUE(decide(problem).chosen.fits()) << seed << " of " << model.config.d_model;
    }
  }
}

TEST(PlannerMemory, NearTheEdgeItFitsWheneverBruteForceDoes) {
  std::set<bool> verdicts;
  for (const Model& model : some_models()) {
    for (uint64_t seed = 100; seed < 124; ++seed) {
      const Split split = seed % 2 == 0 ? Split::rows : Split::layers;
      Problem problem = tight_problem(model, split, seed);
      uint64_t draws = 1000;
      for (NodeFacts& node : problem.cluster_profile.nodes) {
        node.memory_limit = *node.memory_limit * (90 + random_bits(seed, draws++) % 25) / 100;
      }
      const bool possible = brute_force_fits(problem, split);
      const bool found = decide(problem).chosen.fits();
      verdicts.insert(possible);
      // Rows can be cut more finely than brute force tries.
      EXPECT_TRUE(found == possible || (found && split == Split::rows)) << seed;
    }
  }
  EXPECT_EQ(verdicts.size(), 2U);
}

TEST(PlannerMemory, WorkersTooSmallForAnythingDoNotHideThoseThatHelp) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 12, cable);
  limit_all(problem, mebibyte);
  for (size_t rank = 1; rank < 10; ++rank) set_link(problem.cluster_profile, 0, rank, fabric);
  for (const size_t rank : {0, 10, 11}) {
    problem.cluster_profile.nodes[rank].memory_limit = need_alone(problem) * 2 / 5;
  }
  const Plan chosen = decide(problem).chosen;
  EXPECT_TRUE(chosen.fits());
  EXPECT_EQ(chosen.members(), (std::vector<size_t>{0, 10, 11}));
}

TEST(PlannerMemory, NodesOfOneHostShareItsMemory) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 3, cable);
  const uint64_t available = need_alone(problem) * 3 / 4;
  for (NodeFacts& node : problem.cluster_profile.nodes) node.available_bytes = available;
  EXPECT_TRUE(decide(problem).chosen.fits());

  for (NodeFacts& node : problem.cluster_profile.nodes) node.host = "one";
  EXPECT_FALSE(decide(problem).chosen.fits());
  uint64_t budgets = 0;
  for (const PlannedNode& node : share_out(problem, {0, 1, 2}, Split::rows).nodes) {
    budgets += node.budget.value_or(0);
  }
  EXPECT_NEAR(static_cast<double>(budgets), static_cast<double>(available), 3);
}

// `model` is the problem's own, and is changed for a remedy that converts it.
Problem with_remedy(Problem problem, Model& model, const std::string& name, const Json& value) {
  PassSettings& settings = problem.settings;
  if (name == "split") problem.split.reset();
  if (name == "context") settings.context = value.count().value();
  if (name == "batch") settings.batch = value.count().value();
  settings.batch = std::min(settings.batch, settings.context);
  for (const CacheType type : {CacheType::f16, CacheType::q8_0}) {
    if (name == "cache_type" && value.text() == cache_type_name(type)) settings.cache_type = type;
  }
  if (name == "tensor_type") {
    model = retyped(model, *find_tensor_type(value.text().value()));
    problem.profile = ModelProfile(model);
  }
  if (name != "nodes") return problem;
  const ClusterProfile before = std::exchange(
      problem.cluster_profile, problem_for(model, value.count().value(), cable).cluster_profile);
  for (size_t rank = 0; rank < problem.cluster_profile.nodes.size(); ++rank) {
    problem.cluster_profile.nodes[rank].memory_limit =
        before.nodes[std::min(rank, before.nodes.size() - 1)].memory_limit;
  }
  return problem;
}

void expect_remedies_to_fit(const Problem& problem, std::set<std::string>& offered) {
  const Plan nearest = decide(problem).chosen;
  if (nearest.fits()) return;
  const Finding refusal = refusal_for(problem, nearest);
  EXPECT_GT(refusal.evidence["needed_bytes"].count(), refusal.evidence["budget_bytes"].count());
  for (const auto& [name, value] : refusal.evidence["would_fit"].members()) {
    Model model = problem.profile.model();
    EXPECT_TRUE(decide(with_remedy(problem, model, name, value)).chosen.fits())
        << name << " in " << to_text(refusal);
    offered.insert(name);
  }
}

TEST(PlannerMemory, EveryRemedyOfARefusalFits) {
  const Model model = shaped("qwen3-0.6b", TypeId::f16);
  std::set<std::string> offered;
  for (const auto split : {std::optional<Split>(), {Split::rows}, {Split::layers}}) {
    for (const size_t nodes : {1, 2, 3}) {
      for (const uint64_t percent : {30, 60, 85, 99}) {
        Problem problem = problem_for(model, nodes, cable);
        problem.settings = {512, 8192};
        problem.split = split;
        limit_all(problem, need_alone(problem) / nodes * percent / 100);
        expect_remedies_to_fit(problem, offered);
      }
    }
  }
  offered.erase("split");
  EXPECT_EQ(offered,
            (std::set<std::string>{"batch", "cache_type", "context", "nodes", "tensor_type"}));
}

TEST(PlannerMemory, AUselessWorkerDoesNotHideTheRemedies) {
  const Model model = shaped("qwen3-0.6b");
  Problem problem = problem_for(model, 2, cable);
  std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  problem.cluster_profile.root_alone = nodes[0];
  problem.cluster_profile.root_alone->threads = 64;
  nodes[0].memory_limit = need_alone(problem) - mebibyte;
  nodes[1].memory_limit = 1024;
  std::set<std::string> offered;
  expect_remedies_to_fit(problem, offered);
  EXPECT_EQ(offered, (std::set<std::string>{"batch", "cache_type", "context"}));

  offered.clear();
  nodes[0].memory_limit.reset();
  problem.split = Split::rows;
  expect_remedies_to_fit(problem, offered);
  EXPECT_EQ(offered, std::set<std::string>{"split"});
}

// An f32 TinyLlama on four boards of 1 GB got its root killed; in Q4_0 it ran.
TEST(PlannerMemory, FourSmallBoardsAreRefusedWithEachNeedAndBudget) {
  const Model model = shaped("tinyllama-1.1b", TypeId::f32);
  Problem problem = problem_for(model, 4, cable);
  limit_all(problem, 1'000'000'000);
  const Plan nearest = decide(problem).chosen;
  ASSERT_FALSE(nearest.fits());
  const Finding refusal = refusal_for(problem, nearest);
  EXPECT_EQ(refusal.code, Code::insufficient_memory);
  EXPECT_EQ(refusal.evidence["budget_bytes"].count(), 1'000'000'000U);
  EXPECT_EQ(refusal.evidence["nodes"].items().size(), 4U);
  EXPECT_EQ(refusal.evidence["would_fit"]["tensor_type"].text(), "f16");
  EXPECT_EQ(refusal.evidence["would_fit"]["nodes"].count(), 5U);
}

TEST(AvailableMemory, StaysBelowMemoryHighAtEveryLevel) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemAvailable: 100 kB\n");
  root.write("proc/self/cgroup", "0::/a/b\n");
  const auto with = [&](const std::string& file, const std::string& value) {
    root.write("sys/fs/cgroup/" + file, value + "\n");
    return available_memory(root.path());
  };
  with("a/b/memory.max", "max");
  with("a/b/memory.current", "1000");
  EXPECT_EQ(with("a/b/memory.high", "max"), 102'400U);
  EXPECT_EQ(with("a/b/memory.high", "9000"), 8000U);
  EXPECT_EQ(with("a/b/memory.max", "20000"), 8000U);
  EXPECT_EQ(with("a/b/memory.max", "8000"), 7000U);
  with("a/memory.current", "3000");
  EXPECT_EQ(with("a/memory.high", "7000"), 4000U);
  EXPECT_EQ(with("memory.high", "2000"), 2000U);
}

MemoryNeed need_at_32k(const Model& model, CacheType cache) {
  Problem problem = problem_for(model, 1, cable);
  problem.settings = {.batch = 512,
                      .context = 32768,
                      .cache_type = cache,
                      .snapshots = snapshots_for_reuse(problem.profile.needs()),
                      .kept_windows = 2};
  return assess(problem, {0}, Split::rows, {1}).nodes[0].need;
}

TEST(Planner, SlidingLayersKeepLittleMoreThanTheirWindow) {
  NamedShape gemma = *find_named_shape("gemma-3-1b");
  for (const auto& [layers, window] : {std::pair(26U, 512U), {34, 1024}, {48, 1024}, {62, 1024}}) {
    gemma.keys.layers = layers;
    gemma.keys.window = {window, layer_pattern(layers, 6), Rope()};
    const uint64_t all_positions = uint64_t{layers} * 32768 * 2 * 256 * 2;
    EXPECT_LE(need_at_32k(synthetic_model(gemma, 1), CacheType::f16).cache_bytes,
              all_positions * 3 / 10)
        << layers;
  }
}

TEST(Planner, RecurrentLayersHaveStatesInPlaceOfACache) {
  const MemoryNeed need = need_at_32k(shaped("bonsai-27b", TypeId::q2_0), CacheType::q8_0);
  const uint64_t pages = uint64_t{16} * 32768 * 2 * 4 * 256 / 32 * 34;
  const uint64_t state = uint64_t{48} * (48 * 128 * 128 + 3 * 80 * 128) * sizeof(float);
  EXPECT_EQ(need.cache_bytes, pages + (1 + 6) * state);
  EXPECT_LT(need.total(), uint64_t{16} << 30);
}

}  // namespace
}  // namespace plumb
