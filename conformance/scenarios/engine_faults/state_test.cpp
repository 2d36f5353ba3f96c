#include "conformance/scenarios/engine_faults/faulty_test.h"

namespace plumb {
namespace {

constexpr std::string_view delta_net_model =
    R"({"architecture": "qwen35", "ffn": 96, "attention_interval": 2})";
constexpr std::string_view mamba_model =
    R"({"architecture": "nemotron_h", "ffn": 96, "attention_interval": 3})";
constexpr std::string_view sliding_model =
    R"({"architecture": "gemma3", "ffn": 96, "window": 32, "global_interval": 2})";

class ReusedState : public FaultyTest {
 protected:
  Json outcome(std::string_view fault, const std::string& name, const Words& flags = {}) const {
    // With a case that passes, since a run of skips is no verdict.
    return conform(fault, {"tokens/bos", "state/" + name}, flags)["cases"].items().at(1);
  }

  static void expect(const Json& outcome, std::string_view verdict, std::string_view detail) {
    EXPECT_EQ(text_of(outcome["verdict"]), verdict) << text_of(outcome);
    EXPECT_PRED2(contains, text_of(outcome["detail"]), detail);
  }

  void expect_named(std::string_view fault, const std::string& name, std::string_view cause,
                    std::string_view detail) const {
    SCOPED_TRACE(fault);
    const Json document = conform(fault, {"state/" + name});
    const Json& failed = document["cases"].items().at(0);
    expect(failed, "fail", detail);
    EXPECT_EQ(text_of(failed["cause"]), cause);
    EXPECT_EQ(text_of(finding_in(document, "engine-mistake")["evidence"]["cause"]), cause);
  }
};

TEST_F(ReusedState, ASoundCachePassesAndSaysWhatItReused) {
  for (const std::string_view model : {delta_net_model, sliding_model}) {
    write_model(model);
    const Json document = conform("reuses-prefixes", {"state/*"}, {"--exclude", "*at-once"});
    ASSERT_EQ(document["cases"].items().size(), 7U);
    for (const Json& each : document["cases"].items()) {
      expect(each, "pass", "the same numbers");
      EXPECT_EQ(each["reused_tokens"].count() > 90, each["name"].text() != "state/unrelated");
    }
  }
}

TEST_F(ReusedState, ARunWithoutReuseIsNoProof) {
  write_model(delta_net_model);
  expect(outcome("reuses-nothing", "branched"), "skip", "reused nothing");
  expect(outcome("", "branched"), "pass", "does not say whether it reused anything");
}

TEST_F(ReusedState, SkipsSayWhy) {
  write_model();
  expect(outcome("", "branched"), "skip", "no sliding or recurrent layer");
  expect(outcome("", "branched", {"--full"}), "pass", "the same numbers");
  write_model(R"({"architecture": "gemma3", "window": 1000, "global_interval": 2})");
  expect(outcome("", "branched"), "skip", "past the window of 1000");
}

TEST_F(ReusedState, VariationFailsOnlyAgainstAPromise) {
  write_model(delta_net_model);
  expect(outcome("varies", "branched"), "pass", "within rounding");
  expect(outcome("reuse-changes-last-bits", "branched"), "fail", "promises the same bits");
}

TEST_F(ReusedState, AStateThatIsNotTakenBack) {
  write_model(delta_net_model);
  for (const char* name : {"branched", "generated"})
    expect_named("reuses-prefix-without-state", name, "stale-recurrent-state",
                 "without going back");
}

TEST_F(ReusedState, AStateThatIsNotCleared) {
  write_model(mamba_model);
  expect_named("keeps-recurrent-state", "unrelated", "stale-recurrent-state",
               "a new prompt starts");
}

TEST_F(ReusedState, HalfOfAStateIsTakenBack) {
  write_model(delta_net_model);
  expect_named("stale-convolutions", "taken-back", "stale-convolution-state", "last 12 tokens");
  write_model(mamba_model);
  expect_named("stale-matrices", "taken-back", "stale-recurrent-matrix", "last 12 tokens");
}

TEST_F(ReusedState, ASnapshotOneTokenOff) {
  write_model(delta_net_model);
  expect_named("snapshot-too-late", "taken-back", "snapshot-off-by-one", "too late");
  write_model(R"({"architecture": "lfm2", "ffn": 96, "attention_interval": 2})");
  expect_named("snapshot-too-early", "branched", "snapshot-off-by-one", "too early");
}

TEST_F(ReusedState, ABranchThatOverwritesItsParent) {
  write_model(delta_net_model);
  expect_named("branch-overwrites-parent", "branched", "overwritten-parent-state",
               "the second of two continuations");
}

TEST_F(ReusedState, AWindowThatHasBeenDropped) {
  write_model(sliding_model);
  expect(outcome("overwritten-window", "branched"), "pass", "the same numbers");
  expect_named("overwritten-window", "taken-far-back", "dropped-window", "far before the end");
}

TEST_F(ReusedState, ACrashNamesItsHistoryAndEndsNoOtherCase) {
  write_model(delta_net_model);
  const Json document = conform("ends-on-going-back", {"state/branched", "state/unrelated"});
  expect(document["cases"].items().at(0), "fail",
         "engine-died: at the second of two continuations");
  expect(document["cases"].items().at(1), "pass", "the same numbers");
}

TEST_F(ReusedState, ACacheThatIsShiftedOverADeletion) {
  write_model(sliding_model);
  expect_named("shifts-after-a-deletion", "taken-back", "shifted-cache", "were deleted");
}

}  // namespace
}  // namespace plumb
