#pragma once

#include "base/byte_source.h"
#include "base/result.h"
#include "tokenizer/vocabulary.h"

namespace plumb {

// A tokenizer.model, as the `sentencepiece` library would run it. It adds neither BOS nor EOS.
Result<Vocabulary> read_sentence_piece_file(const ByteSource& source);

}  // namespace plumb
