#pragma once

#include <memory>

#include "base/result.h"
#include "tokenizer/text_model.h"
#include "tokenizer/text_rules.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

// Byte-level BPE. `vocabulary` has to outlive the model.
Result<std::unique_ptr<TextModel>> make_bpe_model(const Vocabulary& vocabulary,
                                                  const TextRules& rules);

}  // namespace plumb
