#pragma once

#include <optional>
#include <vector>

#include "generate/sampling.h"
#include "runtime/timing.h"

namespace plumb {

enum class StopReason : uint8_t { steps, stop_token, context_full };
std::string_view stop_name(StopReason reason);

// For an engine that several clients share: see CachedPrompt.
struct CacheScope {
  std::string_view client;
  std::span<const uint64_t> message_ends;  // Counts of the prompt's tokens, ascending.
};

struct Generation {
  std::span<const TokenId> prompt;  // Not empty.
  uint64_t steps = 0;
  Sampling sampling;
  std::span<const TokenId> stop_tokens;
  LogitPenalties penalties = {};
  std::optional<uint64_t> alternatives = {};  // If given, each token comes with its odds.
  bool scores_prompt = false;                 // So do the prompt's, but for the first.
  bool reuses_cache = false;                  // Runs only what the cache lacks of the prompt.
  std::optional<CacheScope> scope = {};       // Without one, any common prefix is reused.
};

struct NewToken {
  TokenId id = 0;
  Logprobs logprobs;  // Of the model's own logits, before temperature and steering.
};

struct DraftCounts {
  uint64_t drafted = 0;
  uint64_t accepted = 0;
  double ms = 0;

  double acceptance_rate() const;
};

Json::Object to_json(const DraftCounts& counts);

// A generation under way. A Batcher moves it on, and its owner takes the results between steps.
struct Sequence {
  explicit Sequence(Generation generation)
      : job(std::move(generation)), tokens(job.prompt.begin(), job.prompt.end()) {}

  bool is_over() const { return stop || !fault.ok(); }
  uint64_t generated() const { return tokens.size() - job.prompt.size(); }

  // The token that follows `tokens`, given the logits of the last.
  TokenId draw(std::span<const float> logits) const;

  Generation job;
  std::vector<TokenId> tokens;  // The prompt's, and all since.
  std::vector<NewToken> fresh;  // For the owner to take; a stop token too.
  std::vector<Logprobs> prompt_logprobs;
  std::optional<StopReason> stop;
  Status fault;

  uint64_t reused_tokens = 0;
  // Of the passes that it took part in, with whatever others shared them.
  Timing prompt_timing;
  Timing generation_timing;
  DraftCounts draft;
};

}  // namespace plumb
