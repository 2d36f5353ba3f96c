#pragma once

#include "chat/tools/read_calls.h"

namespace plumb {

// What a request lets the model call, and how.
struct OfferedTools {
  std::vector<Tool> tools;  // If there are none, the whole answer is text.
  std::vector<CallSyntax> syntaxes;
  bool only_at_start = false;  // A marker further on is in an answer's JSON.
  bool is_parallel = true;     // Otherwise only the first call counts.

  std::vector<std::string> openers() const;
};

struct AnswerParts {
  std::string text;
  std::vector<ToolCall> calls;
};

// Takes the tool calls out of an answer as it arrives. What only looks like a call stays text, so a
// call comes out once it is whole. The result does not depend on how the answer is cut.
class CallParser {
 public:
  // `offered` must outlive it.
  explicit CallParser(const OfferedTools& offered);

  AnswerParts add(std::string_view text, bool is_last);

  bool saw_malformed_call() const { return saw_malformed_call_; }

 private:
  bool take_call(std::string_view& rest, bool is_last, AnswerParts& parts);
  void put_text(std::string_view text, AnswerParts& parts);

  const OfferedTools* offered_;
  std::vector<std::string> openers_;
  std::string held_;       // It may be the start of a call.
  size_t retry_size_ = 0;  // Reading a long call again after each token would be quadratic.
  std::string space_;      // Around calls, it is kept only between two texts.
  bool has_text_ = false;
  bool follows_call_ = false;
  bool saw_malformed_call_ = false;
};

}  // namespace plumb
