#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "base/result.h"
#include "hub/pull_options.h"

namespace plumb {

// True for "hf:..." and http(s) URLs.
bool is_remote_model(std::string_view model);

// A Hugging Face folder's weights can be left out when only its tokenizer is wanted.
enum class Wanted : uint8_t { whole_model, tokenizer_only };

// Brings a remote model into the cache, unless it is there, and returns its file or folder.
Result<std::string> pull_model(std::string_view model, Wanted wanted, const Progress& progress,
                               Findings& warnings, const PullOptions& options = {});

}  // namespace plumb
