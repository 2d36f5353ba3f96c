#include "model/model.h"

namespace plumb {

const Tensor* Model::find(const TensorKey& key) const {
  const auto found = tensors.find(key);
  return found == tensors.end() ? nullptr : &found->second;
}

uint64_t Model::weight_bytes() const {
  uint64_t total = 0;
  for (const auto& [key, tensor] : tensors) total += tensor.bytes();
  return total;
}

uint64_t Model::parameters() const {
  uint64_t total = 0;
  for (const auto& [key, tensor] : tensors) total += tensor.rows * tensor.columns;
  return total;
}

}  // namespace plumb
