#include "text/merges.h"

#include <algorithm>
#include <functional>

#include "base/random.h"
#include "base/strings.h"

namespace plumb {
namespace {

constexpr uint32_t none = UINT32_MAX;

Finding bad_merge(std::string message, size_t rank, std::string_view merge) {
  return failure(Code::bad_tokenizer, std::move(message),
                 {{"merge_index", rank}, {"merge", shortened(merge, 80)}});
}

}  // namespace

Result<MergeTable> MergeTable::create(std::span<const std::string> merges,
                                      const TokenIndex& index) {
  MergeTable table;
  table.slots_.resize(merges.size() * 7 / 4 + 1);
  std::string both;
  for (uint32_t rank = 0; rank < merges.size(); ++rank) {
    const std::string_view merge = merges[rank];
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) return bad_merge("a merge is not a pair", rank, merge);
    const auto left = index.find(merge.substr(0, space));
    const auto right = index.find(merge.substr(space + 1));
    const auto joined = index.find(both.assign(merge, 0, space).append(merge, space + 1));
    if (!left || !right || !joined) {
      return bad_merge("a merge needs a token that the vocabulary lacks", rank, merge);
    }
    // A pair that is listed twice takes its later rank, as in `tokenizers`.
    table.slots_[table.slot_for(*left, *right)] = {*left, *right, *joined, rank};
  }
  return table;
}

size_t MergeTable::slot_for(TokenId left, TokenId right) const {
  size_t slot = first_slot(random_bits(seed_, uint64_t{left} << 32 | right), slots_.size());
  while (slots_[slot].left != no_token &&
         (slots_[slot].left != left || slots_[slot].right != right)) {
    if (++slot == slots_.size()) slot = 0;
  }
  return slot;
}

void Merger::offer(std::span<const TokenId> symbols, uint32_t at) {
  Link& link = links_[at];
  link.rank = link.next == none ? none : table_.find(symbols[at], symbols[link.next]).rank;
  if (link.rank == none) return;
  queue_.push_back(uint64_t{link.rank} << 32 | at);
  std::ranges::push_heap(queue_, std::greater());
}

void Merger::merge(std::vector<TokenId>& symbols) {
  const auto count = static_cast<uint32_t>(symbols.size());
  if (count < 2) return;
  links_.resize(count);
  for (uint32_t at = 0; at < count; ++at) {
    links_[at] = {at == 0 ? none : at - 1, at + 1 == count ? none : at + 1, none};
    offer(symbols, at);
  }

  while (!queue_.empty()) {
    std::ranges::pop_heap(queue_, std::greater());
    const auto rank = static_cast<uint32_t>(queue_.back() >> 32);
    const auto at = static_cast<uint32_t>(queue_.back());
    queue_.pop_back();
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
