#pragma once

#include "cli/options.h"
#include "load/model_files.h"
#include "model/model.h"

namespace plumb {

// Fails if writing `output` would replace a file of the model, or that of the prompt.
Status check_output_is_not_input(const std::string& output, const Options& options,
                                 const ModelFiles& model_files, const Model& model);

}  // namespace plumb
