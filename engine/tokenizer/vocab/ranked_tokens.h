#pragma once

#include "base/byte_source.h"
#include "base/result.h"
#include "tokenizer/vocab/json_field.h"
#include "tokenizer/vocabulary.h"

// The files that `tiktoken` runs. They have no merges: any two tokens that make a third are joined,
// lowest id first.
namespace plumb {

// The merges of that kind among the normal tokens of a byte-level vocabulary.
Result<std::vector<std::string>> merges_by_rank(const Vocabulary& vocabulary);

// Lines of a token in base64 and its id. They say nothing of patterns or added tokens.
Result<Vocabulary> read_tiktoken_file(const ByteSource& source);

// Mistral's tekken.json.
Result<Vocabulary> read_tekken_file(const JsonField& root);

}  // namespace plumb
