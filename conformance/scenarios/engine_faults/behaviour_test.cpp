#include "conformance/scenarios/engine_faults/faulty_test.h"

namespace plumb {
namespace {

constexpr std::string_view stopping_model = R"({"always_writes": 1023})";

Json outcome_of(const Json& document, std::string_view name) {
  for (const Json& each : document["cases"].items()) {
    if (each["name"].text() == name) return each;
  }
  throw std::runtime_error("a case has not run: " + text_of(document));
}

void expect_verdict(const Json& document, const Words& names, std::string_view verdict) {
  for (const std::string& name : names) {
    const Json outcome = outcome_of(document, name);
    EXPECT_EQ(text_of(outcome["verdict"]), verdict) << text_of(outcome);
  }
}

class Behaviour : public FaultyTest {
 protected:
  Behaviour() { write_model(); }

  // Only `failing` fails, and says `detail`.
  Json expect_caught(std::string_view fault, const std::string& failing, std::string_view detail,
                     const Words& passing) const {
    Json document = conform(fault, passing + Words{failing});
    expect_verdict(document, {failing}, "fail");
    expect_verdict(document, passing, "pass");
    EXPECT_PRED2(contains, text_of(outcome_of(document, failing)["detail"]), detail);
    return document;
  }

  static bool lacks_room(const Json& document) {
    const Json outcome = outcome_of(document, "load/past-2GiB");
    const std::string detail = text_of(outcome["detail"]);
    return text_of(outcome["verdict"]) == "skip" &&
           (contains(detail, "free memory") || contains(detail, "TMPDIR"));
  }
};

TEST_F(Behaviour, SoundEnginePassesEveryCaseOnItsModel) {
  const Words cases = words(
      "load/model tokens/ids tokens/bos logits/early logits/late logits/long-context "
      "text/degenerate text/greedy invariance/repeat invariance/batch invariance/cache "
      "context/truncation");
  const Json document = conform("", cases);
  expect_verdict(document, cases, "pass");
  EXPECT_EQ(text_of(document["findings"]), "[]");
}

TEST_F(Behaviour, SoundEngineLoadsSoundFilesAndRefusesOthers) {
  const Words small = words("load/shards refuse/interrupted-download refuse/missing-shard");
  const Json document = conform("", small + Words{"load/past-2GiB"});
  expect_verdict(document, small, "pass");
  if (lacks_room(document)) SKIP_EVEN_IN_CI() << "no room for a model of 2 GiB";
  expect_verdict(document, {"load/past-2GiB"}, "pass");
}

TEST_F(Behaviour, SoundEngineMayTipANearlyTiedRouter) {
  for (const char* experts : {"16", "20"}) {  // With these, a tipped one changes a token.
    SCOPED_TRACE(experts);
    write_model(
        std::string(
            R"({"architecture": "qwen35moe", "attention_interval": 2, "shared_expert": 32, "experts": )") +
        experts + "}");
    const Words cases = words("text/greedy logits/early");
    const Json document = conform("tips-routers", cases, {"--arithmetic", "bf16"});
    expect_verdict(document, cases, "pass");
    EXPECT_EQ(text_of(document["findings"]), "[]");
  }
}

TEST_F(Behaviour, SoundEngineStops) {
  write_model(stopping_model);
  const Words cases = words("tokens/stop text/degenerate");
  expect_verdict(conform("", cases), cases, "pass");
}

TEST_F(Behaviour, RepeatsOfTheModelsOwnAreNotDegenerate) {
  write_model(R"({"always_writes": 35})");
  const Json document = conform("", {"text/degenerate"});
  expect_verdict(document, {"text/degenerate"}, "pass");
  EXPECT_PRED2(contains, text_of(outcome_of(document, "text/degenerate")["detail"]), "####");
}

TEST_F(Behaviour, GoingOnPastTheStopToken) {
  write_model(stopping_model);
  expect_caught("ignores-stop", "tokens/stop", "past the stop token", {"logits/early"});
}

TEST_F(Behaviour, SilentTruncation) {
  expect_caught("truncates", "context/truncation", "silent truncation", {"logits/early"});
}

TEST_F(Behaviour, WrongTokenizer) {
  expect_caught("tokenizes-bytes", "tokens/ids", "should have", {"tokens/bos", "logits/early"});
}

TEST_F(Behaviour, TokenizerDoublesTheBos) {
  expect_caught("tokenizes-two-bos", "tokens/bos", "doubled BOS", {"logits/early"});
}

TEST_F(Behaviour, LastTokenDropped) {
  const Json document =
      expect_caught("drops-last-token", "logits/early", "the last of each prompt", {"tokens/ids"});
  EXPECT_EQ(text_of(outcome_of(document, "logits/early")["cause"]), "dropped-token");
}

TEST_F(Behaviour, StalePromptCache) {
  expect_caught("stale-cache", "invariance/cache", "far off",
                {"logits/early", "invariance/repeat", "invariance/batch"});
}

TEST_F(Behaviour, ARecurrentStateThatIsNeverCleared) {
  write_model(R"({"architecture": "nemotron_h", "ffn": 96, "attention_interval": 3})");
  const Json document =
      expect_caught("keeps-recurrent-state", "logits/early", "a new prompt starts with", {});
  EXPECT_EQ(text_of(finding_in(document, "engine-mistake")["evidence"]["cause"]),
            "stale-recurrent-state");
}

TEST_F(Behaviour, ARecurrentStateThatIsNotTakenBack) {
  write_model(R"({"architecture": "qwen35", "ffn": 96, "attention_interval": 2})");
  const Json document = expect_caught("reuses-prefix-without-state", "invariance/cache",
                                      "without going back", {"logits/early", "invariance/repeat"});
  EXPECT_EQ(text_of(outcome_of(document, "invariance/cache")["cause"]), "stale-recurrent-state");
  const Json other = expect_caught("stale-cache", "invariance/cache", "far off", {});
  EXPECT_TRUE(finding_in(other, "engine-mistake").is_null());
}

TEST_F(Behaviour, Hashes) {
  const Json document = expect_caught("writes-hashes", "text/degenerate", "####", {"logits/early"});
  EXPECT_TRUE(outcome_of(document, "text/degenerate")["cause"].is_null());
  expect_caught("writes-hashes", "text/greedy", "is likelier", {});
}

TEST_F(Behaviour, VariationWithinRoundingIsAWarning) {
  const Words cases = words("logits/early invariance/repeat");
  const Json document = conform("varies", cases);
  expect_verdict(document, cases, "pass");
  EXPECT_EQ(text_of(finding_in(document, "engine-varies")["severity"]), "warning");
}

TEST_F(Behaviour, VariationAgainstAPromiseIsAFailure) {
  expect_caught("varies-despite-promise", "invariance/repeat", "promises the same bits",
                {"logits/early"});
}

TEST_F(Behaviour, FileSizeIn32Bits) {
  const Words small = words("load/model load/shards refuse/interrupted-download");
  const Json document = conform("size-in-32-bits", small + Words{"load/past-2GiB"});
  expect_verdict(document, small, "pass");
  if (lacks_room(document)) SKIP_EVEN_IN_CI() << "no room for a model of 2 GiB";
  expect_verdict(document, {"load/past-2GiB"}, "fail");
  EXPECT_PRED2(contains, text_of(outcome_of(document, "load/past-2GiB")["detail"]),
               "missing bytes");
}

TEST_F(Behaviour, RunningACutFile) {
  expect_caught("runs-cut-file", "refuse/interrupted-download", "runs the damaged model",
                {"load/shards", "refuse/missing-shard"});
}

TEST_F(Behaviour, CrashingOnAMissingShard) {
  expect_caught("crashes-on-bad-file", "refuse/missing-shard", "signal 6", {"load/shards"});
}

}  // namespace
}  // namespace plumb
