#include "conformance/cases/state/dialogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "base/random.h"
#include "conformance/engines/launched.h"

namespace plumb {
namespace {

// Each with the space before it.
Pieces word_pieces(std::string_view text) {
  Pieces pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(' ', 1), text.size());
    pieces.push_back({std::nullopt, std::string(text.substr(0, end))});
    text.remove_prefix(end);
  }
  return pieces;
}

template <class Items>
uint64_t common_length(const Items& a, const Items& b) {
  return static_cast<uint64_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace

bool Dialogue::takes_ids() const {
  return engine_.capabilities.takes_ids && (harness_.ours.tokenizer || harness_.ours.model.ok());
}

Pieces Dialogue::pieces_of(std::span<const TokenId> ids) const {
  const Tokenizer* tokenizer = harness_.ours.tokenizer.get();
  Pieces pieces;
  pieces.reserve(ids.size());
  for (const TokenId id : ids) {
    const bool has_text = tokenizer != nullptr && id < tokenizer->vocabulary().tokens.size();
    pieces.push_back({id, has_text ? tokenizer->piece(id, false) : ""});
  }
  return pieces;
}

Pieces Dialogue::passage(uint64_t count, bool starts_a_prompt) {
  const uint64_t seed = random_bits(seed_, passages_++);
  const Tokenizer* tokenizer = harness_.ours.tokenizer.get();
  if (tokenizer == nullptr && takes_ids())
    return pieces_of(passage_tokens(nullptr, harness_.ours.model->config.vocabulary, seed, count));
  // Passages are made of the same few sentences, so a number tells their starts apart.
  const std::string text = (starts_a_prompt ? fmt::format("{}. ", seed % 1'000'000) : " ") +
                           Catalogue::embedded().passage(seed, 10 * count + 64);
  Pieces pieces = word_pieces(text);
  if (tokenizer != nullptr) {
    Findings ignored;
    const auto ids = tokenizer->encode(text, {.add_bos = starts_a_prompt}, ignored);
    if (ids.ok()) pieces = pieces_of(*ids);
    if (!ids.ok()) status_ = cannot_judge("the tokenizer fails: " + ids.finding().message);
  }
  pieces.resize(count, PromptPiece(pieces.back()));
  return pieces;
}

Pieces Dialogue::new_text(uint64_t count) { return made_.emplace_back(passage(count, true)); }

Pieces Dialogue::longer(Pieces start, uint64_t count) {
  constexpr ptrdiff_t choices = 24;
  const Pieces more = passage(count + choices, false);
  // At the start of a word, so that an engine that takes text keeps the tokens before it.
  const auto is_new = [&](const PromptPiece& first) {
    return (first.text.empty() || (first.text.starts_with(' ') && first.text.size() > 1)) &&
           std::ranges::none_of(made_, [&](const Pieces& other) {
             return other.size() > start.size() && other[start.size()] == first;
           });
  };
  const auto first = std::find_if(more.begin(), more.begin() + choices, is_new);
  start.insert(start.end(), first, first + static_cast<ptrdiff_t>(count));
  return made_.emplace_back(std::move(start));
}

Prompt Dialogue::prompt_of(const Pieces& pieces) const {
  Prompt prompt;
  if (takes_ids()) {
    prompt.ids.reserve(pieces.size());
    for (const PromptPiece& piece : pieces) prompt.ids.push_back(piece.id.value_or(0));
    return prompt;
  }
  for (const PromptPiece& piece : pieces) prompt.text += piece.text;
  return harness_.prompt_of(prompt.text, engine_.capabilities);
}

Pieces Dialogue::written_in(const Reply& reply) const {
  if (!takes_ids()) return word_pieces(harness_.text_in(reply));
  std::vector<TokenId> ids = reply.ids.value_or(std::vector<TokenId>());
  if (!reply.ids && harness_.ours.tokenizer) {
    Findings ignored;
    auto encoded =
        harness_.ours.tokenizer->encode(harness_.text_in(reply), {.add_bos = false}, ignored);
    if (encoded.ok()) ids = encoded.take();
  }
  return pieces_of(ids);
}

std::vector<Reply> Dialogue::exchange(std::span<const Request> requests) {
  if (!status_.ok() || is_spoilt_) return {};
  const auto manner = requests.size() > 1 ? std::launch::async : std::launch::deferred;
  std::vector<std::future<Result<Reply>>> pending;
  pending.reserve(requests.size());
  for (const Request& request : requests)
    pending.push_back(std::async(manner, [this, &request] { return engine_.complete(request); }));
  std::vector<Reply> replies;
  for (size_t i = 0; i < requests.size(); ++i) {
    Result<Reply> reply = pending[i].get();
    if (reply.ok()) {
      replies.push_back(reply.take());
    } else if (says_too_long(reply.finding())) {
      status_ = cannot_judge(reply.finding().message);
    } else if (reply.finding().code == Code::engine_refused && !requests[i].wants_top_logprobs) {
      is_spoilt_ = was_refused_ = true;
    } else {
      status_ = reply.status();
    }
  }
  return replies.size() == requests.size() ? replies : std::vector<Reply>();
}

Pieces Dialogue::reply_to(const Pieces& prompt, uint64_t steps) {
  const Request request{prompt_of(prompt), steps, steps == 1 || plain_replies_};
  const std::vector<Reply> replies = exchange({&request, 1});
  sent_.push_back(prompt);
  if (replies.empty() || steps == 1) return prompt;
  const Pieces written = written_in(replies.front());
  is_spoilt_ |= written.empty();
  Pieces all = prompt;
  all.insert(all.end(), written.begin(), written.end());
  sent_.back() = all;
  if (!written.empty() && !replies.front().stopped) sent_.back().pop_back();  // That has not run.
  return made_.emplace_back(std::move(all));
}

void Dialogue::send_at_once(std::span<const Pieces> prompts, uint64_t steps) {
  std::vector<Request> requests;
  requests.reserve(prompts.size());
  for (const Pieces& prompt : prompts)
    requests.push_back({prompt_of(prompt), steps, steps == 1 || plain_replies_});
  exchange(requests);
  sent_.insert(sent_.end(), prompts.begin(), prompts.end());
}

void Dialogue::judge(const Pieces& prompt, std::span<const Pieces> others) {
  std::vector<Request> requests;
  requests.reserve(others.size() + 1);
  requests.push_back({prompt_of(prompt), 1, true});  // The first is likeliest to get the cache.
  for (const Pieces& other : others) requests.push_back({prompt_of(other), 1, true});
  const std::vector<Reply> replies = exchange(requests);
  if (replies.empty()) return;
  sent_.insert(sent_.end(), others.begin(), others.end());

  StateTrial trial{requests.front().prompt};
  const std::vector<TokenId>& ids = trial.prompt.ids;
  trial.length = ids.empty() ? prompt.size() : ids.size();
  for (const Pieces& each : sent_) {
    const std::vector<TokenId>& earlier = trial.earlier.emplace_back(prompt_of(each).ids);
    const uint64_t shared = ids.empty() ? common_length(prompt, each) : common_length(ids, earlier);
    trial.shared = std::max(trial.shared, shared);
    const uint64_t resumed = std::min(shared, trial.length - 1);
    trial.goes_back |= resumed < (ids.empty() ? each.size() : earlier.size());
  }
  trial.cached = replies.front().cached_tokens;
  std::optional<Seen> seen = harness_.seen_in(replies.front(), trial.length - 1);
  if (!seen) return;
  trial.warm = std::move(*seen);
  trial_ = std::move(trial);
}

Result<std::optional<StateTrial>> Dialogue::trial() const {
  TRY(status_);
  return trial_;
}

}  // namespace plumb
