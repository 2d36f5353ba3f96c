#pragma once

#include <fmt/core.h>

#include <map>
#include <regex>

#include "conformance/test_support/scratch.h"
#include "hub/checksum.h"

namespace plumb {

// Writes ollama:a into `store/`: the GGUF file `weights` of the folder, and other layers by kind.
inline void write_ollama_model(const ScratchFolder& folder, const std::string& weights,
                               std::map<std::string, std::string> layers) {
  layers["model"] = file_bytes(folder.path(weights));
  std::string list;
  for (const auto& [kind, bytes] : layers) {
    folder.write("store/blobs/sha256-" + sha256_of(bytes), bytes);
    list += fmt::format(
        R"({}{{"mediaType": "application/vnd.ollama.image.{}", "digest": "sha256:{}", "size": {}}})",
        list.empty() ? "" : ",", kind, sha256_of(bytes), bytes.size());
  }
  folder.write("store/manifests/registry.ollama.ai/library/a/latest",
               R"({"schemaVersion": 2, "layers": [)" + list + "]}");
}

// Two letters from within a seeded model's text, to serve as a stop string.
inline std::string inner_letters(const std::string& text) {
  std::smatch found;
  const std::string rest = text.substr(8);
  if (!std::regex_search(rest, found, std::regex("[a-z]{2}")))
    throw std::runtime_error("no two letters in " + text);
  return found.str();
}

}  // namespace plumb
