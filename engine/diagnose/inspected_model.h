#pragma once

#include <memory>
#include <optional>

#include "formats/dllama_model.h"
#include "formats/gguf_reader.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

namespace plumb {

// What could be read of a model's files, for the checks to look at. Any part may be absent. The
// pointers last as long as the files that it was made from.
struct InspectedModel {
  std::string name;
  const GgufFile* gguf = nullptr;  // For a split model: the first shard, with the tensors of all.
  const dllama::ModelFile* dllama_file = nullptr;
  Json config;           // Of a Hugging Face folder: config.json, or else adapter_config.json.
  bool complete = true;  // False if a shard could not be read, so that tensors may be lacking.
  std::vector<StoredTensor> tensors;
  std::optional<Model> model;  // Only if it is sound, and we run it.
  std::shared_ptr<const Tokenizer> tokenizer;
  bool only_tokenizer = false;  // A .t file, or a folder with neither weights nor config.json.
};

}  // namespace plumb
