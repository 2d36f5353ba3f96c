#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/token_id.h"
#include "tokenizer/text_range.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

struct EncodeOptions {
  bool add_bos = true;        // Add the BOS and EOS tokens that the vocabulary asks for.
  bool parse_special = true;  // The text of a control token becomes that token.
  // Sorted ranges in which `parse_special` does not apply.
  std::span<const TextRange> plain_ranges;
};

struct DecodeOptions {
  bool remove_bos = true;  // Remove the BOS and EOS tokens that EncodeOptions::add_bos adds.
  bool show_control = true;
};

// Text to ids and back. Safe to use from several threads.
class Tokenizer {
 public:
  static Result<std::unique_ptr<Tokenizer>> create(Vocabulary vocabulary);
  virtual ~Tokenizer() = default;

  virtual const Vocabulary& vocabulary() const = 0;

  // Bytes that have no token are reported in `warnings`.
  virtual Result<std::vector<TokenId>> encode(std::string_view text, EncodeOptions options,
                                              Findings& warnings) const = 0;

  // The inverse of encode: the pieces of a whole sequence, without the spaces that encode put in.
  virtual std::string decode(std::span<const TokenId> ids, DecodeOptions options) const = 0;
  std::string decode(std::span<const TokenId> ids) const { return decode(ids, {}); }

  // The bytes that a token stands for, which may be part of a character. Empty for an unused or
  // unknown id. Without `show_control`, so it is for a control token, unless that marks a part of a
  // reply and does not end it.
  virtual std::string piece(TokenId id, bool show_control) const = 0;
};

}  // namespace plumb
