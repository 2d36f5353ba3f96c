#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "base/result.h"

// Models that ollama has already pulled. Its store is only read, and no server is asked.
namespace plumb {

constexpr std::string_view ollama_scheme = "ollama:";

struct OllamaLayer {
  std::string kind;  // "model", "projector", "adapter", "template" and so on.
  std::string sha256;
  uint64_t bytes = 0;
  std::string path;  // Of its blob, which may be absent.
};

// The layers of ollama:[HOST/][NAMESPACE/]MODEL[:TAG], as its manifest lists them.
Result<std::vector<OllamaLayer>> ollama_layers(std::string_view model);

// The path of its GGUF file, or of the last if it has several, which is the model or a part of it.
// All are checked by size, and with `recheck` by checksum.
Result<std::string> locate_ollama_model(std::string_view model, bool recheck,
                                        const Progress& progress);

// The bytes of a small layer, such as a system prompt, checked against its name.
Result<std::string> read_ollama_blob(const OllamaLayer& layer);

}  // namespace plumb
