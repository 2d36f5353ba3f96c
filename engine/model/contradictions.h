#pragma once

#include <functional>

#include "formats/stored_tensor.h"
#include "model/model.h"

namespace plumb {

// The stored tensors, as a model's slots see them.
struct StoredView {
  std::function<const StoredTensor*(std::string_view name)> find;
  std::function<bool(std::string_view prefix)> has_prefix;
  Dialect dialect;
  Packing packing;
  std::string file;
  bool has_token_list = false;  // Which then gives the vocabulary's size.
};

// Trailing axes of size 1 mean nothing, and writers differ on them.
bool same_shape(std::span<const uint64_t> a, std::span<const uint64_t> b);
Finding wrong_shape(const StoredTensor& tensor, std::span<const uint64_t> expected);

// Reports the shapes that disagree with the settings. One wrong key makes many tensors misfit, so
// where another value for a key explains them, the key is blamed, once, and gets that value.
void settle_contradictions(Model& model, const StoredView& stored, Findings& found);

}  // namespace plumb
