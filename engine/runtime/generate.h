#pragma once

#include <functional>
#include <span>

#include "runtime/engine.h"
#include "text/sampling.h"

namespace plumb {

enum class StopReason : uint8_t { steps, stop_token, context_full };

struct Generation {
  std::span<const TokenId> prompt;  // Not empty.
  uint64_t steps = 0;
  Sampling sampling;
  std::span<const TokenId> stop_tokens;
};

// Hands each new token to `emit`, a stop token too.
Result<StopReason> generate(Engine& engine, const Generation& job,
                            const std::function<Status(TokenId)>& emit);

}  // namespace plumb
