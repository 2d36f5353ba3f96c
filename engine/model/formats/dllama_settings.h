#pragma once

#include "formats/dllama_model.h"
#include "model/model.h"

// Between a model and distributed-llama's .m file.
namespace plumb {

Result<Model> model_from_dllama(const dllama::ModelFile& file, Findings& warnings);

// The header for a copy of `model` with matrices of `type`. A model that the format cannot hold is
// a finding.
Result<dllama::Header> dllama_header_for(const Model& model, const TensorType& type,
                                         Findings& warnings);

// By the number that the header has for each.
constexpr std::pair<int32_t, std::string_view> dllama_architectures[] = {
    {dllama::llama, "llama"}, {dllama::qwen3, "qwen3"}, {dllama::qwen3_moe, "qwen3moe"}};
constexpr std::pair<int32_t, float> dllama_epsilons[] = {{5, 1e-5F}, {6, 1e-6F}};

}  // namespace plumb
