#pragma once

#include <optional>
#include <string>

#include "load/model_files.h"

namespace plumb {

// What a server may tell of its model. 0 or empty is unknown.
struct ModelFacts {
  std::string architecture;
  uint64_t vocabulary = 0;
  uint64_t width = 0;
  uint64_t context = 0;
  uint64_t parameters = 0;
  uint64_t tensor_bytes = 0;
  std::string file;  // A GGUF file, on its machine.
  std::vector<const TensorType*> types;

  // Of a model that we do not run, the tokenizer, the config and the padded matrices may each give
  // another size, and engines differ in which they show. `vocabulary` is then the largest.
  uint64_t least_vocabulary = 0;

  bool allows_vocabulary(uint64_t size) const {
    return vocabulary == 0 || size == vocabulary ||
           (least_vocabulary != 0 && size >= least_vocabulary && size < vocabulary);
  }
  bool says_anything() const { return vocabulary != 0 || parameters != 0; }
};

// Also for architectures that we do not run. `model` may be null.
Result<ModelFacts> facts_of(const ModelFiles& files, const Model* model);

// From the `meta` of an entry of /v1/models, as llama-server and Plumbline give it.
ModelFacts facts_in_meta(const Json& meta);

// Fails with wrong-model. If their file can be read here, its weights are sampled too.
Status check_same_model(const ModelFacts& ours, const ModelFacts& theirs);

Finding identity_unknown();

}  // namespace plumb
