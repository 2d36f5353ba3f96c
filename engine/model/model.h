#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "formats/gguf_reader.h"
#include "model/architecture.h"
#include "model/tensor.h"

namespace plumb {

// A checked description of a model: every tensor that its architecture needs is here, with the
// shape that its settings call for. No output matrix means that the embedding serves as one.
struct Model {
  const Architecture* architecture = nullptr;  // Null on a worker, which has no files.
  ModelConfig config;
  std::map<TensorKey, Tensor> tensors;

  // To be called once the weights have been read, and before any result is given. It fails if they
  // are damaged, or if a file changed meanwhile. checked_model() sets it.
  std::function<Status(Findings& warnings)> check_weights = [](Findings&) { return Status(); };

  Hyperparameters keys = {};  // What `config` was made from, for the writers. Empty on a worker.

  // Yet without its tensors.
  static Model of(const Architecture& architecture, const Hyperparameters& keys);

  const Tensor* find(const TensorKey& key) const;
  std::vector<TensorSpec> stored_specs() const;  // As its architecture's files have them.
  uint64_t weight_bytes() const;
  uint64_t parameters() const;
};

// Runs `describe`, and merges its findings with the files' own `faults`, dropping those that are
// mere consequences. If the files are not `complete`, missing tensors count as such.
Result<Model> sound_model(Findings faults, bool complete, Findings& warnings,
                          const std::function<Result<Model>(Findings& found)>& describe);

constexpr std::string_view gguf_architecture_key = "general.architecture";

// Each of these fails with the first error, the file's own faults before the rest. Further errors
// go to `warnings` too.
Result<Model> model_from_gguf(const GgufFile& file, Findings& warnings);

// The keys that model_from_gguf() reads.
void write_gguf_settings(const Model& model, Metadata& metadata);
// Updates the keys that a copy of a GGUF file takes over, where its family has several spellings
// or the copy leaves layers out.
void restate_gguf_settings(const Model& model, Metadata& metadata);

// `json` is the content of the file `config_name`.
Result<Model> model_from_hugging_face(const Json& json, const std::string& config_name,
                                      const std::vector<StoredTensor>& tensors, Findings& warnings);

}  // namespace plumb
