#include "tokenizer/added_tokens.h"

#include <algorithm>
#include <tuple>

#include "base/utf8.h"
#include "tokenizer/unicode.h"

namespace plumb {
namespace {

constexpr size_t token_bytes_limit = 1024;  // Bounds the work at each position of a text.

// The length of the first character of `text` if it is `wanted`, else 0.
size_t leading(std::string_view text, bool (*wanted)(char32_t)) {
  if (text.empty()) return 0;
  const Utf8Character first = first_character(text);
  return first.valid() && wanted(first.value) ? first.bytes : 0;
}

size_t trailing(std::string_view text, bool (*wanted)(char32_t)) {
  for (size_t bytes = 1; bytes <= std::min<size_t>(4, text.size()); ++bytes) {
    if (leading(text.substr(text.size() - bytes), wanted) == bytes) return bytes;
  }
  return 0;
}

std::string_view without_trailing_whitespace(std::string_view text) {
  while (const size_t bytes = trailing(text, is_whitespace)) text.remove_suffix(bytes);
  return text;
}

size_t after_whitespace(std::string_view text, size_t at) {
  while (const size_t bytes = leading(text.substr(at), is_whitespace)) at += bytes;
  return at;
}

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return trailing(text.substr(0, begin), is_word_character) != 0 ||
         leading(text.substr(end), is_word_character) != 0;
}

}  // namespace

Result<AddedTokens> AddedTokens::create(std::vector<Token> tokens) {
  std::erase_if(tokens, [](const Token& token) { return token.text.empty(); });
  std::ranges::sort(tokens, {}, [](const Token& token) { return std::tie(token.text, token.id); });
  tokens.erase(std::ranges::unique(tokens, {}, &Token::text).begin(), tokens.end());

  AddedTokens added;
  for (const Token& token : tokens) {
    if (token.text.size() > token_bytes_limit) {
      return failure(
          Code::limit_exceeded, "an added token is too long",
          {{"token", token.id}, {"token_bytes", token.text.size()}, {"limit", token_bytes_limit}});
    }
    added.first_bytes_.set(static_cast<uint8_t>(token.text[0]));
  }
  added.tokens_ = std::move(tokens);
  return added;
}

// Binary search: the last token that sorts at or before `text` is either a prefix of it, or shares
// with it a prefix that contains every token that is.
const AddedTokens::Token* AddedTokens::longest_prefix(std::string_view text) const {
  if (!first_bytes_[static_cast<uint8_t>(text[0])]) return nullptr;
  for (auto end = tokens_.end(); !text.empty();) {
    end =
        std::upper_bound(tokens_.begin(), end, text,
                         [](std::string_view key, const Token& token) { return key < token.text; });
    if (end == tokens_.begin()) break;
    const Token& token = *--end;
    if (text.starts_with(token.text)) return &token;
    text = text.substr(0, std::ranges::mismatch(text, token.text).in1 - text.begin());
  }
  return nullptr;
}

Status AddedTokens::split(std::string_view text, bool parse_special, std::vector<TokenId>& ids,
                          const TextSink& between, const PlainRanges& plain) const {
  size_t done = 0;
  size_t whitespace_end = 0;  // Kept so that a run of whitespace is walked only once.
  for (size_t at = 0; at < text.size();) {
    const Token* token = longest_prefix(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    // As in `tokenizers`, the search goes on after the token's own text, whatever becomes of it.
    const size_t begin = at;
    at += token->text.size();
    if (token->special && !parse_special) continue;
    // GGUF makes Gemma 4's markers ordinary only so that they print.
    if ((token->special || is_printed_in_gemma4(token->text)) && plain.touch(begin, at)) continue;
    if (token->rules.single_word && touches_word(text, begin, at)) continue;

    size_t end = at;
    if (token->rules.strip_right) {
      end = whitespace_end = after_whitespace(text, std::max(at, whitespace_end));
    }
    if (token->rules.strip_left && end <= done) continue;  // The previous token's rstrip took it.
    std::string_view before = text.substr(done, std::max(begin, done) - done);
    if (token->rules.strip_left) before = without_trailing_whitespace(before);
    if (!before.empty()) TRY(between(before));
    ids.push_back(token->id);
    done = end;
  }
  return done < text.size() ? between(text.substr(done)) : Status();
}

}  // namespace plumb
