#pragma once

#include "load/modelfile.h"
#include "load/open_model.h"
#include "load/read_watch.h"

namespace plumb {

// A model as the user names it: by a path, a URL, or a name with hf: or ollama:.
struct NamedFiles {
  std::string model;
  std::optional<std::string> tokenizer;
  const TensorType* weight_type = nullptr;
  ModelfileUse modelfile = ModelfileUse::obey;
};

// With Wanted::headers, a remote model and its tokenizer stay on their server.
Result<std::unique_ptr<ModelFiles>> open_named(const NamedFiles& names, Wanted wanted,
                                               ReadWatch& reads, Findings& warnings,
                                               const Progress& progress = ignore_progress,
                                               const PullOptions& pull = {});

}  // namespace plumb
