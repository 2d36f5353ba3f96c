#pragma once

#include "conformance/golden.h"
#include "runtime/engine.h"

namespace plumb {

// What `engine`, which runs `model`, gives for `tokens`. `name` is the model's.
Result<Golden> record_golden(const Model& model, std::string_view name, Engine& engine,
                             std::vector<TokenId> tokens);

}  // namespace plumb
