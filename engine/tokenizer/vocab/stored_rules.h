#pragma once

#include <string>
#include <string_view>

#include "tokenizer/vocabulary.h"

// GGUF's own keys cannot describe every tokenizer. Where they fall short, `convert` adds one key
// with the rest as JSON, so that the copy gives the original's ids. docs/tokenizers.md has its
// form.
namespace plumb {

constexpr std::string_view gguf_rules_key = "tokenizer.plumbline.rules";

Result<std::string> rules_to_json(const Vocabulary& vocabulary);

// `vocabulary` has its tokens already. `file` names the source in findings.
Status read_rules_json(std::string_view text, std::string_view file, Vocabulary& vocabulary);

}  // namespace plumb
