#include "runtime/generate.h"

#include <algorithm>

namespace plumb {

Result<StopReason> generate(Engine& engine, const Generation& job,
                            const std::function<Status(TokenId)>& emit) {
  TokenId token = 0;
  const LogitsSink draw = [&](uint64_t position, std::span<const float> logits) -> Status {
    token = sample(logits, job.sampling, position + 1);
    return {};
  };
  std::vector<TokenId> pending(job.prompt.begin(), job.prompt.end());
  uint64_t position = 0;
  for (uint64_t step = 0; step < job.steps; ++step) {
    if (position == engine.placement().context) return StopReason::context_full;
    TRY(engine.evaluate_last(pending, position, draw));
    TRY(emit(token));
    if (std::ranges::count(job.stop_tokens, token) != 0) return StopReason::stop_token;
    position += pending.size();
    pending = {token};
  }
  return StopReason::steps;
}

}  // namespace plumb
