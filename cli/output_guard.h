#pragma once

#include <functional>

#include "cli/commands/commands.h"
#include "tokenizer/vocabulary.h"

// What an output may replace. It never replaces a file that the command reads, a read-only file, or
// a model, a part of one or a key, unless that is of the output's own kind.
namespace plumb {

// Checks the outputs that `options` name, and then runs `work`, in which no file that they would
// replace can be read, under any name. Every command is run through this.
Status with_guarded_outputs(Command command, const Options& options,
                            const std::function<Status()>& work);

// Nobody names the X.t that is written beside X.m. So an older one may go only if it is the older
// X.m's own, or the same as the new one, which holds `vocabulary` for `embedding_rows`.
Status check_older_tokenizer(const std::string& model_path, const Vocabulary& vocabulary,
                             uint64_t embedding_rows);

}  // namespace plumb
