#pragma once

#include <functional>

#include "generate/batcher.h"

namespace plumb {

// One generation from start to end. Hands each new token to `emit`, a stop token too.
Result<StopReason> generate(Engine& engine, const Generation& job,
                            const std::function<Status(TokenId)>& emit);

}  // namespace plumb
