#include "tokenizer/scores.h"

#include <algorithm>
#include <tuple>

#include "base/limits.h"
#include "base/utf8.h"
#include "tokenizer/token_index.h"

namespace plumb {
namespace {

constexpr size_t scored_token_bytes_limit = 1024;  // Trying each cut is quadratic in the length.

TokenIndex index_of_spelled(std::span<const std::string> tokens) {
  TokenIndex index(tokens);
  for (TokenId id = 0; id < tokens.size(); ++id) {
    if (!tokens[id].empty()) index.insert(id);
  }
  return index;
}

void append_cuts(std::string_view text, TokenId id, const TokenIndex& index,
                 std::vector<MergeTable::Merge>& merges) {
  for (size_t cut = first_character(text).bytes; cut < text.size();
       cut += first_character(text.substr(cut)).bytes) {
    const auto left = index.find(text.substr(0, cut));
    const auto right = left ? index.find(text.substr(cut)) : std::nullopt;
    if (right) merges.push_back({*left, *right, id, 0});
  }
}

}  // namespace

Result<std::vector<MergeTable::Merge>> merges_by_score(std::span<const std::string> tokens,
                                                       std::span<const float> scores) {
  const TokenIndex index = index_of_spelled(tokens);
  std::vector<TokenId> order;
  for (TokenId id = 0; id < scores.size(); ++id) {
    if (index.find(tokens[id]) == id) order.push_back(id);
  }
  std::ranges::sort(order, {}, [&](TokenId id) { return std::pair(-scores[id], id); });

  std::vector<MergeTable::Merge> merges;
  uint32_t rank = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    const TokenId id = order[i];
    if (tokens[id].size() > scored_token_bytes_limit || merges.size() > limits::vocabulary) {
      return failure(
          Code::limit_exceeded, "the tokens are too long, or join in too many ways",
          {{"token", id}, {"token_bytes", tokens[id].size()}, {"merges", merges.size()}});
    }
    if (i > 0 && scores[id] != scores[order[i - 1]]) ++rank;
    const size_t first = merges.size();
    append_cuts(tokens[id], id, index, merges);
    const auto added = std::span(merges).subspan(first);
    std::ranges::sort(added, {}, &MergeTable::Merge::left);
    for (MergeTable::Merge& merge : added) merge.rank = rank;
  }
  return merges;
}

Result<std::vector<std::string>> merge_list_by_score(std::span<const std::string> tokens,
                                                     std::span<const float> scores) {
  const std::vector<MergeTable::Merge> merges = TRY(merges_by_score(tokens, scores));
  std::vector<std::string> list;
  list.reserve(merges.size());
  for (const auto& merge : merges) list.push_back(tokens[merge.left] + ' ' + tokens[merge.right]);
  return list;
}

std::vector<float> scores_of(const Vocabulary& vocabulary) {
  if (!vocabulary.scores.empty()) return vocabulary.scores;
  const TokenIndex index = index_of_spelled(vocabulary.tokens);
  // Exact as floats, since there are at most 2^24 merges.
  std::vector<float> scores(vocabulary.tokens.size(),
                            -static_cast<float>(vocabulary.merges.size()));
  std::string joined;
  for (size_t left = vocabulary.merges.size(); left > 0; --left) {
    const size_t rank = left - 1;
    joined = vocabulary.merges[rank];
    if (const size_t space = joined.find(' ', 1); space != std::string::npos)
      joined.erase(space, 1);
    if (const auto id = index.find(joined)) scores[*id] = -static_cast<float>(rank);
  }
  return scores;
}

}  // namespace plumb
