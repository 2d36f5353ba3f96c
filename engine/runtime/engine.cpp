#include "runtime/engine.h"

#include <algorithm>
#include <bit>
#include <future>
#include <numeric>
#include <system_error>

#include "cluster/in_process.h"
#include "compute/cpu/cpu_device.h"

namespace plumb {
namespace {

Status check_finite(uint64_t position, std::span<const float> logits) {
  constexpr uint32_t exponent = 0x7F800000;
  uint32_t count = 0;
  for (const float logit : logits) count += (std::bit_cast<uint32_t>(logit) & exponent) == exponent;
  if (count == 0) return {};
  return failure(Code::non_finite_activation, "the model's output holds NaN or infinity",
                 {{"position", position}, {"non_finite_logits", count}});
}

// However a shard leaves a pass, short of finishing it, the others must not wait for it.
Status run_shard(ForwardPass& pass, Group& group, const Batch& batch, const LogitsSink& sink) {
  try {
    Status status = pass.run(batch, sink);
    if (!status.ok()) group.abandon();
    return status;
  } catch (...) {
    group.abandon();
    throw;
  }
}

}  // namespace

Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary) {
  const auto bad = std::ranges::find_if(ids, [&](TokenId id) { return id >= vocabulary; });
  if (bad == ids.end()) return {};
  return failure(Code::token_out_of_range, "a token id is outside the model's vocabulary",
                 {{"token", *bad}, {"index", bad - ids.begin()}, {"vocabulary", vocabulary}});
}

Result<std::unique_ptr<Engine>> Engine::create(const Model& model, const Placement& placement,
                                               const Progress& progress) {
  std::unique_ptr<Engine> engine(new Engine(placement, model.shape.vocabulary));
  const std::vector<Share> shares = divide_rows(model.shape, placement.shares);
  const PassLimits limits{placement.tokens_per_pass(), placement.context, placement.cache_type};
  for (auto& group : in_process_group(shares.size())) {
    Shard& shard = engine->shards_.emplace_back();
    shard.group = std::move(group);
    shard.device = TRY(
        cpu::open_device({placement.isa, placement.threads, placement.precision, limits.batch}));
    shard.pass =
        TRY(ForwardPass::create(model, *shard.device, *shard.group, shares, limits, progress));
  }
  return engine;
}

Status Engine::evaluate(std::span<const TokenId> ids, uint64_t start,
                        std::span<const uint64_t> wanted, const LogitsSink& sink) {
  TRY(check_token_ids(ids, vocabulary_));
  if (start > cached_) {
    return failure(Code::internal_error, "a pass would leave a gap in the cache",
                   {{"start", start}, {"cached", cached_}});
  }
  if (start + ids.size() > placement_.context) {
    return failure(Code::context_overflow, "the input is longer than the context",
                   {{"tokens", start + ids.size()}, {"context", placement_.context}});
  }
  const LogitsSink checked = [&](uint64_t position, std::span<const float> logits) -> Status {
    TRY(check_finite(position, logits));
    return sink(position, logits);
  };
  for (cached_ = start; !ids.empty();) {
    Batch batch{.ids = ids.first(std::min<uint64_t>(ids.size(), placement_.batch))};
    batch.positions.resize(batch.ids.size());
    std::iota(batch.positions.begin(), batch.positions.end(), cached_);
    for (; !wanted.empty() && wanted[0] - cached_ < batch.ids.size(); wanted = wanted.subspan(1)) {
      batch.wanted.push_back(static_cast<uint32_t>(wanted[0] - cached_));
    }
    TRY(run_on_all_shards(batch, checked));
    cached_ += batch.ids.size();
    ids = ids.subspan(batch.ids.size());
  }
  return {};
}

Status Engine::evaluate_all(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink) {
  std::vector<uint64_t> all(ids.size());
  std::iota(all.begin(), all.end(), start);
  return evaluate(ids, start, all, sink);
}

Status Engine::evaluate_last(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink) {
  const uint64_t last[] = {start + ids.size() - 1};
  return evaluate(ids, start, last, sink);
}

Status Engine::run_on_all_shards(const Batch& batch, const LogitsSink& sink) {
  Shard& root = shards_.front();
  std::vector<std::future<Status>> others;
  others.reserve(shards_.size() - 1);
  try {
    for (Shard& shard : std::span(shards_).subspan(1)) {
      others.push_back(std::async(std::launch::async, [&batch, &shard] {
        return run_shard(*shard.pass, *shard.group, batch, nullptr);
      }));
    }
  } catch (const std::system_error& error) {
    root.group->abandon();
    return failure(Code::insufficient_memory, "the system refused to start a thread for each shard",
                   {{"shards", shards_.size()}, {"reason", error.what()}}, "use fewer shards");
  } catch (...) {
    root.group->abandon();
    throw;
  }
  Status status = run_shard(*root.pass, *root.group, batch, sink);
  for (auto& other : others) {
    // Losing a shard is the consequence; prefer the finding that says why it stopped.
    const Status theirs = other.get();
    if (!theirs.ok() && (status.ok() || status.finding().code == Code::worker_lost))
      status = theirs;
  }
  return status;
}

}  // namespace plumb
