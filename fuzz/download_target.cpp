#include "fuzz/download_target.h"

#include <algorithm>
#include <cstdlib>

#include "base/json_text.h"
#include "diagnose/known_checksum.h"
#include "fuzz/output_folder.h"
#include "fuzz/promises.h"
#include "hub/file_choice.h"
#include "hub/file_reply.h"
#include "hub/listing.h"
#include "hub/ollama.h"
#include "hub/percent_encoding.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb::fuzz {
namespace {

void check_stays_inside(const std::string& path) {
  promise(("/" + path + "/").find("/../") == std::string::npos && !path.starts_with('/'),
          "no name from outside leaves the cache");
}

bool read_address(const std::string& text) {
  static const Url endpoint = parse_url("https://hub.example/base").value();
  const Result<HubName> given = parse_hub_name(text.starts_with("hf:") ? text : "hf:" + text);
  std::optional<HubName> name = accepted(given) ? std::optional(*given) : std::nullopt;
  const std::optional<Url> url = resolve_url(endpoint, text);
  if (url && !name) name = hub_name_of(*url, endpoint);
  if (name) check_stays_inside(name->id() + "/" + name->revision + "/" + name->path);
  promise(percent_decoded(percent_encoded(text)) == text, "encoding loses nothing");
  return name || url;
}

class ListedRepo final : public RepoFiles {
 public:
  ListedRepo(const Listing& listing, const Files& files) : listing_(listing), files_(files) {}

  Result<bool> has(const std::string& path) override { return listing_.files.contains(path); }
  std::vector<std::string> known_paths() const override {
    std::vector<std::string> paths;
    paths.reserve(listing_.files.size());
    for (const auto& [path, version] : listing_.files) paths.push_back(path);
    return paths;
  }
  Result<Json> read_index(const std::string& path) override {
    return parse_json(files_.back().bytes, path);
  }

 private:
  const Listing& listing_;
  const Files& files_;
};

// The last file is the index of its safetensors.
bool read_listing(const Files& files) {
  const Result<Json> json = parse_json(files[0].bytes, "listing");
  if (!accepted(json)) return false;
  Listing listing = json->is_array() ? Listing() : listing_from_tree_cache(*json);
  if (listing.files.empty()) listing = listing_from_json(*json);
  add_tree_entries(*json, listing);
  promise(listing_from_json(listing_to_json(listing)).files.size() == listing.files.size(),
          "a stored listing is read back whole");
  ListedRepo repo(listing, files);
  bool chosen = false;
  for (const char* tag : {"", "Q4_0"}) {
    const Result<FileChoice> choice =
        choose_files(repo, {.owner = "owner", .repo = "repo", .tag = tag}, Wanted::whole_model);
    if (accepted(choice)) std::ranges::for_each(choice->files, check_stays_inside);
    chosen |= choice.ok();
  }
  return chosen;
}

std::string put(const OutputFolder& folder, std::string_view name, std::string_view bytes) {
  std::string path = folder.path(name);
  promise(make_folders(parent_path(path)).ok() && write_cache_file(path, bytes).ok(),
          "the temporary folder can be written");
  return path;
}

bool read_checksum_list(const std::string& bytes) {
  const OutputFolder folder;
  put(folder, "SHA256SUMS", bytes);
  put(folder, ".cache/huggingface/download/m.gguf.metadata", bytes);
  return known_checksum(put(folder, "m.gguf", "")).has_value();
}

bool read_manifest(const std::string& bytes) {
  const OutputFolder folder;
  put(folder, "manifests/registry.ollama.ai/library/m/latest", bytes);
  ::setenv("OLLAMA_MODELS", folder.path("").c_str(), 1);
  const auto layers = ollama_layers("ollama:m");
  if (!accepted(layers)) return false;
  for (const OllamaLayer& layer : *layers) {
    promise(file_name(parent_path(layer.path)) == "blobs", "a layer is a blob of the store");
  }
  return true;
}

}  // namespace

bool read_download_records(const Files& files) {
  const VirtualFile& file = files[0];
  if (file.name == "listing") return read_listing(files);
  if (file.name == "checksums") return read_checksum_list(file.bytes);
  if (file.name == "manifest") return read_manifest(file.bytes);
  if (file.name == "range") return parse_content_range(file.bytes).total.has_value();
  return read_address(file.bytes);
}

void add_download_seeds(Seeds& seeds) {
  const std::string sum(64, 'a');
  const VirtualFile index{"index", R"({"weight_map": {"a": "model-1.safetensors"}})"};
  const Files inputs[] = {
      {{"address", "hf:owner/repo@v1/q4/model.gguf"}},
      {{"address", "https://u:p@hub.example/base/owner/repo/resolve/main/m%20.gguf?download=1#x"}},
      {{"address", "hf:owner/repo@refs/pr/1/q4:UD-Q4_K_XL"}},
      {{"listing", R"([{"path": "m-UD-Q4_0.gguf"}, {"path": "mtp-m-Q4_0.gguf"}])"}},
      {{"range", "bytes 0-4095/4294967296"}},
      {{"checksums", sum + " *m.gguf\r\nSHA256 (other) = " + sum + "\n"}},
      {{"manifest", R"({"layers": [{"mediaType": "application/vnd.ollama.image.model", "size": 7,
                                    "digest": "sha256:)" +
                        sum + R"("}]})"}},
      {{"listing", R"([{"type": "file", "path": "m-00001-of-00002.gguf", "size": 7},
                       {"path": "m-00002-of-00002.gguf", "lfs": {"size": 7, "oid": ")" +
                       sum + R"("}}])"}},
      {{"listing", R"({"format_version": 1, "files": {"config.json": {"size": 7},
                       "tokenizer.json": {}, "model.safetensors.index.json": {},
                       "model-1.safetensors": {"lfs_sha256": ")" +
                       sum + R"("}}})"},
       index},
  };
  for (const Files& files : inputs) seeds.insert({"downloads", files});
}

}  // namespace plumb::fuzz
