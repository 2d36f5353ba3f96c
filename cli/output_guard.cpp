#include "cli/output_guard.h"

#include <set>

#include "platform/file.h"

namespace plumb {

Status check_output_is_not_input(const std::string& output, const Options& options,
                                 const ModelFiles& model_files, const Model& model) {
  std::set<std::string> files;
  for (const auto& [key, tensor] : model.tensors) files.insert(tensor.source->name());
  // Safetensors keep their settings, index and tokenizer in the JSON files beside them.
  if (!files.empty() && files.begin()->ends_with(".safetensors")) {
    const std::string folder = parent_path(*files.begin());
    for (const std::string& name : list_directory(folder)) {
      if (name.ends_with(".json")) files.insert(join_path(folder, name));
    }
  }
  for (const std::string& path : model_files.paths()) files.insert(path);
  for (const auto& file : {options.prompt_file, options.tokens_file, options.messages,
                           options.chat_template, options.mmproj, options.audio}) {
    if (file) files.insert(*file);
  }
  for (const std::string& file : files) {
    if (same_file(file, output)) {
      return failure(Code::bad_usage, "--out would replace an input", {{"file", file}},
                     "give another name");
    }
  }
  return {};
}

}  // namespace plumb
