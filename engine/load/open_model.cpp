#include "load/open_model.h"

#include "formats/sniff.h"
#include "platform/file.h"

namespace plumb {
namespace {

constexpr std::string_view index_file = "model.safetensors.index.json";

Result<std::unique_ptr<ModelFiles>> open_folder(const std::string& path) {
  auto folder = disk_folder(path);
  if (folder->has("model.safetensors") || folder->has(index_file)) {
    return hugging_face_files(std::move(folder));
  }
  std::vector<std::string> candidates;
  for (const std::string& name : list_directory(path)) {
    // macOS leaves a "._" twin beside each file on foreign disks.
    const bool weights = name.ends_with(".gguf") || name.ends_with(".safetensors");
    if (weights && !name.starts_with("._")) candidates.push_back(name);
  }
  if (candidates.size() == 1 && !is_directory(join_path(path, candidates[0]))) {
    return open_model(join_path(path, candidates[0]));
  }
  if (candidates.empty() && (folder->has("config.json") || folder->has("tokenizer.json"))) {
    return hugging_face_files(std::move(folder));
  }
  if (candidates.empty()) {
    return failure(Code::not_a_model, "the folder holds no model", {{"folder", path}});
  }
  return failure(
      Code::ambiguous_model, "the folder holds several weight files, and no index of them",
      {{"folder", path}, {"files", Json::list(candidates)}},
      "name one of the files; shards of safetensors need their " + std::string(index_file));
}

}  // namespace

Result<std::string> locate_model(const std::string& model, Wanted wanted, const Progress& progress,
                                 Findings& warnings, const PullOptions& options) {
  if (is_remote_model(model)) return pull_model(model, wanted, progress, warnings, options);
  if (path_exists(model)) return model;
  return failure(Code::file_not_found, "there is no such file or folder", {{"file", model}},
                 "check the path; for a model on Hugging Face, write hf:OWNER/REPO");
}

Result<std::unique_ptr<ModelFiles>> open_model(const std::string& path) {
  if (is_directory(path)) return open_folder(path);
  const SourcePtr source = TRY(open_file(path));
  const FileKind kind = TRY(sniff(*source));
  if (kind == FileKind::gguf) return open_gguf_files(source);

  auto folder = disk_folder(parent_path(path));
  const std::string name = file_name(path);
  if (kind == FileKind::safetensors) {
    const bool is_shard = name.find("-of-") != std::string::npos && folder->has(index_file);
    return hugging_face_files(std::move(folder), is_shard ? nullptr : source);
  }
  if (name == "config.json" || name == "tokenizer.json" || name == index_file) {
    return hugging_face_files(std::move(folder));
  }
  return not_a_model(*source);
}

Result<std::unique_ptr<Tokenizer>> open_tokenizer(const ModelFiles& files, Findings& warnings) {
  Vocabulary vocabulary = TRY(files.vocabulary(warnings));
  return Tokenizer::create(std::move(vocabulary));
}

}  // namespace plumb
