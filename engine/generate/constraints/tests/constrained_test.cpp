// A grammar gives the same tokens alone, in a batch, and under drafts.
#include <deque>

#include "generate/constraints/tests/byte_grammars.h"
#include "generate/tests/engines.h"
#include "load/synth.h"

namespace plumb {
namespace {

class Constrained : public ByteGrammars {
 protected:
  Model seeded(uint64_t seed, uint64_t vocabulary) const {
    NamedShape named = *find_named_shape("tiny");
    named.keys.layers = 1;
    named.keys.vocabulary = vocabulary;
    return synthetic_model(named, seed);
  }

  Sequence alone(const Generation& job) const {
    Batcher batcher(*lone);
    Sequence seq(job);
    run_out(batcher, seq);
    return seq;
  }

  std::string reply_of(const Sequence& seq) const {
    std::string text;
    for (const NewToken& token : seq.fresh) text += pieces[token.id];
    return text;
  }

  const Model model = seeded(1, pieces.size());
  const std::unique_ptr<Engine> lone = engine_of(model, {.context = 128});
  const Tokens prompt = {'[', '1', ',', '1', ',', '2', ']'};
};

TEST_F(Constrained, BatchesAndDraftsChangeNoToken) {
  const auto grammar = of_schema(R"({"prefixItems": [{"maxLength": 4}], "items": {"enum": [1, 2]},
                                     "minItems": 5, "maxItems": 6})");
  std::vector<Sequence> expected;
  for (const Sampling& sampling :
       {Sampling(), Sampling{.temperature = 1, .seed = 1}, Sampling{1, 20, 0.9, 2, 0.05}}) {
    expected.push_back(alone({.prompt = prompt,
                              .steps = 100,
                              .sampling = sampling,
                              .penalties = {.bias = {{'\n', -50.F}}, .repeat_penalty = 1.2},
                              .alternatives = 2,
                              .grammar = grammar}));
    EXPECT_EQ(expected.back().stop, StopReason::stop_token);
    EXPECT_GE(json_of(reply_of(expected.back())).items().size(), 5U);
  }
  // The last lacks the stop token, so at the end it has nothing to guess.
  const Model poor = seeded(2, stop_after_bytes);
  const std::unique_ptr<Drafter> drafters[] = {
      nullptr, ngram_drafter(), model_drafter(engine_of(model, {.context = 128, .sequences = 3})),
      model_drafter(engine_of(poor, {.context = 128, .sequences = 3}))};
  for (const auto& drafter : drafters) {
    const auto engine = engine_of(model, {.threads = 2, .context = 128, .sequences = 3});
    Batcher batcher(*engine, {drafter.get(), 4, stopped_clock});
    std::deque<Sequence> all;
    for (const Sequence& each : expected) batcher.add(all.emplace_back(each.job));
    while (!std::ranges::all_of(all, &Sequence::is_over)) must(batcher.step());
    uint64_t drafted = 0;
    for (size_t i = 0; i < all.size(); ++i) {
      must(Status(all[i].fault));
      EXPECT_EQ(all[i].tokens, expected[i].tokens);
      EXPECT_EQ(all_logprobs(all[i]), all_logprobs(expected[i]));
      drafted += all[i].draft.drafted;
    }
    EXPECT_EQ(drafted != 0, drafter != nullptr);
  }
}

TEST_F(Constrained, AModelWithoutStopTokensEndsWithItsGrammar) {
  const Json format = must(schema_format(json_of(R"({"const": true})")));
  const Sequence seq = alone(
      {.prompt = prompt, .steps = 9, .grammar = must(GrammarCompiler(pieces, {}).compile(format))});
  EXPECT_EQ(reply_of(seq), "true");
  EXPECT_EQ(seq.stop, StopReason::stop_token);
}

TEST_F(Constrained, ATextThatNoTokenSpellsIsAFinding) {
  std::vector<std::string> lacking = pieces;
  lacking['u'].clear();
  const Json format = must(schema_format(json_of(R"({"const": true})")));
  const auto grammar = must(GrammarCompiler(lacking, {stop_after_bytes}).compile(format));
  must_fail(alone({.prompt = prompt, .steps = 9, .grammar = grammar}).fault, Code::bad_request);
}

}  // namespace
}  // namespace plumb
