#include "generate/drafts/drafter.h"

namespace plumb {

bool Drafter::append_guess(Sequence& seq, Logits& logits) {
  const Result<NewToken> token = seq.draw(logits, std::nullopt);
  if (!token.ok()) {
    Finding fault = token.finding();
    // A guess may lead the grammar where the reply will never go.
    if (seq.matcher && (fault.code == Code::bad_request || fault.code == Code::limit_exceeded))
      return false;
    if (fault.code == Code::non_finite_activation)
      fault.message = "the draft model's output holds NaN or infinity";
    seq.fault = std::move(fault);
    return false;
  }
  seq.tokens.push_back(token->id);
  const Result<bool> has_ended = seq.has_ended();
  return has_ended.ok() && !*has_ended;
}

}  // namespace plumb
