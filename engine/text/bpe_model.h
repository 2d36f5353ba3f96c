#pragma once

#include <memory>

#include "base/result.h"
#include "text/text_model.h"
#include "text/text_rules.h"
#include "text/vocabulary.h"

namespace plumb {

// Byte-level BPE. `vocabulary` has to outlive the model.
Result<std::unique_ptr<TextModel>> make_bpe_model(const Vocabulary& vocabulary,
                                                  const TextRules& rules);

}  // namespace plumb
