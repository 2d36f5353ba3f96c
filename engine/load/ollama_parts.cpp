#include "load/ollama_parts.h"

#include <algorithm>
#include <map>

#include "formats/gguf_parts.h"
#include "hub/ollama.h"
#include "platform/file.h"

namespace plumb {
namespace {

using BlobsByPartPath = std::map<std::string, std::string>;

// Presents each blob as a symlink to its shard name, such as X-00001-of-00003.gguf.
class PartsTree final : public FileTree {
 public:
  PartsTree(std::shared_ptr<const FileTree> store, BlobsByPartPath blobs)
      : store_(std::move(store)), blobs_(std::move(blobs)) {}

  bool has(const std::string& path) const override { return store_->has(real(path)); }
  bool is_folder(const std::string& path) const override { return store_->is_folder(path); }
  Result<SourcePtr> open(const std::string& path) const override {
    return store_->open(real(path));
  }

  std::vector<std::string> list(const std::string& folder) const override {
    return store_->list(folder);
  }

  std::optional<std::string> link_target(const std::string& path) const override {
    const auto part = std::ranges::find(blobs_, path, &BlobsByPartPath::value_type::second);
    return part != blobs_.end() ? std::optional(part->first) : std::nullopt;
  }

 private:
  std::string real(const std::string& path) const {
    const auto part = blobs_.find(path);
    return part != blobs_.end() ? part->second : path;
  }

  std::shared_ptr<const FileTree> store_;
  BlobsByPartPath blobs_;
};

}  // namespace

Result<Location> with_ollama_parts(Location weights, const std::string& name, Findings& warnings) {
  std::vector<OllamaLayer> layers = TRY(ollama_layers(name));
  std::erase_if(layers, [](const OllamaLayer& layer) { return layer.kind != "model"; });
  if (layers.size() < 2) return weights;

  BlobsByPartPath parts;
  for (const OllamaLayer& layer : layers) {
    const GgufFile file = TRY(examine_gguf(TRY(weights.tree->open(layer.path))));
    const PartName part = TRY(name_as_part(file, "model-"));
    if (part.count > 1) {
      parts[join_path(parent_path(layer.path), part.of_part(part.number))] = layer.path;
    } else if (layer.path != weights.path) {
      warnings.push_back(warning(Code::ambiguous_model,
                                 "the manifest lists several models; like ollama, we use the last",
                                 {{"model", name}, {"file", weights.path}, {"unused", layer.path}},
                                 "to use the other, name its file"));
    }
  }
  return Location(weights.path, std::make_shared<PartsTree>(weights.tree, std::move(parts)));
}

}  // namespace plumb
