#pragma once

#include <optional>

#include "formats/gguf_reader.h"

namespace plumb {

// ollama's converter writes Gemma 3 in its own way, and leaves some settings to ollama's engine.
// Gives the file as llama.cpp's converter would have written it; nothing for any other file.
std::optional<GgufFile> standardized_ollama_gemma(const GgufFile& file);

}  // namespace plumb
