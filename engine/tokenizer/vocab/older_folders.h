#pragma once

#include "base/byte_source.h"
#include "base/result.h"
#include "tokenizer/vocab/json_field.h"
#include "tokenizer/vocabulary.h"

// Hugging Face folders without a tokenizer.json. `config` is tokenizer_config.json.
namespace plumb {

Result<Vocabulary> read_tokenizer_model(const Folder& folder, const JsonField& config,
                                        Findings& warnings);

Result<Vocabulary> read_vocab_and_merges(const Folder& folder, const JsonField& config,
                                         Findings& warnings);

Result<Vocabulary> read_tiktoken_model(const Folder& folder, const JsonField& config,
                                       Findings& warnings);

}  // namespace plumb
