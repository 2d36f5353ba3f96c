#pragma once

#include <memory>

#include "base/result.h"
#include "tokenizer/text_model.h"
#include "tokenizer/text_rules.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

// BPE over characters, with byte tokens for the rest. `vocabulary` has to outlive the model.
Result<std::unique_ptr<TextModel>> make_sentence_piece_model(const Vocabulary& vocabulary,
                                                             const TextRules& rules);

}  // namespace plumb
