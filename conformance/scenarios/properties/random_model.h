#pragma once

#include "conformance/scenarios/files/spelling.h"
#include "load/model_files.h"
#include "runtime/placement.h"

// Small models of any architecture and config, in any format.
namespace plumb {

enum class Format : uint8_t { gguf, dllama, safetensors };

Format any_format();
Model any_model(Format format);  // One that `format` can hold, with F32 weights.
const TensorType& any_weight_type(Format format);
std::vector<TokenId> any_prompt(const Model& model);

// Returns the path of the file with the weights. There is no tokenizer.
std::string save_model(const Model& model, Format format, const TensorType& type,
                       const ScratchFolder& folder);
// The same for any model and type.
std::string save_any_model(Format format, const ScratchFolder& folder);

// `gaps` come before the nth tensor.
Pieces spell_safetensors(const std::vector<StoredTensor>& tensors,
                         const std::map<size_t, uint64_t>& gaps = {});
StoredTensor tensor_of(std::string name, const TensorType& type, std::vector<uint64_t> sizes,
                       std::string bytes);

Model load_model(const std::string& path);

// Of every position.
Result<std::vector<uint32_t>> logit_bits(const Model& model, std::span<const TokenId> ids,
                                         const PlacementRequest& request = {.threads = 1});

}  // namespace plumb
