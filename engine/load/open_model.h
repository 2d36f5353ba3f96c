#pragma once

#include <memory>
#include <string>

#include "base/progress.h"
#include "hub/hub.h"
#include "load/model_files.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

// The local file or folder that a MODEL argument stands for, downloaded if need be.
Result<std::string> locate_model(const std::string& model, Wanted wanted, const Progress& progress,
                                 Findings& warnings, const PullOptions& options = {});

struct OpenOptions {
  std::optional<Location> tokenizer;        // It overrides the model's own.
  const TensorType* weight_type = nullptr;  // For a .m file that does not say.
  bool keep_damaged = false;  // Errors among ModelFiles::faults() are left to the caller.
};

// Content decides the format. Any file of a Hugging Face folder stands for the folder, any part of
// a split model for the whole, and a folder with a single model for that model.
Result<std::unique_ptr<ModelFiles>> open_model(const Location& where,
                                               const OpenOptions& options = {});

// X.t for X.m.
std::string dllama_tokenizer_path(std::string_view model_path);

// With the warnings and errors of the checks of its prompt format. It is in check.cpp.
Result<std::unique_ptr<Tokenizer>> open_tokenizer(const ModelFiles& files, Findings& warnings);

}  // namespace plumb
