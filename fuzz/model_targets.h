#pragma once

#include "fuzz/virtual_files.h"
#include "load/model_files.h"

// The targets whose files are a model. The first file is the one that the user names.
namespace plumb::fuzz {

Result<std::unique_ptr<ModelFiles>> open_first(const Files& files);

// As `check` does, with the file named "companion" if there is one. If the first file is thorough,
// also as `check --deep`, `repair` and `convert` do.
bool check_files(const Files& files);

bool run_tokens(const Files& files);

}  // namespace plumb::fuzz
