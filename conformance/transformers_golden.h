#pragma once

#include <string>

#include "conformance/golden.h"

namespace plumb {

// Has fixtures/golden.py run a Hugging Face folder or a GGUF file, with the Python of PLUMB_PYTHON
// or else of the PATH. What keeps transformers from doing so is `unsupported-feature`.
Result<Golden> golden_from_transformers(const std::string& model, uint64_t parameters);

}  // namespace plumb
