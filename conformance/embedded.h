#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "load/model_files.h"

// The fixtures inside the program, by their paths under fixtures/.
namespace plumb {

struct EmbeddedFile {
  std::string_view path;
  std::string_view bytes;
};

std::span<const EmbeddedFile> embedded_files();

Result<SourcePtr> open_embedded(std::string_view path);

// A GGUF file or a Hugging Face folder.
Result<std::unique_ptr<ModelFiles>> open_embedded_model(const std::string& path);

}  // namespace plumb
