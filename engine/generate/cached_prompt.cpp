#include "generate/cached_prompt.h"

#include <algorithm>

namespace plumb {

uint64_t CachedPrompt::match(const Generation& job) const {
  if (job.client != client_) return 0;
  const uint64_t common = std::ranges::mismatch(job.prompt, tokens_).in1 - job.prompt.begin();
  const auto beyond = checkpoints_.upper_bound(common);
  return std::max(common - common % block_tokens,
                  beyond == checkpoints_.begin() ? 0 : *std::prev(beyond));
}

void CachedPrompt::replace(const Generation& job, uint64_t kept) {
  if (!job.client || !job.reuses_cache) {
    *this = {};
    return;
  }
  const std::span<const uint64_t> ends = job.message_ends;
  client_ = *job.client;
  tokens_.assign(job.prompt.begin(), job.prompt.end());
  checkpoints_.erase(checkpoints_.upper_bound(kept), checkpoints_.end());
  checkpoints_.insert(ends.begin(), ends.end());
  checkpoints_.insert(tokens_.size());
  end_of_last_message_ = ends.empty() ? tokens_.size() : ends.back();
}

void CachedPrompt::add_reply(const Sequence& ended) {
  if (is_empty()) return;
  tokens_ = ended.tokens;
  // The template may close the reply with another token than the model did.
  if (ended.stop == StopReason::stop_token) tokens_.pop_back();
  checkpoints_.insert(tokens_.size());
}

}  // namespace plumb
