#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/token_id.h"

namespace plumb {

// The `model` stage of a tokenizer, which turns ordinary text into ids. Added tokens,
// normalization, BOS and EOS are the same for every model, and are handled before it.
class TextModel {
 public:
  // The state of one call to Tokenizer::encode.
  class Encoder {
   public:
    virtual ~Encoder() = default;

    // Called for each stretch of text between added tokens, in order. None is empty.
    virtual Status append(std::string_view text, std::vector<TokenId>& ids) = 0;
    virtual void report(Findings& warnings) const = 0;
  };

  virtual ~TextModel() = default;

  virtual std::unique_ptr<Encoder> encoder(size_t text_bytes) const = 0;
  virtual std::string bytes(TokenId id) const = 0;  // Of one of the model's own tokens.
};

}  // namespace plumb
