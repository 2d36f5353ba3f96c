#pragma once

#include <string>
#include <vector>

#include "base/result.h"

// The models that are on this machine already. Nothing is downloaded, or read but their sizes.
namespace plumb {

struct StoredModel {
  std::string name;    // As a MODEL argument.
  uint64_t bytes = 0;  // Of the weights that are there.
  std::string path;
};

// In the cache that is shared with huggingface_hub.
std::vector<StoredModel> cached_hub_models();

// Those that are GGUF files. A manifest that cannot be read is a warning.
std::vector<StoredModel> ollama_models(Findings& warnings);

}  // namespace plumb
