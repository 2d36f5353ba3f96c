#include "hub/ollama.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/json_text.h"
#include "base/limits.h"
#include "base/strings.h"
#include "hub/checksum.h"
#include "hub/stored_models.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Host, namespace, model and tag: the path of a manifest within a store's tree of them.
using OllamaName = std::array<std::string, 4>;
constexpr std::string_view ollama_host = "registry.ollama.ai";
constexpr std::string_view ollama_namespace = "library";

// With no slash and no leading dot, a part cannot lead out of the store.
bool is_ollama_name_part(std::string_view part) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789_-.:";
  return !part.empty() && part[0] != '.' &&
         lower_case(part).find_first_not_of(allowed) == std::string::npos;
}

// manifests-v2 calls the public registry ollama.com, and escapes the colon before a port.
std::string canonical_ollama_host(std::string host) {
  const std::string lower = lower_case(host);
  if (lower == "ollama.com" || lower == ollama_host) return std::string(ollama_host);
  if (const size_t at = lower.find("%3a"); at != std::string::npos) host.replace(at, 3, ":");
  return host;
}

Result<OllamaName> parse_ollama_name(std::string_view model) {
  std::string_view rest = model.substr(ollama_scheme.size());
  if (rest.starts_with("//")) rest.remove_prefix(2);
  OllamaName name{std::string(ollama_host), std::string(ollama_namespace), "", "latest"};
  // A colon before the last slash belongs to the host's port.
  if (const size_t at = rest.find_last_of(":/"); at != std::string_view::npos && rest[at] == ':') {
    name[3] = rest.substr(at + 1);
    rest = rest.substr(0, at);
  }
  size_t part = 2;
  for (size_t at = 0; part > 0 && (at = rest.rfind('/')) != std::string_view::npos; --part) {
    name[part] = rest.substr(at + 1);
    rest = rest.substr(0, at);
  }
  name[part] = rest;
  name[0] = canonical_ollama_host(name[0]);
  if (std::ranges::all_of(name, is_ollama_name_part)) return name;
  return failure(Code::bad_usage, "this is not the name of an ollama model", {{"model", model}},
                 "write ollama:NAME[:TAG], with a name that `ollama list` shows");
}

std::string short_ollama_name(const OllamaName& name) {
  std::string text(ollama_scheme);
  if (name[0] != ollama_host) text += name[0] + '/';
  if (name[0] != ollama_host || name[1] != ollama_namespace) text += name[1] + '/';
  return text + name[2] + ':' + name[3];
}

std::vector<std::string> ollama_stores() {
  if (const auto chosen = environment_variable("OLLAMA_MODELS")) return {*chosen};
  // Where the install script, and the packages of distributions, have the service keep them.
  std::vector<std::string> stores = {"/usr/share/ollama/.ollama/models",
                                     "/var/lib/ollama/.ollama/models", "/var/lib/ollama/models",
                                     "/var/lib/ollama", "/var/snap/ollama/common/models"};
  if (const auto home = environment_variable("HOME")) {
    stores.insert(stores.begin(), join_path(*home, ".ollama/models"));
  }
  return stores;
}

// The older tree may keep an outdated copy, for older versions of ollama.
constexpr const char* manifest_trees[] = {"manifests-v2", "manifests"};

struct Manifest {
  std::string store;
  std::string path;
  OllamaName name = {};
};

// A link whose blob is gone is no manifest, and ollama then looks in the older tree.
std::vector<Manifest> manifests_in(const std::string& store, std::string_view tree) {
  constexpr size_t most_names = 1 << 16;  // Links could make the tree endless in breadth.
  std::vector<Manifest> found = {{store, join_path(store, tree)}};
  for (size_t depth = 0; depth < OllamaName().size(); ++depth) {
    std::vector<Manifest> deeper;
    for (const Manifest& folder : found) {
      for (const std::string& entry : list_directory(folder.path)) {
        Manifest inner{store, join_path(folder.path, entry), folder.name};
        inner.name[depth] = depth == 0 ? canonical_ollama_host(entry) : entry;
        if (is_ollama_name_part(inner.name[depth])) deeper.push_back(std::move(inner));
      }
      if (deeper.size() > most_names) break;
    }
    found = std::move(deeper);
  }
  std::erase_if(found, [](const Manifest& each) { return !regular_file_size(each.path); });
  return found;
}

Result<Manifest> find_manifest(const OllamaName& name) {
  const std::vector<std::string> stores = ollama_stores();
  const std::string wanted = lower_case(short_ollama_name(name));
  std::set<std::string> present;
  for (const std::string& store : stores) {
    for (const char* tree : manifest_trees) {
      const std::vector<Manifest> manifests = manifests_in(store, tree);
      const auto exact = std::ranges::find(manifests, name, &Manifest::name);
      if (exact != manifests.end()) return *exact;
      for (const Manifest& other : manifests) {
        // ollama ignores case.
        const std::string text = short_ollama_name(other.name);
        if (lower_case(text) == wanted) return other;
        present.insert(text);
      }
    }
  }
  constexpr size_t most_listed = 64;
  Json::Array choices(present.begin(), present.end());
  choices.resize(std::min(choices.size(), most_listed));
  return failure(Code::file_not_found, "the ollama store has no such model",
                 {{"model", short_ollama_name(name)},
                  {"stores", Json::list(stores)},
                  {"choice_count", present.size()},
                  {"choices", choices}},
                 present.empty() ? "get it with `ollama pull`, or set OLLAMA_MODELS to a store "
                                   "that you may read"
                                 : "name one of the choices, or get it with `ollama pull`");
}

constexpr const char* pull_again = "remove the model with `ollama rm`, and pull it again";

// Empty if the entry has none.
std::string sha256_of_entry(const Json& entry) {
  const std::string digest = lower_case(entry["digest"].text().value_or(""));
  const bool is_sha256 = digest.starts_with("sha256:") || digest.starts_with("sha256-");
  const std::string hex = is_sha256 ? digest.substr(std::string_view("sha256:").size()) : "";
  return is_hex(hex, sha256_digits) ? hex : "";
}

// Blobs had the colon until ollama came to Windows.
std::string ollama_blob_path(const std::string& store, const std::string& sha256) {
  const std::string path = join_path(store, "blobs/sha256-" + sha256);
  const std::string old_path = join_path(store, "blobs/sha256:" + sha256);
  return !path_exists(path) && path_exists(old_path) ? old_path : path;
}

Result<OllamaLayer> read_ollama_layer(const Json& entry, const Manifest& manifest) {
  const std::string hex = sha256_of_entry(entry);
  const auto bytes = entry["size"].count();
  if (hex.empty() || !bytes) {
    return failure(
        Code::bad_metadata, "a layer of the manifest has no SHA-256 digest or no size",
        {{"file", manifest.path}, {"digest", shortened(entry["digest"].text().value_or(""), 100)}},
        pull_again);
  }
  const std::string_view media_type = entry["mediaType"].text().value_or("");
  return OllamaLayer{std::string(media_type.substr(media_type.rfind('.') + 1)), hex, *bytes,
                     ollama_blob_path(manifest.store, hex)};
}

Result<Json> read_manifest_blob(const std::string& path, const std::string& sha256) {
  const std::string actual = TRY(file_checksum(path, sha256, "checking", ignore_progress));
  if (actual != sha256) {
    return failure(Code::checksum_mismatch, "the manifest is not the one that its name promises",
                   {{"file", path}, {"expected", sha256}, {"actual", actual}}, pull_again);
  }
  const SourcePtr source = TRY(open_file(path));
  return read_json(*source);
}

// A tag may be a list with a manifest for each of ollama's runners, in place or as a blob. Only
// those that were pulled are there. The order is ollama's own, off a Mac.
Result<Json> read_manifest(const Manifest& manifest) {
  const SourcePtr source = TRY(open_file(manifest.path));
  Json content = TRY(read_json(*source));
  if (content["mediaType"].text() != "application/vnd.ollama.manifest.list.v2+json") return content;
  for (const std::string_view runner : {"llamacpp", "ggml", "mlx"}) {
    for (const Json& child : content["manifests"].items()) {
      if (lower_case(trimmed(child["runner"].text().value_or(""))) != runner) continue;
      if (!child["layers"].items().empty()) return child;
      const std::string hex = sha256_of_entry(child);
      const std::string path = ollama_blob_path(manifest.store, hex);
      if (!hex.empty() && path_exists(path)) return read_manifest_blob(path, hex);
    }
  }
  return failure(Code::file_not_found, "the store has none of the manifests that the tag lists",
                 {{"file", manifest.path}}, "run `ollama pull` again");
}

Status check_ollama_blob(const OllamaLayer& layer, bool recheck, const Progress& progress) {
  if (!path_exists(layer.path)) {
    const bool begun = path_exists(layer.path + "-partial");
    return failure(Code::file_not_found,
                   begun ? "ollama has not finished downloading the model"
                         : "the blob that the manifest names is not in the store",
                   {{"file", layer.path}}, "run `ollama pull` again");
  }
  const uint64_t bytes = TRY(open_file(layer.path))->size();
  if (bytes < layer.bytes) {
    Finding cut = truncated_file(layer.path, bytes, layer.bytes, "the model");
    cut.fix = pull_again;
    return cut;
  }
  if (bytes > layer.bytes) {
    return failure(Code::checksum_mismatch, "the blob is longer than its manifest says",
                   {{"file", layer.path}, {"file_bytes", bytes}, {"expected_bytes", layer.bytes}},
                   pull_again);
  }
  if (!recheck) return {};
  const std::string actual = TRY(file_checksum(layer.path, layer.sha256, "checking", progress));
  if (actual == layer.sha256) return {};
  return failure(Code::checksum_mismatch, "the blob is not the one that its name promises",
                 {{"file", layer.path}, {"expected", layer.sha256}, {"actual", actual}},
                 pull_again);
}

Result<std::vector<OllamaLayer>> layers_of(const Manifest& manifest) {
  const Json content = TRY(read_manifest(manifest));
  std::vector<OllamaLayer> layers;
  for (const Json& entry : content["layers"].items()) {
    layers.push_back(TRY(read_ollama_layer(entry, manifest)));
  }
  return layers;
}

// Without a path if it has no GGUF file.
Result<StoredModel> stored_model(const Manifest& manifest) {
  StoredModel model{short_ollama_name(manifest.name)};
  const std::vector<OllamaLayer> layers = TRY(layers_of(manifest));
  for (const OllamaLayer& layer : layers) {
    if (layer.kind != "model") continue;
    model.bytes += regular_file_size(layer.path).value_or(0);
    model.path = layer.path;
  }
  return model;
}

}  // namespace

Result<std::vector<OllamaLayer>> ollama_layers(std::string_view model) {
  return layers_of(TRY(find_manifest(TRY(parse_ollama_name(model)))));
}

std::vector<StoredModel> ollama_models(Findings& warnings) {
  std::vector<StoredModel> found;
  std::set<OllamaName> names;
  for (const std::string& store : ollama_stores()) {
    for (const char* tree : manifest_trees) {
      for (const Manifest& manifest : manifests_in(store, tree)) {
        if (!names.insert(manifest.name).second) continue;
        Result<StoredModel> model = stored_model(manifest);
        if (!model.ok()) {
          warnings.emplace_back(model.finding()).severity = Severity::warning;
        } else if (!model->path.empty()) {
          found.push_back(model.take());
        }
      }
    }
  }
  return found;
}

Result<std::string> locate_ollama_model(std::string_view model, bool recheck,
                                        const Progress& progress) {
  const std::vector<OllamaLayer> layers = TRY(ollama_layers(model));
  std::string weights;
  for (const OllamaLayer& layer : layers) {
    if (layer.kind != "model") continue;
    TRY(check_ollama_blob(layer, recheck, progress ? progress : ignore_progress));
    weights = layer.path;
  }
  if (!weights.empty()) return weights;
  if (std::ranges::count(layers, "tensor", &OllamaLayer::kind) != 0) {
    return failure(Code::unsupported_feature, "ollama keeps this model as one blob for each tensor",
                   {{"model", model}}, "pull a tag that is a GGUF file");
  }
  return failure(Code::not_a_model, "the manifest lists no weights", {{"model", model}},
                 "pull a tag that runs locally; those of cloud models have no weights");
}

Result<std::string> read_ollama_blob(const OllamaLayer& layer) {
  TRY(check_ollama_blob(layer, true, ignore_progress));
  return read_all(*TRY(open_file(layer.path)), limits::config_bytes);
}

}  // namespace plumb
