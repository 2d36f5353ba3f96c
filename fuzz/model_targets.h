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

// The conformance suite's seeded models from Gemma 4 on, made as small as their blocks allow.
std::vector<Model> newer_family_models(uint64_t vocabulary);

}  // namespace plumb::fuzz
