#pragma once

#include "base/result.h"
#include "text/json_field.h"
#include "text/vocabulary.h"

namespace plumb {

// Fails unless the model of a tokenizer.json is plain BPE.
Status check_json_model(const JsonField& model);

// The tokens, merges and added tokens of a tokenizer.json. `config` is tokenizer_config.json, which
// may add more.
Result<Vocabulary> read_json_tokens(const JsonField& root, const JsonField& config,
                                    Findings& warnings);

}  // namespace plumb
