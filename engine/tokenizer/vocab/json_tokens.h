#pragma once

#include "base/result.h"
#include "tokenizer/vocab/json_field.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

// Fails unless the model of a tokenizer.json is plain BPE.
Status check_json_model(const JsonField& model);

// The tokens, merges and added tokens of a tokenizer.json. `config` is tokenizer_config.json, which
// may add more.
Result<Vocabulary> read_json_tokens(const JsonField& root, const JsonField& config,
                                    Findings& warnings);

// An object of tokens and their ids, such as vocab.json.
Result<Vocabulary> read_json_vocab(const JsonField& vocab, Findings& warnings);

// `list` has the form of tokenizer.json's `added_tokens`.
Status add_json_tokens(const JsonField& list, Vocabulary& vocabulary, Findings& warnings);

}  // namespace plumb
