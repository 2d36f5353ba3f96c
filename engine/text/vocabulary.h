#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/result.h"
#include "base/token_id.h"
#include "formats/metadata.h"

namespace plumb {

// Numbered as in GGUF.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

// A tokenizer as stored, whichever format it came from.
struct Vocabulary {
  std::vector<std::string> tokens;  // By id, spelled as in GGUF.
  std::vector<TokenKind> kinds;     // By id.
  std::vector<std::string> merges;  // "left right", earliest first.
  std::string pre_tokenizer;        // GGUF's name for it, such as "llama-bpe".

  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::vector<TokenId> stop_tokens;  // All that end a generation, eos among them.
  bool add_bos = false;
  bool add_eos = false;
  std::string chat_template;
};

// `file` names the source in findings. Doubts that need not stop the work go to `warnings`.
Result<Vocabulary> vocabulary_from_gguf(const Metadata& metadata, std::string_view file,
                                        Findings& warnings);

// From tokenizer.json and the configuration files beside it.
Result<Vocabulary> vocabulary_from_hugging_face(const Folder& folder, Findings& warnings);

// Adds the `tokenizer.*` keys, padding the token list with unused tokens to `embedding_rows`.
Status vocabulary_to_gguf(const Vocabulary& vocabulary, uint64_t embedding_rows, Metadata& metadata,
                          Findings& warnings);

}  // namespace plumb
