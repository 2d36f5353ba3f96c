#include <algorithm>
#include <map>

#include "hub/gguf_names.h"
#include "hub/repo_cache.h"
#include "hub/settings.h"
#include "hub/stored_models.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

// Each model's path in a snapshot, with its files of weights. A folder's path has no final slash.
std::map<std::string, std::vector<std::string>> models_among(
    const std::vector<std::string>& paths) {
  std::map<std::string, std::vector<std::string>> models;
  for (const std::string& path : gguf_models(paths)) models[path] = split_gguf_parts(path);
  for (const std::string& path : paths) {
    const std::string name = file_name(path);
    const std::string folder = name == path ? "" : parent_path(path);
    if (name.ends_with(".m")) models[path] = {path};
    // Not a second copy in another type, such as model.fp16.safetensors.
    const bool is_weights = name.ends_with(".safetensors") &&
                            (name.starts_with("model-") || name.starts_with("model.safetensors"));
    if (is_weights && std::ranges::count(paths, join_path(folder, "config.json")) != 0)
      models[folder].push_back(path);
  }
  return models;
}

void add_models_of(const std::string& root, HubName name, std::vector<StoredModel>& found) {
  const RepoCache cache(root, name);
  for (const auto& [commit, revision] : cache.revisions()) {
    name.revision = revision;
    for (const auto& [path, files] : models_among(cache.snapshot_paths(commit))) {
      name.path = path;
      StoredModel model{name.text(), 0, cache.snapshot(commit, path)};
      // Old repositories have no owner, and so no such name.
      if (!parse_hub_name(model.name).ok()) model.name = model.path;
      for (const std::string& file : files)
        model.bytes += regular_file_size(cache.snapshot(commit, file)).value_or(0);
      found.push_back(std::move(model));
    }
  }
}

}  // namespace

std::vector<StoredModel> cached_hub_models() {
  constexpr std::string_view prefix = "models--";
  const std::string root = hub_cache_folder();
  std::vector<StoredModel> found;
  if (root.empty()) return found;
  for (const std::string& folder : list_directory(root)) {
    if (!folder.starts_with(prefix)) continue;
    const std::string id = folder.substr(prefix.size());
    const size_t dashes = id.find("--");
    if (dashes == std::string::npos) {
      add_models_of(root, {.repo = id}, found);
    } else {
      add_models_of(root, {id.substr(0, dashes), id.substr(dashes + 2)}, found);
    }
  }
  return found;
}

}  // namespace plumb
