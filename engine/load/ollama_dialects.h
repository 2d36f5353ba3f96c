#pragma once

#include <optional>

#include "formats/gguf_reader.h"

namespace plumb {

// Files in ollama's library may have its own names for an architecture, its keys and its tensors.
// Gives such a file as llama.cpp's converter would have written it; nothing for any other file.
std::optional<GgufFile> standardized_ollama_file(const GgufFile& file);

}  // namespace plumb
