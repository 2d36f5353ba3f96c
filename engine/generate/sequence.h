#pragma once

#include <optional>
#include <vector>

#include "generate/constraints/grammar.h"
#include "runtime/media.h"
#include "runtime/timing.h"

namespace plumb {

enum class StopReason : uint8_t { steps, stop_token, context_full };
std::string_view stop_name(StopReason reason);

struct Generation {
  std::span<const TokenId> prompt;  // Not empty.
  uint64_t steps = 0;
  Sampling sampling;
  std::span<const TokenId> stop_tokens;
  LogitPenalties penalties = {};
  // If set, report logprobs, with this many top alternatives.
  std::optional<uint64_t> alternatives = {};
  bool scores_prompt = false;  // Also for the prompt's tokens, except the first.
  bool reuses_cache = false;   // Skips the prompt's cached prefix.
  // Where the prompt's messages end, in tokens and ascending. Later prompts branch off there.
  std::span<const uint64_t> message_ends = {};
  // For an engine that several clients share: see CachedPrompt. Without one, any common prefix is
  // reused.
  std::optional<std::string_view> client = {};
  MediaList media = {};  // In the prompt.
  // If set, the reply follows it, and ends with it whatever `stop_tokens` has.
  std::shared_ptr<const Grammar> grammar = {};
};

struct DraftCounts {
  uint64_t drafted = 0;
  uint64_t accepted = 0;
  double ms = 0;

  double acceptance_rate() const;
};

Json::Object to_json(const DraftCounts& counts);

// A generation in progress. A Batcher advances it, and its owner takes the results between steps.
struct Sequence {
  explicit Sequence(Generation generation)
      : job(std::move(generation)),
        tokens(job.prompt.begin(), job.prompt.end()),
        matcher(job.grammar ? job.grammar->start() : nullptr) {}

  bool is_over() const { return stop || !fault.ok(); }
  uint64_t generated() const { return tokens.size() - job.prompt.size(); }

  // Samples the token that follows `tokens`, given the logits of the last.
  Result<NewToken> draw(Logits& logits, std::optional<uint64_t> alternatives) const;
  Result<bool> has_ended() const;  // By a stop token, or with its grammar.

  Generation job;
  std::vector<TokenId> tokens;              // The prompt, then the generated tokens.
  std::shared_ptr<GrammarMatcher> matcher;  // It catches up with `tokens` when it is used.
  std::vector<NewToken> fresh;  // Tokens that the owner has yet to take, including a stop token.
  std::vector<Logprobs> prompt_logprobs;
  std::optional<StopReason> stop;
  Status fault;

  uint64_t reused_tokens = 0;
  // The whole time of each pass that it was in, even if other sequences shared the batch.
  Timing prompt_timing;
  Timing generation_timing;
  DraftCounts draft;
};

}  // namespace plumb
