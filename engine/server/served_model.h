#pragma once

#include <memory>
#include <optional>
#include <string>

#include "chat/tools/template_tools.h"
#include "generate/constraints/grammar.h"
#include "generate/reply_text.h"
#include "server/sampling_fields.h"

namespace plumb::server {

class MediaEncoder;

// docs/api.md states these.
constexpr uint64_t most_label_bytes = 4096;
constexpr uint64_t most_choices = 64;
constexpr uint64_t most_stops = 64;
constexpr uint64_t most_stop_bytes = 1024;
constexpr uint64_t most_alternatives = 20;
constexpr uint64_t most_logprobs = 1 << 20;  // In one reply, which is held in memory.

// What requests need to know of the model. Any thread may read it.
struct ServedModel {
  std::string name;
  std::shared_ptr<const Tokenizer> tokenizer;
  Result<ChatTemplate> chat_template;  // A model without one still completes text.
  std::optional<std::string> system;   // The default system prompt.
  uint64_t vocabulary = 0;
  uint64_t context = 0;
  SamplingDefaults defaults = {};
  Json::Object facts = {};               // For /v1/models, under llama.cpp's field names.
  Json::Object template_variables = {};  // Defaults for a request's chat_template_kwargs.
  bool splits_reasoning = true;          // Into `reasoning_content`.
  TemplateTools tools =
      chat_template.ok() ? TemplateTools(*chat_template, tokenizer->vocabulary()) : TemplateTools();
  std::shared_ptr<MediaEncoder> media = {};  // Null for a model that takes only text.
  std::shared_ptr<const GrammarCompiler> grammars = std::make_shared<GrammarCompiler>(
      reply_pieces(*tokenizer, tools.marks, vocabulary), tokenizer->vocabulary().stop_tokens);
};

}  // namespace plumb::server
