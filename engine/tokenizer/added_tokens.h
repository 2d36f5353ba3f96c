#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "tokenizer/plain_ranges.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

// Cuts added tokens out of text: the leftmost first, and the longest of those.
class AddedTokens {
 public:
  struct Token {
    std::string text;
    TokenId id = 0;
    bool special = false;
    AddedTokenRules rules;
  };
  using TextSink = std::function<Status(std::string_view text)>;

  static Result<AddedTokens> create(std::vector<Token> tokens);

  // Appends the tokens to `ids`, and calls `between` in its turn for each stretch of other text.
  Status split(std::string_view text, bool parse_special, std::vector<TokenId>& ids,
               const TextSink& between, const PlainRanges& plain) const;

 private:
  const Token* longest_prefix(std::string_view text) const;

  std::vector<Token> tokens_;  // Sorted by text; none is empty.
  std::bitset<256> first_bytes_;
};

}  // namespace plumb
