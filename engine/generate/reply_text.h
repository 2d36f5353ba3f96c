#pragma once

#include <string>
#include <vector>

#include "base/utf8.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

// Incremental detokenizer. It emits only whole UTF-8 characters, and ends before a stop string.
class ReplyText {
 public:
  // With `starts_text`, the leading space that the tokenizer adds to a text is dropped. Stop
  // strings must not be empty.
  ReplyText(const Tokenizer& tokenizer, bool starts_text, std::vector<std::string> stops = {})
      : tokenizer_(tokenizer), starts_text_(starts_text), stops_(std::move(stops)) {}

  std::string bytes_of(TokenId id) const;  // What `id` would add as the next token.
  std::string add(TokenId id);             // Returns the text that can be emitted now.
  std::string finish();                    // The rest.
  bool has_stopped() const { return stopped_; }

 private:
  std::string release(bool all);

  const Tokenizer& tokenizer_;
  bool starts_text_;
  std::vector<std::string> stops_;
  Utf8Stream characters_;
  std::string held_;  // It may yet turn out to begin a stop string.
  bool stopped_ = false;
};

}  // namespace plumb
