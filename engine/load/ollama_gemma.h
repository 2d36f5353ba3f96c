#pragma once

#include <optional>

#include "formats/gguf_reader.h"

namespace plumb {

// ollama's converter writes Gemma 3 in its own way, and leaves some settings to ollama's engine.
// Gives the file as llama.cpp's converter would have written it; nothing for any other file.
std::optional<GgufFile> standardized_ollama_gemma(const GgufFile& file);

// For a copy of a Gemma 3 that has its vision tower inside, from ollama or not.
Finding vision_left_out(std::string_view file);

}  // namespace plumb
