#include "tokenizer/merges.h"

#include <algorithm>
#include <array>

#include "base/random.h"
#include "base/strings.h"

namespace plumb {
namespace {

constexpr uint32_t none = UINT32_MAX;

Finding bad_merge(std::string message, size_t rank, std::string_view merge) {
  return failure(Code::bad_tokenizer, std::move(message),
                 {{"merge_index", rank}, {"merge", shortened(merge, 80)}});
}

constexpr size_t merges_at_once = TokenIndex::most_at_once / 3;

// `joined` is scratch space for the merged texts.
Status resolve(std::span<const std::string> merges, size_t first_rank, const TokenIndex& index,
               std::string& joined, std::span<MergeTable::Merge> out) {
  size_t bytes = 0;
  for (const std::string& merge : merges) bytes += merge.size();
  joined.resize(std::max(joined.size(), bytes));
  std::array<std::string_view, 3 * merges_at_once> texts;
  char* end = joined.data();
  for (size_t i = 0; i < merges.size(); ++i) {
    const std::string_view merge = merges[i];
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      return bad_merge("a merge is not a pair", first_rank + i, merge);
    }
    texts[3 * i] = merge.substr(0, space);
    texts[3 * i + 1] = merge.substr(space + 1);
    texts[3 * i + 2] = {end, merge.size() - 1};
    end = std::ranges::copy(texts[3 * i + 1], std::ranges::copy(texts[3 * i], end).out).out;
  }
  std::array<TokenId, 3 * merges_at_once> ids{};
  index.find_all(std::span(texts).first(3 * merges.size()), ids);
  for (size_t i = 0; i < merges.size(); ++i) {
    if (std::max({ids[3 * i], ids[3 * i + 1], ids[3 * i + 2]}) == no_token) {
      return bad_merge("a merge needs a token that the vocabulary lacks", first_rank + i,
                       merges[i]);
    }
    out[i] = {ids[3 * i], ids[3 * i + 1], ids[3 * i + 2], static_cast<uint32_t>(first_rank + i)};
  }
  return {};
}

}  // namespace

Finding unbroken_text(size_t piece_bytes) {
  return failure(Code::limit_exceeded, "the text runs on too long without a break",
                 {{"piece_bytes", piece_bytes}, {"limit", piece_bytes_limit}},
                 "shorten the text, or break it into words");
}

TokenIndex index_tokens(const Vocabulary& vocabulary) {
  TokenIndex index(vocabulary.tokens);
  for (const bool normal : {true, false}) {
    for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
      if ((vocabulary.kinds[id] == TokenKind::normal) != normal) continue;
      if (!vocabulary.tokens[id].empty()) index.insert(id);
    }
  }
  return index;
}

MergeTable MergeTable::of(std::span<const Merge> merges) {
  MergeTable table;
  table.slots_.resize(merges.size() * 7 / 4 + 1);
  table.ranks_ = merges.empty() ? 0 : merges.back().rank + 1;
  for (const Merge& merge : merges) table.slots_[table.slot_for(merge.left, merge.right)] = merge;
  return table;
}

Result<MergeTable> MergeTable::create(std::span<const std::string> merges,
                                      const TokenIndex& index) {
  MergeTable table;
  table.slots_.resize(merges.size() * 7 / 4 + 1);
  table.ranks_ = static_cast<uint32_t>(merges.size());
  std::string joined;
  std::array<Merge, merges_at_once> batch;
  for (size_t first = 0; first < merges.size(); first += batch.size()) {
    const size_t count = std::min(batch.size(), merges.size() - first);
    TRY(resolve(merges.subspan(first, count), first, index, joined, batch));
    for (size_t i = 0; i < count; ++i) {
      __builtin_prefetch(&table.slots_[table.home_slot(batch[i].left, batch[i].right)]);
    }
    // A pair that is listed twice takes its later rank, as in `tokenizers`.
    for (const Merge& merge : std::span(batch).first(count)) {
      table.slots_[table.slot_for(merge.left, merge.right)] = merge;
    }
  }
  return table;
}

size_t MergeTable::home_slot(TokenId left, TokenId right) const {
  return first_slot(random_bits(seed_, uint64_t{left} << 32 | right), slots_.size());
}

size_t MergeTable::slot_for(TokenId left, TokenId right) const {
  size_t slot = home_slot(left, right);
  while (slots_[slot].left != no_token &&
         (slots_[slot].left != left || slots_[slot].right != right)) {
    if (++slot == slots_.size()) slot = 0;
  }
  return slot;
}

void Merger::offer(std::span<const TokenId> symbols, uint32_t at) {
  Link& link = links_[at];
  link.rank = link.next == none ? none : table_.find(symbols[at], symbols[link.next]).rank;
  if (link.rank != none) queue_.push({link.rank, at});
}

void Merger::merge(std::vector<TokenId>& symbols) {
  const auto count = static_cast<uint32_t>(symbols.size());
  if (count < 2) return;
  links_.resize(count);
  queue_.start(count, table_.ranks());
  for (uint32_t at = 0; at < count; ++at) {
    links_[at] = {at == 0 ? none : at - 1, at + 1 == count ? none : at + 1, none};
    offer(symbols, at);
  }

  while (const auto entry = queue_.pop()) {
    const auto [rank, at] = *entry;
    Link& link = links_[at];
    if (link.rank != rank) continue;

    const uint32_t right = link.next;
    symbols[at] = table_.find(symbols[at], symbols[right]).joined;
    symbols[right] = no_token;
    links_[right].rank = none;
    link.next = links_[right].next;
    if (link.next != none) links_[link.next].previous = at;
    offer(symbols, at);
    if (link.previous != none) offer(symbols, link.previous);
  }
  std::erase(symbols, no_token);
}

}  // namespace plumb
