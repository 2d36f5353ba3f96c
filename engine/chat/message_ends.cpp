#include "chat/message_ends.h"

#include <algorithm>
#include <set>

#include "base/strings.h"

namespace plumb {
namespace {

// The offset in `text` at which each token ends, for as long as the tokens spell the text.
// Tokenizers put a space before a word, and strip white space around added tokens.
std::vector<size_t> token_end_offsets(std::string_view text, std::span<const TokenId> ids,
                                      const Tokenizer& tokenizer) {
  std::string_view rest = text;
  const auto consume = [&](std::string_view piece) {
    const bool matches = rest.starts_with(piece);
    if (matches) rest.remove_prefix(piece.size());
    return matches;
  };
  std::vector<size_t> offsets;
  for (const TokenId id : ids) {
    const std::string piece = tokenizer.piece(id, true);
    if (!consume(piece) && !(piece.starts_with(' ') && consume(piece.substr(1)))) {
      rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t\r\n")));
      if (!consume(trimmed(piece))) break;
    }
    // The prompt has one BOS, however many the text has.
    bool repeats = offsets.empty() && id == tokenizer.vocabulary().bos && !piece.empty();
    while (repeats) repeats = consume(piece);
    offsets.push_back(text.size() - rest.size());
  }
  return offsets;
}

}  // namespace

std::vector<uint64_t> message_ends(const Json::Array& messages, const RenderedChat& chat,
                                   std::span<const TokenId> ids, const Tokenizer& tokenizer) {
  std::set<std::string_view> contents;
  for (const Json& message : messages)
    contents.insert(trimmed(message["content"].text().value_or("")));
  const std::string_view text = chat.text;
  const std::vector<size_t> offsets = token_end_offsets(text, ids, tokenizer);
  const auto between = [&](size_t begin, size_t end) {
    return trimmed(text.substr(begin, end - begin));
  };
  std::vector<uint64_t> ends;
  for (size_t i = 0; i < chat.input_ranges.size(); ++i) {
    const TextRange range = chat.input_ranges[i];
    const std::string_view shown = between(range.begin, range.end);
    if (shown.empty() || !contents.contains(shown)) continue;
    const size_t next =
        i + 1 < chat.input_ranges.size() ? chat.input_ranges[i + 1].begin : text.size();
    auto closing = std::ranges::upper_bound(offsets, range.end);
    if (closing == offsets.end() || *closing > next) continue;
    while (closing + 1 != offsets.end() && closing[1] <= next &&
           between(closing[0], closing[1]).empty()) {
      ++closing;
    }
    ends.push_back(closing + 1 - offsets.begin());
  }
  return ends;
}

}  // namespace plumb
