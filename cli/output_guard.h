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

// The user never names the X.t that is written beside X.m. So an existing X.t may be replaced only
// if it belongs to the existing X.m, or equals the new one (`vocabulary`, for `embedding_rows`).
Status check_older_tokenizer(const std::string& model_path, const Vocabulary& vocabulary,
                             uint64_t embedding_rows);

}  // namespace plumb
