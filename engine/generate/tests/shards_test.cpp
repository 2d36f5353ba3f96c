// Sampling from logits that stay on their shards.
#include <deque>

#include "generate/tests/engines.h"
#include "load/synth.h"

namespace plumb {
namespace {

constexpr uint64_t sharded_vocabulary = 3000;  // Its last block is short.

Model sharded_model() {
  NamedShape named = *find_named_shape("tiny");
  named.keys.layers = 1;
  named.keys.vocabulary = sharded_vocabulary;
  return synthetic_model(named, 3);
}

// All in one batch, so that rows are summarized and fetched in turn.
std::vector<std::vector<double>> sampled_on(const Model& model, std::vector<double> shares) {
  const Tokens prompt = seeded_tokens(30, sharded_vocabulary, 1);
  const LogitPenalties biased{.presence_penalty = 1, .bias = {{3, 4}, {1500, 5}, {2999, 4}}};
  const std::vector<Generation> jobs = {
      {.sampling = {.temperature = 0}, .penalties = biased, .alternatives = 20},
      {.sampling = {.temperature = 1, .top_p = 0.99}},
      {.sampling = {.temperature = 1.5}, .penalties = biased, .alternatives = 0},
      {.sampling = {.temperature = 1, .top_k = 5}, .penalties = biased},
      {.sampling = {.temperature = 0.2, .top_p = 0.5}, .alternatives = 3, .scores_prompt = true},
      {.sampling = {.temperature = 1, .min_p = 0.4}},
      {.sampling = {.temperature = 1}, .penalties = {.repeat_penalty = 2}},
      {.sampling = {.temperature = 1, .top_k = 12}}};
  const auto engine =
      engine_of(model, {.context = 64, .shares = std::move(shares), .sequences = jobs.size()});
  Batcher batcher(*engine);
  std::deque<Sequence> all;
  for (Generation job : jobs) {
    job.prompt = prompt;
    job.steps = 6;
    batcher.add(all.emplace_back(job));
  }
  while (!std::ranges::all_of(all, &Sequence::is_over)) must(batcher.step());
  std::vector<std::vector<double>> results;
  for (const Sequence& each : all) {
    must(each.fault);
    std::vector<double>& numbers = results.emplace_back(all_logprobs(each));
    numbers.insert(numbers.end(), each.tokens.begin(), each.tokens.end());
  }
  return results;
}

TEST(ShardedSampling, GivesTheTokensAndLogprobsOfOneShard) {
  const Model model = sharded_model();
  const auto alone = sampled_on(model, {1});
  const std::vector<double> splits[] = {
      {1, 1}, {0, 1, 0, 2}, {1, 40, 1, 1}, std::vector<double>(13, 1)};
  for (const auto& shares : splits) EXPECT_EQ(sampled_on(model, shares), alone) << shares.size();
}

TEST(ShardedSampling, MovesRowsOnlyIfTheyAreRead) {
  const auto engine = engine_of(sharded_model(), {.shares = {1, 1}});
  const Tokens prompt = {1};
  const auto received = [&](const LogitPenalties& penalties) {
    Batcher batcher(*engine);
    Sequence each({prompt, 1, {.temperature = 1}, {}, penalties});
    run_out(batcher, each);
    return engine->last_timing().nodes[0].received_bytes;
  };
  EXPECT_GT(received({.repeat_penalty = 2}), received({}) + sharded_vocabulary);
}

}  // namespace
}  // namespace plumb
