#pragma once

#include "cli/console.h"
#include "runtime/engine.h"

namespace plumb {

// The time of each pass of a run: its prompt, and then every token.
class TokenTimes {
 public:
  // With `lines`, each pass gets a line on standard error.
  TokenTimes(uint64_t prompt_tokens, bool lines, Console& console)
      : prompt_tokens_(prompt_tokens), lines_(lines), console_(console) {}

  // `piece` is the text of the `tokens` that the engine's last pass gave: one, or several with
  // speculative decoding.
  void add(const Engine& engine, std::string_view piece, uint64_t tokens, double draft_ms);
  void finish(const Placement& placement);

 private:
  uint64_t prompt_tokens_;
  bool lines_;
  Console& console_;
  std::optional<Timing> prompt_;
  Json::Array passes_;
  std::vector<std::string> names_;
  Timing sum_;  // Of the tokens since the nodes last changed.
  uint64_t summed_ = 0;
  double draft_ms_ = 0;
};

// A table of the mean times per token, with a row for each node.
std::string nodes_table(const Timing& sum, uint64_t tokens, std::span<const std::string> names);

}  // namespace plumb
