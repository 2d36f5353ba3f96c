// Only --ctx chooses between a long rope's factors; the size of a job never does.

#include <fmt/core.h>

#include "model/tests/changed_models.h"

namespace plumb {
namespace {

class LongRope : public ChangedModels {
 protected:
  // Like Phi-3.5, it has short factors for 4096 positions, and a context of 131072.
  LongRope() { make_case("short-factors"); }

  std::string many_tokens(size_t count) const {
    std::string list = "3";
    for (size_t i = 1; i < count; ++i) list += fmt::format(",{}", (7 * i + 3) % 67);
    folder.write("tokens.txt", list);
    return " --tokens-file tokens.txt";
  }
};

TEST_F(LongRope, TheDefaultIsWhatTransformersComputesForAShortText) {
  EXPECT_LT(distance("changed", "short-factors"), f32_limit);
  EXPECT_GT(distance("changed --ctx 4097", "short-factors"), 100 * f32_limit);
}

TEST_F(LongRope, MoreStepsOnlyAddTokens) {
  const std::string run = "run changed --temperature 0 --ignore-eos" + many_tokens(4080);
  const Json few = succeed(run + " --steps 10");
  const Json more = succeed(run + " --steps 200");
  Json::Array start = more["ids"].items();
  start.resize(10);
  EXPECT_EQ(text_of(start), text_of(few["ids"]));
  EXPECT_EQ(more["placement"]["ctx"].count(), 4096U);
  EXPECT_TRUE(contains(text_of(finding_in(more, "context-overflow")["fix"]), "--ctx 4280"));
}

TEST_F(LongRope, ALongerInputNeedsAContext) {
  const std::string input = many_tokens(4100);
  for (const char* command : {"run", "logits --out out.npy", "golden --out out.golden"}) {
    EXPECT_EQ(refusal(command + (" changed" + input), "context-overflow")["context"].count(), 4096U)
        << command;
  }
}

// This model's default context is past its original one of 128, and these commands fit their own.
TEST_F(LongRope, AFittedContextKeepsTheFactorsOfTheDefault) {
  change_config("phi3-bf16", {});
  const std::string input = many_tokens(40);
  succeed("trace changed --out fitted.trace" + input);
  succeed("trace changed --out usual.trace --ctx 1024" + input);
  succeed("diff fitted.trace usual.trace");
  EXPECT_NE(succeed("perplexity changed" + input)["perplexity"].number(),
            succeed("perplexity changed --ctx 40" + input)["perplexity"].number());
}

TEST_F(LongRope, AGoldenIsComparedUnderTheFactorsThatMadeIt) {
  const auto expect_own_golden_passes = [&](const std::string& flags) {
    succeed("golden changed --out own.golden" + case_tokens() + flags);
    succeed("conform changed --golden own.golden --filter golden");
  };
  expect_own_golden_passes("");
  expect_own_golden_passes(" --ctx 8192");
  change_config("phi3-bf16", {});
  expect_own_golden_passes("");
  expect_own_golden_passes(" --ctx 64");
  // transformers goes by the length of the text.
  succeed("conform changed --filter golden --golden " PLUMB_FIXTURES "/goldens/phi3-bf16.golden");
}

}  // namespace
}  // namespace plumb
