#include "generate/sequence.h"

namespace plumb {

std::string_view stop_name(StopReason reason) {
  constexpr std::string_view names[] = {"steps", "stop-token", "context-full"};
  return names[static_cast<size_t>(reason)];
}

double DraftCounts::acceptance_rate() const {
  return drafted == 0 ? 0 : static_cast<double>(accepted) / static_cast<double>(drafted);
}

Json::Object to_json(const DraftCounts& counts) {
  return {{"drafted", counts.drafted},
          {"accepted", counts.accepted},
          {"acceptance_rate", counts.acceptance_rate()},
          {"draft_ms", counts.ms}};
}

Result<NewToken> Sequence::draw(Logits& logits, std::optional<uint64_t> alternatives) const {
  const auto reply = std::span(tokens).subspan(job.prompt.size());
  if (matcher) TRY(matcher->follow(reply));
  return sample(logits, job.sampling, tokens.size(),
                TRY(logit_changes(job.penalties, tokens, reply.size(), logits)), alternatives,
                matcher.get());
}

Result<bool> Sequence::has_ended() const {
  if (std::ranges::count(job.stop_tokens, tokens.back()) != 0) return true;
  if (!matcher) return false;
  TRY(matcher->follow(std::span(tokens).subspan(job.prompt.size())));
  return matcher->has_ended();
}

}  // namespace plumb
