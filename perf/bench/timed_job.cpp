#include "perf/bench/timed_job.h"

#include <algorithm>

#include "base/hash.h"
#include "base/random.h"
#include "platform/process.h"

namespace plumb {
namespace {

vulkan::GpuWork work_of_gpus(const Placement& placement) {
  vulkan::GpuWork all;
  for (const Backend& backend : placement.backends) {
    if (backend.gpu) all += backend.gpu->work();
  }
  return all;
}

}  // namespace

uint64_t Repeat::logits_hash() const {
  return hash_bytes(std::as_bytes(std::span(&prompt.logits_hash, 1)), generation.logits_hash);
}

TimedJob::TimedJob(Engine& engine, uint64_t vocabulary, const Configuration& config)
    : engine_(engine),
      config_(config),
      ids_(config.depth + std::max(config.prompt_tokens, config.steps)) {
  for (size_t i = 0; i < ids_.size(); ++i) {
    ids_[i] = static_cast<TokenId>(random_bits(0, i) % vocabulary);
  }
}

Status TimedJob::warm_up(uint64_t passes) {
  // Every repeat goes back to the depth, which must not cost a rerun.
  const WantedSnapshot at_depth[] = {{config_.depth}};
  const Feed feed[] = {{0, 0, std::span(ids_).first(config_.depth), {}, at_depth}};
  TRY(engine_.evaluate_together(feed, nullptr));
  for (uint64_t i = 0; i < passes; ++i) {
    TRY(time_passes(config_.prompt_tokens, config_.prompt_tokens));
    TRY(time_passes(std::min<uint64_t>(config_.steps, 1), 1));
  }
  return {};
}

Result<Repeat> TimedJob::repeat() {
  Repeat repeat;
  repeat.prompt = TRY(time_passes(config_.prompt_tokens, config_.prompt_tokens));
  repeat.generation = TRY(time_passes(config_.steps, 1));
  return repeat;
}

Result<TimedPart> TimedJob::time_passes(uint64_t tokens, uint64_t per_pass) {
  TimedPart part;
  const FeedSink hash = [&](size_t, Logits& logits) -> Status {
    const LogitsQuery query{.hashes = true};
    part.logits_hash = hash_logits(TRY(logits.summarize({&query, 1})).front(), part.logits_hash);
    return {};
  };
  double total = 0;
  const vulkan::GpuWork before = work_of_gpus(engine_.placement());
  for (uint64_t at = config_.depth; at < config_.depth + tokens; at += per_pass) {
    const uint64_t last[] = {at + per_pass - 1};
    const Feed feed[] = {{0, at, std::span(ids_).subspan(at, per_pass), last}};
    const double begin = monotonic_seconds();
    TRY(engine_.evaluate_together(feed, hash));
    const double seconds = monotonic_seconds() - begin;
    part.passes.push_back({engine_.last_timing(), 1000 * seconds});
    total += seconds;
  }
  if (tokens != 0) part.tokens_per_second = static_cast<double>(tokens) / total;
  part.gpu_work = work_of_gpus(engine_.placement());
  for (const auto& [name, count] : vulkan::GpuWork::fields()) part.gpu_work.*count -= before.*count;
  return part;
}

}  // namespace plumb
