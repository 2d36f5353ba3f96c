#include "conformance/cases/greedy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/strings.h"
#include "base/utf8.h"

namespace plumb {
namespace {

std::vector<TokenId> near_best(std::span<const float> row, double margin) {
  constexpr size_t most = 64;
  const double least = std::ranges::max(row) - margin;
  std::vector<TokenId> ids;
  for (TokenId id = 0; id < row.size(); ++id) {
    if (row[id] >= least) ids.push_back(id);
  }
  std::ranges::sort(ids, {}, [&](TokenId id) { return std::pair(-row[id], id); });
  if (ids.size() > most) ids.resize(most);
  return ids;
}

std::string shown_token(const Harness& harness, TokenId id) {
  return harness.ours.tokenizer ? "\"" + harness.ours.tokenizer->piece(id, true) + "\""
                                : std::to_string(id);
}

// Keeps the indices of the tokens that fall short of the best by more than `margin`.
void keep_far_off(std::vector<size_t>& suspects, const LogProbabilities& rows,
                  std::span<const TokenId> written, double margin) {
  std::erase_if(suspects, [&](size_t i) {
    return std::ranges::max(rows[i]) - rows[i][written[i]] <= margin;
  });
}

Result<Followed> follow_ids(Harness& harness, const Prompt& prompt,
                            std::span<const TokenId> written, double margin) {
  Reference& reference = *TRY(harness.reference());
  if (!check_token_ids(written, reference.model().config.vocabulary).ok())
    return Followed{0, "it writes an id outside the vocabulary"};
  std::vector<TokenId> ids = prompt.ids;
  ids.insert(ids.end(), written.begin(), written.end());
  std::vector<uint64_t> positions(written.size());
  std::iota(positions.begin(), positions.end(), prompt.ids.size() - 1);
  const LogProbabilities rows = TRY(reference.exact(ids, positions));
  std::vector<size_t> suspects(written.size());
  std::iota(suspects.begin(), suspects.end(), 0);
  keep_far_off(suspects, rows, written, margin);
  // Another expert may change the best token outright. A few such tokens are sound if the reference
  // chooses them too once its nearly tied routers are tipped.
  constexpr uint64_t most_replays = 16;
  const bool may_be_flips =
      reference.model().config.has_experts() && suspects.size() <= written.size() / 4;
  for (uint64_t seed = 0; may_be_flips && !suspects.empty() && seed < most_replays; ++seed) {
    const Variation shaken = reference.shaken(seed);
    keep_far_off(suspects, TRY(reference.varied(ids, positions, shaken)), written, margin);
  }
  if (suspects.empty()) return Followed{written.size()};
  const size_t i = suspects.front();
  const auto best = std::ranges::max_element(rows[i]);
  return Followed{i, fmt::format("token {} is {}, where {} is likelier by {:.2g} (limit {:.2g})", i,
                                 shown_token(harness, written[i]),
                                 shown_token(harness, static_cast<TokenId>(best - rows[i].begin())),
                                 double{*best} - rows[i][written[i]], margin)};
}

// Several tokens may spell the start of a text, so the search has to backtrack.
class TextWalk {
 public:
  TextWalk(Harness& harness, const Prompt& prompt, double margin)
      : harness_(harness), ids_(prompt.ids), margin_(margin) {}

  Result<bool> walk(std::string_view text, size_t tokens) {
    if (text.empty() && tokens != 0) return reached(tokens);
    if (passes_left_-- <= 0) return reached(tokens);
    const uint64_t last[] = {ids_.size() - 1};
    const LogProbabilities rows = TRY(TRY(harness_.reference())->exact(ids_, last));
    const std::vector<TokenId> candidates = near_best(rows.front(), margin_);
    bool may_be_hidden = false;  // Engines drop or replace control tokens and parts of characters.
    for (const TokenId id : candidates) {
      std::string piece = harness_.ours.tokenizer->piece(id, false);
      may_be_hidden |= piece.empty() || Utf8Stream().push(piece) != piece;
      if (tokens == 0 && piece.starts_with(' ') && !text.starts_with(' ')) piece.erase(0, 1);
      if (piece.empty() || !text.starts_with(piece)) continue;
      ids_.push_back(id);
      if (TRY(walk(text.substr(piece.size()), tokens + 1))) return true;
      ids_.pop_back();
    }
    if (may_be_hidden) return reached(tokens);
    if (followed.fault.empty() || tokens > followed.tokens) {
      followed = {tokens,
                  fmt::format("after {} tokens it goes on with \"{}\", where the model has {}",
                              tokens, shortened(text, 24),
                              candidates.empty() ? "NaN" : shown_token(harness_, candidates[0]))};
    }
    return false;
  }

  Followed followed;

 private:
  bool reached(size_t tokens) {
    followed = {tokens};
    return true;
  }

  Harness& harness_;
  std::vector<TokenId> ids_;
  double margin_;
  int passes_left_ = 128;
};

}  // namespace

Result<double> tie_margin(Harness& harness, std::span<const TokenId> ids) {
  constexpr size_t sampled_positions = 12;
  Probe probe{{ids.begin(), ids.end()},
              std::vector<uint64_t>(std::min(sampled_positions, ids.size()))};
  std::iota(probe.positions.begin(), probe.positions.end(), ids.size() - probe.positions.size());
  const LogProbabilities rows = TRY(TRY(harness.reference())->exact(ids, probe.positions));
  Observation likely;
  for (size_t i = 0; i < rows.size(); ++i) {
    std::vector<TokenId> best = near_best(rows[i], INFINITY);
    std::ranges::sort(best);
    Seen& seen = likely.emplace_back(Seen{probe.positions[i]});
    for (const TokenId id : best) seen.tokens.push_back({id, 0});
  }
  const Noise noise = TRY(harness.noise(probe, likely));
  constexpr double after_a_flip = 1;  // About what another expert does to a log-probability.
  return std::max(noise.outlier_limit(SIZE_MAX), noise.may_flip ? after_a_flip : 0);
}

Result<Followed> follow_greedy(Harness& harness, const Prompt& prompt, const Reply& reply) {
  TRY(harness.reference());
  if (prompt.ids.empty())
    return cannot_judge("we cannot tell which tokens the engine makes of a prompt");
  const double margin = TRY(tie_margin(harness, prompt.ids));
  if (reply.ids && !reply.ids->empty()) return follow_ids(harness, prompt, *reply.ids, margin);
  TRY(harness.tokenizer());
  TextWalk walk(harness, prompt, margin);
  TRY(walk.walk(reply.text.value_or(""), 0));
  return walk.followed;
}

std::optional<std::string> repeated_unit(std::string_view text) {
  constexpr size_t fewest_repeats = 10;
  constexpr size_t longest_unit = 16;
  for (size_t unit = 1; unit <= longest_unit && unit * fewest_repeats <= text.size(); ++unit) {
    size_t run = unit;
    while (run < text.size() && text[text.size() - 1 - run] == text[text.size() - 1 - run + unit])
      ++run;
    if (run >= unit * fewest_repeats && 4 * run >= 3 * text.size())
      return std::string(text.substr(text.size() - unit));
  }
  return std::nullopt;
}

}  // namespace plumb
