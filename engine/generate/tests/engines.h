#pragma once

#include "base/random.h"
#include "cluster/local_placement.h"
#include "conformance/test_support/expect.h"
#include "runtime/engine.h"

namespace plumb {

using Tokens = std::vector<TokenId>;

inline std::unique_ptr<Engine> engine_of(const Model& model, PlacementRequest request) {
  Findings warnings;
  request.threads = request.threads.value_or(1);
  return must(Engine::create(model, must(choose_placement(model, request, {}, warnings))));
}

inline Tokens seeded_tokens(size_t count, uint64_t vocabulary, uint64_t seed) {
  Tokens ids(count);
  for (size_t i = 0; i < count; ++i)
    ids[i] = static_cast<TokenId>(random_bits(seed, i) % vocabulary);
  return ids;
}

}  // namespace plumb
