#pragma once

#include <string>
#include <vector>

#include "base/utf8.h"
#include "chat/replies/control_marks.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

// Incremental detokenizer. It emits only whole UTF-8 characters, and ends before a stop string.
class ReplyText {
 public:
  // With `starts_text`, the leading space that the tokenizer adds to a text is dropped. Stop
  // strings must not be empty. The control tokens of `marks` are shown, with their mark.
  ReplyText(const Tokenizer& tokenizer, bool starts_text, std::vector<std::string> stops = {},
            ControlMarks marks = {});

  std::string bytes_of(TokenId id) const;  // What `id` would add as the next token.
  std::string add(TokenId id);             // Returns the text that can be emitted now.
  std::string finish();                    // The rest.
  bool has_stopped() const { return stopped_; }

 private:
  std::string release(bool all);

  const Tokenizer& tokenizer_;
  bool starts_text_;
  std::vector<std::string> stops_;
  ControlMarks marks_;
  Utf8Stream characters_;
  std::string held_;  // It may yet turn out to begin a stop string.
  bool stopped_ = false;
};

// What each id below `vocabulary` adds to a ReplyText with these marks, for a grammar. It is empty
// for a token that adds nothing, or that could be taken for a mark.
std::vector<std::string> reply_pieces(const Tokenizer& tokenizer, const ControlMarks& marks,
                                      uint64_t vocabulary);

}  // namespace plumb
