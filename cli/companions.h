#pragma once

#include "cli/console.h"
#include "cli/options.h"
#include "diagnose/specimen.h"

namespace plumb {

// Checks the files of --mmproj, --draft and --lora, and those that ollama keeps with the model:
// each by itself, and then against `model`.
void check_companions(const Specimen& model, const Options& options, Console& console);

}  // namespace plumb
