#pragma once

#include <map>

#include "model/model.h"

// Prism's `prism.hadamard.*` keys, which say what is folded into which matrices of a GGUF file.
namespace plumb {

// Gives those tensors of `model` their transforms. Unknown keys are added to `found`.
Status read_hadamard_keys(const GgufFile& file, Model& model, Findings& found);

// Replaces the keys by those for `folded`, which has the names that the file will have.
void write_hadamard_keys(const std::map<std::string, const Hadamard*>& folded, bool is_tied,
                         Metadata& metadata);

}  // namespace plumb
