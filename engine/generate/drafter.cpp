#include "generate/drafter.h"

#include <algorithm>

namespace plumb {
namespace {

// What the draft's cache lacks, and at least the last token. Vocabularies may differ in their
// padding, so a token that the draft does not have is replaced by id 0.
std::vector<TokenId> lacking_tokens(const Engine& draft, const DraftRequest& order) {
  const std::vector<TokenId>& all = order.seq->tokens;
  std::span<const TokenId> held = draft.tokens_of(order.sequence);
  held = held.first(std::min<uint64_t>(held.size(), order.reusable_tokens));
  const auto known = [&](TokenId id) { return id < draft.vocabulary() ? id : 0; };
  const auto first = std::ranges::mismatch(all, held, {}, known).in1;
  std::vector<TokenId> ids(std::min(first, all.end() - 1), all.end());
  std::ranges::transform(ids, ids.begin(), known);
  return ids;
}

}  // namespace

Status append_draft_tokens(Engine& draft, uint64_t target_vocabulary,
                           std::vector<DraftRequest> orders) {
  const FeedSink guess = [&](size_t index, Logits& logits) {
    DraftRequest& order = orders[index];
    Sequence& seq = *order.seq;
    logits.keep_first(target_vocabulary);
    const Result<NewToken> token = seq.draw(logits, std::nullopt);
    if (!token.ok()) {
      Finding fault = token.finding();
      if (fault.code == Code::non_finite_activation)
        fault.message = "the draft model's output holds NaN or infinity";
      seq.fault = std::move(fault);
      order.count = 0;
      return Status();
    }
    seq.tokens.push_back(token->id);
    const bool ends = std::ranges::count(seq.job.stop_tokens, seq.tokens.back());
    order.count = ends ? 0 : order.count - 1;
    return Status();
  };
  for (bool is_first = true;; is_first = false) {
    std::erase_if(orders, [](const DraftRequest& order) { return order.count == 0; });
    if (orders.empty()) return {};
    std::vector<std::vector<TokenId>> ids(orders.size());
    std::vector<uint64_t> last(orders.size());
    std::vector<Feed> feeds(orders.size());
    for (size_t i = 0; i < orders.size(); ++i) {
      ids[i] = lacking_tokens(draft, orders[i]);
      orders[i].reusable_tokens = UINT64_MAX;
      last[i] = orders[i].seq->tokens.size() - 1;
      feeds[i] = {orders[i].sequence, last[i] + 1 - ids[i].size(), ids[i], {&last[i], 1}};
      if (!is_first) continue;
      feeds[i].snapshots = orders[i].snapshots;
      feeds[i].guesses_from = last[i] + 1;
    }
    TRY(draft.evaluate_together(feeds, guess));
  }
}

}  // namespace plumb
