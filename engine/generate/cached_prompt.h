#pragma once

#include <set>
#include <string>

#include "generate/sequence.h"

namespace plumb {

// Prefix caching for a shared server: what a request left in a slot's KV cache, and how much of it
// the same client may reuse. A match is rounded down to a checkpoint: the end of a message, prompt,
// reply or block of tokens. Only earlier requests set checkpoints, so cache hits cannot be used to
// guess a cached prompt token by token.
class CachedPrompt {
 public:
  static constexpr uint64_t block_tokens = 256;

  bool is_empty() const { return tokens_.empty(); }
  uint64_t end_of_last_message() const { return end_of_last_message_; }

  // The last checkpoint up to which the prompt agrees; 0 for another client.
  uint64_t match(const Generation& job) const;

  // `job` takes the slot over, and keeps its first `kept` tokens.
  void replace(const Generation& job, uint64_t kept);
  void add_reply(const Sequence& ended);

 private:
  std::string client_;
  std::vector<TokenId> tokens_;
  std::set<uint64_t> checkpoints_;
  uint64_t end_of_last_message_ = 0;  // Or of the prompt, if it has no messages.
};

}  // namespace plumb
