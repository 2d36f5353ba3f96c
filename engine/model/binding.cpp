#include "model/binding.h"

#include <fmt/core.h>

namespace plumb {
namespace {

// Trailing axes of size 1 mean nothing, and writers differ on them.
std::vector<uint64_t> significant(std::vector<uint64_t> sizes) {
  while (!sizes.empty() && sizes.back() == 1) sizes.pop_back();
  return sizes;
}

}  // namespace

TensorBinder::TensorBinder(std::span<const StoredTensor> tensors, std::string file)
    : file_(std::move(file)) {
  for (const StoredTensor& tensor : tensors) unclaimed_.emplace(tensor.name, &tensor);
}

const StoredTensor* TensorBinder::find(std::string_view name) const {
  const auto found = unclaimed_.find(name);
  return found == unclaimed_.end() ? nullptr : found->second;
}

void TensorBinder::alias(std::string_view stored_name, std::string name) {
  const StoredTensor* tensor = find(stored_name);
  if (tensor != nullptr && unclaimed_.emplace(std::move(name), tensor).second) discard(stored_name);
}

void TensorBinder::discard(std::string_view name) { unclaimed_.erase(std::string(name)); }

Finding TensorBinder::missing(std::string_view name) const {
  return failure(Code::missing_tensor, fmt::format("the model lacks the tensor {}", name),
                 {{"file", file_}, {"tensor", name}});
}

Result<Tensor> TensorBinder::take(const std::string& name, const TensorSlot& slot) {
  const StoredTensor* stored = find(name);
  if (stored == nullptr) return missing(name);
  discard(name);
  if (significant(stored->sizes) != significant(slot.sizes())) {
    return failure(Code::shape_mismatch,
                   fmt::format("{} does not have the shape that the settings call for", name),
                   {{"file", stored->source->name()},
                    {"tensor", stored->name},
                    {"shape", Json::list(stored->sizes)},
                    {"expected_shape", Json::list(slot.sizes())}});
  }
  const TensorType* type = stored->type;
  if (type == nullptr || !type->runnable() || slot.columns % type->block_elements != 0) {
    return failure(Code::unsupported_tensor_type,
                   fmt::format("Plumbline does not run {} as type {}", name, stored->type_name),
                   {{"file", stored->source->name()},
                    {"tensor", stored->name},
                    {"type", stored->type_name},
                    {"supported", runnable_type_names()}});
  }
  return Tensor{stored->name, type, slot.columns, slot.rows, stored->source, stored->bytes.begin};
}

Status TensorBinder::bind(Model& model, Dialect dialect, Findings& warnings) {
  for (const TensorSlot& slot : tensor_slots(*model.architecture, model.shape)) {
    const std::string name = slot.name(dialect);
    if (!slot.required && find(name) == nullptr) continue;
    Tensor tensor = TRY(take(name, slot));
    if (dialect == Dialect::gguf) tensor.interleaved_rows = slot.gguf_interleaved_rows;
    model.tensors.emplace(slot.key, std::move(tensor));
  }
  if (!unclaimed_.empty()) {
    warnings.push_back(warning(Code::unused_tensor,
                               "the model has tensors that its architecture does not use",
                               {{"file", file_},
                                {"tensor", unclaimed_.begin()->second->name},
                                {"count", unclaimed_.size()}}));
  }
  return {};
}

}  // namespace plumb
