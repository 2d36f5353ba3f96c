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
  return take(name, slot, slot.sizes());
}

Result<Tensor> TensorBinder::take(const std::string& name, const TensorSlot& slot,
                                  const std::vector<uint64_t>& sizes) {
  const StoredTensor* stored = find(name);
  if (stored == nullptr) return missing(name);
  discard(name);
  if (significant(stored->sizes) != significant(sizes)) {
    return failure(Code::shape_mismatch,
                   fmt::format("{} does not have the shape that the settings call for", name),
                   {{"file", stored->source->name()},
                    {"tensor", stored->name},
                    {"shape", Json::list(stored->sizes)},
                    {"expected_shape", Json::list(sizes)}});
  }
  const TensorType* type = stored->type;
  if (type == nullptr || !type->runnable() || slot.columns % type->block_elements != 0) {
    return failure(
        Code::unsupported_tensor_type,
        fmt::format("Plumbline does not run {} as type {}", name, stored->type_name),
        {{"file", stored->source->name()},
         {"tensor", stored->name},
         {"type", stored->type_name},
         {"supported", runnable_type_names()}},
        type == nullptr || type->fork.empty()
            ? ""
            : fmt::format("only {} defines this type; use a copy of the model in another",
                          type->fork));
  }
  return Tensor{stored->name, type, slot.columns, slot.rows, stored->source, stored->bytes.begin};
}

// Writers differ in what they join, so the first layer decides.
Packing TensorBinder::packing_of(const Model& model, Dialect dialect) const {
  Shape first_layer = model.shape;
  first_layer.layers = 1;
  Packing packing = usual_packing(*model.architecture, dialect);
  for (const TensorSlot& slot : tensor_slots(*model.architecture, first_layer)) {
    if (!slot.is_matrix || slot.key.expert != 0) continue;
    const auto has = [&](Packing tried) {
      return find(stored_name(slot, dialect, tried)) != nullptr;
    };
    if (slot.key.role == Role::query) {
      packing.query_key_value =
          !has({}) && (packing.query_key_value || has({.query_key_value = true}));
    } else if (slot.key.role == Role::gate) {
      packing.gate_and_up &= !has({});
    } else if (slot.key.role == Role::expert_gate) {
      packing.gate_and_up = has({.gate_and_up = true, .experts = true});
      packing.experts = packing.gate_and_up || (packing.experts && !has({}));
    }
  }
  return packing;
}

Status TensorBinder::bind(Model& model, Dialect dialect, Findings& warnings) {
  const bool gguf = dialect == Dialect::gguf;
  const bool add_one = !gguf && model.architecture->hugging_face_norms_lack_one;
  const std::vector<TensorSlot> slots = tensor_slots(*model.architecture, model.shape);
  for (const Bundle& bundle : bundles(slots, dialect, packing_of(model, dialect))) {
    const TensorSlot& first = bundle.slots.front();
    if (!first.required && find(bundle.name) == nullptr) continue;
    Tensor tensor = TRY(take(bundle.name, first, bundle.sizes(model.shape)));
    for (const TensorSlot& slot : bundle.slots) {
      tensor.rows = slot.rows;
      tensor.interleaved_rows = gguf ? slot.gguf_interleaved_rows : 0;
      model.tensors.emplace(slot.key, add_one && slot.is_norm() ? plus_one(tensor) : tensor);
      tensor.offset += tensor.bytes();
    }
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
