#pragma once

#include "base/result.h"
#include "tokenizer/vocab/json_field.h"
#include "tokenizer/vocabulary.h"

// The stages of a tokenizer.json around its model. `root` is the whole file.
namespace plumb {

struct JsonPipeline {
  TokenModel model = TokenModel::byte_level;
  TextRules rules;
};

// From the normalizer, the pre-tokenizer and the model's flags.
Result<JsonPipeline> read_pipeline(const JsonField& root);

// Sets BOS and EOS where the post-processor adds them. The tokens have to be there already.
Status read_post_processor(const JsonField& root, Vocabulary& vocabulary);

}  // namespace plumb
