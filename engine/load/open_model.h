#pragma once

#include <memory>
#include <string>

#include "base/progress.h"
#include "hub/hub.h"
#include "load/model_files.h"
#include "text/tokenizer.h"

namespace plumb {

// The local file or folder that a MODEL argument stands for, downloaded if need be.
Result<std::string> locate_model(const std::string& model, Wanted wanted, const Progress& progress,
                                 Findings& warnings, const PullOptions& options = {});

// Content decides the format. Any file of a Hugging Face folder stands for the folder, and a folder
// with a single GGUF file for that file.
Result<std::unique_ptr<ModelFiles>> open_model(const std::string& path);

Result<std::unique_ptr<Tokenizer>> open_tokenizer(const ModelFiles& files, Findings& warnings);

}  // namespace plumb
