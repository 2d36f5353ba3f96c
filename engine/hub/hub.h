#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "base/result.h"
#include "hub/pull_options.h"
#include "platform/file_tree.h"

namespace plumb {

// True for "hf:..." and http(s) URLs.
bool is_remote_model(std::string_view model);

// A Hugging Face folder's weights can be left out when only its tokenizer is wanted. With
// `headers`, a missing part is no obstacle: whoever reads the others will report it.
enum class Wanted : uint8_t { whole_model, tokenizer_only, headers };

// Brings a remote model into the cache, unless it is there, and returns its file or folder.
Result<std::string> pull_model(std::string_view model, Wanted wanted, const Progress& progress,
                               Findings& warnings, const PullOptions& options = {});

// Leaves a remote model where it is: its bytes are fetched as they are read, and none are cached.
// If the server cannot be used, this gives the cache's whole copy, if there is one.
Result<Location> reach_model(std::string_view model, Wanted wanted, Findings& warnings,
                             const PullOptions& options = {});

}  // namespace plumb
