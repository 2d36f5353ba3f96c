#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/byte_source.h"
#include "base/result.h"
#include "formats/dllama_tokenizer.h"  // Declares is_dllama_tokenizer().
#include "tokenizer/vocabulary.h"

namespace plumb {

// A `.t` file holds only bytes and scores. The kind of model, the added tokens, the merges and the
// pre-tokenizer are worked out from them. `model_vocabulary` is the number of embedding rows.
Result<Vocabulary> vocabulary_from_dllama(const ByteSource& source,
                                          std::optional<uint64_t> model_vocabulary,
                                          Findings& warnings);

// The bytes of a `.t` file, padded with unused tokens to `embedding_rows`.
Result<std::string> vocabulary_to_dllama(const Vocabulary& original, uint64_t embedding_rows,
                                         Findings& warnings);

}  // namespace plumb
