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
  const auto so_far = std::span(tokens).subspan(job.prompt.size());
  return sample(logits, job.sampling, tokens.size(),
                logit_changes(job.penalties, so_far, logits.size()), alternatives);
}

}  // namespace plumb
