#pragma once

#include <string>
#include <vector>

#include "base/utf8.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

// Turns the tokens of a reply into text as they come: in whole characters, and with nothing of a
// stop string or of what follows it.
class ReplyText {
 public:
  // A reply that `starts_text` does not show the space that its tokenizer puts before a text. No
  // stop string is empty.
  ReplyText(const Tokenizer& tokenizer, bool starts_text, std::vector<std::string> stops = {})
      : tokenizer_(tokenizer), starts_text_(starts_text), stops_(std::move(stops)) {}

  std::string bytes_of(TokenId id) const;  // If it came next.
  std::string add(TokenId id);             // The text that is certain now.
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
