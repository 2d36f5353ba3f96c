#pragma once

#include <set>
#include <string>

#include "generate/sequence.h"

namespace plumb {

// What a request with a CacheScope left in a sequence's cache, and how much of it another may
// reuse. A match counts only up to a checkpoint: the end of a whole message, prompt or reply, or of
// a block of tokens. Checkpoints come from the earlier requests, never from the one that is
// compared, so nothing that follows from a match can tell a partly right guess from a wrong one.
class CachedPrompt {
 public:
  static constexpr uint64_t block_tokens = 256;

  bool is_empty() const { return tokens_.empty(); }
  uint64_t size() const { return tokens_.size(); }
  uint64_t end_of_last_message() const { return end_of_last_message_; }

  // The last checkpoint up to which the prompt agrees; 0 for another client.
  uint64_t match(const Generation& job) const;

  // `job` takes the sequence over, and keeps its first `kept` tokens.
  void replace(const Generation& job, uint64_t kept);
  void add_reply(const Sequence& ended);

 private:
  std::string client_;
  std::vector<TokenId> tokens_;
  std::set<uint64_t> checkpoints_;
  uint64_t end_of_last_message_ = 0;  // Or of the prompt, if it has no messages.
};

}  // namespace plumb
