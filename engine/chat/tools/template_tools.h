#pragma once

#include "chat/chat_template.h"
#include "chat/tools/syntax.h"

namespace plumb {

// What a chat template does with tools, as rendering sample conversations shows.
struct TemplateTools {
  TemplateTools() = default;
  TemplateTools(const ChatTemplate& chat_template, const Vocabulary& vocabulary);

  // Without a syntax of its own, a model calls only if it is forced to.
  bool has_syntax = false;
  const ToolSyntax* syntax = tool_syntaxes().data();
  ControlMarks marks;

  bool shows_definitions = false;
  bool shows_calls = false;
  bool shows_results = false;
  bool shows_several_calls = false;  // In one message.
  bool needs_short_ids = false;      // Mistral's have 9 letters and digits.
  bool needs_named_ids = false;      // Kimi's are "functions.NAME:INDEX", and stand for the name.
  bool needs_arguments_as_text = false;
  bool needs_descriptions = false;
  bool refuses_text_beside_reasoning = false;  // In a message with calls.

  std::vector<CallSyntax> family() const;  // `syntax` comes first.
};

}  // namespace plumb
