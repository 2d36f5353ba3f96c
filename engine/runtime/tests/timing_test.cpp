#include "runtime/timing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/random.h"

namespace plumb {
namespace {

// Eval, wait and wire of each node.
void expect_milliseconds(const Timing& timing, const std::vector<std::array<double, 3>>& expected) {
  ASSERT_EQ(timing.nodes.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const NodeTiming& node = timing.nodes[i];
    EXPECT_NEAR(node.eval_ms, expected[i][0], 1e-3) << i;
    EXPECT_NEAR(node.wait_ms, expected[i][1], 1e-3) << i;
    EXPECT_NEAR(node.wire_ms, expected[i][2], 1e-3) << i;
    EXPECT_NEAR(node.eval_ms + node.sync_ms() + timing.other_ms, timing.total_ms, 1e-6) << i;
  }
}

TEST(Timing, ASlowNodeIsWaitingAndASlowLinkIsWire) {
  const PassRecord quick{{0.01F, 0.01F}};
  const PassRecord slow{{0.03F, 0.03F}};
  expect_milliseconds(account_for(std::array{quick, slow}, Split::rows, 0.06),
                      {{20, 40, 0}, {60, 0, 0}});
  expect_milliseconds(account_for(std::array{quick, quick}, Split::rows, 0.06),
                      {{20, 0, 40}, {20, 0, 40}});
}

TEST(Timing, NodesThatTakeTurnsAtBeingLateBothWait) {
  const PassRecord records[] = {{{0.01F, 0.03F, 0.005F}}, {{0.03F, 0.01F}}};
  expect_milliseconds(account_for(records, Split::rows, 0.07), {{45, 20, 5}, {40, 25, 5}});
}

TEST(Timing, StagesWaitForEachOtherInTurn) {
  const PassRecord records[] = {{{0.01F, 0.005F}}, {{0, 0.03F}}, {{0}}};
  expect_milliseconds(account_for(records, Split::layers, 0.05),
                      {{15, 30, 5}, {30, 15, 5}, {0, 45, 5}});
}

TEST(Timing, StagesThatOverlapLeaveNothingNegative) {
  const PassRecord records[] = {{{0.04F}}, {{0.03F}}, {{0.06F}}};
  expect_milliseconds(account_for(records, Split::layers, 0.05),
                      {{40, 10, 0}, {30, 20, 0}, {50, 0, 0}});
}

TEST(Timing, SamplingIsNeitherEvalNorSync) {
  const PassRecord records[] = {{{0.01F}, 0.02, {3, 4}}, {{0.01F}, 0, {4, 3}}};
  expect_milliseconds(account_for(std::span(records, 1), Split::rows, 0.035), {{15, 0, 0}});
  Timing timing = account_for(records, Split::rows, 0.035);
  expect_milliseconds(timing, {{10, 0, 5}, {10, 0, 5}});
  timing.add(Timing(timing));
  expect_milliseconds(timing, {{20, 0, 10}, {20, 0, 10}});
  const Json json = to_json(timing);
  EXPECT_EQ(json["sent_bytes"].count(), 6U);
  EXPECT_EQ(json["nodes"].items().at(1)["sent_bytes"].count(), 8U);
}

using EvalMs = std::function<double(size_t node, double position)>;
using Names = std::vector<std::string>;

Names named_in(StragglerDetector& watch, Range positions, size_t nodes, const EvalMs& eval_ms) {
  const Names names = {"root", "a", "b"};
  Names named;
  for (uint64_t position = positions.begin; position < positions.end; ++position) {
    Timing token{.nodes = std::vector<NodeTiming>(nodes)};
    for (size_t node = 0; node < nodes; ++node) {
      token.nodes[node].eval_ms = eval_ms(node, static_cast<double>(position));
    }
    if (const std::optional<Finding> slow = watch.add(token, position, names)) {
      EXPECT_EQ(slow->code, Code::slow_node);
      EXPECT_EQ(slow->severity, Severity::warning);
      named.emplace_back(slow->evidence["worker"].text().value_or(""));
    }
  }
  return named;
}

Names named_of(size_t nodes, const EvalMs& eval_ms) {
  StragglerDetector watch;
  return named_in(watch, {0, 8000}, nodes, eval_ms);
}

TEST(Slowdown, EachNodeThatSlowsDownIsNamedOnce) {
  const double from[] = {1e9, 5000, 20};
  EXPECT_EQ(named_of(3, [&](size_t node, double at) { return at > from[node] ? 60 : 20; }),
            (Names{"b", "a"}));
}

TEST(Slowdown, SoIsOneThatHeatsUpOverAHundredTokens) {
  const EvalMs heating = [](size_t node, double at) {
    return node == 1 ? 20 + 0.4 * std::min(at, 100.0) : 20;
  };
  EXPECT_EQ(named_of(2, heating), Names{"a"});
}

TEST(Slowdown, SoIsOneThatDoesAllTheWork) {
  const EvalMs alone = [](size_t node, double at) { return node == 0 ? 0.1 : at > 50 ? 60 : 20; };
  EXPECT_EQ(named_of(2, alone), Names{"a"});
}

TEST(Slowdown, NoiseAndShortStallsNameNobody) {
  const EvalMs noisy = [](size_t node, double at) {
    const auto position = static_cast<uint64_t>(at);
    if (node == 1 && position % 50 < 3) return 500.0;
    return 15 + static_cast<double>(random_bits(node, position) % 14);
  };
  EXPECT_EQ(named_of(3, noisy), Names{});
  EXPECT_EQ(named_of(2, [](size_t node, double at) { return node == 1 && at > 50 ? 2 : 0.2; }),
            Names{});
}

TEST(Slowdown, AllSlowingAlikeNamesNobody) {
  EXPECT_EQ(named_of(3, [](size_t /*node*/, double at) { return at > 50 ? 60 : 20; }), Names{});
}

// A root that has the logits but no layer, or a node with no head, is not slowed by the context.
TEST(Slowdown, AGrowingContextNamesNobodyThoughItSlowsOnlySome) {
  const EvalMs attending = [](size_t node, double at) { return node == 0 ? 8 : 20 + at / 100; };
  EXPECT_EQ(named_of(2, attending), Names{});

  StragglerDetector watch;
  EXPECT_EQ(named_in(watch, {10, 50}, 2, attending), Names{});
  EXPECT_EQ(named_in(watch, {8000, 8050}, 2, attending), Names{}) << "after a long prompt";
}

}  // namespace
}  // namespace plumb
