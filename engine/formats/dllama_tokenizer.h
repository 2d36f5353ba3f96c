#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/result.h"

namespace plumb {

// A distributed-llama `.t` file as stored. Ids are unchecked, and a negative one means none.
struct DllamaTokenizerFile {
  std::vector<std::string> tokens;  // Raw bytes; none is empty.
  std::vector<float> scores;
  int32_t bos = -1;
  std::vector<int32_t> end_tokens;
  bool add_bos = true;  // Files from before the key was there always added it.
  std::string chat_template;
  std::string stop_text;  // Only in files of 2024, and never written.
};

// The oldest form has no magic, and is known by its first token. 17 bytes are enough.
bool is_dllama_tokenizer(std::string_view first_bytes);

// The oldest form does not count its tokens. It has `model_vocabulary`, or as many as there are.
Result<DllamaTokenizerFile> read_dllama_tokenizer(const ByteSource& source,
                                                  std::optional<uint64_t> model_vocabulary);

// In the current form.
std::string dllama_tokenizer_bytes(const DllamaTokenizerFile& file);

}  // namespace plumb
