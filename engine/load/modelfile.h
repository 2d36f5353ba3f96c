#pragma once

#include "load/model_files.h"

namespace plumb {

// What a command does with an ollama model.
enum class ModelfileUse : uint8_t {
  obey,
  weights_only,  // It hands on the GGUF file alone, as to another engine.
  copy,          // It writes a file, which has no place for the rest.
};

// `files`, the weights of the ollama model `name`, with what its Modelfile adds. SYSTEM, MESSAGE
// and stop strings go into the vocabulary, an ADAPTER is refused, and the rest is reported.
Result<std::unique_ptr<ModelFiles>> with_modelfile(std::unique_ptr<ModelFiles> files,
                                                   const std::string& name, ModelfileUse use,
                                                   Findings& warnings);

}  // namespace plumb
