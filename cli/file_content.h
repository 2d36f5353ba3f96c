#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

// What a file on disk holds, as far as that decides whether an output may replace it.
namespace plumb {

enum class FileContent : uint8_t {
  other,  // Results, goldens and traces too.
  gguf_model,
  gguf_companion,
  dllama_model,
  dllama_tokenizer,
  other_model,
  model_part,
  key,
};

// Of a regular file. A damaged model is still a model.
Result<FileContent> content_of(const std::string& path);

std::string_view description_of(FileContent content);  // Such as "a GGUF model".

// Fails only if the parser failed to read the file. A parse error just means another format.
Status check_was_readable(const Status& parsed);

}  // namespace plumb
