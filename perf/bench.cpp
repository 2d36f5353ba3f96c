#include "perf/bench.h"

#include <algorithm>

#include "base/hash.h"
#include "base/random.h"
#include "platform/process.h"

namespace plumb {
namespace {

struct Repeat {
  double tokens_per_second = 0;
  std::vector<Timing> passes;
  uint64_t logits_hash = 0;
};

// Times `ids` from position `start`, `per_pass` at a time.
Result<Repeat> time_passes(Engine& engine, std::span<const TokenId> ids, uint64_t start,
                           size_t per_pass) {
  Repeat repeat;
  const LogitsSink hash = [&](uint64_t, std::span<const float> logits) -> Status {
    repeat.logits_hash = hash_bytes(std::as_bytes(logits), repeat.logits_hash);
    return {};
  };
  double total = 0;
  for (size_t at = 0; at < ids.size(); at += per_pass) {
    const double begin = monotonic_seconds();
    TRY(engine.evaluate_last(ids.subspan(at, per_pass), start + at, hash));
    const double seconds = monotonic_seconds() - begin;
    repeat.passes.push_back(engine.last_timing());
    total += seconds;
  }
  if (!ids.empty()) repeat.tokens_per_second = static_cast<double>(ids.size()) / total;
  return repeat;
}

Result<Repeat> median_repeat(Engine& engine, std::span<const TokenId> ids, const BenchPlan& plan,
                             size_t per_pass, Speed& speed) {
  // One pass first, untimed, to touch the memory that the others use.
  TRY(time_passes(engine, ids.first(std::min(per_pass, ids.size())), plan.depth, per_pass));
  std::vector<Repeat> repeats;
  for (uint64_t i = 0; i < plan.repeats; ++i) {
    repeats.push_back(TRY(time_passes(engine, ids, plan.depth, per_pass)));
    if (repeats.back().logits_hash != repeats.front().logits_hash) {
      return failure(Code::conformance_failed, "two repeats of the same work gave different logits",
                     {{"repeat", i}}, "test this machine's memory, and run plumb conform");
    }
  }
  std::ranges::sort(repeats, {}, &Repeat::tokens_per_second);
  Repeat& median = repeats[(repeats.size() - 1) / 2];
  speed = {median.tokens_per_second, repeats.front().tokens_per_second,
           repeats.back().tokens_per_second};
  return std::move(median);
}

}  // namespace

Result<BenchRun> run_bench(Engine& engine, uint64_t vocabulary, const BenchPlan& plan) {
  std::vector<TokenId> ids(plan.positions());
  for (size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<TokenId>(random_bits(0, i) % vocabulary);
  TRY(engine.evaluate(std::span(ids).first(plan.depth), 0, {}, nullptr));
  const auto timed = std::span(ids).subspan(plan.depth);

  BenchRun run;
  const Repeat prompt = TRY(
      median_repeat(engine, timed.first(plan.prompt_tokens), plan, plan.prompt_tokens, run.prompt));
  Repeat generation = TRY(median_repeat(engine, timed.first(plan.steps), plan, 1, run.generation));
  run.tokens = std::move(generation.passes);
  run.logits_hash =
      hash_bytes(std::as_bytes(std::span(&prompt.logits_hash, 1)), generation.logits_hash);
  return run;
}

Json::Object to_json(const BenchRun& run) {
  Json::Array tokens;
  tokens.reserve(run.tokens.size());
  for (const Timing& token : run.tokens) tokens.emplace_back(to_json(token));
  return {{"prompt_tokens_per_s", run.prompt.median},
          {"prompt_range", Json::Array{run.prompt.slowest, run.prompt.fastest}},
          {"generate_tokens_per_s", run.generation.median},
          {"generate_range", Json::Array{run.generation.slowest, run.generation.fastest}},
          {"logits_hash", format_hash(run.logits_hash)},
          {"tokens", std::move(tokens)}};
}

}  // namespace plumb
