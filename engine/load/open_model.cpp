#include "load/open_model.h"

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "formats/gguf_parts.h"
#include "formats/sniff.h"
#include "hub/ollama.h"
#include "platform/file.h"
#include "tokenizer/vocab/dllama.h"

namespace plumb {
namespace {

constexpr std::string_view index_file = "model.safetensors.index.json";

constexpr std::string_view settings_files[] = {"config.json", "tokenizer.json", "tokenizer.model",
                                               "vocab.json",  "tiktoken.model", "tekken.json",
                                               index_file};

// Ours is X.t beside X.m; distributed-llama's downloader has dllama_tokenizer_X.t beside
// dllama_model_X.m.
std::optional<Location> tokenizer_beside(const Location& model) {
  Location ours(dllama_tokenizer_path(model.path), model.tree);
  if (ours.exists()) return ours;
  constexpr std::string_view prefix = "dllama_model_";
  const std::string name = file_name(ours.path);
  if (!name.starts_with(prefix)) return std::nullopt;
  const Location theirs = ours.parent().child("dllama_tokenizer_" + name.substr(prefix.size()));
  return theirs.exists() ? std::optional(theirs) : std::nullopt;
}

Result<std::unique_ptr<ModelFiles>> open_model_file(const Location& file,
                                                    const OpenOptions& options) {
  const SourcePtr source = TRY(file.open());
  const FileKind kind = TRY(sniff(*source));
  if (kind == FileKind::gguf) return open_gguf_files(source, file.tree);
  if (kind == FileKind::dllama_model) {
    auto files = TRY(open_dllama_model(source, options.weight_type));
    const auto beside = options.tokenizer ? std::nullopt : tokenizer_beside(file);
    if (beside) return with_tokenizer(std::move(files), *beside);
    return files;
  }
  if (is_dllama_tokenizer(TRY(first_bytes(*source)))) {
    return dllama_tokenizer_files(source, std::nullopt);
  }

  auto folder = file.parent().as_folder();
  const std::string name = file_name(file.path);
  if (kind == FileKind::safetensors) {
    const bool is_shard = name.find("-of-") != std::string::npos && folder->has(index_file);
    return hugging_face_files(std::move(folder), is_shard ? nullptr : source);
  }
  if (std::ranges::count(settings_files, name) != 0) {
    return hugging_face_files(std::move(folder));
  }
  return not_a_model(*source);
}

// A split GGUF model counts once.
std::vector<std::string> weight_files_in(const Location& folder) {
  std::vector<std::string> names;
  std::set<std::string> split_models;
  for (const std::string& name : folder.tree->list(folder.path)) {
    const bool gguf = lower_case(name).ends_with(".gguf");
    const bool weights = gguf || name.ends_with(".safetensors") || name.ends_with(".m");
    // macOS leaves a "._" twin beside each file on foreign disks.
    if (!weights || name.starts_with("._")) continue;
    const auto part = gguf ? parse_part_name(name) : std::nullopt;
    if (!part || split_models.insert(part->of_part(1)).second) names.push_back(name);
  }
  return names;
}

Result<std::unique_ptr<ModelFiles>> open_folder(const Location& where, const OpenOptions& options) {
  auto folder = where.as_folder();
  if (folder->has("model.safetensors") || folder->has(index_file)) {
    return hugging_face_files(std::move(folder));
  }
  const std::vector<std::string> candidates = weight_files_in(where);
  if (candidates.size() == 1 && !where.child(candidates[0]).is_folder()) {
    return open_model_file(where.child(candidates[0]), options);
  }
  const auto is_there = [&](std::string_view name) { return folder->has(name); };
  if (candidates.empty() && std::ranges::any_of(settings_files, is_there)) {
    return hugging_face_files(std::move(folder));
  }
  if (candidates.empty()) {
    return failure(Code::not_a_model, "the folder holds no model", {{"folder", where.path}});
  }
  return failure(
      Code::ambiguous_model, "the folder holds several weight files, and no index of them",
      {{"folder", where.path}, {"files", Json::list(candidates)}},
      "name one of the files; shards of safetensors need their " + std::string(index_file));
}

}  // namespace

Result<std::string> locate_model(const std::string& model, Wanted wanted, const Progress& progress,
                                 Findings& warnings, const PullOptions& options) {
  if (is_remote_model(model)) return pull_model(model, wanted, progress, warnings, options);
  if (model.starts_with(ollama_scheme)) {
    return locate_ollama_model(model, options.recheck, progress);
  }
  if (path_exists(model)) return model;
  return failure(Code::file_not_found, "there is no such file or folder", {{"file", model}},
                 "check the path; for a model on Hugging Face, write hf:OWNER/REPO");
}

Result<std::unique_ptr<ModelFiles>> open_model(const Location& where, const OpenOptions& options) {
  auto files =
      TRY(where.is_folder() ? open_folder(where, options) : open_model_file(where, options));
  if (!options.keep_damaged) TRY(first_error(files->faults()));
  if (options.tokenizer) return with_tokenizer(std::move(files), *options.tokenizer);
  return files;
}

std::string dllama_tokenizer_path(std::string_view model_path) {
  if (model_path.ends_with(".m")) model_path.remove_suffix(2);
  return std::string(model_path) + ".t";
}

}  // namespace plumb
