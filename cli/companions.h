#pragma once

#include "cli/console.h"
#include "cli/options.h"
#include "diagnose/specimen.h"
#include "load/model_files.h"

namespace plumb {

using FurtherCheck = std::function<Status(const ModelFiles&)>;

// Checks the files of --mmproj, --draft and --lora, and those that ollama keeps with the model:
// each by itself, with `further` checks, and then against `model`.
void check_companions(const Specimen& model, const Options& options, const FurtherCheck& further,
                      Console& console);

}  // namespace plumb
