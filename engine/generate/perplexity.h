#pragma once

#include <optional>

#include "runtime/engine.h"

namespace plumb {

// The text is cut into windows, which fit the engine's context. Each runs alone, and its second
// half is scored. That is llama-perplexity's method, so the figures can be compared.
struct PerplexityJob {
  std::span<const TokenId> tokens;
  uint64_t window = 0;
  std::optional<TokenId> bos;  // Replaces the first token of each window.
  uint64_t most_windows = UINT64_MAX;
};

struct Perplexity {
  double value = 0;
  double standard_error = 0;
  uint64_t windows = 0;
  uint64_t scored_tokens = 0;
};

constexpr uint64_t shortest_perplexity_window = 4;

// `tokens` fill at least one window. `report` gets the figure so far after each.
Result<Perplexity> measure_perplexity(Engine& engine, const PerplexityJob& job,
                                      const std::function<Status(const Perplexity&)>& report);

}  // namespace plumb
